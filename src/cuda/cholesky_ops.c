/* The operations on lower triangles in CUDA, and those of them that are cuBLAS's. */
#include "base/tune.h"
#include "cuda/cholesky_kernels.h"
#include "cuda/dense_kernels.h"

/* The batched routines put items, and right-hand sides, on grid axes that end here. */
enum { MOST_PER_CALL = 65535 };
/* Up to so many columns, a stack is solved sooner by reading its factors once for each. */
#define MOST_SUBSTITUTED_COLUMNS CS_TUNE("SUBSTITUTED_COLUMNS", 8)

static const cuComplex narrow_one = {1, 0}, narrow_minus_one = {-1, 0};
static const cuDoubleComplex wide_one = {1, 0}, wide_minus_one = {-1, 0};

static cs_status downdate(cs_queue *queue, const cs_downdate_args *args, cs_error *err) {
    const cs_view *a = &args->a, *b = &args->b, *c = &args->c;
    cublasHandle_t blas;
    CS_CHECK(cs_queue_blas(queue, &blas, err));
#define MULTIPLY(routine, minus_one, one)                                                                   \
    CS_CUBLAS(routine, blas, CUBLAS_OP_N, CUBLAS_OP_C, (int)c->rows, (int)c->cols, (int)a->cols, minus_one, \
              (void *)a->data, (int)cs_view_leading(a), (void *)b->data, (int)cs_view_leading(b), one,      \
              (void *)c->data, (int)cs_view_leading(c))
    switch (c->dtype) {
    case CS_FLOAT32: return MULTIPLY(cublasSgemm, &narrow_minus_one.x, &narrow_one.x);
    case CS_FLOAT64: return MULTIPLY(cublasDgemm, &wide_minus_one.x, &wide_one.x);
    case CS_COMPLEX64: return MULTIPLY(cublasCgemm, &narrow_minus_one, &narrow_one);
    default: return MULTIPLY(cublasZgemm, &wide_minus_one, &wide_one);
    }
}

#define SOLVE(routine, one, triangles, sides, ...)                                                 \
    CS_CUBLAS(routine, blas, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, cs_cublas_operation(trans), \
              CUBLAS_DIAG_NON_UNIT, (int)b->rows, (int)b->cols, one, (void *)(triangles),          \
              (int)cs_view_leading(l), (void *)(sides), (int)cs_view_leading(b), ##__VA_ARGS__)

static cs_status solve_item(cublasHandle_t blas, const cs_view *l, const cs_view *b, cs_trans trans,
                            cs_error *err) {
    switch (l->dtype) {
    case CS_FLOAT32: return SOLVE(cublasStrsm, &narrow_one.x, l->data, b->data);
    case CS_FLOAT64: return SOLVE(cublasDtrsm, &wide_one.x, l->data, b->data);
    case CS_COMPLEX64: return SOLVE(cublasCtrsm, &narrow_one, l->data, b->data);
    default: return SOLVE(cublasZtrsm, &wide_one, l->data, b->data);
    }
}

static cs_status solve_batch(cs_queue *queue, cublasHandle_t blas, const cs_view *l, const cs_view *b,
                             cs_trans trans, cs_error *err) {
    void *scratch;
    CS_CHECK(cs_queue_scratch(queue, &scratch, err));
    void **list = scratch;
    const int count = (int)l->count;
    CS_CHECK(cs_cuda_list_items(queue, list, l, b, err));
    switch (l->dtype) {
    case CS_FLOAT32: return SOLVE(cublasStrsmBatched, &narrow_one.x, list, list + count, count);
    case CS_FLOAT64: return SOLVE(cublasDtrsmBatched, &wide_one.x, list, list + count, count);
    case CS_COMPLEX64: return SOLVE(cublasCtrsmBatched, &narrow_one, list, list + count, count);
    default: return SOLVE(cublasZtrsmBatched, &wide_one, list, list + count, count);
    }
}

static cs_status solve_triangle(cs_queue *queue, const cs_trsm_args *args, cs_trans trans, cs_error *err) {
    const cs_view *l = &args->l, *b = &args->b;
    if (args->workspace)
        return cs_cuda_narrow_triangle(queue, l, b, trans, args->workspace, err);
    cublasHandle_t blas;
    CS_CHECK(cs_queue_blas(queue, &blas, err));
    const int64_t most = args->batched ? MOST_PER_CALL : 1;
    for (int64_t first = 0; first < l->count; first += most) {
        const int64_t count = cs_min(most, l->count - first);
        const cs_view triangles = cs_view_items(*l, first, count);
        for (int64_t col = 0; col < b->cols; col += MOST_PER_CALL) {
            const cs_view sides =
                cs_view_cols(cs_view_items(*b, first, count), col, cs_min(MOST_PER_CALL, b->cols - col));
            CS_CHECK(args->batched ? solve_batch(queue, blas, &triangles, &sides, trans, err)
                                   : solve_item(blas, &triangles, &sides, trans, err));
        }
    }
    return CS_OK;
}

static cs_status trsm(cs_queue *queue, const cs_trsm_args *args, cs_error *err) {
    if (!args->workspace && args->b.cols <= MOST_SUBSTITUTED_COLUMNS &&
        args->l.rows <= CS_MOST_SUBSTITUTED_ROWS)
        return cs_cuda_substitute_stack(queue, args, err);
    CS_CHECK(args->forward ? solve_triangle(queue, args, CS_NO_TRANSPOSE, err) : CS_OK);
    return args->backward == CS_NO_TRANSPOSE ? CS_OK : solve_triangle(queue, args, args->backward, err);
}

const cs_cholesky_ops cs_cuda_cholesky_ops = {cs_cuda_take_triangle, cs_cuda_potrf, downdate, trsm,
                                              cs_cuda_inspect_cholesky};
