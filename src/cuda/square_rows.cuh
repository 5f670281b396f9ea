/* A tile's rows of the factors: solving for them beside a diagonal tile, and storing them and the rest. */
#ifndef CS_CUDA_SQUARE_ROWS_CUH
#define CS_CUDA_SQUARE_ROWS_CUH

#include "cuda/square_tile.cuh"

namespace kernels {

template <typename T> struct Rows : Tile<T> {
    using Tile<T>::Tile, Tile<T>::args, Tile<T>::shared, Tile<T>::job, Tile<T>::thread, Tile<T>::lane,
        Tile<T>::warp;
    using Tile<T>::at, Tile<T>::item;

    __device__ int64_t position(int row) const {
        return job.first_pivot + job.top + row;
    }

    /* The diagonal tile's band at `top`, as it is applied, with reciprocals on the diagonal. The identity
     * pads it. */
    __device__ void fetch_band(int top, int height) const {
        const T *from = this->factor(this->other_side()) + cs_band_rows(job.cols, job.top + top) + lane;
        constexpr int BATCH = CS_BAND / TILE_WARPS;
        if (warp == 0)
            shared.exchange[lane] = args.kind != CS_CHOLESKY && job.side == 0 && lane < height
                                        ? item_of<int32_t>(args.exchange, item)[position(top + lane)]
                                        : lane;
        for (int left = warp; left < CS_TILE - top; left += CS_BAND) {
            T got[BATCH];
#pragma unroll
            for (int k = 0, col = left; k < BATCH; k++, col += TILE_WARPS)
                got[k] = lane < height && lane <= col ? from[cs_band_column(height, col)]
                                                      : narrow<T>(cs_make_element(lane == col, 0));
#pragma unroll
            for (int k = 0; k < BATCH; k++)
                shared.band[left + k * TILE_WARPS][lane] = this->mirror(got[k]);
        }
        __syncthreads();
        if (warp == 0)
            shared.band[lane][lane] = reciprocal(shared.band[lane][lane]);
        __syncthreads();
    }

    template <int COUNT>
    __device__ static T reduced(T value, const T *weights, const T (&known)[CS_BAND], int count) {
        T sums[COUNT] = {value};
#pragma unroll
        for (int k = 0; k < CS_BAND; k++)
            if (k < count)
                sums[k % COUNT] = minus_product(sums[k % COUNT], weights[k], known[k]);
#pragma unroll
        for (int k = 1; k < COUNT; k++)
            sums[0] = sums[0] + sums[k];
        return sums[0];
    }

    /* A thread of the first two warps solves for a column. Then two threads share its later rows. */
    __device__ void substitute(int top) const {
        T *column = &at(top, thread % CS_TILE), known[CS_BAND];
        if (thread < CS_TILE) {
#pragma unroll
            for (int row = 0; row < CS_BAND; row++)
                known[row] = column[shared.exchange[row]];
#pragma unroll
            for (int row = 0; row < CS_BAND; row++)
                known[row] = reduced<1>(known[row], shared.band[row], known, row) * shared.band[row][row];
#pragma unroll
            for (int row = 0; row < CS_BAND; row++)
                column[row] = known[row];
        }
        __syncthreads();
        if (top > 0)
            return;
#pragma unroll
        for (int row = 0; row < CS_BAND; row++)
            known[row] = column[row];
#pragma unroll 2
        for (int row = CS_BAND + thread / CS_TILE; row < CS_TILE; row += 2)
            column[row] = reduced<4>(column[row], shared.band[row], known, CS_BAND);
        __syncthreads();
    }

    /* Ends at a barrier. */
    __device__ void solve() const {
        await_count(this->column_counter(this->other_side(), job.top), job.top / CS_TILE + 1);
        for (int top = 0; top < this->pivots(); top += CS_BAND) {
            fetch_band(top, min(this->pivots() - top, CS_BAND));
            substitute(top);
        }
    }

    /* Calls `put` with the offset in a factor and the column of each of the lane's entries in one band. */
    template <typename Put> __device__ void for_band(int top, int height, Put put) const {
        const int64_t start = cs_band_rows(job.cols, job.top + top) + lane;
        const int diagonal = job.top + top - job.left;
        for (int col = max(diagonal, 0) + warp, width = this->cols(); col < width; col += TILE_WARPS)
            if (col - diagonal >= lane)
                put(start + cs_band_column(height, col - diagonal), col);
    }

    __device__ void store_ldl(int top, int height) const {
        const int row = top + lane;
        const bool diagonal = this->is_diagonal();
        InverseRow<T> *kept = (InverseRow<T> *)item_of<T>(args.inverse, item) + position(row);
        const InverseRow<T> inverse = diagonal ? shared.found.inverse[row] : *kept;
        const int partner = row + inverse.partner();
        T *u = this->factor(0), *product = this->work(job.product);
        if (diagonal && warp == 0)
            *kept = inverse;
        for_band(top, height, [&](int64_t offset, int col) {
            const T value =
                plus_product(inverse.on * at(row, col), inverse.before + inverse.after, at(partner, col));
            u[offset] =
                diagonal && col <= max(row, partner) ? narrow<T>(cs_make_element(col == row, 0)) : value;
            if (!diagonal)
                product[offset] = at(row, col);
        });
    }

    __device__ void store_band(int top, int height) const {
        const int row = top + lane;
        T *own = this->factor(job.side);
        if (this->is_diagonal() && warp == 0) {
            item_of<T>(args.pivots, item)[position(row)] = shared.found.pivots[row];
            if (args.kind != CS_CHOLESKY)
                item_of<int32_t>(args.exchange, item)[position(row)] = shared.exchange[row];
        }
        if (args.kind == CS_LDL) {
            store_ldl(top, height);
        } else if (!this->is_diagonal()) {
            for_band(top, height, [&](int64_t offset, int col) { own[offset] = at(row, col); });
        } else if (args.kind == CS_CHOLESKY) {
            const auto root = sqrt(pivot_size(shared.found.pivots[row])), scale = 1 / root;
            for_band(top, height, [&](int64_t offset, int col) {
                own[offset] = col == row ? narrow<T>(cs_make_element(root, 0)) : at(row, col) * scale;
            });
        } else {
            const T pivot = shared.found.pivots[row], inverse = shared.found.inverse[row].on;
            T *w = this->factor(1);
            for_band(top, height, [&](int64_t offset, int col) {
                own[offset] = col == row ? pivot : at(row, col);
                w[offset] = col == row ? narrow<T>(cs_make_element(1, 0)) : conjugate(at(col, row) * inverse);
            });
        }
    }

    __device__ void hand_on() const {
        const int64_t second = cs_triangle(job.cols - job.pivots);
        const bool diagonal = this->is_diagonal(), has_both = diagonal && args.kind == CS_LU;
        const int first = this->pivots(), rows = this->rows(), left = job.left - job.pivots;
        T *block = this->work(job.block) + job.side * second + (job.top - job.pivots);
        for (int col = (diagonal ? first : 0) + warp, width = this->cols(); col < width; col += TILE_WARPS) {
            T *column = block + cs_triangle(left + col);
            for (int row = first + lane; row < (diagonal ? col + 1 : rows); row += CS_WARP) {
                column[row] = at(row, col);
                if (has_both)
                    column[second + row] = conjugate(at(col, row));
            }
        }
    }

    /* Ends at a barrier, after which the job's record may change. */
    __device__ void store() const {
        const int count = this->pivots();
        for (int top = 0; top < count; top += CS_BAND)
            if (top + lane < count)
                store_band(top, min(count - top, CS_BAND));
        const bool hands_on = job.block >= 0 && count < this->rows();
        if (hands_on)
            hand_on();
        int32_t *counter = nullptr;
        if (thread == 0 && hands_on && job.counted)
            counter = this->counter(job.counters);
        const bool is_awaited = count > 0 && job.cols > CS_TILE;
        if (is_awaited && (thread == 1 || (thread == 2 && args.kind == CS_LU && this->is_diagonal())))
            counter = this->column_counter(thread == 1 ? job.side : 1, job.left);
        __syncthreads();
        if (counter)
            raise_count(counter);
    }
};

} // namespace kernels

#endif
