/* A band for many vectors. The block stages the factor once for all of them, and each warp takes 16.
 *
 * The rows lie as the sums of tensor.cuh do: lane 4 m + q has vectors m and m + 8, and of each group of eight
 * rows the pair from 2 q on. */
#ifndef CS_CUDA_SWEEP_MANY_CUH
#define CS_CUDA_SWEEP_MANY_CUH

#include "cuda/sweep_band.cuh"
#include "cuda/tensor.cuh"

namespace kernels {

template <typename T, bool UPWARD> struct ManyVectors {
    static constexpr int WARPS = 4, THREADS = WARPS * CS_WARP, VECTORS = 16 * WARPS, GROUPS = CS_BAND / 8;
    /* More blocks would spill registers, which costs a quarter of the time on an H200. */
    static constexpr int MOST_RESIDENT = std::is_floating_point_v<T> ? 4 : 3;
    /* By columns, padded with zeros. The pitch spares its reads any bank conflict. */
    using Staged = T[CS_BAND][CS_BAND + 4];
    struct alignas(16) Shared {
        Staged triangle, squares[2];
    };

    const Band<T, UPWARD> &own;
    Shared &shared;
    cs_vector vector; /* the lane's first. Lanes past the last vector repeat it */
    int second;       /* how far on its other one lies */
    Vector<T> solution;
    T value[GROUPS][4];

    __device__ static int quad_lane() {
        return threadIdx.x % 4;
    }

    /* Calls `visit` for each of the lane's rows, with its group, its half of the pair, and the `entry` that
     * the lane with that row's number brings. */
    template <typename Visit> __device__ void for_rows(int entry, Visit visit) const {
#pragma unroll
        for (int n = 0; n < GROUPS; n++)
            if (8 * n < own.width)
#pragma unroll
                for (int e = 0; e < 2; e++)
                    visit(n, e, from_lane(entry, 8 * n + 2 * quad_lane() + e));
    }

    /* Two values for each row, or zeros for a negative one. */
    template <int COUNT>
    __device__ void receive(T (&got)[2 * COUNT], const int (&rows)[COUNT], int later) const {
        const auto place = [&](int k) {
            int row = rows[k / 2];
            asm volatile("" : "+r"(row)); /* or all the addresses would stay in registers */
            return solution.at(row) + k % 2 * second;
        };
#pragma unroll
        for (int k = 0; k < 2 * COUNT; k++)
            got[k] = rows[k / 2] >= 0 ? peek(place(k)) : T{};
        own.await_values(got, later, place);
    }

    template <bool TRIANGULAR>
    __device__ static void stage(Staged &to, const T *entries, int rows, int cols) {
        const int row = lane_index();
#pragma unroll
        for (int k = 0, col = threadIdx.x / CS_WARP; k < CS_BAND / WARPS; k++, col += WARPS)
            start_copy(&to[col][row],
                       entries + row + (TRIANGULAR ? (int)cs_band_column(rows, col) : col * rows),
                       row < rows && col < cols && (!TRIANGULAR || row <= col));
    }

    __device__ Square<T> start_square(int number) const {
        const Square<T> square = own.square(number);
        stage<false>(shared.squares[number % 2], square.entries, square.rows, square.cols);
        if (threadIdx.x >= THREADS - CS_WARP)
            own.prefetch_after(number);
        return square;
    }

    /* What multiplies row `source` of the solution for the band's `row`. */
    __device__ static T weight(const Staged &staged, int source, int row) {
        return UPWARD ? conjugate(staged[row][source]) : staged[source][row];
    }

    /* Subtracts from the groups that are `wanted` four rows, of which each lane of a quad brings one.
     * weight_of(q, n, k) goes with lane q's for row k of group n. */
    template <typename Wanted, typename Weight>
    __device__ void subtract_four(T one, T other, Wanted wanted, Weight weight_of) {
        if constexpr (HAS_TENSOR_CORES<T>) {
#pragma unroll
            for (int n = 0; n < GROUPS; n++)
                if (wanted(n))
                    multiply_add(value[n], one, other, -weight_of(quad_lane(), n, lane_index() / 4));
        } else {
#pragma unroll
            for (int q = 0; q < 4; q++) {
                const T known[2] = {from_lane(one, lane_index() / 4 * 4 + q),
                                    from_lane(other, lane_index() / 4 * 4 + q)};
#pragma unroll
                for (int k = 0; k < 4 * GROUPS; k++)
                    if (wanted(k / 4))
                        value[k / 4][k % 4] =
                            minus_product(value[k / 4][k % 4], weight_of(q, k / 4, 2 * quad_lane() + k % 2),
                                          known[k / 2 % 2]);
            }
        }
    }

    __device__ void add_inflow(const Inflow &inflow) {
        constexpr int BATCH = sizeof(T) > 8 ? 4 : 8;
        T got[2 * BATCH];
        int rows[BATCH] = {};
        for (int level = 0, most = inflow.most(), next = inflow.row(0); level < most;) {
            const int source = next;
            next = inflow.row(++level);
#pragma unroll
            for (int first = 0; first < 2 * GROUPS; first += BATCH) {
#pragma unroll
                for (int k = 0; k < BATCH; k++)
                    rows[k] = from_lane(source, (first + k) / 2 * 8 + 2 * quad_lane() + k % 2);
                receive(got, rows, own.squares());
#pragma unroll
                for (int k = 0; k < 2 * BATCH; k++) {
                    T &sum = value[first / 2 + k / 4][k % 2 * 2 + k / 2 % 2];
                    sum = sum + got[k];
                }
            }
        }
        inflow.for_long([&](int target, const int32_t *sources, int count) {
            T sums[2] = {};
            for (int first = 0; first < count; first += 4 * BATCH) {
#pragma unroll
                for (int k = 0, term = first + quad_lane(); k < BATCH; k++, term += 4)
                    rows[k] = term < count ? sources[term] : -1;
                receive(got, rows, 0);
#pragma unroll
                for (int k = 0; k < 2 * BATCH; k++)
                    sums[k % 2] = sums[k % 2] + got[k];
            }
#pragma unroll
            for (int k = 0; k < 4; k++)
                sums[k % 2] = sums[k % 2] + from_lane(sums[k % 2], lane_index() ^ (1 + k / 2));
#pragma unroll
            for (int k = 0; k < 4 * GROUPS; k++)
                if (k / 4 * 8 + 2 * quad_lane() + k % 2 == target)
                    value[k / 4][k % 4] = value[k / 4][k % 4] + sums[k / 2 % 2];
        });
    }

    /* On the way up, the square's columns go to the rows that pivoting has brought them to. */
    __device__ void subtract(const Staged &staged, const Square<T> &square, int old) {
        constexpr int STEPS = sizeof(T) > 8 ? 4 : 8;      /* of four rows each, that are fetched together */
        constexpr int SEEN = HAS_TENSOR_CORES<T> ? 1 : 2; /* the rows of a group whose weights a lane reads */
        const int depth = UPWARD ? square.rows : square.cols;
        int columns[GROUPS][SEEN] = {};
#pragma unroll
        for (int k = 0; k < GROUPS * SEEN; k++) {
            const int row = k / SEEN * 8 + (SEEN == 1 ? lane_index() / 4 : 2 * quad_lane() + k % 2);
            columns[k / SEEN][k % SEEN] = UPWARD ? from_lane(old, row) : row;
        }
        for (int first = 0; first < depth; first += 4 * STEPS) {
            int rows[STEPS] = {};
            T got[2 * STEPS];
#pragma unroll
            for (int step = 0; step < STEPS; step++)
                rows[step] = from_lane(square.source, first + 4 * step + quad_lane());
            receive(got, rows, square.later);
#pragma unroll
            for (int step = 0; step < STEPS; step++)
                if (first + 4 * step < depth)
                    subtract_four(
                        got[2 * step], got[2 * step + 1], [&](int n) { return 8 * n < own.width; },
                        [&](int q, int n, int k) {
                            return weight(staged, first + 4 * step + q, columns[n][k % SEEN]);
                        });
        }
    }

    /* Each lane of a quad in turn solves for its pair, and hands it to the others. */
    __device__ void substitute_group(int n, T inverse) {
        constexpr int EARLY = UPWARD ? 0 : 1, LATE = 1 - EARLY;
        const int pair = 8 * n + 2 * quad_lane();
        const T early = from_lane(inverse, pair + EARLY), late = from_lane(inverse, pair + LATE);
        const T within = weight(shared.triangle, pair + EARLY, pair + LATE);
#pragma unroll
        for (int turn = 0; turn < 4; turn++) {
            const int q = UPWARD ? turn : 3 - turn;
            T solved[4];
#pragma unroll
            for (int h = 0; h < 4; h += 2) {
                solved[h + EARLY] = value[n][h + EARLY] * early;
                solved[h + LATE] = minus_product(value[n][h + LATE], within, solved[h + EARLY]) * late;
            }
#pragma unroll
            for (int k = 0; k < 4; k++) {
                value[n][k] = quad_lane() == q ? solved[k] : value[n][k];
                solved[k] = turn < 3 ? from_lane(solved[k], lane_index() / 4 * 4 + q) : T{};
            }
            if (turn < 3 && (UPWARD ? quad_lane() > q : quad_lane() < q))
#pragma unroll
                for (int k = 0; k < 8; k++)
                    value[n][k % 4] = minus_product(
                        value[n][k % 4], weight(shared.triangle, 8 * n + 2 * q + k / 4, pair + k % 2),
                        solved[k % 4 / 2 * 2 + k / 4]);
        }
    }

    /* `inverse` goes by lane, and is the reciprocal of the diagonal. */
    __device__ void substitute(T inverse) {
#pragma unroll
        for (int turn = 0; turn < GROUPS; turn++) {
            const int n = UPWARD ? turn : GROUPS - 1 - turn;
            if (8 * n >= own.height)
                continue;
            substitute_group(n, inverse);
#pragma unroll
            for (int e = 0; e < (turn + 1 < GROUPS ? 2 : 0); e++)
                subtract_four(
                    value[n][e], value[n][2 + e],
                    [&](int other) { return UPWARD ? other > n && 8 * other < own.width : other < n; },
                    [&](int q, int other, int k) {
                        return weight(shared.triangle, 8 * n + 2 * q + e, 8 * other + k);
                    });
        }
    }

    __device__ void deliver(int target, int copy, bool dead) const {
        const unsigned deaths = __ballot_sync(CS_WHOLE_WARP, dead);
        const auto result = [&](int n, int e, int h) {
            return deaths >> (8 * n + 2 * quad_lane() + e) & 1 ? T{} : value[n][2 * h + e];
        };
        for_rows(target, [&](int n, int e, int row) {
            for (int h = 0; h < 2 && row >= 0; h++)
                publish(solution.at(row) + h * second, result(n, e, h));
        });
        const Vector<T> x(own.args.x, vector);
        if (own.args.x.data)
            for_rows(copy, [&](int n, int e, int row) {
                for (int h = 0; h < 2 && row >= 0; h++)
                    x.at(row)[h * second] = result(n, e, h);
            });
    }

    /* A warp with no vectors only helps to stage. */
    __device__ void run(bool has_vectors) {
        const cs_sweep_args &args = own.args;
        const int lane = lane_index(), old = own.old_column(), squares = own.squares();
        const int in = UPWARD ? old : lane, out = UPWARD ? lane : old;
        stage<true>(shared.triangle, own.triangle(), own.height, own.width);
        Square<T> square = squares > 0 ? start_square(0) : Square<T>{};
        const int copy = args.x.data ? own.index_in(args.x_index, out) : -1;
        const bool dead = own.is_dead();
        const T diagonal =
            lane < own.height ? own.triangle()[lane * (lane + 3) / 2] : narrow<T>(cs_make_element(1, 0));
        if (has_vectors) {
            const Inflow inflow(args.tables, UPWARD ? own.row_of(in) : -1);
            const Vector<T> b(args.b, vector);
            for_rows(own.index_in(args.b_index, in), [&](int n, int e, int row) {
                for (int h = 0; h < 2 && row >= 0; h++)
                    value[n][2 * h + e] = b.at(row)[h * second];
            });
#pragma unroll
            for (int k = 0; k < 4 * GROUPS; k++)
                value[k / 4][k % 4] = args.negated ? -value[k / 4][k % 4] : value[k / 4][k % 4];
            if (UPWARD)
                add_inflow(inflow);
        }
        const T inverse = reciprocal(own.as_applied(diagonal));
        for (int number = 0; number < max(squares, 1); number++) {
            finish_copies();
            __syncthreads();
            const Square<T> next = number + 1 < squares ? start_square(number + 1) : Square<T>{};
            if (has_vectors)
                subtract(shared.squares[number % 2], square, old);
            square = next;
        }
        if (has_vectors) {
            substitute(inverse);
            deliver(own.row_of(out), copy, dead);
        }
        __syncthreads();
    }

    __device__ static void solve(const Band<T, UPWARD> &own, Shared &shared, int64_t column) {
        const int64_t last = own.args.each - 1, start = column + threadIdx.x / CS_WARP * 16,
                      first = start + lane_index() / 4;
        const cs_vector vector = {own.item, own.args.each, cs_min(first, last)};
        const int second = (int)(cs_min(first + 8, last) - vector.column);
        ManyVectors{own, shared, vector, second, {own.args.solution, vector}, {}}.run(start <= last);
    }
};

} // namespace kernels

#endif
