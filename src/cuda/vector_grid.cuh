/* How the kernels of vector_ops.cu share out the rows of vectors, and the lines of a matrix. */
#ifndef CS_CUDA_VECTOR_GRID_CUH
#define CS_CUDA_VECTOR_GRID_CUH

#include "backend/vector_math.h"
#include "cuda/arithmetic.cuh"

namespace kernels {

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

    Grid with_parts(int64_t count) const {
        Grid other = *this;
        other.parts = (unsigned)count;
        other.blocks = blocks / parts * count;
        return other;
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

/* A line that would hold up its block is summed beforehand, by a block for each chunk of the matrix's
 * entries. Such a line is at least a chunk long, so a chunk meets at most two: at its first entry and at its
 * last. */
struct Chunks {
    int64_t size = INT64_MAX, count = 0;
    void *sums = nullptr; /* by vector, chunk and end */

    template <typename Sum>
    cs_status choose(cs_queue *queue, const cs_lines &lines, int64_t vectors, cs_error *err) {
        constexpr int64_t LEAST_SIZE = 16384;
        const int64_t room = CS_QUEUE_SCRATCH_BYTES / (int64_t)(2 * sizeof(Sum)) / vectors;
        const int64_t wanted =
            cs_max(cs_ceil_div(lines.entries, cs_max(room, 1)), LEAST_SIZE / cs_min(vectors, 8));
        if (room < 2 || lines.longest < wanted)
            return CS_OK;
        size = wanted;
        count = cs_ceil_div(lines.entries, size);
        return cs_queue_scratch(queue, &sums, err);
    }

    template <typename Sum> __device__ Sum &at(cs_vector vector, int64_t chunk, int64_t line_start) const {
        return static_cast<Sum *>(
            sums)[2 * (cs_vector_number(vector) * count + chunk) + (line_start > chunk * size)];
    }
};

template <typename Sum, typename Visit>
__device__ Sum add_up(int64_t line, int64_t first, int64_t end, int stride, Visit visit) {
    Sum sum = {};
#pragma unroll 4
    for (int64_t entry = first; entry < end; entry += stride)
        visit(line, entry, &sum);
    return sum;
}

__device__ inline int64_t line_of(const cs_lines &lines, int64_t entry) {
    int64_t low = 0, high = lines.count;
    while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        (lines.start[middle] <= entry ? low : high) = middle;
    }
    return low;
}

/* The grid has a part for each chunk. */
template <typename Sum, typename Visit, typename Join>
__device__ void walk_chunk(const Grid &grid, const cs_lines &lines, const Chunks &chunks, Visit visit,
                           Join join) {
    const int64_t first = grid.part() * chunks.size, end = cs_min(first + chunks.size, lines.entries);
    for (int64_t line = line_of(lines, first);; line = line_of(lines, end - 1)) {
        const int64_t from = lines.start[line], to = lines.start[line + 1];
        if (to - from >= chunks.size) {
            const int64_t stop = grid.vector().column < grid.each ? cs_min(to, end) : 0;
            const Sum sum = grid.join_teams(
                add_up<Sum>(line, cs_max(from, first) + grid.own_team(), stop, grid.teams(), visit), join);
            if (grid.leads())
                chunks.at<Sum>(grid.vector(), grid.part(), from) = sum;
        }
        if (to >= end)
            return;
    }
}

/* `visit` adds an entry to a Sum, and one thread for each vector gets each line's total. */
template <typename Sum, typename Visit, typename Join, typename Finish>
__device__ void walk_lines(const Grid &grid, const int64_t *start, const Chunks &chunks, Visit visit,
                           Join join, Finish finish) {
    const auto own_share = [&](int64_t line) {
        const int64_t from = start[line], to = start[line + 1];
        if (to - from < chunks.size)
            return add_up<Sum>(line, from + grid.own_team(), to, grid.teams(), visit);
        Sum sum = {};
        for (int64_t chunk = from / chunks.size + grid.own_team(); chunk * chunks.size < to;
             chunk += grid.teams())
            join(&sum, chunks.at<Sum>(grid.vector(), chunk, from));
        return sum;
    };
    const auto is_long = [&](int64_t line) { return start[line + 1] - start[line] >= LONG_LINE; };
    grid.for_rows([&](int64_t line) {
        if (!is_long(line))
            finish(line, add_up<Sum>(line, start[line], start[line + 1], 1, visit));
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
                const Sum sum =
                    grid.join_teams(grid.vector().column < grid.each ? own_share(line) : Sum{}, join);
                if (grid.leads())
                    finish(line, sum);
            }
    }
}

} // namespace kernels

#endif
