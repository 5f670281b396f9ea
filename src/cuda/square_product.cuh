/* Subtracting from a tile the products of the factors' rows above it, as those rows are finished.
 *
 * Each warp holds a quarter of the tile, negated, in the layout of tensor.cuh. */
#ifndef CS_CUDA_SQUARE_PRODUCT_CUH
#define CS_CUDA_SQUARE_PRODUCT_CUH

#include "cuda/square_tile.cuh"
#include "cuda/tensor.cuh"

namespace kernels {

/* Lane 4 m + q has rows m + 8 i for i below 4, and columns 2 q + e + 8 n for n below 4, in sum[i / 2][n]. */
template <typename T> using Quarter = T[2][4][4];
template <typename T> using ChunkColumn = T[CHUNK_PITCH];

/* Pairs each of a thread's sums with its place in a tile that lies by columns. */
template <typename T, typename Access>
__device__ void for_quarter(Quarter<T> &sum, T (*tile)[CS_TILE + 1], int warp, int lane, Access access) {
    T *corner = &tile[warp / 2 * CS_BAND + lane % 4 * 2][warp % 2 * CS_BAND + lane / 4];
#pragma unroll
    for (int i = 0; i < 4; i++)
#pragma unroll
        for (int col = 0; col < 8; col++)
            access(sum[i / 2][col / 2][i % 2 * 2 + col % 2],
                   corner[(col / 2 * 8 + col % 2) * (CS_TILE + 1) + 8 * i]);
}

/* sum += aᴴb, or aᵀb. They start at the warp's first columns. */
template <typename T>
__device__ void add_chunk(Quarter<T> &sum, const ChunkColumn<T> *a, const ChunkColumn<T> *b, int depth,
                          bool transposes, int lane) {
    const int m = lane / 4, q = lane % 4;
    const auto left = [&](int i, int k) { return transposes ? a[m + 8 * i][k] : conjugate(a[m + 8 * i][k]); };
    if constexpr (HAS_TENSOR_CORES<T>) {
#pragma unroll
        for (int k = 0; k < CHUNK_ROWS; k += 4) {
            if (k >= depth)
                return;
            const T rows[4] = {left(0, k + q), left(1, k + q), left(2, k + q), left(3, k + q)};
#pragma unroll
            for (int n = 0; n < 4; n++)
#pragma unroll
                for (int i = 0; i < 2; i++)
                    multiply_add(sum[i][n], rows[2 * i], rows[2 * i + 1], b[m + 8 * n][k + q]);
        }
    } else {
#pragma unroll 4
        for (int k = 0; k < depth; k++) {
            const T rows[4] = {left(0, k), left(1, k), left(2, k), left(3, k)};
#pragma unroll
            for (int col = 0; col < 8; col++)
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    T &own = sum[i / 2][col / 2][i % 2 * 2 + col % 2];
                    own = plus_product(own, rows[i], b[col / 2 * 8 + 2 * q + col % 2][k]);
                }
        }
    }
}

template <typename T> struct Product : Tile<T> {
    using Tile<T>::Tile, Tile<T>::args, Tile<T>::shared, Tile<T>::job, Tile<T>::thread, Tile<T>::lane,
        Tile<T>::warp;

    /* Starts the copies of the rows from `top` on, with zeros for what the front does not have. */
    __device__ void start_chunk(int top) const {
        constexpr int AT_ONCE = TILE_THREADS / CHUNK_ROWS;
        const int band = top / CS_BAND * CS_BAND, height = min(job.pivots - band, CS_BAND);
        const int row = top - band + thread % CHUNK_ROWS, col = thread / CHUNK_ROWS;
        const int64_t start = cs_band_rows(job.cols, band) - height * (height - 1) / 2 + row;
#pragma unroll
        for (int right = 0; right < 2; right++) {
            const int first = (right ? job.left : job.top) + col, cols = row < height ? job.cols - first : 0;
            const T *from = !right                ? this->factor(this->other_side())
                            : args.kind == CS_LDL ? this->work(job.product)
                                                  : this->factor(job.side);
            from += start + (int64_t)(first - band) * height;
            T *to = &shared.chunks[top / CHUNK_ROWS % 2][right][col][thread % CHUNK_ROWS];
#pragma unroll
            for (int k = 0; k < CS_TILE; k += AT_ONCE)
                start_copy(to + k * CHUNK_PITCH, from + k * height, k < cols);
        }
    }

    /* `finished` counts the rows of tiles that are known to be there. */
    __device__ void fetch(int top, int &finished) const {
        if (const int needed = top / CS_TILE + 1; finished < needed)
            finished = min(await_count(this->column_counter(this->other_side(), job.top), needed),
                           await_count(this->column_counter(job.side, job.left), needed));
        start_chunk(top);
    }

    /* Ends at a barrier. */
    __device__ void subtract() const {
        const int depth = min(job.top, job.pivots), top = warp % 2 * CS_BAND, left = warp / 2 * CS_BAND;
        const bool is_needed = top < this->rows() && left < this->cols() &&
                               (args.kind == CS_LU || job.top + top <= job.left + left);
        Quarter<T> sum;
        for_quarter<T>(sum, shared.tile, warp, lane, [](T &own, const T &place) { own = -place; });
        __syncthreads();
        int finished = 0;
        fetch(0, finished);
        for (int k = 0; k < depth; k += CHUNK_ROWS) {
            finish_copies();
            __syncthreads();
            if (k + CHUNK_ROWS < depth)
                fetch(k + CHUNK_ROWS, finished);
            const auto &chunk = shared.chunks[k / CHUNK_ROWS % 2];
            if (is_needed)
                add_chunk<T>(sum, chunk[0] + top, chunk[1] + left, min(depth - k, CHUNK_ROWS),
                             args.transposes, lane);
        }
        __syncthreads();
        for_quarter<T>(sum, shared.tile, warp, lane, [](const T &own, T &place) { place = -own; });
        __syncthreads();
    }
};

} // namespace kernels

#endif
