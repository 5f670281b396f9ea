/* The blocked LU's row exchanges, and the triangular solve that turns a tile's rows into rows of U.
 *
 * A block takes a few columns and gives each of the tile's rows a thread, so all exchanges of a column are in
 * flight together. The solve is plain substitution: inverting L's diagonal blocks would cost accuracy. */
#include "base/tune.h"
#include "cuda/arithmetic.cuh"
#include "cuda/blocked_kernels.h"

using namespace kernels;

namespace {

__global__ void plan_kernel(cs_plan_args args) {
    __shared__ int32_t pivots[CS_MOST_SOLVED_ROWS];
    for (int i = threadIdx.x; i < args.count; i += blockDim.x)
        pivots[i] = args.pivots[i] - (int32_t)args.offset - 1;
    __syncthreads();
    if (cs_thread_index() < args.count)
        args.moves[cs_thread_index()] =
            cs_plan_move((int32_t)cs_thread_index(), pivots, (int32_t)args.count, 0);
}

/* Makes the moves below a tile of `count` rows that starts at `top`, and leaves this thread's row of the tile
 * in `kept`. The whole block calls it. */
template <typename T, int COLUMNS>
__device__ void take_row(const Matrix<T> &b, int top, int count, int first, int end, const cs_row_move *moves,
                         T (&kept)[COLUMNS]) {
    const int row = threadIdx.x;
    const cs_row_move move = moves && row < count ? moves[row] : cs_row_move{row, 0, 0};
    const bool sinks = move.low_target >= count;
    T low[COLUMNS];
#pragma unroll
    for (int c = 0; c < COLUMNS; c++) {
        kept[c] = row < count && first + c < end ? b(top + move.source, first + c) : T();
        low[c] = sinks && first + c < end ? b(top + move.low_source, first + c) : T();
    }
    __syncthreads();
#pragma unroll
    for (int c = 0; c < COLUMNS; c++)
        if (sinks && first + c < end)
            b(top + move.low_target, first + c) = low[c];
}

template <typename T, int COLUMNS>
__device__ void put_row(const Matrix<T> &b, int top, int count, int first, int end,
                        const T (&kept)[COLUMNS]) {
#pragma unroll
    for (int c = 0; c < COLUMNS; c++)
        if (threadIdx.x < count && first + c < end)
            b(top + threadIdx.x, first + c) = kept[c];
}

/* Warps solve their own 32 rows in turn, and pass them down through shared memory. */
template <typename T, int COLUMNS>
__global__ void __launch_bounds__(CS_MOST_SOLVED_ROWS)
    solve_rows_kernel(Matrix<T> l, Matrix<T> b, const cs_row_move *moves, int count) {
    constexpr int DEPTH = sizeof(T) > 8 ? CS_WARP / 2 : CS_WARP; /* the entries of L held at once */
    __shared__ __align__(16) T solved[2][DEPTH][COLUMNS];
    const int row = threadIdx.x, warp = row / CS_WARP, first = blockIdx.x * COLUMNS;
    T x[COLUMNS];
    take_row(b, 0, count, first, b.cols, moves, x);
    for (int left = 0; left < l.rows; left += DEPTH) {
        const int owner = left / CS_WARP, turn = left / DEPTH % 2;
        T multipliers[DEPTH];
        const T *from = &l(row, left);
        const int depth = row < l.rows ? row - left : 0;
#pragma unroll
        for (int k = 0; k < DEPTH; k++, from += l.leading)
            multipliers[k] = k < depth ? *from : T();
        if (warp == owner) {
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
#pragma unroll
                for (int c = 0; c < COLUMNS; c++)
                    x[c] = minus_product(x[c], multipliers[k], from_lane(x[c], left % CS_WARP + k));
            if (row >= left && row < left + DEPTH)
#pragma unroll
                for (int c = 0; c < COLUMNS; c++)
                    solved[turn][row - left][c] = x[c];
        }
        __syncthreads();
        if (warp > owner && row < l.rows)
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
#pragma unroll
                for (int c = 0; c < COLUMNS; c++)
                    x[c] = minus_product(x[c], multipliers[k], solved[turn][k][c]);
    }
    put_row(b, 0, count, first, b.cols, x);
}

/* A block stays with its columns through all the later tiles, so they are fetched from memory about once. */
template <typename T, int COLUMNS>
__global__ void __launch_bounds__(CS_MOST_SOLVED_ROWS)
    move_left_kernel(Matrix<T> a, int tile, const cs_row_move *moves) {
    const int steps = min(a.rows, a.cols), first = blockIdx.x * COLUMNS;
    for (int top = (first / tile + 1) * tile; top < steps; top += tile) {
        const int count = min(tile, steps - top);
        T kept[COLUMNS];
        take_row(a, top, count, first, top, moves + top, kept);
        put_row(a, top, count, first, top, kept);
        __syncthreads();
    }
}

template <typename T, int COLUMNS> void launch_solve(cs_queue *queue, const cs_solve_rows_args *args) {
    const int count = (int)cs_max(args->count, args->l.rows);
    const unsigned blocks = (unsigned)cs_ceil_div(args->b.cols, COLUMNS),
                   threads = (unsigned)cs_round_up(count, CS_WARP);
    solve_rows_kernel<T, COLUMNS><<<blocks, threads, 0, queue->stream>>>(
        Matrix<T>(args->l), Matrix<T>(args->b), args->count ? args->moves : nullptr, count);
}

} // namespace

cs_status cs_cuda_plan_moves(cs_queue *queue, const cs_plan_args *args, cs_error *err) {
    constexpr int threads = 128; /* a warp to each scheduler */
    plan_kernel<<<(unsigned)cs_ceil_div(args->count, threads), threads, 0, queue->stream>>>(*args);
    return CS_LAUNCHED("the planning kernel");
}

cs_status cs_cuda_solve_rows(cs_queue *queue, const cs_solve_rows_args *args, cs_error *err) {
    /* Few columns are on the critical path, and finish soonest spread thin. Many share the reads of L. */
    const bool few = args->b.cols <= CS_TUNE("FEW_COLUMNS", 256);
    with_type(args->b.dtype, [&](auto zero) {
        using T = decltype(zero);
        if (few)
            launch_solve<T, 2>(queue, args);
        else
            launch_solve<T, sizeof(T) <= 8 ? 8 : 4>(queue, args);
    });
    return CS_LAUNCHED("the row kernel");
}

cs_status cs_cuda_move_left(cs_queue *queue, const cs_move_left_args *args, cs_error *err) {
    constexpr int columns = 1;
    const int64_t width = (cs_min(args->a.rows, args->a.cols) - 1) / args->tile * args->tile;
    const unsigned blocks = (unsigned)cs_ceil_div(width, columns),
                   threads = (unsigned)cs_round_up(args->tile, CS_WARP);
    with_type(args->a.dtype, [&](auto zero) {
        using T = decltype(zero);
        move_left_kernel<T, columns>
            <<<blocks, threads, 0, queue->stream>>>(Matrix<T>(args->a), (int)args->tile, args->moves);
    });
    return CS_LAUNCHED("the kernel that exchanges L's rows");
}
