/* The QR of a tile, in the registers of a block of WARPS warps. */
#ifndef CS_CUDA_QR_TILE_CUH
#define CS_CUDA_QR_TILE_CUH

#include "backend/reflector.h"
#include "backend/vector_math.h"
#include "cuda/qr_front.cuh"

namespace kernels {

/* The half warps deal out a tile's rows, up to so many each. */
constexpr int HALF = CS_WARP / 2, MOST_HELD = CS_PANEL / 2;

template <typename T, int WARPS> struct alignas(16) TileShared {
    T column[2 * WARPS]
            [MOST_HELD + 4];       /* each half warp's part of the current one, padded onto other banks */
    T partial[2][WARPS][CS_PANEL]; /* for odd and even columns in turn, so that each needs one barrier */
    /* As they were when column j was eliminated: row j, and the products of the rest of that column with all.
     * In the end the second holds the transpose of VᴴV, with tau on the diagonal. */
    T head[CS_PANEL][CS_PANEL], product[CS_PANEL][CS_PANEL];
};

/* T from its recurrence, with a row for each lane of one warp. */
template <typename T, int WARPS>
__device__ void form_triangle(const TileShared<T, WARPS> &shared, int lane, int width, T *triangle) {
    T entries[CS_PANEL];
#pragma unroll
    for (int j = 0; j < CS_PANEL; j++) {
        if (j >= width)
            return;
        T sums[2] = {};
#pragma unroll
        for (int k = 0; k < j; k++)
            sums[k % 2] = plus_product(sums[k % 2], entries[k], shared.product[j][k]);
        const T tau = shared.product[j][j];
        entries[j] = lane == j ? tau : -(tau * (sums[0] + sums[1]));
        if (lane < width)
            triangle[j * width + lane] = entries[j];
    }
}

/* A thread's part of a tile: HELD rows of two columns, half a panel apart. With two, each element fetched
 * from shared memory serves four products. A row leaves for `head` when its own column's turn comes. */
template <typename T, int WARPS, int HELD> struct RegisterTile {
    static constexpr int HALVES = 2 * WARPS, HEAD_HELD = CS_PANEL / HALVES < HELD ? CS_PANEL / HALVES : HELD;
    TileShared<T, WARPS> &shared;
    int thread;
    T a[2][HELD];

    __device__ int lane() const {
        return thread % CS_WARP;
    }
    __device__ int row(int k) const {
        return k * HALVES + thread / HALF;
    }
    __device__ int col(int side) const {
        return side * HALF + thread % HALF;
    }

    /* Fetches column j below the diagonal into x, and shares its products with all columns. Row j is the
     * `first` that some threads hold. */
    __device__ void multiply(int first, int j, T (&x)[HELD]) {
        const int own_side = first * HALVES / HALF;
        T *column = shared.column[thread / HALF];
#pragma unroll
        for (int side = 0; side < 2; side++) {
            if (row(first) == j)
                shared.head[j][col(side)] = a[side][first];
            a[side][first] = row(first) == j ? T{} : a[side][first];
        }
#pragma unroll
        for (int k = first; k < HELD; k++)
            if (col(own_side) == j)
                column[k] = a[own_side][k];
        __syncwarp();
        T sums[2][2] = {};
#pragma unroll
        for (int k = first; k < HELD; k++) {
            x[k] = column[k];
#pragma unroll
            for (int side = 0; side < 2; side++)
                sums[side][k % 2] = plus_product(sums[side][k % 2], conjugate(x[k]), a[side][k]);
        }
        const T left = sums[0][0] + sums[0][1], right = sums[1][0] + sums[1][1];
        const bool is_right = thread & HALF;
        shared.partial[j % 2][thread / CS_WARP][lane()] =
            (is_right ? right : left) + from_lane(is_right ? left : right, lane() ^ HALF);
    }

    template <int COUNT = WARPS> __device__ T total(int j, int first = 0) const {
        if constexpr (COUNT == 1)
            return shared.partial[j % 2][first][lane()];
        else
            return total<COUNT / 2>(j, first) + total<COUNT / 2>(j, first + COUNT / 2);
    }

    __device__ cs_reflector reflector(int j, T squares, int guarded, double tol) const {
        return cs_make_reflector(DTYPE<T>, widen(shared.head[j][j]), widen(squares).re,
                                 j < guarded ? tol : -1);
    }

    /* Column j's products give its norm, the update of the columns to its right, and from those to its left a
     * column of VᴴV. */
    __device__ void eliminate(int first, int j, int guarded, double tol) {
        T x[HELD];
        multiply(first, j, x);
        __syncthreads();
        const T product = total(j);
        const cs_reflector h = reflector(j, from_lane(product, j), guarded, tol);
        if (thread < CS_WARP)
            shared.product[j][thread] = product;
        const T scale = narrow<T>(h.scale), weight = -(conjugate(narrow<T>(h.tau)) * scale);
#pragma unroll
        for (int side = first * HALVES / HALF; side < 2; side++) {
            const T along =
                plus_product(shared.head[j][col(side)], conjugate(scale), from_lane(product, col(side)));
            const T factor = (col(side) > j ? weight : T{}) * along;
#pragma unroll
            for (int k = first; k < HELD; k++)
                a[side][k] = plus_product(a[side][k], x[k], factor);
        }
    }

    /* Writes the first `width` rows of R and of V, and gives the scale of the lane's column of V. */
    __device__ T finish_head(const cs_factor_args &args, const Job<T> &own, T *r, T *v) const {
        const int width = own.tile.width, l = lane(), pitch = own.front.pitch;
        __syncthreads();
        const int within = min(l, width - 1);
        const cs_reflector h = reflector(within, shared.product[within][within], own.tile.guarded, args.tol);
        const T tau = narrow<T>(h.tau), scale = narrow<T>(h.scale);
        if (thread < own.tile.guarded) {
            const int position = own.front.first_pivot + own.tile.left + thread;
            *cs_stack_double(args.live, own.item, position) = !h.dead;
            *cs_stack_double(args.left, own.item, position) = h.norm;
        }
        __syncthreads();
#pragma unroll 2
        for (int j = thread / CS_WARP; j < width; j += WARPS) {
            const T head = shared.head[j][l];
            const T along = plus_product(head, conjugate(from_lane(scale, j)), shared.product[j][l]);
            const T reduced = minus_product(head, conjugate(from_lane(tau, j)), along);
            shared.product[j][l] = l == j ? tau : conjugate(along * scale);
            if (l < width) {
                r[(int64_t)j * pitch + l] = l > j ? reduced : l == j ? narrow<T>(h.beta) : T{};
                v[j * width + l] = l < j ? head * scale : narrow<T>(cs_make_element(l == j, 0));
            }
        }
        return scale;
    }

    __device__ void reduce(const cs_factor_args &args, const Job<T> &own) {
        const cs_tile &tile = own.tile;
        const int rows = tile.rows, width = tile.width, guarded = tile.guarded, pitch = own.front.pitch;
        T *panel = as_global(own.work) + tile.left;
#pragma unroll
        for (int k = 0; k < HELD; k++) {
            const T *from = panel + (int64_t)cs_tile_row(&tile, min(row(k), rows - 1)) * pitch;
#pragma unroll
            for (int side = 0; side < 2; side++)
                a[side][k] = row(k) < rows && col(side) < width ? from[col(side)] : T{};
        }
#pragma unroll
        for (int first = 0; first < HEAD_HELD; first++)
#pragma unroll 1
            for (int j = first * HALVES; j < min((first + 1) * HALVES, width); j++)
                eliminate(first, j, guarded, args.tol);

        T *v = as_global(own.q) + tile.q,
          *head_rows = as_global(own.work) + tile.left + (int64_t)tile.top[0] * pitch;
        const T own_scale = finish_head(args, own, head_rows, v);
#pragma unroll
        for (int side = 0; side < 2; side++) {
            const T scale = from_lane(own_scale, col(side));
#pragma unroll
            for (int k = 0; k < HELD; k++) {
                const int i = row(k), j = col(side);
                if (j >= width || i >= rows || (k < HEAD_HELD && i < width))
                    continue;
                v[i * width + j] = a[side][k] * scale;
                if (k < HEAD_HELD) /* a later tile reads the whole block */
                    head_rows[(int64_t)i * pitch + j] = T{};
            }
        }
    }
};

template <typename T, int WARPS>
__device__ void reduce_tile(const cs_factor_args &args, const Job<T> &own, TileShared<T, WARPS> &shared) {
    constexpr int MOST_ROWS = WARPS * CS_PANEL;
    const int thread = fresh_thread_index();
    if (own.tile.rows <= MOST_ROWS / 4)
        RegisterTile<T, WARPS, MOST_HELD / 4>{shared, thread, {}}.reduce(args, own);
    else if (WARPS == 4 || own.tile.rows <= MOST_ROWS / 2) /* four warps serve only low tiles */
        RegisterTile<T, WARPS, MOST_HELD / 2>{shared, thread, {}}.reduce(args, own);
    else
        RegisterTile<T, WARPS, MOST_HELD>{shared, thread, {}}.reduce(args, own);
    __syncthreads();
    if (thread < CS_WARP)
        form_triangle(shared, thread, own.tile.width,
                      as_global(own.q) + own.tile.q + own.tile.rows * own.tile.width);
}

} // namespace kernels

#endif
