/* Solving, for each column of a tile of the inverse, with the factors' diagonal tile in its rows.
 *
 * With the columns of its second band put in the order of their pivots, that is one plain triangle. */
#ifndef CS_CUDA_INVERSE_SOLVE_CUH
#define CS_CUDA_INVERSE_SOLVE_CUH

#include "cuda/inverse_tile.cuh"

namespace kernels {

template <typename T> struct InverseSolve : InverseTile<T> {
    using Base = InverseTile<T>;
    using Base::Base, Base::args, Base::shared, Base::job, Base::front, Base::item, Base::thread, Base::lane,
        Base::warp, Base::top, Base::rows, Base::cols;

    /* Two lanes share a column. */
    static constexpr int WARP_COLUMNS = CS_WARP / 2;

    /* Starts and ends at a barrier. */
    __device__ void fetch_triangle(int side, bool upward) const {
        if (thread < rows) {
            const bool exchanges = args.triangles.kind == CS_LDL || side == 1;
            const int32_t *exchange =
                item_of<int32_t>(args.triangles.exchange, item) + front.first_pivot + top;
            const int source = exchanges ? warp * CS_BAND + exchange[thread] : thread;
            shared.source[thread] = source;
            shared.place[source] = thread;
        }
        __syncthreads();
        for (int row = lane; row < rows; row += CS_BAND) {
            const int first = row - lane, height = min(rows - first, CS_BAND);
            const T *band = this->factor(side) + cs_band_rows(front.cols, top + first) + lane;
            for (int col = first + warp; col < rows; col += TILE_WARPS) {
                const int step = upward ? col : rows - 1 - row, known = upward ? row : rows - 1 - col;
                const int stored = col < first + CS_BAND ? col - first : shared.source[col];
                if (row <= col)
                    start_copy(&shared.triangle[step * (step + 1) / 2 + known],
                               band + cs_band_column(height, stored));
            }
        }
        finish_copies();
        __syncthreads();
        if (T *pivot = &shared.triangle[thread * (thread + 3) / 2]; thread < rows)
            *pivot = reciprocal(*pivot);
        __syncthreads();
    }

    template <bool UPWARD> __device__ void substitute() const {
        if (warp * WARP_COLUMNS >= cols)
            return;
        constexpr int NEXT = UPWARD ? 1 : -1;
        const int half = lane / WARP_COLUMNS;
        const auto weight = [&](T entry) { return UPWARD ? this->mirror(entry) : entry; };
        T *x = &shared.tile[warp * WARP_COLUMNS + lane % WARP_COLUMNS][UPWARD ? 0 : rows - 1];
        const T *row = shared.triangle;
        for (int step = 0; step < rows; row += ++step) {
            T sums[2] = {half ? T{} : x[NEXT * step], T{}};
            int k = half;
#pragma unroll 2
            for (; k + 2 < step; k += 4) {
                sums[0] = minus_product(sums[0], weight(row[k]), x[NEXT * k]);
                sums[1] = minus_product(sums[1], weight(row[k + 2]), x[NEXT * (k + 2)]);
            }
            if (k < step)
                sums[0] = minus_product(sums[0], weight(row[k]), x[NEXT * k]);
            const T own = sums[0] + sums[1], sum = own + from_lane(own, lane ^ WARP_COLUMNS);
            if (!half)
                x[NEXT * step] = sum * weight(row[step]);
            __syncwarp();
        }
    }

    /* A block of D may span two rows, so a column goes down in one thread. */
    __device__ void divide() const {
        const InverseRow<T> *inverse =
            (const InverseRow<T> *)item_of<T>(args.triangles.inverse, item) + front.first_pivot + top;
        T *x = shared.tile[thread % CS_TILE], before = T{};
        for (int row = 0; thread < cols && row < rows; row++) {
            const InverseRow<T> own = inverse[row];
            const T other = own.partner() > 0 ? x[row + 1] : own.partner() < 0 ? before : T{};
            before = x[row];
            x[row] = plus_product(own.on * before, own.before + own.after, other);
        }
    }

    /* The tile becomes the seed times D⁻¹W⁻ᴴ. Ends at a barrier. */
    __device__ void start_diagonal() const {
        fetch_triangle(this->sides() - 1, true);
        for (int col = warp; col < CS_TILE; col += TILE_WARPS)
            for (int row = lane; row < CS_TILE; row += CS_WARP)
                shared.tile[col][row] =
                    narrow<T>(cs_make_element(row < rows && shared.source[row] == col ? args.seed : 0, 0));
        __syncthreads();
        substitute<true>();
        __syncthreads();
        if (args.triangles.kind == CS_LDL) {
            divide();
            __syncthreads();
        }
    }

    /* Ends at a barrier. */
    __device__ void solve() const {
        fetch_triangle(job.side, false);
        substitute<false>();
        __syncthreads();
    }
};

} // namespace kernels

#endif
