/* The QR of a tile, in the registers of a block of WARPS warps. */
#ifndef CS_CUDA_QR_TILE_CUH
#define CS_CUDA_QR_TILE_CUH

#include "backend/reflector.h"
#include "backend/vector_math.h"
#include "cuda/qr_front.cuh"

namespace kernels {

/* The half warps deal out a tile's rows, up to so many each. */
constexpr int HALF = CS_WARP / 2, MOST_HELD = CS_PANEL / 2;

/* Buffers with two halves serve odd and even columns in turn, so that a column needs one barrier. */
template <typename T, int WARPS> struct alignas(16) TileShared {
    T column[2 * WARPS]
            [MOST_HELD + 4]; /* each half warp's part of the current column, padded onto other banks */
    T partial[2][WARPS][CS_PANEL];
    T diagonal_row[2][CS_PANEL];
    T gram[CS_PANEL][CS_PANEL + 2]; /* VᴴV above the diagonal, and tau on it */
};

/* T from its recurrence, with a row for each lane of one warp. */
template <typename T, int WARPS>
__device__ void form_triangle(const TileShared<T, WARPS> &shared, int width, T *triangle) {
    constexpr int GROUP = 8;
    T sum[CS_PANEL] = {};
#pragma unroll
    for (int j = 0; j < CS_PANEL; j++) {
        if (j >= width)
            return;
        const T tau = shared.gram[j][j], entry = threadIdx.x == j ? tau : -(tau * sum[j]);
        if (threadIdx.x < width)
            triangle[j * width + threadIdx.x] = entry;
#pragma unroll
        for (int k = j + 1; k < CS_PANEL; k++) {
            if (k % (2 * GROUP) == 0 && k >= width)
                break;
            sum[k] = plus_product(sum[k], entry, shared.gram[j][k]);
        }
    }
}

/* A thread's part of a tile: HELD rows of the column of its lane, and of the one half a warp away. With two
 * columns, each element fetched from shared memory serves four products, and shared memory is the bound. */
template <typename T, int WARPS, int HELD> struct RegisterTile {
    static constexpr int HALVES = 2 * WARPS, HEAD_HELD = CS_PANEL / HALVES < HELD ? CS_PANEL / HALVES : HELD;
    TileShared<T, WARPS> &shared;
    T a[2][HELD], x[HELD];
    T own_scale; /* of its lane's column of V, which stays unscaled until the end */

    __device__ static int lane() {
        return threadIdx.x % CS_WARP;
    }
    __device__ static int row(int k) {
        return k * HALVES + threadIdx.x / HALF;
    }
    __device__ static int col(int side) {
        return lane() ^ (side * HALF);
    }

    /* Fetches column j below the diagonal into x, and shares its products with all columns, and row j. */
    __device__ void multiply(int j) {
        T *column = shared.column[threadIdx.x / HALF];
#pragma unroll
        for (int side = 0; side < 2; side++) {
            if (col(side) == j) {
#pragma unroll
                for (int k = 0; k < HELD; k++)
                    column[k] = k >= HEAD_HELD || row(k) > j ? a[side][k] : T{};
            }
        }
#pragma unroll
        for (int k = 0; k < HEAD_HELD; k++)
            if (row(k) == j) {
                shared.diagonal_row[j % 2][col(0)] = a[0][k];
                shared.diagonal_row[j % 2][col(1)] = a[1][k];
            }
        __syncwarp();
        T sums[2][2] = {};
#pragma unroll
        for (int k = 0; k < HELD; k++) {
            x[k] = column[k];
#pragma unroll
            for (int side = 0; side < 2; side++)
                sums[side][k % 2] = plus_product(sums[side][k % 2], conjugate(x[k]), a[side][k]);
        }
        shared.partial[j % 2][threadIdx.x / CS_WARP][lane()] =
            sums[0][0] + sums[0][1] + from_lane(sums[1][0] + sums[1][1], col(1));
    }

    template <int COUNT = WARPS> __device__ T total(int j, int column, int first = 0) const {
        if constexpr (COUNT == 1)
            return shared.partial[j % 2][first][column];
        else
            return total<COUNT / 2>(j, column, first) + total<COUNT / 2>(j, column, first + COUNT / 2);
    }

    /* Eliminates column j. Its product with all columns gives its norm, the update of those to its right, and
     * the column of VᴴV from those to its left. */
    __device__ void eliminate(const cs_factor_args &args, const Job<T> &own, int j, int width, int guarded,
                              T *head_rows, int pitch) {
        multiply(j);
        __syncthreads();
        const T product = total(j, lane()), head = shared.diagonal_row[j % 2][lane()];
        const T other_product = from_lane(product, col(1)), other_head = shared.diagonal_row[j % 2][col(1)];
        const cs_reflector h =
            cs_make_reflector(DTYPE<T>, widen(shared.diagonal_row[j % 2][j]), from_lane(widen(product).re, j),
                              j < guarded ? args.tol : -1);
        const T tau = narrow<T>(h.tau), scale = narrow<T>(h.scale), weight = -(conjugate(tau) * scale);
        const T along = plus_product(head, conjugate(scale), product);
        const T factors[2] = {lane() > j ? weight * along : T{},
                              col(1) > j ? weight * plus_product(other_head, conjugate(scale), other_product)
                                         : T{}};
#pragma unroll
        for (int side = 0; side < 2; side++)
#pragma unroll
            for (int k = 0; k < HELD; k++)
                a[side][k] = plus_product(a[side][k], x[k], factors[side]);
        own_scale = lane() == j ? scale : own_scale;
        if (threadIdx.x / CS_WARP != j % WARPS || lane() >= width)
            return;
        head_rows[j * pitch + lane()] = lane() > j    ? minus_product(head, conjugate(tau), along)
                                        : lane() == j ? narrow<T>(h.beta)
                                                      : T{};
        shared.gram[lane()][j] = lane() == j ? tau : conjugate(along * own_scale);
        if (lane() == j && j < guarded) {
            const int position = own.front.first_pivot + own.tile.left + j;
            *cs_stack_double(args.live, own.item, position) = !h.dead;
            *cs_stack_double(args.left, own.item, position) = h.norm;
        }
    }

    __device__ void reduce(const cs_factor_args &args, const Job<T> &own) {
        const cs_tile &tile = own.tile;
        const int rows = tile.rows, width = tile.width, guarded = tile.guarded, pitch = own.front.pitch;
        T *panel = own.work + tile.left, *head_rows = panel + (int64_t)tile.top[0] * pitch;
#pragma unroll
        for (int k = 0; k < HELD; k++) {
            const T *from = panel + (int64_t)cs_tile_row(&tile, min(row(k), rows - 1)) * pitch;
#pragma unroll
            for (int side = 0; side < 2; side++)
                a[side][k] = row(k) < rows && col(side) < width ? from[col(side)] : T{};
        }
        for (int j = 0; j < width; j++)
            eliminate(args, own, j, width, guarded, head_rows, pitch);

        T *v = own.q + tile.q;
#pragma unroll
        for (int side = 0; side < 2; side++) {
            const T scale = from_lane(own_scale, col(side));
#pragma unroll
            for (int k = 0; k < HELD; k++) {
                const int i = row(k), j = col(side);
                if (j >= width || i >= rows)
                    continue;
                v[i * width + j] =
                    k >= HEAD_HELD || i > j ? a[side][k] * scale : narrow<T>(cs_make_element(i == j, 0));
                if (k < HEAD_HELD && i >= width) /* a later tile reads the whole block */
                    head_rows[i * pitch + j] = T{};
            }
        }
    }
};

template <typename T, int WARPS>
__device__ void reduce_tile(const cs_factor_args &args, const Job<T> &own, TileShared<T, WARPS> &shared) {
    constexpr int MOST_ROWS = WARPS * CS_PANEL;
    if (own.tile.rows <= MOST_ROWS / 4)
        RegisterTile<T, WARPS, MOST_HELD / 4>{shared, {}, {}, {}}.reduce(args, own);
    else if (WARPS == 4 || own.tile.rows <= MOST_ROWS / 2) /* four warps serve only low tiles */
        RegisterTile<T, WARPS, MOST_HELD / 2>{shared, {}, {}, {}}.reduce(args, own);
    else
        RegisterTile<T, WARPS, MOST_HELD>{shared, {}, {}, {}}.reduce(args, own);
    __syncthreads();
    if (threadIdx.x < CS_WARP)
        form_triangle(shared, own.tile.width, own.q + own.tile.q + own.tile.rows * own.tile.width);
}

} // namespace kernels

#endif
