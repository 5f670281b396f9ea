/* A band for many vectors. Each lane holds all its rows for one vector, so every entry of the factor is a
 * broadcast from shared memory. In double precision the squares go to the tensor cores instead. */
#ifndef CS_CUDA_SWEEP_MANY_CUH
#define CS_CUDA_SWEEP_MANY_CUH

#include "cuda/sweep_band.cuh"
#include "cuda/tensor.cuh"

namespace kernels {

/* A square, by the row of the solution that it multiplies and then by the band's row. Zeros pad both to whole
 * batches. */
constexpr int BATCH_ROWS = 8;
template <typename T> struct alignas(16) StagedSquare { T entry[CS_BAND][CS_BAND + 16 / sizeof(T)]; };

/* For a band that gives at most ROWS rows. */
template <typename T, bool UPWARD, int ROWS> struct HeldRows {
    const Band<T, UPWARD> &own;
    int old; /* by lane, as in Band */
    T value[ROWS];

    /* On the way up, the columns of a square go to the rows that pivoting has brought them to. */
    template <bool TRIANGULAR> __device__ void stage(StagedSquare<T> &to, const Square<T> &from) const {
        const int lane = threadIdx.x, source = UPWARD && !TRIANGULAR ? old : lane;
        const auto place = [&](int row, int col) {
            return UPWARD ? &to.entry[row][col] : &to.entry[col][row];
        };
        if (from.rows <= BATCH_ROWS) {
            const T *column =
                from.entries + (TRIANGULAR ? (int)cs_band_column(from.rows, lane) : source * from.rows);
            const int rows = lane >= from.cols ? 0 : TRIANGULAR ? min(from.rows, lane + 1) : from.rows;
#pragma unroll
            for (int row = 0; row < BATCH_ROWS; row++)
                start_copy(place(row, lane), column + row, row < rows);
        } else {
            const T *entry = from.entries + lane;
            const int cols = lane < from.rows ? from.cols : 0;
            for (int first = 0; first < from.cols; first += BATCH_ROWS)
#pragma unroll
                for (int col = first; col < first + BATCH_ROWS; col++) {
                    if (UPWARD && !TRIANGULAR)
                        entry = from.entries + lane + from_lane(source, col) * from.rows;
                    start_copy(place(lane, col), entry, col < cols && (!TRIANGULAR || lane <= col));
                    entry += TRIANGULAR ? min(col + 1, from.rows) : from.rows;
                }
        }
        commit_copies();
    }

    /* The triangle follows the squares. */
    __device__ Square<T> start(int number, int squares, StagedSquare<T> *staged) const {
        const Square<T> square =
            number < squares ? own.square(number) : Square<T>{own.triangle(), own.height, own.width, -1};
        if (number < squares)
            stage<false>(staged[number % 2], square);
        else
            stage<true>(staged[number % 2], square);
        return square;
    }

    __device__ void add_inflow(const Inflow &inflow) {
        constexpr int BATCH = sizeof(T) > 8 || ROWS < 16 ? 8 : 16;
        T got[BATCH];
        for (int level = 0, most = inflow.most(), next = inflow.row(0); level < most;) {
            const int source = next;
            next = inflow.row(++level);
#pragma unroll
            for (int first = 0; first < ROWS; first += BATCH) {
                own.receive(got, [&](int k) { return from_lane(source, first + k); });
#pragma unroll
                for (int k = 0; k < BATCH; k++)
                    value[first + k] = value[first + k] + got[k];
            }
        }
        inflow.for_long([&](int target, const int32_t *rows, int count) {
            T sum = {};
            for (int first = 0; first < count; first += BATCH) {
                const int source = first + threadIdx.x < count ? rows[first + threadIdx.x] : -1;
                own.receive(got, [&](int k) { return from_lane(source, k); });
#pragma unroll
                for (int k = 0; k < BATCH; k++)
                    sum = sum + got[k];
            }
#pragma unroll
            for (int k = 0; k < ROWS; k++)
                value[k] = k == target ? value[k] + sum : value[k];
        });
    }

    /* `window` holds a batch of the solution's rows, and behind it the next, which may be the next square's.
     */
    __device__ void subtract(const StagedSquare<T> &staged, const Square<T> &square, int next_source,
                             T (&window)[2 * BATCH_ROWS]) {
        const int depth = UPWARD ? square.rows : square.cols;
        for (int first = 0; first < depth; first += BATCH_ROWS) {
            const bool is_last = first + BATCH_ROWS >= depth;
            const int later = is_last ? next_source : square.source, ahead = is_last ? 0 : first + BATCH_ROWS;
            const auto row = [&](int k) {
                return k < BATCH_ROWS ? from_lane(square.source, first + k)
                                      : from_lane(later, ahead + k - BATCH_ROWS);
            };
#pragma unroll
            for (int k = 0; k < BATCH_ROWS; k++) {
                window[k] = window[BATCH_ROWS + k];
                window[BATCH_ROWS + k] = own.peek_row(row(BATCH_ROWS + k));
            }
            own.template await_rows<BATCH_ROWS>(window, row);
#pragma unroll
            for (int step = 0; step < BATCH_ROWS; step++)
#pragma unroll
                for (int k = 0; k < ROWS; k++)
                    value[k] =
                        minus_product(value[k], own.as_applied(staged.entry[first + step][k]), window[step]);
        }
    }

    /* Calls `subtract` for each square and the next, while that is being staged. */
    template <typename Subtract>
    __device__ void for_squares(StagedSquare<T> *staged, Square<T> square, int squares,
                                Subtract subtract) const {
        for (int number = 0; number < squares; number++) {
            const Square<T> next = start(number + 1, squares, staged);
            subtract(staged[number % 2], square, next);
            square = next;
            __syncwarp();
        }
    }

    __device__ void subtract_in_lanes(StagedSquare<T> *staged, const Square<T> &first, int squares) {
        T window[2 * BATCH_ROWS];
#pragma unroll
        for (int k = 0; k < BATCH_ROWS; k++)
            window[BATCH_ROWS + k] = own.peek_row(from_lane(first.source, k));
        for_squares(staged, first, squares, [&](const auto &entries, const auto &square, const auto &next) {
            finish_copies_but_newest();
            subtract(entries, square, next.source, window);
        });
    }

    /* The negated rows, in the layout of tensor.cuh: lane 4 m + q has vectors m + 8 i, and rows 2 q + e + 8
     * n.
     */
    using Sums = T[2][ROWS / 8][4];

    template <typename Access>
    __device__ static void for_sums(Sums &sums, StagedSquare<T> &spare, Access access) {
        __syncwarp();
#pragma unroll
        for (int i = 0; i < 4; i++)
#pragma unroll
            for (int k = 0; k < ROWS / 4; k++)
                access(sums[i / 2][k / 2][i % 2 * 2 + k % 2],
                       spare.entry[k / 2 * 8 + threadIdx.x % 4 * 2 + k % 2][threadIdx.x / 4 + 8 * i]);
        __syncwarp();
    }

    /* `shifts` lead from the lane's own vector to its four here. */
    __device__ void add_square(Sums &sums, const StagedSquare<T> &staged, const Square<T> &square,
                               const int (&shifts)[4]) const {
        constexpr int STEPS = sizeof(T) > 8 ? 4 : 8; /* of four rows each, that are fetched together */
        const int depth = UPWARD ? square.rows : square.cols, m = threadIdx.x / 4, q = threadIdx.x % 4;
        for (int first = 0; first < depth; first += 4 * STEPS) {
            int rows[STEPS] = {};
            T got[4 * STEPS];
            const auto place = [&](int k) {
                int row = rows[k / 4];
                asm volatile("" : "+r"(row)); /* or all the addresses would stay in registers */
                return own.solution.at(row) + shifts[k % 4];
            };
#pragma unroll
            for (int step = 0; step < STEPS; step++)
                rows[step] = from_lane(square.source, first + 4 * step + q);
#pragma unroll
            for (int k = 0; k < 4 * STEPS; k++)
                got[k] = rows[k / 4] >= 0 ? peek(place(k)) : T{};
            finish_copies_but_newest();
            own.template await_values<4 * STEPS>(got, place);
#pragma unroll
            for (int step = 0; step < STEPS; step++)
#pragma unroll
                for (int n = 0; n < ROWS / 8; n++) {
                    if (first + 4 * step >= depth)
                        continue;
                    const T entry = own.as_applied(staged.entry[first + 4 * step + q][8 * n + m]);
#pragma unroll
                    for (int i = 0; i < 2; i++)
                        multiply_add(sums[i][n], got[4 * step + 2 * i], got[4 * step + 2 * i + 1], entry);
                }
        }
    }

    /* The rows change their layout, there and back, through whichever staged square is free. */
    __device__ void subtract_on_tensor_cores(StagedSquare<T> *staged, const Square<T> &first, int squares) {
        if (squares == 0)
            return;
        const int column = (int)own.vector.column;
        int shifts[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            shifts[i] = from_lane(column, threadIdx.x / 4 + 8 * i) - column;
        Sums sums;
#pragma unroll
        for (int k = 0; k < ROWS; k++)
            staged[1].entry[k][threadIdx.x] = value[k];
        for_sums(sums, staged[1], [](T &sum, const T &place) { sum = -place; });
        for_squares(staged, first, squares, [&](const auto &entries, const auto &square, const auto &) {
            add_square(sums, entries, square, shifts);
        });
        StagedSquare<T> &spare = staged[1 - squares % 2];
        for_sums(sums, spare, [](const T &sum, T &place) { place = -sum; });
#pragma unroll
        for (int k = 0; k < ROWS; k++)
            value[k] = spare.entry[k][threadIdx.x];
    }

    __device__ void substitute(StagedSquare<T> &staged) {
        T &diagonal = staged.entry[threadIdx.x][threadIdx.x];
        diagonal = threadIdx.x < own.height ? reciprocal(diagonal) : narrow<T>(cs_make_element(1, 0));
        __syncwarp();
#pragma unroll
        for (int done = 0; done < ROWS; done += BATCH_ROWS) {
            if ((UPWARD ? done : ROWS - BATCH_ROWS - done) >= own.height)
                continue;
#pragma unroll
            for (int step = done; step < done + BATCH_ROWS; step++) {
                const int pivot = UPWARD ? step : ROWS - 1 - step;
                value[pivot] = value[pivot] * own.as_applied(staged.entry[pivot][pivot]);
#pragma unroll
                for (int k = 0; k < ROWS; k++)
                    if (UPWARD ? k > pivot : k < pivot)
                        value[k] =
                            minus_product(value[k], own.as_applied(staged.entry[pivot][k]), value[pivot]);
            }
        }
    }

    __device__ void run(StagedSquare<T> *staged) {
        const cs_sweep_args &args = own.args;
        const int in = UPWARD ? old : threadIdx.x, out = UPWARD ? threadIdx.x : old;
        const int target = own.row_of(out), index = own.index_in(args.b_index, in), squares = own.squares();
        const int copy = args.x.data ? own.index_in(args.x_index, out) : -1;
        const bool dead = own.is_dead();
        const Inflow inflow(args.tables, UPWARD ? own.row_of(in) : -1);
        const Vector<T> b(args.b, own.vector);
        const Square<T> square = start(0, squares, staged);
#pragma unroll
        for (int k = 0; k < ROWS; k++) {
            const int row = from_lane(index, k);
            value[k] = row >= 0 ? *b.at(row) : T{};
        }
#pragma unroll
        for (int k = 0; k < ROWS; k++)
            value[k] = args.negated ? -value[k] : value[k];
        if (UPWARD)
            add_inflow(inflow);

        if constexpr (HAS_TENSOR_CORES<T>)
            subtract_on_tensor_cores(staged, square, squares);
        else
            subtract_in_lanes(staged, square, squares);
        finish_copies();
        substitute(staged[squares % 2]);

        const unsigned deaths = __ballot_sync(CS_WHOLE_WARP, dead);
#pragma unroll
        for (int k = 0; k < ROWS; k++) {
            value[k] = deaths >> k & 1 ? T{} : value[k];
            if (const int row = from_lane(target, k); row >= 0)
                publish(own.solution.at(row), value[k]);
        }
        const Vector<T> x(args.x, own.vector);
        if (args.x.data)
#pragma unroll
            for (int k = 0; k < ROWS; k++)
                if (const int row = from_lane(copy, k); row >= 0)
                    *x.at(row) = value[k];
        __syncwarp();
    }
};

template <typename T, bool UPWARD> struct ManyVectors {
    static constexpr int VECTORS = CS_WARP;
    using Shared = StagedSquare<T>[2];

    __device__ static void solve(const Band<T, UPWARD> &own, Shared &shared) {
        constexpr int FEW_ROWS = UPWARD ? 2 * BATCH_ROWS : BATCH_ROWS;
        if (own.width <= FEW_ROWS)
            HeldRows<T, UPWARD, FEW_ROWS>{own, own.old_column(), {}}.run(shared);
        else
            HeldRows<T, UPWARD, CS_BAND>{own, own.old_column(), {}}.run(shared);
    }
};

} // namespace kernels

#endif
