/* Factoring a tall, narrow panel with partial pivoting, on one thread-block cluster.
 *
 * The panel is a few strips wide. A strip is factored in registers, a few rows to a thread, and then updates
 * the strips to its right. Rows are not exchanged meanwhile; each only tracks the position that LAPACK's
 * exchanges would give it. The exchanges are made at the end, in the whole window at once. */
#include "base/tune.h"
#include "cuda/arithmetic.cuh"
#include "cuda/blocked_kernels.h"
#include "cuda/panel_shape.cuh"

/* The assembler of CUDA 12.0 has no st.async. */
#define CS_HAS_CLUSTER_PANEL (CUDART_VERSION >= 12010)
#if CS_HAS_CLUSTER_PANEL && __CUDA_ARCH__ / 100 == 9
#include "cuda/panel_steps.cuh"
#endif

using namespace kernels;

namespace {

template <typename T, int ROWS>
__global__ void __launch_bounds__(MOST_THREADS, 1)
    panel_kernel(Matrix<T> window, int first, int width, int offset, int32_t *pivots) {
#if CS_HAS_CLUSTER_PANEL && __CUDA_ARCH__ / 100 == 9
    constexpr int WIDTH = Panel<T, ROWS>::WIDTH;
    __shared__ Shared<T, WIDTH> memory;
    auto &shared =
        *(Shared<T, WIDTH> *)__cvta_shared_to_generic(cluster::pinned(cluster::address_of(&memory)));
    if (threadIdx.x == 0)
        for (cluster::Counter *counter : {shared.election.counters, shared.election.counters + 1,
                                          &shared.u_counter, &shared.place_counter})
            counter->prepare();
    __syncwarp();
    cluster::arrive();

    Panel<T, ROWS> panel = {shared, window, first};
#pragma unroll
    for (int r = 0; r < ROWS; r++)
        panel.positions[r] = panel.row_of(r) < window.rows ? panel.row_of(r) : RETIRED;
    for (int left = 0;; left += WIDTH) {
        const int right = min(left + WIDTH, width);
        T entries[ROWS][WIDTH];
        panel.load(entries, left, right - left);
        if (left == 0)
            cluster::wait();
        panel.factor_strip(entries, left, right);
        if (right == width)
            break;
        cluster::sync();
        panel.solve_pivot_rows(left, width - right);
        if constexpr (std::is_same_v<T, double>)
            panel.update_on_tensor_cores(left, width - right);
        else
            panel.update(left, width - right);
    }
    panel.exchange_rows(width);
    for (int64_t column = cs_thread_index(); column < width; column += cs_thread_count())
        pivots[column] = offset + shared.pivots[column].position + 1;
#endif
}

int rows_per_thread(int64_t rows) {
    int count = 1;
    while (count * (int64_t)(MOST_BLOCKS * MOST_THREADS) < rows)
        count *= 2;
    return count;
}

template <typename T> auto kernel_for(int rows_per_thread) {
    return rows_per_thread == 1   ? panel_kernel<T, 1>
           : rows_per_thread == 2 ? panel_kernel<T, 2>
           : rows_per_thread == 4 ? panel_kernel<T, 4>
           : rows_per_thread == 8 ? panel_kernel<T, 8>
                                  : panel_kernel<T, MOST_ROWS_PER_THREAD>;
}

struct Cluster {
    cudaLaunchAttribute attribute = {};
    cudaLaunchConfig_t launch = {};

    Cluster(cudaStream_t stream, unsigned blocks, unsigned threads) {
        attribute.id = cudaLaunchAttributeClusterDimension;
        attribute.val.clusterDim = {blocks, 1, 1};
        launch = {dim3(blocks), dim3(threads), 0, stream, &attribute, 1};
    }
};

template <typename Kernel> cudaError_t allow_large_clusters(Kernel kernel) {
    return cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
}

/* Needs Hopper, on which alone the kernel's messages have been proved, code compiled for that, and room for
 * the largest cluster. Any refusal means no. */
bool has_clusters(cs_queue *queue) {
    if (!CS_HAS_CLUSTER_PANEL || queue->major != 9)
        return false;
    const auto kernel = kernel_for<double>(1);
    const Cluster largest(queue->stream, MOST_BLOCKS, MOST_THREADS);
    cudaFuncAttributes compiled;
    int fitting = 0;
    const bool usable = cudaFuncGetAttributes(&compiled, kernel) == cudaSuccess &&
                        compiled.ptxVersion == 90 && allow_large_clusters(kernel) == cudaSuccess &&
                        cudaOccupancyMaxActiveClusters(&fitting, kernel, &largest.launch) == cudaSuccess;
    return usable && fitting > 0;
}

} // namespace

cs_status cs_cuda_panel_width(cs_queue *queue, cs_dtype dtype, int64_t rows, int64_t *width, cs_error *err) {
    if (!queue->clusters) {
        const bool usable = has_clusters(queue);
        const cudaError_t refusal = cudaGetLastError();
        if (refusal == cudaErrorMemoryAllocation) /* which says nothing of the device */
            return cs_cuda_status(refusal, "loading the panel kernel", err);
        queue->clusters = usable ? 1 : -1;
    }
    const int count = rows_per_thread(rows);
    *width = queue->clusters > 0 && count <= MOST_ROWS_PER_THREAD
                 ? MOST_STRIPS * strip_width((int)cs_dtype_size(dtype), count)
                 : 0;
    return CS_OK;
}

cs_status cs_cuda_panel(cs_queue *queue, const cs_panel_args *args, cs_error *err) {
    const int count = rows_per_thread(args->window.rows);
    const int64_t threads = cs_ceil_div(args->window.rows, count);
    /* On an H200, 128 columns of 1,024 rows take 100 µs on either size, and of 2,048 rows, 124 or 107. */
    const unsigned blocks = threads <= CS_TUNE("SMALL_CLUSTER_THREADS", 1024) ? LEAST_BLOCKS : MOST_BLOCKS;
    /* A second warp works out the reciprocal while the first sends the row. */
    const Cluster cluster(queue->stream, blocks,
                          (unsigned)cs_max(cs_round_up(cs_ceil_div(threads, blocks), CS_WARP), 2 * CS_WARP));
    with_type(args->window.dtype, [&](auto zero) {
        using T = decltype(zero);
        const auto kernel = kernel_for<T>(count);
        if (allow_large_clusters(kernel) == cudaSuccess)
            cudaLaunchKernelEx(&cluster.launch, kernel, Matrix<T>(args->window), (int)args->first,
                               (int)args->width, (int)args->offset, args->pivots);
    });
    return CS_LAUNCHED("the panel kernel");
}
