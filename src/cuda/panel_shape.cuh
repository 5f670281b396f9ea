/* How a panel is spread over a cluster. Taller strips trade width for rows, so the registers always suffice.
 */
#ifndef CS_CUDA_PANEL_SHAPE_CUH
#define CS_CUDA_PANEL_SHAPE_CUH

#include "cuda/launch.cuh"

namespace kernels {

/* A cluster has one of these two sizes. Fewer blocks would hold up the row exchanges. */
constexpr int LEAST_BLOCKS = 8, MOST_BLOCKS = 16;
constexpr int MOST_THREADS = 256, MOST_ROWS_PER_THREAD = 16, MOST_STRIPS = 4;
/* A thread gives at most half of its 255 registers to the strip. */
constexpr int BYTES_PER_THREAD = 512, BYTES_PER_ROW = 256;

__host__ __device__ constexpr int strip_width(int element_bytes, int rows_per_thread) {
    const int bytes = rows_per_thread > 1 ? BYTES_PER_THREAD / rows_per_thread : BYTES_PER_ROW;
    return bytes / element_bytes < CS_WARP ? bytes / element_bytes : CS_WARP;
}

} // namespace kernels

#endif
