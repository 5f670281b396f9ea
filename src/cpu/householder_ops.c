/* The operations of backend/householder_ops.h on the CPU. */
#include <complex.h>

#include "backend/householder_math.h"
#include "cpu/lapack.h"
#include "cpu/share.h"

typedef double _Complex widest;

static const widest ZERO = 0, ONE = 1, MINUS_ONE = -1;

static int leading(const cs_view *view) {
    return (int)cs_view_leading(view);
}

static char *item_of(const cs_view *view, int64_t item) {
    return cs_view_at(view, item, 0, 0);
}

/* A panel this tall stays in the second cache. */
static int64_t fold_rows(cs_queue *queue, cs_dtype dtype, int64_t count) {
    return 16 * CS_KIB / cs_dtype_size(dtype);
}

static cs_status fold(cs_queue *queue, const cs_fold_args *args, cs_error *err) {
    enum { MOST_BLOCK = 8 };
    const cs_view *head = &args->head, *body = &args->body;
    const cs_lapack_routines *lapack = &cs_lapack[head->dtype];
    const int rows = (int)body->rows, width = (int)head->rows, later = (int)head->cols - width;
    const int block = (int)cs_min(width, MOST_BLOCK), ldh = leading(head), ldb = leading(body), none = 0;
    widest triangles[MOST_BLOCK * CS_MOST_FOLDED], work[MOST_BLOCK * CS_MOST_FOLDED];
    const cs_view t = cs_view_packed(triangles, head->dtype, 1, block, width);
    for (int64_t item = 0; item < head->count; item++) {
        int info;
        lapack->tpqrt(&rows, &width, &none, &block, item_of(head, item), &ldh, item_of(body, item), &ldb,
                      triangles, &block, work, &info);
        if (later > 0)
            lapack->tpmqrt("L", cs_dtype_is_complex(head->dtype) ? "C" : "T", &rows, &later, &width, &none,
                           &block, item_of(body, item), &ldb, triangles, &block,
                           cs_view_at(head, item, 0, width), &ldh, cs_view_at(body, item, 0, width), &ldb,
                           work, &info);
        for (int j = 0; j < width; j++)
            memcpy(cs_view_at(&args->tau, item, j, 0), cs_view_at(&t, 0, j % block, j), (size_t)t.row_stride);
    }
    return cs_workers_poll(queue->workers, err);
}

/* Sets the rows of a column from `first` on to conj(tau) times themselves. */
static void weigh_column(const cs_view *view, const cs_view *tau, int64_t item, int64_t first, int64_t col) {
    double *column = (double *)cs_view_at(view, item, 0, col);
    const double *weights = (const double *)item_of(tau, item);
    for (int64_t row = first; row < view->rows; row++) {
        if (cs_dtype_is_complex(view->dtype))
            ((widest *)column)[row] *= conj(((const widest *)weights)[row]);
        else
            column[row] *= weights[row];
    }
}

static void add_column(const cs_view *to, double sign, const cs_view *from, int64_t item, int64_t col) {
    double *sums = (double *)cs_view_at(to, item, 0, col);
    const double *terms = (const double *)cs_view_at(from, item, 0, col);
    for (int64_t k = 0, parts = to->rows << cs_dtype_is_complex(to->dtype); k < parts; k++)
        sums[k] += sign * terms[k];
}

/* BLAS cannot be interrupted, so it gets many right-hand sides in strips of this width. */
enum { STRIP = 4096 };

static cs_view strip_of(cs_view view, int64_t left) {
    return cs_view_cols(view, left, cs_min(STRIP, view.cols - left));
}

static void solve_item(const char *uplo, bool adjoint, const char *diag, const cs_view *triangle,
                       const cs_view *x, int64_t item) {
    const int order = (int)x->rows, cols = (int)x->cols, ldt = leading(triangle), ldx = leading(x);
    cs_lapack[x->dtype].trsm("L", uplo, adjoint ? "C" : "N", diag, &order, &cols, &ONE,
                             item_of(triangle, item), &ldt, item_of(x, item), &ldx);
}

static cs_status weigh(cs_queue *queue, const cs_weigh_args *args, cs_error *err) {
    for (int64_t item = 0; item < args->x.count; item++)
        for (int64_t col = 0; col < args->x.rows; col++)
            weigh_column(&args->gram, &args->tau, item, col + 1, col);
    for (int64_t left = 0; left < args->x.cols; left += STRIP) {
        const cs_view x = strip_of(args->x, left), head = strip_of(args->head, left);
        for (int64_t item = 0; item < x.count; item++) {
            for (int64_t col = 0; col < x.cols; col++) {
                add_column(&x, 1, &head, item, col);
                weigh_column(&x, &args->tau, item, 0, col);
            }
            solve_item("L", false, "U", &args->gram, &x, item);
            for (int64_t col = 0; col < x.cols; col++)
                add_column(&head, -1, &x, item, col);
        }
        CS_CHECK(cs_workers_poll(queue->workers, err));
    }
    return CS_OK;
}

