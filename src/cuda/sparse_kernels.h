/* Launchers for the kernels behind the operations of backend/sparse_ops.h. */
#ifndef CS_CUDA_SPARSE_KERNELS_H
#define CS_CUDA_SPARSE_KERNELS_H

#include <cuda_runtime_api.h>

#include "backend/sparse_ops.h"

#ifdef __cplusplus
extern "C" {
#endif

cudaError_t cs_launch_assemble(cudaStream_t stream, const cs_assemble_args *args);
cudaError_t cs_launch_factor_tiles(cudaStream_t stream, int multiprocessors, const cs_eliminate_args *args);
cudaError_t cs_launch_update_strips(cudaStream_t stream, const cs_eliminate_args *args);
cudaError_t cs_launch_reflect(cudaStream_t stream, const cs_reflect_args *args);
cudaError_t cs_launch_substitute(cudaStream_t stream, const cs_substitute_args *args);

#ifdef __cplusplus
}
#endif
#endif
