/* Copying between strided device views. Writes are coalesced and reads are left to the cache, which is ample
 * for tiles that have just crossed the link. */
#include "cuda/launch.cuh"

namespace {

template <typename Same> __device__ void assign(Same &to, Same from) {
    to = from;
}

__device__ void assign(double &to, float from) {
    to = from;
}

__device__ void assign(double2 &to, float2 from) {
    to = make_double2(from.x, from.y);
}

template <typename To, typename From>
__global__ void copy_kernel(cs_view to, cs_view from, int64_t elements) {
    for (int64_t index = cs_thread_index(); index < elements; index += cs_thread_count()) {
        int64_t item = index;
        const int64_t row = cs_peel(item, to.rows), col = cs_peel(item, to.cols);
        assign(*(To *)cs_view_at(&to, item, row, col), *(const From *)cs_view_at(&from, item, row, col));
    }
}

} // namespace

cs_status cs_cuda_copy(cs_queue *queue, const cs_view *target, const cs_view *source, cs_error *err) {
    cs_view to = *target, from = *source;
    const int64_t elements = cs_view_elements(&to), size = cs_dtype_size(to.dtype);
    if (elements == 0)
        return CS_OK;
    cs_view_sort_axes(&to, &from);
    auto kernel = size == 4   ? copy_kernel<uint32_t, uint32_t>
                  : size == 8 ? copy_kernel<uint64_t, uint64_t>
                              : copy_kernel<uint4, uint4>;
    if (to.dtype != from.dtype)
        kernel = size == 8 ? copy_kernel<double, float> : copy_kernel<double2, float2>;
    kernel<<<cs_blocks_for(elements), CS_BLOCK, 0, queue->stream>>>(to, from, elements);
    return CS_LAUNCHED("the copy kernel");
}