static cs_status substitute(cs_queue *queue, const cs_substitute_args *args, cs_error *err) {
    for (int64_t left = 0; left < args->x.cols; left += STRIP) {
        const cs_view x = strip_of(args->x, left);
        for (int64_t item = 0; item < x.count; item++)
            solve_item("U", args->adjoint, "N", &args->triangle, &x, item);
        CS_CHECK(cs_workers_poll(queue->workers, err));
    }
    return CS_OK;
}

static cs_status multiply(cs_queue *queue, const cs_multiply_args *args, cs_error *err) {
    for (int64_t left = 0; left < args->c.cols; left += STRIP) {
        const cs_view a = args->a, b = strip_of(args->b, left), c = strip_of(args->c, left);
        const int rows = (int)c.rows, cols = (int)c.cols, depth = (int)b.rows;
        const int lda = leading(&a), ldb = leading(&b), ldc = leading(&c);
        for (int64_t item = 0; item < c.count; item++)
            cs_lapack[c.dtype].gemm(args->adjoint ? "C" : "N", "N", &rows, &cols, &depth,
                                    args->sign < 0 ? &MINUS_ONE : &ONE, item_of(&a, item), &lda,
                                    item_of(&b, item), &ldb, args->sign ? &ONE : &ZERO, item_of(&c, item),
                                    &ldc);
        CS_CHECK(cs_workers_poll(queue->workers, err));
    }
    return CS_OK;
}

/* Neighbouring entries are summed together, so that no addition waits for the one before. */
enum { TOGETHER = 8 };

INLINE void sum_entries(cs_dtype dtype, cs_multiply_args args, int64_t item, int64_t first, int64_t last) {
    const int64_t groups = cs_ceil_div(args.c.rows, TOGETHER);
    for (int64_t index = first; index < last; index++) {
        const int64_t top = index % groups * TOGETHER, col = index / groups;
        const int64_t rows = cs_min(TOGETHER, args.c.rows - top);
        cs_doubled_entry totals[TOGETHER] = {0};
        for (int64_t k = 0; k < args.b.rows; k++)
            for (int64_t i = 0; i < rows; i++)
                cs_doubled_term(dtype, &args, item, top + i, col, k, &totals[i]);
        for (int64_t i = 0; i < rows; i++)
            cs_doubled_store(dtype, &args, item, top + i, col, totals[i]);
    }
}

VECTORIZED static void run_doubled(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_multiply_args *args = record;
    if (cs_dtype_is_complex(args->c.dtype))
        sum_entries(CS_COMPLEX128, *args, item, first, last);
    else
        sum_entries(CS_FLOAT64, *args, item, first, last);
}

static cs_status multiply_doubled(cs_queue *queue, const cs_multiply_args *args, cs_error *err) {
    const cs_view *c = &args->c;
    return cs_share_out(queue, run_doubled, args, c->count, cs_ceil_div(c->rows, TOGETHER) * c->cols,
                        c->rows * c->cols * args->b.rows, err);
}

static void run_norms(const void *args, int64_t item, int64_t first, int64_t last) {
    for (int64_t col = first; col < last; col++)
        cs_raise_column_norm(args, item, col, cs_column_squares(args, item, col, 0, 1));
}

static cs_status column_norms(cs_queue *queue, const cs_column_norms_args *args, cs_error *err) {
    const cs_view *x = &args->x;
    return cs_share_out(queue, run_norms, args, x->count, x->cols, x->rows * x->cols, err);
}

static cs_status gauge(cs_queue *queue, const cs_gauge_args *args, cs_error *err) {
    for (int64_t item = 0; item < args->columns.count; item++)
        cs_store_gauges(args, item, cs_sum_gauges(args, item, 0, 1));
    return CS_OK;
}

const cs_householder_ops cs_cpu_householder_ops = {
    .fold_rows = fold_rows,
    .fold = fold,
    .weigh = weigh,
    .substitute = substitute,
    .multiply = multiply,
    .multiply_doubled = multiply_doubled,
    .column_norms = column_norms,
    .gauge = gauge,
};
