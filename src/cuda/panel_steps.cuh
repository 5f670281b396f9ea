/* The steps of the panel kernel. Needs sm_90. */
#ifndef CS_CUDA_PANEL_STEPS_CUH
#define CS_CUDA_PANEL_STEPS_CUH

#include "cuda/election.cuh"

namespace kernels {

template <typename T, int WIDTH> struct Shared {
    static constexpr int COLUMNS = MOST_STRIPS * WIDTH;
    Election<T, WIDTH> election;
    /* The strip's rows of U to its right, column by column. The padding spreads them over the banks. */
    alignas(128) T u[COLUMNS - WIDTH][WIDTH + 4];
    struct alignas(8) {
        unsigned position, row;
    } pivots[COLUMNS];
    unsigned places[COLUMNS]; /* the final positions of the first rows */
    cluster::Counter u_counter, place_counter;
};

/* sums (32 by 8) += l (32 by 4) * u (4 by 8). Lane 4 g + m holds l[g + 8 i][m] in l[i], u[m][g], and
 * sums[g + 8 i][2 m + j] in sums[j][i]. */
__device__ inline void add_products(double (&sums)[2][4], const double (&l)[4], double u) {
#pragma unroll
    for (int i = 0; i < 4; i += 2)
        asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
                     "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                     : "+d"(sums[0][i]), "+d"(sums[1][i]), "+d"(sums[0][i + 1]), "+d"(sums[1][i + 1])
                     : "d"(l[i]), "d"(l[i + 1]), "d"(u));
}

