/* The operations of backend/vector_ops.h in CUDA. Sums have a fixed order and maxima have none, so results
 * repeat bit for bit. */
#include "cuda/vector_grid.cuh"

using namespace kernels;

namespace {

/* Raises the first COUNT gauges by the block's readings. Magnitudes order as their bits do, with NaN last. */
template <int COUNT, typename Gauge>
__device__ void raise_gauges(const Grid &grid, const cs_readings &readings, Gauge gauge) {
    struct Bits {
        long long of[COUNT];
    } bits;
#pragma unroll
    for (int which = 0; which < COUNT; which++)
        bits.of[which] = __double_as_longlong(readings.value[which]) & INT64_MAX;
    bits = grid.join_teams(bits, [](Bits *sum, Bits other) {
#pragma unroll
        for (int which = 0; which < COUNT; which++)
            sum->of[which] = max(sum->of[which], other.of[which]);
    });
#pragma unroll
    for (int which = 0; which < COUNT; which++)
        if (grid.leads() && bits.of[which] != 0)
            atomicMax(reinterpret_cast<long long *>(gauge(which)), bits.of[which]);
}

__device__ void join_squares(cs_squares *sum, cs_squares other) {
    cs_squares_join(sum, other);
}

template <cs_dtype DTYPE, bool BY_CHUNKS>
__global__ __launch_bounds__(CS_BLOCK) void scale_kernel(const __grid_constant__ cs_scale_args args,
                                                         Grid grid, Chunks chunks) {
    const int64_t item = grid.vector().item;
    const auto visit = [&](int64_t line, int64_t entry, cs_squares *sum) {
        cs_scale_entry(&args, DTYPE, args.task, item, line, entry, sum);
    };
    if constexpr (BY_CHUNKS)
        walk_chunk<cs_squares>(grid, args.lines, chunks, visit, join_squares);
    else
        walk_lines<cs_squares>(
            grid, args.lines.start, chunks, visit, join_squares,
            [&](int64_t line, cs_squares sum) { cs_scale_finish(&args, args.task, item, line, sum); });
}

template <cs_dtype STORED, bool BY_CHUNKS>
__global__ __launch_bounds__(CS_BLOCK) void residual_kernel(const __grid_constant__ cs_residual_args args,
                                                            Grid grid, Chunks chunks) {
    const cs_vector vector = grid.vector();
    const auto visit = [&](int64_t, int64_t entry, cs_equation *sum) {
        cs_residual_entry(&args, STORED, vector, entry, sum);
    };
    const auto join = [](cs_equation *sum, cs_equation other) { cs_equation_join(sum, STORED, other); };
    if constexpr (BY_CHUNKS) {
        walk_chunk<cs_equation>(grid, args.lines, chunks, visit, join);
    } else {
        const cs_residual_rule rule =
            vector.column < vector.each ? cs_residual_rule_of(&args, vector) : cs_residual_rule{};
        cs_readings readings = {};
        walk_lines<cs_equation>(grid, args.lines.start, chunks, visit, join,
                                [&](int64_t line, cs_equation sum) {
                                    cs_residual_finish(&args, STORED, vector, line, sum, rule, &readings);
                                });
        if (args.gauges)
            raise_gauges<2>(grid, readings,
                            [&](int which) { return cs_residual_gauge(&args, vector, which); });
    }
}

template <cs_dtype DTYPE>
__global__ __launch_bounds__(CS_BLOCK) void stage_kernel(const __grid_constant__ cs_stage_args args,
                                                         Grid grid) {
    const cs_vector vector = grid.vector();
    const cs_stage_rule rule =
        vector.column < vector.each ? cs_stage_rule_of(&args, vector) : cs_stage_rule{};
    cs_readings readings = {};
    grid.for_rows([&](int64_t k) { cs_stage_one(&args, DTYPE, args.task, vector, k, rule, &readings); });
    if (!args.quiet)
        raise_gauges<CS_READINGS>(grid, readings,
                                  [&](int which) { return cs_stage_gauge(&args, vector, which); });
}

template <cs_dtype DTYPE>
__global__ __launch_bounds__(CS_BLOCK) void move_kernel(const __grid_constant__ cs_move_args args,
                                                        Grid grid) {
    grid.for_rows([&](int64_t k) { cs_move_one(&args, DTYPE, grid.vector(), k); });
}

/* With `sums`, which is by vector and then by part, it leaves the end to the next kernel. */
template <cs_dtype DTYPE>
__global__ __launch_bounds__(CS_BLOCK) void norms_kernel(const __grid_constant__ cs_norms_args args,
                                                         Grid grid, cs_squares *sums) {
    const cs_vector vector = grid.vector();
    const int centre = vector.column < vector.each ? cs_norm_centre(&args, vector) : 0;
    cs_squares sum = {};
    grid.for_rows([&](int64_t k) { cs_squares_add(&sum, cs_norm_term(&args, DTYPE, vector, k, centre)); });
    sum = grid.join_teams(sum, join_squares);
    if (grid.leads() && sums)
        sums[cs_vector_number(vector) * grid.parts + grid.part()] = sum;
    else if (grid.leads())
        cs_norm_finish(&args, vector, sum);
}

__global__ __launch_bounds__(CS_BLOCK) void end_norms_kernel(const __grid_constant__ cs_norms_args args,
                                                             Grid grid, cs_squares *sums) {
    const cs_vector vector = grid.vector();
    cs_squares sum = {};
    grid.for_rows(
        [&](int64_t part) { cs_squares_join(&sum, sums[cs_vector_number(vector) * grid.rows + part]); });
    sum = grid.join_teams(sum, join_squares);
    if (grid.leads())
        cs_norm_finish(&args, vector, sum);
}

/* A thread's sums, for some adjacent columns of a panel. */
struct Strip {
    static constexpr int WIDTH = 4;
    cs_element of[WIDTH];
};

/* The grid's vectors are pairs of a strip and a true vector. `sums` is as for the norms, and with ENDS the
 * grid's rows are the parts that an earlier launch left there. */
template <cs_dtype DTYPE, bool ENDS>
__global__ __launch_bounds__(CS_BLOCK) void project_kernel(const __grid_constant__ cs_product_args args,
                                                           Grid grid, Strip *sums) {
    const cs_vector pair = grid.vector(), vector = {pair.item, args.each, pair.column % args.each};
    const int64_t left = pair.column / args.each * Strip::WIDTH;
    const auto join = [](Strip *sum, Strip other) {
#pragma unroll
        for (int j = 0; j < Strip::WIDTH; j++)
            sum->of[j] = cs_make_element(sum->of[j].re + other.of[j].re, sum->of[j].im + other.of[j].im);
    };
    Strip sum = {};
    const int64_t stop = pair.column < grid.each ? grid.end() : 0;
#pragma unroll 4
    for (int64_t k = grid.first() + grid.own_team(); k < stop; k += grid.teams()) {
        if constexpr (ENDS) {
            join(&sum, sums[cs_vector_number(pair) * grid.rows + k]);
        } else {
            const cs_element factor = cs_project_factor(&args, DTYPE, vector, k);
#pragma unroll
            for (int j = 0; j < Strip::WIDTH; j++)
                cs_add_product(&sum.of[j], DTYPE,
                               cs_panel_load(&args, DTYPE, pair.item, k, cs_min(left + j, args.width - 1)),
                               factor);
        }
    }
    sum = grid.join_teams(sum, join);
    if (!grid.leads())
        return;
    if (!ENDS && sums) {
        sums[cs_vector_number(pair) * grid.parts + grid.part()] = sum;
        return;
    }
#pragma unroll
    for (int j = 0; j < Strip::WIDTH; j++)
        if (left + j < args.width)
            cs_project_finish(&args, DTYPE, vector, left + j, sum.of[j]);
}

template <cs_dtype DTYPE>
__global__ __launch_bounds__(CS_BLOCK) void combine_kernel(const __grid_constant__ cs_product_args args,
                                                           Grid grid) {
    const cs_vector vector = grid.vector();
    grid.for_rows([&](int64_t k) {
        cs_element sum = {};
#pragma unroll 4
        for (int64_t j = 0; j < args.width; j++)
            cs_add_product(&sum, DTYPE, cs_panel_load(&args, DTYPE, vector.item, k, j),
                           cs_vector_load(args.small, DTYPE, vector, j));
        cs_combine_finish(&args, DTYPE, vector, k, sum);
    });
}

/* Launches the instance of a kernel for a dtype, with the arguments that follow the grid. */
#define LAUNCH(kernel, dtype, grid, ...)                                                                 \
    with_type(dtype, [&](auto zero) {                                                                    \
        return cs_launch(queue, #kernel, kernel<DTYPE<decltype(zero)>>, (grid).blocks, CS_BLOCK, 0, err, \
                         __VA_ARGS__);                                                                   \
    })

/* The same, for one of a kernel's two stages. */
#define LAUNCH_STAGE(kernel, stage, dtype, grid, ...)                                                      \
    with_type(dtype, [&](auto zero) {                                                                      \
        return cs_launch(queue, #kernel, kernel<DTYPE<decltype(zero)>, stage>, (grid).blocks, CS_BLOCK, 0, \
                         err, __VA_ARGS__);                                                                \
    })

cs_status scale(cs_queue *queue, const cs_scale_args *args, cs_error *err) {
    Chunks chunks;
    CS_CHECK(chunks.choose<cs_squares>(queue, args->lines, args->items, err));
    const Grid grid(args->items, 1, args->lines.count, 1), early = grid.with_parts(chunks.count);
    CS_CHECK(LAUNCH_STAGE(scale_kernel, true, args->dtype, early, *args, early, chunks));
    return LAUNCH_STAGE(scale_kernel, false, args->dtype, grid, *args, grid, chunks);
}

cs_status residual(cs_queue *queue, const cs_residual_args *args, cs_error *err) {
    const cs_dtype stored = args->narrow ? args->dtype : cs_dtype_widened(args->dtype);
    Chunks chunks;
    CS_CHECK(chunks.choose<cs_equation>(queue, args->lines, args->items * args->each, err));
    const Grid grid(args->items, args->each, args->lines.count, args->each > 1 ? 32 : 2),
        early = grid.with_parts(chunks.count);
    CS_CHECK(LAUNCH_STAGE(residual_kernel, true, stored, early, *args, early, chunks));
    return LAUNCH_STAGE(residual_kernel, false, stored, grid, *args, grid, chunks);
}

cs_status stage(cs_queue *queue, const cs_stage_args *args, cs_error *err) {
    const Grid grid(args->items, args->each, args->length, 32);
    return LAUNCH(stage_kernel, args->dtype, grid, *args, grid);
}

cs_status move(cs_queue *queue, const cs_move_args *args, cs_error *err) {
    const Grid grid(args->items, args->each, args->length, 4);
    return LAUNCH(move_kernel, args->dtype, grid, *args, grid);
}

/* For sums down whole vectors, in no more parts than the queue's scratch memory holds Sums for. */
template <typename Sum> Grid summing_grid(int64_t items, int64_t each, int64_t length) {
    constexpr int64_t SHORT_LENGTH = 2048, MOST_PARTS = 1024;
    const int64_t room = CS_QUEUE_SCRATCH_BYTES / (int64_t)sizeof(Sum) / (items * each);
    return Grid(items, each, length, 1, length <= SHORT_LENGTH ? 1 : cs_clamp(room, 1, MOST_PARTS));
}

cs_status norms(cs_queue *queue, const cs_norms_args *args, cs_error *err) {
    const Grid grid = summing_grid<cs_squares>(args->items, args->each, args->length);
    void *sums = nullptr;
    if (grid.parts > 1)
        CS_CHECK(cs_queue_scratch(queue, &sums, err));
    CS_CHECK(LAUNCH(norms_kernel, args->dtype, grid, *args, grid, (cs_squares *)sums));
    const Grid ending(args->items, args->each, grid.parts, 1, 1);
    return cs_launch(queue, "end_norms_kernel", end_norms_kernel, sums ? ending.blocks : 0, CS_BLOCK, 0, err,
                     *args, ending, (cs_squares *)sums);
}

cs_status project(cs_queue *queue, const cs_product_args *args, cs_error *err) {
    const int64_t pairs = cs_ceil_div(args->width, Strip::WIDTH) * args->each;
    const Grid grid = summing_grid<Strip>(args->items, pairs, args->length);
    void *sums = nullptr;
    if (grid.parts > 1)
        CS_CHECK(cs_queue_scratch(queue, &sums, err));
    CS_CHECK(LAUNCH_STAGE(project_kernel, false, args->dtype, grid, *args, grid, (Strip *)sums));
    const Grid ending = Grid(args->items, pairs, grid.parts, 1, 1).with_parts(sums != nullptr);
    return LAUNCH_STAGE(project_kernel, true, args->dtype, ending, *args, ending, (Strip *)sums);
}

cs_status combine(cs_queue *queue, const cs_product_args *args, cs_error *err) {
    const Grid grid(args->items, args->each, args->length, args->each > 1 ? 8 : 1);
    return LAUNCH(combine_kernel, args->dtype, grid, *args, grid);
}

} // namespace

const cs_vector_ops cs_cuda_vector_ops = {scale, residual, stage, move, norms, project, combine};
