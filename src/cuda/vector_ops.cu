/* The operations of backend/vector_ops.h in CUDA. Sums have a fixed order and maxima have none, so results
 * repeat bit for bit. */
#include "backend/vector_math.h"
#include "cuda/arithmetic.cuh"

using namespace kernels;

namespace {

constexpr int WARPS = CS_BLOCK / CS_WARP;
constexpr int LONG_LINE = 128; /* from here on the whole block takes a line */

/* A block takes `turns` rows for each of its teams, and a team has a thread for each of some vectors. */
struct Grid {
    int64_t each, rows;
    int team, turns;
    unsigned groups, parts; /* of an item's vectors, and of its rows */
    int64_t blocks;

    Grid(int64_t items, int64_t each, int64_t rows, int turns, int64_t most_parts = INT32_MAX)
        : each(each), rows(rows), team(1) {
        while (team < cs_min(each, CS_WARP))
            team *= 2;
        const int64_t teams = CS_BLOCK / team;
        /* Few long blocks raise the gauges seldom, but a small problem needs them all at once. */
        constexpr int64_t FULL_DEVICE = 1024;
        groups = (unsigned)cs_ceil_div(each, team);
        this->turns = (int)cs_max(cs_clamp(items * groups * rows / (teams * FULL_DEVICE), 1, turns),
                                  cs_ceil_div(rows, teams * most_parts));
        parts = (unsigned)cs_max(cs_ceil_div(rows, teams * this->turns), 1);
        blocks = items * parts * groups;
    }

    __device__ int teams() const {
        return CS_BLOCK / team;
    }
    __device__ int own_team() const {
        return threadIdx.x >> (__ffs(team) - 1);
    }
    __device__ unsigned part() const {
        return blockIdx.x / groups % parts;
    }
    /* It may be past the item's last. */
    __device__ cs_vector vector() const {
        return {blockIdx.x / groups / parts, each, blockIdx.x % groups * team + (threadIdx.x & (team - 1))};
    }
    __device__ int64_t first() const {
        return (int64_t)part() * teams() * turns;
    }
    __device__ int64_t end() const {
        return cs_min(first() + (int64_t)teams() * turns, rows);
    }

    template <typename Visit> __device__ void for_rows(Visit visit) const {
        for (int64_t row = first() + own_team(), stop = vector().column < each ? end() : 0; row < stop;
             row += teams())
            visit(row);
    }

    /* Over the block's threads for each vector, for a record of doubles. The first team gets the results. */
    template <typename Record, typename Join> __device__ Record join_teams(Record record, Join join) const {
        __shared__ Record partial[CS_BLOCK];
        for (int gap = CS_WARP / 2; gap >= team; gap /= 2) {
            double fields[sizeof record / sizeof(double)];
            memcpy(fields, &record, sizeof fields);
#pragma unroll
            for (double &field : fields)
                field = __shfl_xor_sync(CS_WHOLE_WARP, field, gap);
            Record other;
            memcpy(&other, fields, sizeof fields);
            join(&record, other);
        }
        __syncthreads();
        if (threadIdx.x % CS_WARP < team)
            partial[threadIdx.x] = record;
        __syncthreads();
        for (int warp = 1; threadIdx.x < team && warp < WARPS; warp++)
            join(&record, partial[warp * CS_WARP + threadIdx.x]);
        return record;
    }

