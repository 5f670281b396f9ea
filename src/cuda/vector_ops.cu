/* The operations of backend/vector_ops.h in CUDA. Sums have a fixed order and maxima have none, so results
 * repeat bit for bit. */
#include "cuda/common.h"
#include "cuda/front_scalar.cuh"

namespace {

constexpr int LINE_LANES = 2, LINES_PER_BLOCK = THREADS / LINE_LANES;
constexpr int LONG_LINE = 128; /* from here on the whole block takes a line */
constexpr int STAGED_PER_THREAD = 4;
constexpr int NORM_THREADS = 1024;

/* A record of doubles, from the lane `gap` away. */
template <typename Record> __device__ Record from_partner(Record record, int gap) {
    double parts[sizeof(Record) / sizeof(double)];
    memcpy(parts, &record, sizeof parts);
#pragma unroll
    for (double &part : parts)
        part = __shfl_xor_sync(EVERY_LANE, part, gap);
    memcpy(&record, parts, sizeof parts);
    return record;
}

template <int LANES, typename Record, typename Join> __device__ Record join_lanes(Record record, Join join) {
#pragma unroll
    for (int gap = LANES / 2; gap > 0; gap /= 2)
        join(&record, from_partner(record, gap));
    return record;
}

/* The first warp gets the result. */
template <typename Record, typename Join> __device__ Record join_block(Record record, Join join) {
    __shared__ Record partial[WARP];
    record = join_lanes<WARP>(record, join);
    __syncthreads();
    if (threadIdx.x % WARP == 0)
        partial[threadIdx.x / WARP] = record;
    __syncthreads();
    if (threadIdx.x >= WARP)
        return record;
    return join_lanes<WARP>(threadIdx.x < blockDim.x / WARP ? partial[threadIdx.x] : Record{}, join);
}

/* Raises the first COUNT gauges by the block's readings. Magnitudes order as their bits do, with NaN last. */
template <int COUNT, typename Gauge> __device__ void raise_gauges(const cs_readings &readings, Gauge gauge) {
    __shared__ unsigned long long highest[WARPS][COUNT];
#pragma unroll
    for (int which = 0; which < COUNT; which++) {
        const unsigned high = __double2hiint(readings.value[which]) & INT32_MAX;
        const unsigned top = __reduce_max_sync(EVERY_LANE, high);
        const unsigned low = high == top ? __double2loint(readings.value[which]) : 0;
        const unsigned long long bits =
            static_cast<unsigned long long>(top) << 32 | __reduce_max_sync(EVERY_LANE, low);
        if (threadIdx.x % WARP == 0)
            highest[threadIdx.x / WARP][which] = bits;
    }
    __syncthreads();
    if (threadIdx.x >= COUNT)
        return;
    unsigned long long bits = 0;
    for (int warp = 0; warp < WARPS; warp++)
        bits = max(bits, highest[warp][threadIdx.x]);
    if (bits != 0)
        atomicMax(reinterpret_cast<unsigned long long *>(gauge(threadIdx.x)), bits);
}

/* The block's share of the lines: `visit` adds an entry to a Sum, and one thread gets each line's total. */
template <typename Sum, typename Visit, typename Join, typename Finish>
__device__ void walk_lines(const cs_lines &lines, int64_t first, Visit visit, Join join, Finish finish) {
    const int64_t *start = lines.start, own = first + threadIdx.x / LINE_LANES;
    const auto add_up = [&](int64_t line, int offset, int stride) {
        Sum sum = {};
        for (int64_t entry = start[line] + offset, end = start[line + 1]; entry < end; entry += stride)
            visit(line, entry, &sum);
        return sum;
    };
    const bool exists = own < lines.count, is_short = exists && start[own + 1] - start[own] < LONG_LINE;
    Sum sum =
        join_lanes<LINE_LANES>(is_short ? add_up(own, threadIdx.x % LINE_LANES, LINE_LANES) : Sum{}, join);
    if (is_short && threadIdx.x % LINE_LANES == 0)
        finish(own, sum);
    if (__syncthreads_count(exists && !is_short) == 0)
        return;
    for (int64_t line = first; line < cs_min(first + LINES_PER_BLOCK, lines.count); line++) {
        if (start[line + 1] - start[line] < LONG_LINE)
            continue;
        sum = join_block(add_up(line, threadIdx.x, THREADS), join);
        if (threadIdx.x == 0)
            finish(line, sum);
    }
}

__device__ void join_squares(cs_squares *sum, cs_squares other) {
    cs_squares_join(sum, other);
}

template <typename T> __global__ __launch_bounds__(THREADS) void scale_kernel(cs_scale_args args) {
    const Share share(cs_ceil_div(args.lines.count, LINES_PER_BLOCK));
    walk_lines<cs_squares>(
        args.lines, static_cast<int64_t>(share.task) * LINES_PER_BLOCK,
        [&](int64_t line, int64_t entry, cs_squares *sum) {
            cs_scale_entry(&args, DTYPE<T>, args.task, share.owner, line, entry, sum);
        },
        join_squares,
        [&](int64_t line, cs_squares sum) { cs_scale_finish(&args, args.task, share.owner, line, sum); });
}

template <cs_dtype WIDE> __global__ __launch_bounds__(THREADS) void residual_kernel(cs_residual_args args) {
    const Share share(cs_ceil_div(args.lines.count, LINES_PER_BLOCK));
    const int64_t vector = share.owner, item = share.owner / static_cast<unsigned>(args.each);
    const double floor = cs_residual_floor(&args, vector);
    cs_readings readings = {};
    walk_lines<cs_equation>(
        args.lines, static_cast<int64_t>(share.task) * LINES_PER_BLOCK,
        [&](int64_t, int64_t entry, cs_equation *sum) {
            cs_residual_entry(&args, WIDE, item, vector, entry, sum);
        },
        [](cs_equation *sum, cs_equation other) { cs_equation_join(sum, WIDE, other); },
        [&](int64_t line, cs_equation sum) {
            cs_residual_finish(&args, WIDE, item, vector, line, sum, floor, &readings);
        });
    raise_gauges<2>(readings, [&](int which) { return cs_residual_gauge(&args, vector, which); });
}

template <typename T> __global__ __launch_bounds__(THREADS) void stage_kernel(cs_stage_args args) {
    const Share share(cs_ceil_div(args.length, STAGED_PER_THREAD * THREADS));
    const int64_t first = static_cast<int64_t>(share.task) * STAGED_PER_THREAD * THREADS;
    const int64_t item = share.owner / static_cast<unsigned>(args.each);
    cs_readings readings = {};
    for (int64_t k = first + threadIdx.x; k < cs_min(first + STAGED_PER_THREAD * THREADS, args.length);
         k += THREADS)
        cs_stage_one(&args, DTYPE<T>, args.task, item, share.owner, k, &readings);
    raise_gauges<CS_READINGS>(readings, [&](int which) { return cs_stage_gauge(&args, share.owner, which); });
}

template <typename T> __global__ __launch_bounds__(THREADS) void move_kernel(cs_move_args args) {
    const Share share(cs_ceil_div(args.length, THREADS));
    const int64_t k = static_cast<int64_t>(share.task) * THREADS + threadIdx.x;
    if (k < args.length)
        cs_move_one(&args, DTYPE<T>, share.owner / static_cast<unsigned>(args.each), share.owner, k);
}

template <typename T> __global__ __launch_bounds__(NORM_THREADS) void norms_kernel(cs_norms_args args) {
    constexpr int AHEAD = sizeof(T) > 8 ? 4 : 8;
    const T *vector = item_of<T>(args.vectors, blockIdx.x);
    cs_squares sum = {};
    for (int64_t first = threadIdx.x; first < args.length; first += AHEAD * blockDim.x) {
        T elements[AHEAD];
#pragma unroll
        for (int k = 0; k < AHEAD; k++)
            elements[k] = first + k * blockDim.x < args.length ? vector[first + k * blockDim.x] : T{};
#pragma unroll
        for (int k = 0; k < AHEAD; k++)
            cs_squares_add(&sum, cs_magnitude(DTYPE<T>, widen(elements[k])));
    }
    sum = join_block(sum, join_squares);
    if (threadIdx.x == 0)
        args.out[blockIdx.x] = cs_squares_root(sum);
}

/* Launches the instance of a kernel for the record's dtype. */
#define LAUNCH(kernel, blocks, threads)                                                                \
    cs_cuda_status(with_type(args->dtype,                                                              \
                             [=](auto zero) {                                                          \
                                 return launch(kernel<decltype(zero)>, blocks, threads, queue->stream, \
                                               args);                                                  \
                             }),                                                                       \
                   #kernel, err)

cs_status scale(cs_queue *queue, const cs_scale_args *args, cs_error *err) {
    return LAUNCH(scale_kernel, cs_ceil_div(args->lines.count, LINES_PER_BLOCK) * args->items, THREADS);
}

cs_status residual(cs_queue *queue, const cs_residual_args *args, cs_error *err) {
    const int64_t blocks = cs_ceil_div(args->lines.count, LINES_PER_BLOCK) * args->items * args->each;
    const auto kernel =
        cs_dtype_is_complex(args->dtype) ? residual_kernel<CS_COMPLEX128> : residual_kernel<CS_FLOAT64>;
    return cs_cuda_status(launch(kernel, blocks, THREADS, queue->stream, args), "residual_kernel", err);
}

cs_status stage(cs_queue *queue, const cs_stage_args *args, cs_error *err) {
    const int64_t blocks = cs_ceil_div(args->length, STAGED_PER_THREAD * THREADS);
    return LAUNCH(stage_kernel, blocks * args->items * args->each, THREADS);
}

cs_status move(cs_queue *queue, const cs_move_args *args, cs_error *err) {
    return LAUNCH(move_kernel, cs_ceil_div(args->length, THREADS) * args->items * args->each, THREADS);
}

cs_status norms(cs_queue *queue, const cs_norms_args *args, cs_error *err) {
    return LAUNCH(norms_kernel, args->count, args->length > 8 * NORM_THREADS ? NORM_THREADS : 4 * WARP);
}

} // namespace

const cs_vector_ops cs_cuda_vector_ops = {scale, residual, stage, move, norms};
