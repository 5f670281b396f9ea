/* The fused operation on small systems in CUDA: one kernel. */
#include "cuda/small_launch.cuh"

using namespace kernels;

namespace {

constexpr int PLAIN_SHARED_BYTES = 48 << 10;

cs_status choose(cs_queue *queue, const cs_view &a, SmallLaunch *launch, int *most_shared_bytes,
                 cs_error *err) {
    int ordinal;
    CS_CHECK(CS_CUDA(cudaGetDevice, &ordinal));
    CS_CHECK(
        CS_CUDA(cudaDeviceGetAttribute, most_shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal));
    *launch = with_type(a.dtype, [&](auto zero) {
        return small_launch<decltype(zero)>(a, queue->multiprocessors, *most_shared_bytes);
    });
    return CS_OK;
}

cs_status workspace(cs_queue *queue, const cs_view *a, int64_t *bytes, cs_error *err) {
    SmallLaunch launch;
    int most_shared_bytes;
    CS_CHECK(choose(queue, *a, &launch, &most_shared_bytes, err));
    *bytes = launch.kernel ? launch.workspace : -1;
    return CS_OK;
}

cs_status serve(cs_queue *queue, const cs_small_args *args, cs_error *err) {
    SmallLaunch launch;
    int most_shared_bytes;
    CS_CHECK(choose(queue, args->a, &launch, &most_shared_bytes, err));
    const void *kernel = (const void *)launch.kernel;
    /* The most, since another thread may be about to launch the same kernel for a larger order. */
    if (launch.shared_bytes > PLAIN_SHARED_BYTES)
        CS_CHECK(CS_CUDA(cudaFuncSetAttribute, kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         most_shared_bytes));
    void *parameters[] = {(void *)args};
    return cs_cuda_status(cudaLaunchKernel(kernel, (unsigned)launch.blocks, launch.threads, parameters,
                                           launch.shared_bytes, queue->stream),
                          "the kernel for small systems", err);
}

} // namespace

const cs_small_ops cs_cuda_small_ops = {workspace, serve};
