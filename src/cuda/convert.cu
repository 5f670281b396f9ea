/* The kernel behind convert.h. Neighbouring threads take neighbouring rows. */
#include "backend/convert.h"
#include "cuda/launch.cuh"

namespace {

__global__ void convert_kernel(cs_convert_args args, int64_t elements) {
    for (int64_t index = cs_thread_index(); index < elements; index += cs_thread_count()) {
        int64_t item = index;
        const int64_t row = cs_peel(item, args.to.rows), col = cs_peel(item, args.to.cols);
        cs_convert_one(&args, item, row, col);
    }
}

} // namespace

cs_status cs_cuda_convert(cs_queue *queue, const cs_convert_args *args, cs_error *err) {
    const int64_t elements = cs_view_elements(&args->to);
    convert_kernel<<<cs_blocks_for(elements), CS_BLOCK, 0, queue->stream>>>(*args, elements);
    return CS_LAUNCHED("the conversion kernel");
}
