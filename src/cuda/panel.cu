/* Factoring a tall, narrow panel with partial pivoting, on one thread-block cluster.
 *
 * The panel lives in registers, a few rows to a thread. For each column, every block sends its best row
 * straight into the shared memory of all blocks, and each picks the pivot from what it has received: one
 * message a column, and no barrier across the cluster. Rows are not exchanged meanwhile; each only tracks the
 * position that LAPACK's exchanges would give it, which also breaks ties as LAPACK does. The exchanges are
 * made at the end, in the whole window at once.
 *
 * Taller panels trade width for rows, so the registers always suffice. */
#include "base/tune.h"
#include "cuda/arithmetic.cuh"
#include "cuda/blocked_kernels.h"

using namespace dense;

namespace {

constexpr int MOST_BLOCKS = 16, MOST_THREADS = 512, MOST_WIDTH = 32, LEAST_WIDTH = 2;
/* Half of the 128 registers that a thread of a full block may have. */
constexpr int BYTES_PER_THREAD = 256;

__host__ __device__ constexpr int width_for(int element_bytes, int rows_per_thread) {
    const int fits = BYTES_PER_THREAD / element_bytes / rows_per_thread;
    return fits < MOST_WIDTH ? fits : MOST_WIDTH;
}

constexpr int MOST_ROWS_PER_THREAD = 8;
static_assert(width_for(16, MOST_ROWS_PER_THREAD) >= LEAST_WIDTH,
              "a message is a whole number of 16-byte pieces");

#if __CUDA_ARCH__ >= 900

constexpr unsigned RETIRED = INT32_MAX;

/* A bid for the pivot. Sizes order as their bits do, with NaN last. */
struct alignas(16) Bid {
    unsigned low, high, position, row;
};

template <typename T, int WIDTH> struct Message {
    Bid bid;
    alignas(16) T entries[WIDTH];
};

template <typename T> __device__ Bid bid_of(T entry, unsigned position, unsigned row) {
    const auto size = pivot_size(entry);
    if (position == RETIRED)
        return {0, 0, RETIRED, row};
    if constexpr (sizeof size == 4)
        return {0, __float_as_uint(size) & INT32_MAX, position, row};
    else
        return {(unsigned)__double2loint(size), (unsigned)__double2hiint(size) & INT32_MAX, position, row};
}

__device__ bool beats(const Bid &a, const Bid &b) {
    return a.high != b.high ? a.high > b.high : a.low != b.low ? a.low > b.low : a.position < b.position;
}

/* The lane with the best bid, among those that are `alive`. The leading bits nearly always decide. */
__device__ int best_lane(Bid bid, bool alive) {
    alive &= bid.high == __reduce_max_sync(CS_WHOLE_WARP, alive ? bid.high : 0);
    unsigned lanes = __ballot_sync(CS_WHOLE_WARP, alive);
    if (lanes & (lanes - 1)) {
        alive &= bid.low == __reduce_max_sync(CS_WHOLE_WARP, alive ? bid.low : 0);
        alive &= bid.position == __reduce_min_sync(CS_WHOLE_WARP, alive ? bid.position : UINT32_MAX);
        lanes = __ballot_sync(CS_WHOLE_WARP, alive);
    }
    return CS_WARP - 1 - __clz(lanes);
}

__device__ unsigned shared_address(const void *pointer) {
    return (unsigned)__cvta_generic_to_shared(pointer);
}

__device__ unsigned in_block(unsigned address, unsigned block) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
    return address;
}

/* Writes 16 bytes into another block's shared memory, and counts them on its barrier. */
__device__ void send(uint4 piece, unsigned address, unsigned barrier) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::
            "r"(address),
        "r"(piece.x), "r"(piece.y), "r"(piece.z), "r"(piece.w), "r"(barrier)
        : "memory");
}

