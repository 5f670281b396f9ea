/* The update by a tile's reflectors, C -= V Tᴴ Vᴴ C, in strips of columns that the whole block shares. */
#ifndef CS_CUDA_QR_UPDATE_CUH
#define CS_CUDA_QR_UPDATE_CUH

#include "cuda/qr_front.cuh"

namespace kernels {

template <typename T, int WARPS> struct Update {
    static constexpr int ROWS_EACH = CS_PANEL / WARPS, COLS_EACH = WARPS / 4, STRIP = COLS_EACH * CS_WARP;
    struct alignas(16) Shared {
        T v[CS_PANEL][CS_PANEL], c[CS_PANEL][STRIP];
    };
    /* A thread's share of a block of rows: of V or T, and of the strip. Zeros pad both. */
    struct Slice {
        T v[ROWS_EACH], c[ROWS_EACH][COLS_EACH];
    };

    const cs_tile &tile;
    Shared &shared;
    const T *v;
    T *c;
    int pitch, cols, lane, first_row;

    __device__ T *row(int i) const {
        return c + (int64_t)cs_tile_row(&tile, i) * pitch + lane;
    }

    __device__ Slice load(int top) const {
        Slice slice;
#pragma unroll
        for (int k = 0; k < ROWS_EACH; k++) {
            const int i = top + first_row + k;
            const T *from = row(min(i, tile.rows - 1));
            slice.v[k] = i < tile.rows && lane < tile.width ? v[i * tile.width + lane] : T{};
#pragma unroll
            for (int n = 0; n < COLS_EACH; n++)
                slice.c[k][n] = i < tile.rows && n * CS_WARP + lane < cols ? from[n * CS_WARP] : T{};
        }
        return slice;
    }

    __device__ void publish(const Slice &slice) const {
        __syncthreads();
#pragma unroll
        for (int k = 0; k < ROWS_EACH; k++) {
            shared.v[first_row + k][lane] = slice.v[k];
#pragma unroll
            for (int n = 0; n < COLS_EACH; n++)
                shared.c[first_row + k][n * CS_WARP + lane] = slice.c[k][n];
        }
        __syncthreads();
    }

    /* Adds the adjoint of the block's slices of V times its slices of the strip, over `depth` rows. */
    __device__ void project(const Slice &slice, int depth, Slice &sum) const {
        publish(slice);
        if (first_row >= tile.width)
            return;
#pragma unroll 2
        for (int top = 0; top < depth; top += 4)
#pragma unroll
            for (int i = top; i < top + 4; i++)
#pragma unroll
                for (int k = 0; k < ROWS_EACH; k++)
#pragma unroll
                    for (int n = 0; n < COLS_EACH; n++)
                        sum.c[k][n] = plus_product(sum.c[k][n], conjugate(shared.v[i][first_row + k]),
                                                   shared.c[i][n * CS_WARP + lane]);
    }

    /* Takes V times `shared.c` from the slice's rows, which belong to this warp alone. */
    __device__ void subtract(Slice slice, int top) const {
        __syncwarp();
#pragma unroll
        for (int k = 0; k < ROWS_EACH; k++)
            shared.v[first_row + k][lane] = slice.v[k];
        __syncwarp();
#pragma unroll 2
        for (int left = 0; left < tile.width; left += 4)
#pragma unroll
            for (int j = left; j < left + 4; j++)
#pragma unroll
                for (int k = 0; k < ROWS_EACH; k++)
#pragma unroll
                    for (int n = 0; n < COLS_EACH; n++)
                        slice.c[k][n] = minus_product(slice.c[k][n], shared.v[first_row + k][j],
                                                      shared.c[j][n * CS_WARP + lane]);
#pragma unroll
        for (int k = 0; k < ROWS_EACH; k++)
#pragma unroll
            for (int n = 0; n < COLS_EACH; n++)
                if (top + first_row + k < tile.rows && n * CS_WARP + lane < cols)
                    row(top + first_row + k)[n * CS_WARP] = slice.c[k][n];
    }

    /* Each slice is fetched while the one before it is multiplied. */
    __device__ void update_strip() const {
        Slice next = load(0), products = {}, weights = {};
#pragma unroll
        for (int k = 0; k < ROWS_EACH; k++)
            if (first_row + k < tile.width && lane < tile.width)
                products.v[k] = v[(tile.rows + lane) * tile.width + first_row + k];
        for (int top = 0; top < tile.rows; top += CS_PANEL) {
            const Slice slice = next;
            next = load(top + CS_PANEL < tile.rows ? top + CS_PANEL : 0);
            project(slice, min(CS_PANEL, tile.rows - top), products);
        }
        project(products, tile.width, weights);
        publish(weights);
        for (int top = 0; top + first_row < tile.rows; top += CS_PANEL) {
            const Slice slice = next;
            next = load(top + CS_PANEL);
            subtract(slice, top);
        }
    }

    __device__ static void run(const Job<T> &own, int left, int right, Shared &shared) {
        const int thread = fresh_thread_index();
        for (; left < right; left += STRIP)
            Update{own.tile,
                   shared,
                   as_global(own.q) + own.tile.q,
                   as_global(own.work) + left,
                   own.front.pitch,
                   min(STRIP, right - left),
                   thread % CS_WARP,
                   thread / CS_WARP * ROWS_EACH}
                .update_strip();
    }
};

} // namespace kernels

#endif
