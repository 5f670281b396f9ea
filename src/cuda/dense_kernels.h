/* Launchers of the dense kernels that are bound by memory. */
#ifndef CS_CUDA_DENSE_KERNELS_H
#define CS_CUDA_DENSE_KERNELS_H

#include "cuda/common.h"

#ifdef __cplusplus
extern "C" {
#endif

cs_status cs_cuda_restrict_band(cs_queue *queue, const cs_restrict_args *args, cs_error *err);
cs_status cs_cuda_norm(cs_queue *queue, const cs_norm_args *args, cs_error *err);
cs_status cs_cuda_inspect(cs_queue *queue, const cs_inspect_args *args, cs_error *err);
cs_status cs_cuda_fill(cs_queue *queue, const cs_fill_args *args, cs_error *err);
cs_status cs_cuda_summarize(cs_queue *queue, const cs_summarize_args *args, cs_error *err);
cs_status cs_cuda_determinant(cs_queue *queue, const cs_determinant_args *args, cs_error *err);

/* Brings each column of a square stack to unit size by a power of two, which it notes. With `undo`, gives the
 * columns of U their sizes back. Neither changes the pivots or L. */
cs_status cs_cuda_rescale_columns(cs_queue *queue, const cs_view *a, int *exponents, bool undo,
                                  cs_error *err);

/* narrow_solve.cu: getrs, where it has a workspace. */
cs_status cs_cuda_narrow_solve(cs_queue *queue, const cs_getrs_args *args, cs_error *err);
/* Overwrites `b` with the solutions for op(L), where L is the lower triangle of the one item of `l`. The
 * workspace is of cs_narrow_solve_bytes. */
cs_status cs_cuda_narrow_triangle(cs_queue *queue, const cs_view *l, const cs_view *b, cs_trans trans,
                                  void *workspace, cs_error *err);

/* Writes the address of each item of `a`, and then of `b` if there is one, as the batched routines want them.
 */
cs_status cs_cuda_list_items(cs_queue *queue, void **list, const cs_view *a, const cs_view *b, cs_error *err);

#ifdef __cplusplus
}
#endif
#endif
