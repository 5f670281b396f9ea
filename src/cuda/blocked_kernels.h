/* Launchers of the blocked LU's kernels. */
#ifndef CS_CUDA_BLOCKED_KERNELS_H
#define CS_CUDA_BLOCKED_KERNELS_H

#include "cuda/common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* panel.cu */
cs_status cs_cuda_panel_width(cs_queue *queue, cs_dtype dtype, int64_t rows, int64_t *width, cs_error *err);
cs_status cs_cuda_panel(cs_queue *queue, const cs_panel_args *args, cs_error *err);

/* row_kernels.cu */
cs_status cs_cuda_plan_moves(cs_queue *queue, const cs_plan_args *args, cs_error *err);
cs_status cs_cuda_solve_rows(cs_queue *queue, const cs_solve_rows_args *args, cs_error *err);
cs_status cs_cuda_move_left(cs_queue *queue, const cs_move_left_args *args, cs_error *err);

#ifdef __cplusplus
}
#endif
#endif
