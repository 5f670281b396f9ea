/* The kernels over the matrix itself and over whole vectors: scaling, residuals, permutations and norms. */
#include "cuda/front_scalar.cuh"

namespace {

constexpr int LINE_LANES = 4, LINES_PER_BLOCK = THREADS / LINE_LANES;
constexpr int LONG_LINE = THREADS; /* from here on the whole block takes a line */
constexpr int NORM_THREADS = 1024;

template <int LANES> __device__ cs_tally join_lanes(cs_tally tally) {
#pragma unroll
    for (int gap = LANES / 2; gap > 0; gap /= 2) {
        const int other = static_cast<int>(threadIdx.x % WARP) ^ gap;
        cs_tally_join(&tally, {from_lane(tally.sum, other), from_lane(tally.peak, other),
                               from_lane(tally.tiny, other), from_lane(tally.middle, other),
                               from_lane(tally.huge, other)});
    }
    return tally;
}

/* The first warp gets the result. */
__device__ cs_tally join_block(cs_tally tally) {
    __shared__ cs_tally partial[WARP];
    tally = join_lanes<WARP>(tally);
    __syncthreads();
    if (threadIdx.x % WARP == 0)
        partial[threadIdx.x / WARP] = tally;
    __syncthreads();
    return join_lanes<WARP>(threadIdx.x < blockDim.x / WARP ? partial[threadIdx.x] : cs_empty_tally());
}

template <typename T> __global__ __launch_bounds__(THREADS) void lines(cs_line_args args) {
    const Share share(cs_ceil_div(args.lines.count, LINES_PER_BLOCK));
    const int64_t *start = args.lines.start, item = share.owner / args.each;
    const auto visit = [&](int64_t line, int offset, int stride) {
        cs_tally tally = cs_empty_tally();
        for (int64_t entry = start[line] + offset, end = start[line + 1]; entry < end; entry += stride)
            cs_line_visit(&args, DTYPE<T>, args.task, item, share.owner, line, entry, &tally);
        return tally;
    };
    const int64_t first = static_cast<int64_t>(share.task) * LINES_PER_BLOCK,
                  own = first + threadIdx.x / LINE_LANES;
    const bool exists = own < args.lines.count, is_short = exists && start[own + 1] - start[own] < LONG_LINE;
    cs_tally tally = join_lanes<LINE_LANES>(is_short ? visit(own, threadIdx.x % LINE_LANES, LINE_LANES)
                                                     : cs_empty_tally());
    if (is_short && threadIdx.x % LINE_LANES == 0)
        cs_line_finish(&args, DTYPE<T>, args.task, share.owner, own, tally);
    if (__syncthreads_count(exists && !is_short) == 0)
        return;
    for (int64_t line = first; line < cs_min(first + LINES_PER_BLOCK, args.lines.count); line++) {
        if (start[line + 1] - start[line] < LONG_LINE)
            continue;
        tally = join_block(visit(line, threadIdx.x, THREADS));
        if (threadIdx.x == 0)
            cs_line_finish(&args, DTYPE<T>, args.task, share.owner, line, tally);
    }
}

template <typename T> __global__ __launch_bounds__(THREADS) void move(cs_move_args args) {
    const Share share(cs_ceil_div(args.length, THREADS));
    const int64_t k = static_cast<int64_t>(share.task) * THREADS + threadIdx.x;
    if (k < args.length)
        cs_move_one(&args, DTYPE<T>, share.owner / args.each, share.owner, k);
}

template <typename T> __global__ __launch_bounds__(NORM_THREADS) void norms(cs_norms_args args) {
    constexpr int AHEAD = sizeof(T) > 8 ? 4 : 8;
    const T *vector = item_of<T>(args.vectors, blockIdx.x);
    cs_tally tally = cs_empty_tally();
    for (int64_t first = threadIdx.x; first < args.length; first += AHEAD * blockDim.x) {
        T elements[AHEAD];
#pragma unroll
        for (int k = 0; k < AHEAD; k++)
            elements[k] = first + k * blockDim.x < args.length ? vector[first + k * blockDim.x] : T{};
#pragma unroll
        for (int k = 0; k < AHEAD; k++)
            cs_tally_add(&tally, cs_magnitude(DTYPE<T>, widen(elements[k])));
    }
    tally = join_block(tally);
    if (threadIdx.x == 0)
        args.out[blockIdx.x] = cs_tally_norm(tally);
}

} // namespace

cudaError_t cs_launch_lines(cudaStream_t stream, const cs_line_args *args) {
    const int64_t blocks = cs_ceil_div(args->lines.count, LINES_PER_BLOCK) * args->items * args->each;
    return with_type(args->dtype,
                     [=](auto zero) { return launch(lines<decltype(zero)>, blocks, THREADS, stream, args); });
}

cudaError_t cs_launch_move(cudaStream_t stream, const cs_move_args *args) {
    const int64_t blocks = cs_ceil_div(args->length, THREADS) * args->items * args->each;
    return with_type(args->dtype,
                     [=](auto zero) { return launch(move<decltype(zero)>, blocks, THREADS, stream, args); });
}

cudaError_t cs_launch_norms(cudaStream_t stream, const cs_norms_args *args) {
    const int threads = args->length > 8 * NORM_THREADS ? NORM_THREADS : 4 * WARP;
    return with_type(args->dtype, [=](auto zero) {
        return launch(norms<decltype(zero)>, args->count, threads, stream, args);
    });
}