/* One thread's share of the work. */
template <typename T, int ROWS> struct Panel {
    static constexpr int WIDTH = strip_width(sizeof(T), ROWS);
    Shared<T, WIDTH> &shared;
    const Matrix<T> window;
    const int first; /* the window's column where the panel starts */
    const unsigned self = cluster::pinned(blockIdx.x);
    const int warp = (self * blockDim.x + threadIdx.x) / CS_WARP, warps = gridDim.x * blockDim.x / CS_WARP;
    const unsigned lane = threadIdx.x % CS_WARP, row = warp * ROWS * CS_WARP + lane;
    unsigned positions[ROWS];

    __device__ unsigned row_of(int r) const {
        return row + r * CS_WARP;
    }

    /* Hidden from the compiler, which would keep its multiples in registers that the strip needs. */
    __device__ int64_t leading() const {
        int64_t value = window.leading;
        asm volatile("" : "+l"(value));
        return value;
    }

    /* The live rows, in the first `count` of the panel's columns from `left` on. The rest becomes zero. */
    template <int COLUMNS> __device__ void load(T (&entries)[ROWS][COLUMNS], int left, int count) const {
        const T *from = &window(row, first + left);
#pragma unroll
        for (int j = 0; j < COLUMNS; j++, from += leading())
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                entries[r][j] = positions[r] != RETIRED && j < count ? from[r * CS_WARP] : T();
    }

    /* Each update shifts the rows one place left, so the loop is not unrolled and stays in the instruction
     * cache. */
    __device__ void factor_strip(T (&entries)[ROWS][WIDTH], int left, int right) {
        T *l = &window(row, first + left), *u = &window(0, first + left + lane);
#pragma unroll 1
        for (int column = left; column < right; column++, l += window.leading, u += window.leading) {
            const int live = right - column;
            const auto pivot = shared.election.elect(entries, positions, row, self, column, live);
            const Bid bid = pivot.offer.bid;
            const T u_entry = pivot.entries[lane % WIDTH];
            T multipliers[ROWS];
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                multipliers[r] = pivot.offer.divisor.of(entries[r][0]);
#pragma unroll
            for (int j = 1; j < WIDTH; j++)
#pragma unroll
                for (int r = 0; r < ROWS; r++)
                    entries[r][j - 1] = minus_product(entries[r][j], multipliers[r], pivot.entries[j]);
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                positions[r] = positions[r] == bid.position ? RETIRED
                               : positions[r] == column     ? bid.position
                                                            : positions[r];
                if (positions[r] != RETIRED)
                    l[r * CS_WARP] = multipliers[r];
            }
            /* The row's own block stores it, so that the store follows the earlier ones to the same place. */
            if (pivot.is_ours & (threadIdx.x < live))
                u[bid.row] = u_entry;
            if (threadIdx.x == 0)
                shared.pivots[column] = {bid.position, bid.row};
        }
    }

    /* Turns the pivot rows, in the `count` columns right of a strip, into rows of U, and sends them to all
     * blocks. A warp takes whole columns, a row to a lane. */
    __device__ void solve_pivot_rows(int left, int count) {
        constexpr int BATCH = 2;
        if (warp >= count)
            return;
        const int pivot_row = shared.pivots[left + lane % WIDTH].row, right = first + left + WIDTH;
        T l[WIDTH - 1];
        const T *from = &window(pivot_row, first + left);
#pragma unroll
        for (int k = 0; k < WIDTH - 1; k++, from += leading())
            l[k] = k < lane ? *from : T();
        for (int col = warp; col < count; col += BATCH * warps) {
            T x[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                x[i] = lane < WIDTH && col + i * warps < count ? window(pivot_row, right + col + i * warps)
                                                               : T();
#pragma unroll
            for (int k = 0; k < WIDTH - 1; k++)
#pragma unroll
                for (int i = 0; i < BATCH; i++)
                    x[i] = minus_product(x[i], l[k], from_lane(x[i], k));
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                if (lane < WIDTH && col + i * warps < count) {
#pragma unroll 4
                    for (unsigned block = 0; block < gridDim.x; block++)
                        cluster::send(block, &shared.u[col + i * warps][lane], x[i], &shared.u_counter);
                    window(pivot_row, right + col + i * warps) = x[i];
                }
        }
    }

    __device__ void await_u(int left, int count) {
        shared.u_counter.await(left / WIDTH, count * WIDTH * sizeof(T));
    }

    /* Updates the `count` columns right of a strip. Products are summed apart, which rounds less. */
    __device__ void update(int left, int count) {
        constexpr int BATCH = WIDTH / 2, DEPTH = WIDTH < 8 ? 1 : WIDTH / 4;
        T l[ROWS][DEPTH];
        load(l, left, DEPTH);
        await_u(left, count);
#pragma unroll 1
        for (int col = 0; col < count; col += BATCH) {
            T entries[ROWS][BATCH], sums[ROWS][BATCH] = {};
            load(entries, left + WIDTH + col, count - col);
#pragma unroll 1
            for (int step = 0; step < WIDTH; step += DEPTH) {
                T next[ROWS][DEPTH];
                load(next, left + (step + DEPTH) % WIDTH, DEPTH);
#pragma unroll
                for (int k = 0; k < DEPTH; k++)
#pragma unroll
                    for (int j = 0; j < BATCH; j++)
#pragma unroll
                        for (int r = 0; r < ROWS; r++)
                            sums[r][j] = minus_product(sums[r][j], l[r][k], shared.u[col + j][step + k]);
#pragma unroll
                for (int i = 0; i < ROWS * DEPTH; i++)
                    l[i / DEPTH][i % DEPTH] = next[i / DEPTH][i % DEPTH];
            }
            T *to = &window(row, first + left + WIDTH + col);
#pragma unroll
            for (int j = 0; j < BATCH; j++, to += leading())
#pragma unroll
                for (int r = 0; r < ROWS; r++)
                    if (positions[r] != RETIRED && j < count - col)
                        to[r * CS_WARP] = entries[r][j] + sums[r][j];
        }
    }

    /* The same for float64, on the tensor cores, which keep its full precision. An entry gets one atomic
     * addition, which repeats bit for bit and spares the wait for a load. */
    __device__ void update_on_tensor_cores(int left, int count) {
        constexpr int TILES = 2, STEPS = WIDTH / 4;
        const int group = lane / 4, member = lane % 4;
        unsigned living = 0;
#pragma unroll
        for (int r = 0; r < ROWS; r++)
            living |= (positions[r] != RETIRED) << r;
#pragma unroll 1
        for (int r = 0; r < ROWS; r++) {
            /* Of the warp's 32 rows, this lane now takes group + 8 i, for i below 4. */
            const unsigned live = __ballot_sync(CS_WHOLE_WARP, living >> r & 1) >> group;
            double *corner = &window(row_of(r) - lane + group, first + left), l[STEPS][4];
#pragma unroll
            for (int k = 0; k < STEPS; k++)
#pragma unroll
                for (int i = 0; i < 4; i++)
                    l[k][i] = live >> 8 * i & 1 ? corner[(4 * k + member) * leading() + 8 * i] : 0;
            if (r == 0)
                await_u(left, count);
#pragma unroll 1
            for (int col = 0; col < count; col += 8 * TILES) {
                double sums[TILES][2][4] = {};
#pragma unroll
                for (int k = 0; k < STEPS; k++)
#pragma unroll
                    for (int t = 0; t < TILES; t++)
                        add_products(sums[t], l[k],
                                     -shared.u[min(col + 8 * t + group, count - 1)][4 * k + member]);
#pragma unroll
                for (int j = 0; j < 2 * TILES; j++) {
                    const int own = col + j / 2 * 8 + 2 * member + j % 2;
                    double *target = corner + (WIDTH + own) * window.leading;
#pragma unroll
                    for (int i = 0; i < 4; i++)
                        if (own < count && live >> 8 * i & 1)
                            atomicAdd(target + 8 * i, sums[j / 2][j % 2][i]);
                }
            }
        }
        __syncwarp();
    }

    /* The pivot rows rise to the top, and those that stood there and were never pivots sink. No other row
     * moves. A warp takes whole columns, so it needs no barrier between reading and writing them. */
    __device__ void exchange_rows(int width) {
        constexpr int SHARE = (MOST_STRIPS * WIDTH + CS_WARP - 1) / CS_WARP, BATCH = 4;
#pragma unroll
        for (int r = 0; r < ROWS; r++)
            for (unsigned block = 0; row_of(r) < width && block < gridDim.x; block++)
                cluster::send(block, &shared.places[row_of(r)], positions[r], &shared.place_counter);
        shared.place_counter.await(0, width * sizeof(unsigned));
        cluster::sync();
        /* Lanes past the end repeat the last row, and store nothing. */
        unsigned tops[SHARE], sources[SHARE], places[SHARE];
#pragma unroll
        for (int s = 0; s < SHARE; s++) {
            tops[s] = min(s * CS_WARP + lane, width - 1);
            sources[s] = shared.pivots[tops[s]].row;
            places[s] = s * CS_WARP + lane < width ? shared.places[tops[s]] : RETIRED;
        }
#pragma unroll 1
        for (int col = warp; col < window.cols; col += BATCH * warps) {
            T *columns[BATCH], rising[BATCH][SHARE], sinking[BATCH][SHARE];
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                columns[i] = &window(0, col + i * warps);
#pragma unroll
                for (int s = 0; s < SHARE; s++)
                    if (col + i * warps < window.cols) {
                        rising[i][s] = columns[i][sources[s]];
                        sinking[i][s] = columns[i][tops[s]];
                    }
            }
            __syncwarp();
#pragma unroll
            for (int i = 0; i < BATCH && col + i * warps < window.cols; i++)
#pragma unroll
                for (int s = 0; s < SHARE; s++) {
                    if (s * CS_WARP + lane < width)
                        columns[i][tops[s]] = rising[i][s];
                    if (places[s] != RETIRED)
                        columns[i][places[s]] = sinking[i][s];
                }
        }
    }
};

} // namespace kernels

#endif
