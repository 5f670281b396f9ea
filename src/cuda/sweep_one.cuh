/* A band for one vector, with a row for each lane. */
#ifndef CS_CUDA_SWEEP_ONE_CUH
#define CS_CUDA_SWEEP_ONE_CUH

#include "cuda/sweep_band.cuh"

namespace kernels {

template <typename T, bool UPWARD> struct OneVector {
    static constexpr int VECTORS = 1, THREADS = CS_WARP, MOST_RESIDENT = 16;
    struct alignas(16) Shared {
        T square[CS_BAND * (CS_BAND + 1)];       /* columns of full height are padded onto separate banks */
        T triangle[CS_BAND * (CS_BAND + 1) / 2]; /* with reciprocals on the diagonal */
        T known[CS_BAND];
    };

    const Band<T, UPWARD> &own;
    Shared &shared;
    cs_vector vector;
    Vector<T> solution;
    T value;

    /* A negative row gives zero. */
    template <int COUNT> __device__ void receive(T (&got)[COUNT], const int (&rows)[COUNT], int later) const {
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            got[k] = rows[k] >= 0 ? peek(solution.at(rows[k])) : T{};
        own.await_values(got, later, [&](int k) { return solution.at(rows[k]); });
    }

    /* Adds to one row the sum over k of weight(k) times row source(k) of the solution. */
    template <typename Source, typename Weight>
    __device__ void add_long_sum(int target, int count, Source source, Weight weight) {
        constexpr int BATCH = 8;
        T sum = {};
        for (int first = 0; first < count; first += BATCH * CS_WARP) {
            int rows[BATCH];
            T weights[BATCH], got[BATCH];
#pragma unroll
            for (int k = 0; k < BATCH; k++) {
                const int term = first + k * CS_WARP + threadIdx.x;
                rows[k] = term < count ? source(term) : -1;
                weights[k] = term < count ? weight(term) : T{};
            }
            receive(got, rows, 0);
#pragma unroll
            for (int k = 0; k < BATCH; k++)
                sum = plus_product(sum, weights[k], got[k]);
        }
        for (int gap = 1; gap < CS_WARP; gap *= 2)
            sum = sum + from_lane(sum, threadIdx.x ^ gap);
        value = threadIdx.x == target ? value + sum : value;
    }

    __device__ void add_inflow(const Inflow &inflow) {
        constexpr int BATCH = 4;
        for (int first = 0, most = inflow.most(); first < most; first += BATCH) {
            int rows[BATCH];
            T got[BATCH];
#pragma unroll
            for (int k = 0; k < BATCH; k++)
                rows[k] = inflow.row(first + k);
            receive(got, rows, own.squares());
#pragma unroll
            for (int k = 0; k < BATCH; k++)
                value = value + got[k];
        }
        inflow.for_long([&](int target, const int32_t *rows, int count) {
            add_long_sum(
                target, count, [=](int k) { return rows[k]; },
                [](int) { return narrow<T>(cs_make_element(1, 0)); });
        });
    }

    __device__ Square<T> start_square(int number) const {
        const Square<T> square = own.square(number);
        if (square.rows == CS_BAND && square.cols == CS_BAND)
#pragma unroll
            for (int col = 0; col < CS_BAND; col++)
                start_copy(&shared.square[col * (CS_BAND + 1) + threadIdx.x],
                           square.entries + threadIdx.x + col * CS_BAND);
        else
            for (int k = threadIdx.x, padding = 0; k < square.rows * square.cols;
                 k += CS_WARP, padding += square.rows == CS_BAND)
                start_copy(&shared.square[k + padding], square.entries + k);
        own.prefetch_after(number);
        return square;
    }

    __device__ void subtract(const Square<T> &square) {
        const int depth = UPWARD ? square.rows : square.cols, pitch = square.rows + (square.rows == CS_BAND);
        T got[1];
        receive(got, {square.source}, square.later);
        shared.known[threadIdx.x] = got[0];
        finish_copies();
        const auto product = [&](T sum, int step) {
            const T entry = shared.square[UPWARD ? threadIdx.x * pitch + step : step * pitch + threadIdx.x];
            return minus_product(sum, own.as_applied(entry), shared.known[step]);
        };
        if (depth == CS_BAND) {
            T sums[4] = {value};
#pragma unroll
            for (int step = 0; step < CS_BAND; step++)
                sums[step % 4] = product(sums[step % 4], step);
            value = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        } else {
#pragma unroll 4
            for (int step = 0; step < depth; step++)
                value = product(value, step);
        }
        __syncwarp();
    }

    /* Rows are divided last, so that only a shuffle and a product lie between one and the next. */
    __device__ void substitute() {
        constexpr int BATCH = 8;
        const int lane = threadIdx.x, height = own.height;
        const T *mine = shared.triangle + (UPWARD ? (int)cs_band_column(height, lane) : lane);
        const auto inverse = [&](int pivot) {
            return own.as_applied(shared.triangle[pivot * (pivot + 3) / 2]);
        };
#pragma unroll
        for (int done = 0; done < CS_BAND; done += BATCH) {
            if ((UPWARD ? done : CS_BAND - BATCH - done) >= height)
                continue;
            const auto pivot = [&](int k) { return UPWARD ? done + k : CS_BAND - 1 - done - k; };
            T weights[BATCH];
#pragma unroll
            for (int k = 0; k < BATCH; k++)
                weights[k] = own.as_applied(mine[UPWARD ? pivot(k) : pivot(k) * (pivot(k) + 1) / 2]) *
                             inverse(pivot(k));
#pragma unroll
            for (int k = 0; k < BATCH; k++)
                if (const T solved = from_lane(value, pivot(k));
                    pivot(k) < height && (UPWARD ? lane > pivot(k) : lane < pivot(k)))
                    value = minus_product(value, weights[k], solved);
        }
        if (lane < height)
            value = value * inverse(lane);
    }

    /* All that can be is asked for before anything is waited for. */
    __device__ void run() {
        const cs_sweep_args &args = own.args;
        const int lane = threadIdx.x, old = own.old_column(), index = own.index_in(args.b_index, lane);
        const int target = own.row_of(lane), copy = args.x.data ? own.index_in(args.x_index, lane) : -1;
        const bool dead = own.is_dead(),
                   is_one_long_row = !UPWARD && own.height == 1 && own.beyond() >= LONG_SUM;
        const Inflow inflow(args.tables, UPWARD ? target : -1);
        const int squares = is_one_long_row ? 0 : own.squares();
        Square<T> square = squares > 0 ? start_square(0) : Square<T>{};
        for (int k = lane; k < (int)cs_band_column(own.height, own.width); k += CS_WARP)
            start_copy(&shared.triangle[k], own.triangle() + k);
        value = index >= 0 ? *Vector<T>(args.b, vector).at(index) : T{};
        value = args.negated ? -value : value;
        finish_copies();
        if (lane < own.height)
            shared.triangle[lane * (lane + 3) / 2] = reciprocal(shared.triangle[lane * (lane + 3) / 2]);
        __syncwarp();

        if (UPWARD)
            add_inflow(inflow);
        if (is_one_long_row)
            add_long_sum(
                0, own.beyond(), [&](int k) { return own.position(k); },
                [&](int k) { return -own.triangle()[1 + k]; });
        for (int number = 1; number <= squares; number++) {
            subtract(square);
            if (number < squares)
                square = start_square(number);
        }
        if (UPWARD && args.exchange.data)
            value = from_lane(value, old);
        substitute();
        value = dead ? T{} : value;
        const int place = UPWARD ? lane : old, second = from_lane(copy, place);
        if (target >= 0)
            publish(solution.at(target + (place - lane)), value);
        if (second >= 0)
            *Vector<T>(args.x, vector).at(second) = value;
        __syncwarp();
    }

    __device__ static void solve(const Band<T, UPWARD> &own, Shared &shared, int64_t column) {
        const cs_vector vector = {own.item, own.args.each, column};
        OneVector{own, shared, vector, {own.args.solution, vector}, {}}.run();
    }
};

} // namespace kernels

#endif