__device__ void expect(unsigned barrier, unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

__device__ void await(unsigned barrier, unsigned parity) {
    for (unsigned arrived = 0; !arrived;)
        asm volatile(
            "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
            : "=r"(arrived)
            : "r"(barrier), "r"(parity)
            : "memory");
}

__device__ void sync_cluster() {
    asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

/* Two inboxes suffice: nobody sends column k + 2 before hearing of k + 1 from every block, each of which had
 * by then finished with k. */
template <typename T, int WIDTH> struct Exchange {
    Message<T, WIDTH> inbox[2][MOST_BLOCKS], outbox;
    Bid warp_bids[2][MOST_THREADS / CS_WARP];
    uint64_t barriers[2];
    int32_t pivots[MOST_WIDTH];
};

template <typename T, int WIDTH> __device__ void broadcast(Exchange<T, WIDTH> &shared, int turn) {
    constexpr int pieces = sizeof(Message<T, WIDTH>) / sizeof(uint4), groups = CS_WARP / MOST_BLOCKS;
    const int lane = threadIdx.x % CS_WARP, block = lane % MOST_BLOCKS;
    if (block >= gridDim.x)
        return;
    const unsigned inbox = in_block(shared_address(&shared.inbox[turn][blockIdx.x]), block);
    const unsigned barrier = in_block(shared_address(&shared.barriers[turn]), block);
    uint4 held[(pieces + groups - 1) / groups];
#pragma unroll
    for (int i = 0; i * groups < pieces; i++)
        held[i] = ((const uint4 *)&shared.outbox)[min(i * groups + lane / MOST_BLOCKS, pieces - 1)];
#pragma unroll
    for (int i = 0; i * groups < pieces; i++)
        if (i * groups + lane / MOST_BLOCKS < pieces)
            send(held[i], inbox + (i * groups + lane / MOST_BLOCKS) * sizeof(uint4), barrier);
}

/* Finds the pivot row of the first live column, and returns its message. */
template <typename T, int WIDTH, int ROWS>
__device__ const Message<T, WIDTH> &elect(Exchange<T, WIDTH> &shared, const T (&entries)[ROWS][WIDTH],
                                          const unsigned (&positions)[ROWS], const int (&rows)[ROWS],
                                          int column) {
    const int lane = threadIdx.x % CS_WARP, warp = threadIdx.x / CS_WARP, turn = column % 2;
    Bid own = bid_of(entries[0][0], positions[0], rows[0]);
#pragma unroll
    for (int r = 1; r < ROWS; r++) {
        const Bid other = bid_of(entries[r][0], positions[r], rows[r]);
        if (beats(other, own))
            own = other;
    }
    const bool leads_warp = lane == best_lane(own, true);
    if (leads_warp)
        shared.warp_bids[turn][warp] = own;
    __syncthreads();
    if (warp ==
        best_lane(shared.warp_bids[turn][min(lane, blockDim.x / CS_WARP - 1)], lane < blockDim.x / CS_WARP)) {
        if (leads_warp)
            shared.outbox.bid = own;
#pragma unroll
        for (int r = 0; r < ROWS; r++)
            if (leads_warp && own.row == rows[r])
#pragma unroll
                for (int j = 0; j < WIDTH; j++)
                    shared.outbox.entries[j] = entries[r][j];
        __syncwarp();
        broadcast(shared, turn);
    }
    const unsigned barrier = shared_address(&shared.barriers[turn]);
    if (threadIdx.x == 0)
        expect(barrier, gridDim.x * sizeof(Message<T, WIDTH>));
    await(barrier, column / 2 % 2);
    return shared.inbox[turn][best_lane(shared.inbox[turn][min(lane, gridDim.x - 1)].bid, lane < gridDim.x)];
}

/* A warp takes whole columns, so it needs no barrier between reading and writing them. */
template <typename T>
__device__ void exchange_rows(const Matrix<T> &window, const int32_t *pivots, int width) {
    constexpr int BATCH = 4;
    const int lane = threadIdx.x % CS_WARP, warps = cs_thread_count() / CS_WARP;
    const cs_row_move move = cs_plan_move(min(lane, width - 1), pivots, width, 0);
    for (int first = cs_thread_index() / CS_WARP; first < window.cols; first += BATCH * warps) {
        T top[BATCH], low[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const int col = first + i * warps;
            top[i] = col < window.cols ? window(move.source, col) : T();
            low[i] = col < window.cols ? window(move.low_source, col) : T();
        }
        __syncwarp();
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const int col = first + i * warps;
            if (col < window.cols && lane < width)
                window(lane, col) = top[i];
            if (col < window.cols && lane < width && move.low_target >= width)
                window(move.low_target, col) = low[i];
        }
    }
}

#endif

template <typename T, int ROWS>
__global__ void __launch_bounds__(MOST_THREADS, 1)
    panel_kernel(Matrix<T> window, int first, int width, int offset, int32_t *pivots) {
#if __CUDA_ARCH__ >= 900
    constexpr int WIDTH = width_for(sizeof(T), ROWS);
    __shared__ Exchange<T, WIDTH> shared;
    if (threadIdx.x < 2)
        asm volatile(
            "mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(&shared.barriers[threadIdx.x]))
            : "memory");
    __syncwarp();
    asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");

    T entries[ROWS][WIDTH];
    unsigned positions[ROWS];
    int rows[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        rows[r] = (blockIdx.x * ROWS + r) * blockDim.x + threadIdx.x;
        positions[r] = rows[r] < window.rows ? rows[r] : RETIRED;
#pragma unroll
        for (int j = 0; j < WIDTH; j++)
            entries[r][j] = rows[r] < window.rows && j < width ? window(rows[r], first + j) : T();
    }
    asm volatile("barrier.cluster.wait.aligned;" ::: "memory");

    /* Each update shifts the row one place left, so the loop is not unrolled and stays in the instruction
     * cache. */
#pragma unroll 1
    for (int column = 0; column < width; column++) {
        const Message<T, WIDTH> &pivot = elect(shared, entries, positions, rows, column);
        const Bid bid = pivot.bid;
        const Divisor<T> divisor(pivot.entries[0]);
        const bool zero = bid.high == 0 && bid.low == 0;
        T multipliers[ROWS];
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            multipliers[r] = zero ? T() : divisor.of(entries[r][0]);
            positions[r] = positions[r] == bid.position ? RETIRED
                           : positions[r] == column     ? bid.position
                                                        : positions[r];
            if (positions[r] != RETIRED)
                window(rows[r], first + column) = multipliers[r];
        }
#pragma unroll
        for (int j = 1; j < WIDTH; j++)
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                entries[r][j - 1] = minus_product(entries[r][j], multipliers[r], pivot.entries[j]);
        if (blockIdx.x == 0 && column + threadIdx.x < width)
            window(bid.row, first + column + threadIdx.x) = pivot.entries[threadIdx.x];
        if (threadIdx.x == 0)
            shared.pivots[column] = bid.position;
    }
    __syncthreads();
    sync_cluster();
    if (blockIdx.x == 0 && threadIdx.x < width)
        pivots[threadIdx.x] = offset + shared.pivots[threadIdx.x] + 1;
    exchange_rows(window, shared.pivots, width);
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

/* Needs code compiled for clusters, and a device that can place the largest. Any refusal means no. */
bool has_clusters(cs_queue *queue) {
    const auto kernel = kernel_for<double>(1);
    const Cluster largest(queue->stream, MOST_BLOCKS, MOST_THREADS);
    cudaFuncAttributes compiled;
    int fitting = 0;
    const bool usable = cudaFuncGetAttributes(&compiled, kernel) == cudaSuccess &&
                        compiled.ptxVersion >= 90 && allow_large_clusters(kernel) == cudaSuccess &&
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
                 ? width_for((int)cs_dtype_size(dtype), count)
                 : 0;
    return CS_OK;
}

cs_status cs_cuda_panel(cs_queue *queue, const cs_panel_args *args, cs_error *err) {
    const int count = rows_per_thread(args->window.rows);
    const int64_t threads = cs_ceil_div(args->window.rows, count);
    unsigned blocks = 2; /* a cluster of one may not send to itself */
    while (blocks < MOST_BLOCKS && blocks * CS_TUNE("PANEL_THREADS", 128) < threads)
        blocks *= 2;
    const Cluster cluster(queue->stream, blocks,
                          (unsigned)cs_round_up(cs_ceil_div(threads, blocks), CS_WARP));
    with_type(args->window.dtype, [&](auto zero) {
        using T = decltype(zero);
        const auto kernel = kernel_for<T>(count);
        if (allow_large_clusters(kernel) == cudaSuccess)
            cudaLaunchKernelEx(&cluster.launch, kernel, Matrix<T>(args->window), (int)args->first,
                               (int)args->width, (int)args->offset, args->pivots);
    });
    return CS_LAUNCHED("the panel kernel");
}