    __device__ bool leads() const {
        return threadIdx.x < team && vector().column < each;
    }
};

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

/* `visit` adds an entry to a Sum, and one thread for each vector gets each line's total. */
template <typename Sum, typename Visit, typename Join, typename Finish>
__device__ void walk_lines(const Grid &grid, const int64_t *start, Visit visit, Join join, Finish finish) {
    const auto add_up = [&](int64_t line, int offset, int stride) {
        Sum sum = {};
#pragma unroll 4
        for (int64_t entry = start[line] + offset, end = start[line + 1]; entry < end; entry += stride)
            visit(line, entry, &sum);
        return sum;
    };
    const auto is_long = [&](int64_t line) { return start[line + 1] - start[line] >= LONG_LINE; };
    grid.for_rows([&](int64_t line) {
        if (!is_long(line))
            finish(line, add_up(line, 0, 1));
    });
    /* Long lines tend to come together, so they are dealt out to the blocks like cards. */
    __shared__ unsigned found[WARPS];
    for (int64_t first = grid.part(); first < grid.rows; first += (int64_t)CS_BLOCK * grid.parts) {
        const auto dealt = [&](int k) { return first + (int64_t)k * grid.parts; };
        const bool has_one = dealt(threadIdx.x) < grid.rows && is_long(dealt(threadIdx.x));
        if (!__syncthreads_or(has_one))
            continue;
        if (const unsigned lanes = __ballot_sync(CS_WHOLE_WARP, has_one); threadIdx.x % CS_WARP == 0)
            found[threadIdx.x / CS_WARP] = lanes;
        __syncthreads();
        for (int warp = 0; warp < WARPS; warp++)
            for (unsigned left = found[warp]; left; left &= left - 1) {
                const int64_t line = dealt(warp * CS_WARP + __ffs(left) - 1);
                const Sum sum = grid.join_teams(
                    grid.vector().column < grid.each ? add_up(line, grid.own_team(), grid.teams()) : Sum{},
                    join);
                if (grid.leads())
                    finish(line, sum);
            }
    }
}

__device__ void join_squares(cs_squares *sum, cs_squares other) {
    cs_squares_join(sum, other);
}

template <cs_dtype DTYPE>
__global__ __launch_bounds__(CS_BLOCK) void scale_kernel(const __grid_constant__ cs_scale_args args,
                                                         Grid grid) {
    const int64_t item = grid.vector().item;
    walk_lines<cs_squares>(
        grid, args.lines.start,
        [&](int64_t line, int64_t entry, cs_squares *sum) {
            cs_scale_entry(&args, DTYPE, args.task, item, line, entry, sum);
        },
        join_squares,
        [&](int64_t line, cs_squares sum) { cs_scale_finish(&args, args.task, item, line, sum); });
}

template <cs_dtype STORED>
__global__ __launch_bounds__(CS_BLOCK) void residual_kernel(const __grid_constant__ cs_residual_args args,
                                                            Grid grid) {
    const cs_vector vector = grid.vector();
    const cs_residual_rule rule =
        vector.column < vector.each ? cs_residual_rule_of(&args, vector) : cs_residual_rule{};
    cs_readings readings = {};
    walk_lines<cs_equation>(
        grid, args.lines.start,
        [&](int64_t, int64_t entry, cs_equation *sum) {
            cs_residual_entry(&args, STORED, vector, entry, sum);
        },
        [](cs_equation *sum, cs_equation other) { cs_equation_join(sum, STORED, other); },
        [&](int64_t line, cs_equation sum) {
            cs_residual_finish(&args, STORED, vector, line, sum, rule, &readings);
        });
    if (args.gauges)
        raise_gauges<2>(grid, readings, [&](int which) { return cs_residual_gauge(&args, vector, which); });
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

/* Launches the instance of a kernel for a dtype, with the arguments that follow the grid. */
#define LAUNCH(kernel, dtype, grid, ...)                                                                 \
    with_type(dtype, [&](auto zero) {                                                                    \
        return cs_launch(queue, #kernel, kernel<DTYPE<decltype(zero)>>, (grid).blocks, CS_BLOCK, 0, err, \
                         __VA_ARGS__);                                                                   \
    })

cs_status scale(cs_queue *queue, const cs_scale_args *args, cs_error *err) {
    const Grid grid(args->items, 1, args->lines.count, 1);
    return LAUNCH(scale_kernel, args->dtype, grid, *args, grid);
}

cs_status residual(cs_queue *queue, const cs_residual_args *args, cs_error *err) {
    const Grid grid(args->items, args->each, args->lines.count, args->each > 1 ? 32 : 2);
    return LAUNCH(residual_kernel, args->narrow ? args->dtype : cs_dtype_widened(args->dtype), grid, *args,
                  grid);
}

cs_status stage(cs_queue *queue, const cs_stage_args *args, cs_error *err) {
    const Grid grid(args->items, args->each, args->length, 32);
    return LAUNCH(stage_kernel, args->dtype, grid, *args, grid);
}

cs_status move(cs_queue *queue, const cs_move_args *args, cs_error *err) {
    const Grid grid(args->items, args->each, args->length, 4);
    return LAUNCH(move_kernel, args->dtype, grid, *args, grid);
}

cs_status norms(cs_queue *queue, const cs_norms_args *args, cs_error *err) {
    constexpr int64_t SHORT_LENGTH = 2048, MOST_PARTS = 1024;
    const int64_t room = CS_QUEUE_SCRATCH_BYTES / (int64_t)sizeof(cs_squares) / (args->items * args->each);
    const Grid grid(args->items, args->each, args->length, 1,
                    args->length <= SHORT_LENGTH ? 1 : cs_clamp(room, 1, MOST_PARTS));
    void *sums = nullptr;
    if (grid.parts > 1)
        CS_CHECK(cs_queue_scratch(queue, &sums, err));
    CS_CHECK(LAUNCH(norms_kernel, args->dtype, grid, *args, grid, (cs_squares *)sums));
    const Grid ending(args->items, args->each, grid.parts, 1, 1);
    return cs_launch(queue, "end_norms_kernel", end_norms_kernel, sums ? ending.blocks : 0, CS_BLOCK, 0, err,
                     *args, ending, (cs_squares *)sums);
}

} // namespace

const cs_vector_ops cs_cuda_vector_ops = {scale, residual, stage, move, norms};
