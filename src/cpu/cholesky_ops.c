/* The operations on lower triangles, on the CPU. */
#include "backend/cholesky_ops.h"

#include <string.h>

#include "cpu/dense_items.h"
#include "cpu/lapack.h"

/* Inlined with a constant dtype. Each entry counts in its own column, and mirrored in that of its row. */
static inline __attribute__((always_inline)) void
add_magnitudes(cs_dtype dtype, const char *column, int64_t col, int64_t n, double *restrict sums) {
    enum { WAYS = 4 };
    const int64_t size = cs_dtype_size(dtype);
    double own[WAYS] = {cs_magnitude(CS_FLOAT64, cs_load(dtype, column + col * size))};
    for (int64_t first = col + 1; first < n; first += WAYS) {
        for (int way = 0; way < WAYS && first + way < n; way++) {
            const double magnitude = cs_magnitude(dtype, cs_load(dtype, column + (first + way) * size));
            own[way] += magnitude;
            sums[first + way] += magnitude;
        }
    }
    sums[col] += (own[0] + own[1]) + (own[2] + own[3]);
}

/* Of an item's sums, the CPU uses one for each column. */
static void take_item(const void *record, int64_t item) {
    const cs_take_args *args = record;
    const cs_view from = cs_view_items(args->from, item, 1), to = cs_view_items(args->to, item, 1);
    const int64_t n = to.rows, left = args->left, right = args->right;
    double *sums = args->sums + item * cs_column_sums(n);
    if (left == 0)
        memset(sums, 0, (size_t)n * sizeof *sums);
    for (int64_t col = left; col < right; col++) {
        char *column = cs_view_at(&to, 0, 0, col);
        if (from.data != to.data)
            cs_view_copy(cs_view_block(to, col, n, col, col + 1), cs_view_block(from, col, n, col, col + 1));
        if (args->clears)
            memset(column, 0, (size_t)(col * to.row_stride));
        switch (to.dtype) {
        case CS_FLOAT32: add_magnitudes(CS_FLOAT32, column, col, n, sums); break;
        case CS_FLOAT64: add_magnitudes(CS_FLOAT64, column, col, n, sums); break;
        case CS_COMPLEX64: add_magnitudes(CS_COMPLEX64, column, col, n, sums); break;
        default: add_magnitudes(CS_COMPLEX128, column, col, n, sums); break;
        }
        char *diagonal = column + col * to.row_stride;
        cs_store(to.dtype, diagonal, cs_make_element(cs_load(to.dtype, diagonal).re, 0));
    }
}

static cs_status take(cs_queue *queue, const cs_take_args *args, cs_error *err) {
    return cs_each_item(queue, take_item, args, args->to.count, args->to.rows * (args->right - args->left),
                        err);
}

static void potrf_item(const void *record, int64_t item) {
    const cs_view *a = &((const cs_potrf_args *)record)->a;
    const cs_lapack_routines *lapack = &cs_lapack[a->dtype];
    const int n = (int)a->cols, below = (int)(a->rows - n), lda = (int)cs_view_leading(a);
    void *square = cs_view_at(a, item, 0, 0);
    int info;
    lapack->potrf("L", &n, square, &lda, &info);
    if (info > 0)
        cs_store(a->dtype, cs_view_at(a, item, info - 1, info - 1), cs_make_element(0, 0));
    else if (below > 0)
        lapack->trsm("R", "L", "C", "N", &below, &n, cs_lapack_one(a->dtype), square, &lda,
                     cs_view_at(a, item, n, 0), &lda);
}

static cs_status potrf(cs_queue *queue, const cs_potrf_args *args, cs_error *err) {
    return cs_each_lapack_item(queue, potrf_item, args, &args->a, args->a.rows * args->a.cols, err);
}

static cs_status downdate(cs_queue *queue, const cs_downdate_args *args, cs_error *err) {
    const cs_view *a = &args->a, *b = &args->b, *c = &args->c;
    const int m = (int)c->rows, n = (int)c->cols, k = (int)a->cols;
    const int lda = (int)cs_view_leading(a), ldb = (int)cs_view_leading(b), ldc = (int)cs_view_leading(c);
    if (!cs_lapack_is_bound())
        return CS_FAIL(err, CS_BAD_VALUE, "SciPy's LAPACK has not been bound");
    cs_lapack[c->dtype].gemm("N", "C", &m, &n, &k, cs_lapack_minus_one(c->dtype), a->data, &lda, b->data,
                             &ldb, cs_lapack_one(c->dtype), c->data, &ldc);
    return CS_OK;
}

static void substitute(const cs_trsm_args *args, int64_t item, cs_trans operation) {
    const cs_view *l = &args->l, *b = &args->b;
    const cs_lapack_routines *lapack = &cs_lapack[l->dtype];
    const int n = (int)l->rows, nrhs = (int)b->cols, step = 1;
    const int lda = (int)cs_view_leading(l), ldb = (int)cs_view_leading(b);
    const char *trans = &"NTC"[operation];
    void *triangle = cs_view_at(l, item, 0, 0), *x = cs_view_at(b, item, 0, 0);
    if (nrhs == 1) /* trsm would first copy the triangle */
        lapack->trsv("L", trans, "N", &n, triangle, &lda, x, &step);
    else
        lapack->trsm("L", "L", trans, "N", &n, &nrhs, cs_lapack_one(l->dtype), triangle, &lda, x, &ldb);
}

static void trsm_item(const void *record, int64_t item) {
    const cs_trsm_args *args = record;
    if (args->forward)
        substitute(args, item, CS_NO_TRANSPOSE);
    if (args->backward != CS_NO_TRANSPOSE)
        substitute(args, item, args->backward);
}

static cs_status trsm(cs_queue *queue, const cs_trsm_args *args, cs_error *err) {
    const cs_view *b = &args->b;
    return cs_each_lapack_item(queue, trsm_item, args, b, b->rows * cs_max(b->rows, b->cols), err);
}

static void inspect_item(const void *record, int64_t item) {
    const cs_inspect_cholesky_args *args = record;
    const cs_view *l = &args->l;
    double *worst = args->reports[item].value;
    for (int64_t col = 0; col < l->cols; col++) {
        const double norm = args->sums     ? args->sums[item * cs_column_sums(l->rows) + col]
                            : args->orphan ? cs_sum_of_squares(l, item, col, col, 1)
                                           : 0;
        const cs_report own = cs_measure_pivot(l, item, col, norm);
        for (int measure = 0; measure < CS_MEASURES; measure++)
            worst[measure] = cs_worse(worst[measure], own.value[measure]);
        args->pivots[item * l->cols + col] = (int32_t)col + 1;
    }
}

static cs_status inspect(cs_queue *queue, const cs_inspect_cholesky_args *args, cs_error *err) {
    const cs_view *l = &args->l;
    return cs_each_item(queue, inspect_item, args, l->count, l->cols * (args->orphan ? l->rows : 1), err);
}

const cs_cholesky_ops cs_cpu_cholesky_ops = {take, potrf, downdate, trsm, inspect};
