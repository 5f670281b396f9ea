/* Helpers for launching kernels over views. */
#ifndef CS_CUDA_LAUNCH_CUH
#define CS_CUDA_LAUNCH_CUH

#include <cuda_runtime.h>

#include <type_traits>

#include "cuda/common.h"

constexpr int CS_BLOCK = 256, CS_WARP = 32;
constexpr unsigned CS_WHOLE_WARP = 0xffffffffu;

/* Blocks for `threads` threads, capped: kernels stride over what is left. */
inline unsigned cs_blocks_for(int64_t threads) {
    return (unsigned)cs_min(cs_ceil_div(threads, CS_BLOCK), 1 << 20);
}

__device__ inline int64_t cs_thread_index() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ inline int64_t cs_thread_count() {
    return (int64_t)gridDim.x * blockDim.x;
}

/* Leaves the quotient in `index` and returns the remainder. Division in 32 bits is several times faster. */
__device__ inline int64_t cs_peel(int64_t &index, int64_t length) {
    const int64_t quotient = (index | length) >> 32 ? index / length : (uint32_t)index / (uint32_t)length;
    const int64_t remainder = index - quotient * length;
    index = quotient;
    return remainder;
}

/* Calls `launch` with the floating dtype as a compile-time constant. */
template <typename Launch> void cs_with_dtype(cs_dtype dtype, Launch launch) {
    switch (dtype) {
    case CS_FLOAT32: launch(std::integral_constant<cs_dtype, CS_FLOAT32>()); break;
    case CS_FLOAT64: launch(std::integral_constant<cs_dtype, CS_FLOAT64>()); break;
    case CS_COMPLEX64: launch(std::integral_constant<cs_dtype, CS_COMPLEX64>()); break;
    default: launch(std::integral_constant<cs_dtype, CS_COMPLEX128>()); break;
    }
}

/* Launches nothing for no blocks. */
template <typename... Args>
cs_status cs_launch(cs_queue *queue, const char *name, void (*kernel)(Args...), int64_t blocks, int threads,
                    int shared_bytes, cs_error *err, Args... args) {
    constexpr int PLAIN_SHARED_BYTES = 32 << 10; /* of 48 KiB, which static arrays count towards */
    if (blocks == 0)
        return CS_OK;
    if (blocks > INT32_MAX)
        return cs_cuda_status(cudaErrorInvalidConfiguration, name, err);
    if (shared_bytes > PLAIN_SHARED_BYTES)
        CS_CHECK(
            CS_CUDA(cudaFuncSetAttribute, kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
    void *parameters[] = {&args...};
    return cs_cuda_status(cudaLaunchKernel((const void *)kernel, (unsigned)blocks, threads, parameters,
                                           shared_bytes, queue->stream),
                          name, err);
}

#endif
