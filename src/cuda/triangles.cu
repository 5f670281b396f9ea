/* The kernels on lower triangles that are bound by memory: taking in, measuring, and substitution in a stack.
 */
#include <cuda_pipeline_primitives.h>

#include "cuda/arithmetic.cuh"
#include "cuda/cholesky_kernels.h"

using namespace kernels;

namespace {

constexpr int TILE = CS_TAKEN_COLUMNS, PITCH = TILE + 1;
static_assert(TILE == CS_WARP);

/* A warp to a tile, which it reads along whichever axis is the faster in memory. `sums` has a row for each
 * strip of the whole Hermitian matrix, with that strip's share of each column's sum. */
template <typename T>
__global__ void __launch_bounds__(CS_WARP) take_kernel(cs_take_args args, int strips, int across) {
    extern __shared__ __align__(16) char shared[];
    T *tile = (T *)shared;
    const int lane = threadIdx.x, n = (int)args.to.rows, place = blockIdx.x / strips;
    const int strip = blockIdx.x % strips, column = (int)args.left / TILE + place % across,
              item = place / across;
    const int top = strip * TILE, left = column * TILE, height = min(n - top, TILE),
              width = min(n - left, TILE);
    const int below = top - left; /* entry (i, j) is in the triangle if j <= i + below */
    T *out = (T *)cs_view_at(&args.to, item, top + lane, left);
    if (strip < column) {
        for (int j = 0; args.clears && j < width; j++)
            out[(int64_t)j * n] = T();
        return;
    }

    const bool by_rows = llabs(args.from.col_stride) < llabs(args.from.row_stride);
    const char *corner = cs_view_at(&args.from, item, top, left);
#pragma unroll 4
    for (int k = 0; k < (by_rows ? height : width); k++) {
        const int i = by_rows ? k : lane, j = by_rows ? lane : k;
        if (i < height && j < width && j <= i + below)
            __pipeline_memcpy_async(&tile[j * PITCH + i],
                                    corner + i * args.from.row_stride + j * args.from.col_stride, sizeof(T));
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();

    const bool copies = args.from.data != args.to.data;
    double row_sum = 0, column_sum = 0;
#pragma unroll 4
    for (int j = 0; j < (lane < height ? width : 0); j++) {
        const int depth = lane + below - j;
        T entry = depth >= 0 ? tile[j * PITCH + lane] : T();
        if constexpr (!std::is_floating_point_v<T>)
            entry.im = depth == 0 ? 0 : entry.im;
        if (depth >= 0 ? copies : args.clears)
            out[(int64_t)j * n] = entry;
        row_sum += cs_magnitude(DTYPE<T>, widen(entry));
    }
#pragma unroll 4
    for (int i = 0; i < (lane < width ? height : 0); i++)
        if (lane < i + below)
            column_sum += cs_magnitude(DTYPE<T>, widen(tile[lane * PITCH + i]));
    double *sums = args.sums + (int64_t)item * strips * n;
    if (lane < height)
        sums[(int64_t)column * n + top + lane] = strip == column ? row_sum + column_sum : row_sum;
    if (strip > column)
        sums[(int64_t)strip * n + left + lane] = column_sum;
}

/* A column takes `lanes` lanes: a warp for a long sum, or else one. */
__global__ void inspect_kernel(cs_inspect_cholesky_args args, int lanes) {
    const cs_view &l = args.l;
    const int lane = threadIdx.x % lanes;
    for (int64_t index = cs_thread_index() / lanes; index < l.count * l.cols;
         index += cs_thread_count() / lanes) {
        int64_t item = index;
        const int64_t col = cs_peel(item, l.cols);
        double norm = args.orphan ? cs_sum_of_squares(&l, item, col, col + lane, lanes) : 0;
        const int64_t strips = args.sums ? (l.rows + TILE - 1) / TILE : 0;
#pragma unroll 8
        for (int64_t strip = lane; strip < strips; strip += lanes)
            norm += args.sums[(item * strips + strip) * l.rows + col];
        for (int distance = 1; distance < lanes; distance *= 2)
            norm += __shfl_xor_sync(CS_WHOLE_WARP, norm, distance);
        if (lane != 0)
            continue;
        const cs_report own = cs_measure_pivot(&l, item, col, norm);
#pragma unroll
        for (int measure = 0; measure < CS_MEASURES; measure++)
            if (const unsigned long long bits = __double_as_longlong(own.value[measure]) & INT64_MAX)
                atomicMax((unsigned long long *)&args.reports[item].value[measure], bits);
        args.pivots[index] = (int32_t)col + 1;
    }
}

/* One thread's row of a system that a group of threads solves: lanes of a warp, or else a whole block. */
template <typename T> struct Row {
    /* The entries of a row that are fetched at once. */
    static constexpr int DEPTH = 64 / sizeof(T);
    const T *triangle;
    int n, row;
    T x;
    T (*solved)[DEPTH]; /* in shared memory, by turns */
    int turn;

    template <bool BACKWARD> __device__ void substitute(bool conjugated) {
        const int own = min(row, n - 1), last = (n - 1) / DEPTH * DEPTH;
        const auto entry = [&](int k) {
            const T value = BACKWARD ? triangle[own * n + k] : triangle[k * n + own];
            return BACKWARD && conjugated ? conjugate(value) : value;
        };
        const auto precedes = [&](int k) { return BACKWARD ? own < k && k < n : k < own; };
        const Divisor<T> divisor(entry(own));
        for (int done = 0; done <= last; done += DEPTH, turn ^= 1) {
            const int first = BACKWARD ? last - done : done;
            const bool leads = row / CS_WARP == first / CS_WARP;
            T entries[DEPTH];
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
                entries[k] = precedes(first + k) ? entry(first + k) : T();
            if (leads) {
#pragma unroll
                for (int step = 0; step < DEPTH; step++) {
                    const int k = BACKWARD ? DEPTH - 1 - step : step;
                    if (first + k >= n)
                        continue;
                    const T known = from_lane(divisor.of(x), threadIdx.x - row + first + k);
                    x = precedes(first + k) ? minus_product(x, entries[k], known) : x;
                }
            }
            if (n <= CS_WARP)
                continue;
            if (row >= first && row < first + DEPTH)
                solved[turn][row - first] = divisor.of(x);
            __syncthreads();
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
                if (!leads && precedes(first + k))
                    x = minus_product(x, entries[k], solved[turn][k]);
        }
        x = divisor.of(x);
    }
};

/* A group of `threads` solves for one column of one item. The triangles are packed. */
template <typename T>
__global__ void __launch_bounds__(CS_MOST_SUBSTITUTED_ROWS)
    substitute_kernel(cs_trsm_args args, int threads) {
    __shared__ T solved[2][Row<T>::DEPTH];
    int64_t item = (int64_t)blockIdx.x * (blockDim.x / threads) + threadIdx.x / threads;
    const int64_t col = cs_peel(item, args.b.cols);
    const int n = (int)args.l.rows, row = threadIdx.x % threads;
    const bool exists = item < args.l.count && row < n;
    T *x = (T *)cs_view_at(&args.b, item, row, col);
    const T *triangle = (const T *)cs_view_at(&args.l, cs_min(item, args.l.count - 1), 0, 0);
    Row<T> own = {triangle, n, row, exists ? *x : T(), solved, 0};
    if (args.forward)
        own.template substitute<false>(false);
    if (args.backward != CS_NO_TRANSPOSE)
        own.template substitute<true>(args.backward == CS_ADJOINT);
    if (exists)
        *x = own.x;
}

} // namespace

cs_status cs_cuda_take_triangle(cs_queue *queue, const cs_take_args *args, cs_error *err) {
    const int strips = (int)cs_ceil_div(args->to.rows, TILE),
              across = (int)cs_ceil_div(args->right - args->left, TILE);
    const int shared_bytes = (int)(cs_min(args->to.rows, TILE) * PITCH * cs_dtype_size(args->to.dtype));
    return with_type(args->to.dtype, [&](auto zero) {
        return cs_launch(queue, "the kernel that takes in a triangle", take_kernel<decltype(zero)>,
                         args->to.count * strips * across, CS_WARP, shared_bytes, err, *args, strips, across);
    });
}

cs_status cs_cuda_inspect_cholesky(cs_queue *queue, const cs_inspect_cholesky_args *args, cs_error *err) {
    const int lanes = args->l.rows > (args->orphan ? 1 : TILE) * CS_WARP ? CS_WARP : 1;
    return cs_launch(queue, "the inspection kernel", inspect_kernel,
                     cs_blocks_for(args->l.count * args->l.cols * lanes), CS_BLOCK, 0, err, *args, lanes);
}

cs_status cs_cuda_substitute_stack(cs_queue *queue, const cs_trsm_args *args, cs_error *err) {
    int group = 1;
    while (group < args->l.rows)
        group += (int)cs_min(group, CS_WARP);
    const int threads = group > CS_WARP ? group : 4 * CS_WARP;
    const int64_t blocks = cs_ceil_div(args->b.count * args->b.cols, threads / group);
    return with_type(args->l.dtype, [&](auto zero) {
        return cs_launch(queue, "the substitution kernel", substitute_kernel<decltype(zero)>, blocks, threads,
                         0, err, *args, group);
    });
}
