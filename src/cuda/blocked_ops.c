/* The operations of the blocked LU in CUDA. */
#include "cuda/blocked_kernels.h"

static cs_status update(cs_queue *queue, const cs_update_args *args, cs_error *err) {
    const cs_view *a = &args->a, *b = &args->b, *c = &args->c;
    cublasHandle_t blas;
    CS_CHECK(cs_queue_blas(queue, &blas, err));
#define MULTIPLY(routine, minus_one, one)                                                                   \
    CS_CUBLAS(routine, blas, CUBLAS_OP_N, CUBLAS_OP_N, (int)c->rows, (int)c->cols, (int)a->cols, minus_one, \
              (void *)a->data, (int)cs_view_leading(a), (void *)b->data, (int)cs_view_leading(b), one,      \
              (void *)c->data, (int)cs_view_leading(c))
    static const cuComplex narrow[] = {{-1, 0}, {1, 0}};
    static const cuDoubleComplex wide[] = {{-1, 0}, {1, 0}};
    switch (c->dtype) {
    case CS_FLOAT32: return MULTIPLY(cublasSgemm, &narrow[0].x, &narrow[1].x);
    case CS_FLOAT64: return MULTIPLY(cublasDgemm, &wide[0].x, &wide[1].x);
    case CS_COMPLEX64: return MULTIPLY(cublasCgemm, &narrow[0], &narrow[1]);
    default: return MULTIPLY(cublasZgemm, &wide[0], &wide[1]);
    }
}

const cs_blocked_ops cs_cuda_blocked_ops = {
    .panel_width = cs_cuda_panel_width,
    .panel = cs_cuda_panel,
    .plan_moves = cs_cuda_plan_moves,
    .solve_rows = cs_cuda_solve_rows,
    .update = update,
    .move_left = cs_cuda_move_left,
};
