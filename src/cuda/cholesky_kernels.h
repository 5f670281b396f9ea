/* Launchers of the kernels behind cholesky_ops.c. */
#ifndef CS_CUDA_CHOLESKY_KERNELS_H
#define CS_CUDA_CHOLESKY_KERNELS_H

#include "backend/cholesky_ops.h"
#include "cuda/common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* cholesky_tiles.cu */
cs_status cs_cuda_potrf(cs_queue *queue, const cs_potrf_args *args, cs_error *err);

/* triangles.cu. The last is trsm for a stack with few columns, and a thread of one block to each row. */
enum { CS_MOST_SUBSTITUTED_ROWS = 1024 };
cs_status cs_cuda_take_triangle(cs_queue *queue, const cs_take_args *args, cs_error *err);
cs_status cs_cuda_inspect_cholesky(cs_queue *queue, const cs_inspect_cholesky_args *args, cs_error *err);
cs_status cs_cuda_substitute_stack(cs_queue *queue, const cs_trsm_args *args, cs_error *err);

#ifdef __cplusplus
}
#endif
#endif
