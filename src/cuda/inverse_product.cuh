/* Subtracting from a tile of the inverse its rows of U times the tiles beneath it. They are taken from the
 * bottom up, which is the order in which they are finished. */
#ifndef CS_CUDA_INVERSE_PRODUCT_CUH
#define CS_CUDA_INVERSE_PRODUCT_CUH

#include "cuda/inverse_tile.cuh"
#include "cuda/square_product.cuh"

namespace kernels {

template <typename T> struct InverseProduct : InverseTile<T> {
    using Base = InverseTile<T>;
    using Base::Base, Base::args, Base::shared, Base::job, Base::front, Base::lane, Base::warp, Base::top,
        Base::left, Base::rows, Base::cols;

    /* Waits until the column's tiles are there from `needed` on. Those from `known` on were seen before. */
    __device__ void await_tiles(int needed, int &known) const {
        while (known > needed) {
            const int tile = known - 1 - lane;
            const bool is_there =
                tile > job.row &&
                *(const volatile int32_t *)this->flag(
                    front.first_job +
                    cs_inverse_job_of(cs_inverse_tiles(&front), this->sides(), tile, job.col, job.side));
            const int arrived = __clz(__brev(~__ballot_sync(CS_WHOLE_WARP, is_there)));
            if (arrived == 0) {
                __nanosleep(40);
                continue;
            }
            asm volatile("fence.acq_rel.gpu;" ::: "memory");
            __syncwarp();
            known -= arrived;
        }
    }

    /* A thread copies rows 4 q + lane % 4 of two columns of each chunk, which spares it bank conflicts. */
    __device__ int own_column(int half) const {
        return half * CS_BAND + warp * 8 + lane / 4;
    }

    /* Starts the copies for `depth` of the front's columns from `first` on, with zeros for the rest. */
    __device__ void start_chunk(int first, int depth, int turn) const {
        const T *own = this->z(front.block, front.cols, job.side),
                *other = this->z(front.block, front.cols, this->sides() - 1 - job.side);
        const int k = first + lane % 4;
        depth -= lane % 4;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int j = own_column(half), band = top + half * CS_BAND;
            const int height = min(rows - half * CS_BAND, CS_BAND);
            const T *u = this->factor(job.side) + cs_band_rows(front.cols, band) - height * (height - 1) / 2 +
                         (int64_t)(k - band) * height + j % CS_BAND;
            const T *column = own + column_start(left + j) + k;
            T *to = &shared.chunks[turn][0][j][lane % 4];
#pragma unroll
            for (int q = 0; q < CHUNK_ROWS; q += 4) {
                start_copy(to + q, u + q * height, q < depth && j < rows);
                start_copy(to + CS_TILE * CHUNK_PITCH + q,
                           k + q <= left + j ? column + q : other + column_start(k + q) + (left + j),
                           q < depth && j < cols);
            }
        }
    }

    /* What came from across the diagonal. */
    __device__ void mirror_chunk(int first, int turn) const {
        if constexpr (!std::is_floating_point_v<T>)
            for (int half = 0; half < 2 && !args.triangles.transposes; half++)
                for (int k = lane % 4, j = own_column(half); k < CHUNK_ROWS; k += 4)
                    if (first + k > left + j)
                        shared.chunks[turn][1][j][k].im = -shared.chunks[turn][1][j][k].im;
    }

    /* A tile off the diagonal starts as zero. Ends at a barrier. */
    __device__ void subtract() const {
        const int bottom = top + rows, down = warp % 2 * CS_BAND, across = warp / 2 * CS_BAND;
        const bool is_needed = down < rows && across < cols;
        int known = front.first_job < 0 ? 0 : cs_inverse_tiles(&front);
        const auto fetch = [&](int end, int turn) {
            const int first = max(end - CHUNK_ROWS, bottom);
            await_tiles(cs_inverse_tile(&front, first), known);
            start_chunk(first, end - first, turn);
        };
        Quarter<T> sum = {};
        if (top == left) {
            for_quarter<T>(sum, shared.tile, warp, lane, [](T &own, const T &place) { own = -place; });
            __syncthreads();
        }
        fetch(front.cols, 0);
        for (int end = front.cols, turn = 0; end > bottom; end -= CHUNK_ROWS, turn ^= 1) {
            finish_copies();
            mirror_chunk(max(end - CHUNK_ROWS, bottom), turn);
            __syncthreads();
            if (end - CHUNK_ROWS > bottom)
                fetch(end - CHUNK_ROWS, turn ^ 1);
            if (is_needed)
                add_chunk<T>(sum, shared.chunks[turn][0] + down, shared.chunks[turn][1] + across,
                             min(end - bottom, CHUNK_ROWS), true, lane);
        }
        __syncthreads();
        for_quarter<T>(sum, shared.tile, warp, lane, [](const T &own, T &place) { place = -own; });
        __syncthreads();
    }
};

} // namespace kernels

#endif
