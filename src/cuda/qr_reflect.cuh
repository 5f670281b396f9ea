/* A block multiplies a few vectors by one tile's reflectors, with a block of rows for each warp. */
#ifndef CS_CUDA_QR_REFLECT_CUH
#define CS_CUDA_QR_REFLECT_CUH

#include "cuda/qr_front.cuh"

namespace kernels {

constexpr int REFLECTED_VECTORS = 8;

/* Lane k gets the sum over all lanes of term(k). */
template <typename T, int COUNT = CS_WARP / 2, typename Term> __device__ T transposed_sum(Term term) {
    const bool upper = threadIdx.x & COUNT;
    T sums[COUNT];
#pragma unroll
    for (int k = 0; k < COUNT; k++) {
        const T low = term(k), high = term(k + COUNT);
        sums[k] = (upper ? high : low) + from_lane(upper ? low : high, (threadIdx.x % CS_WARP) ^ COUNT);
    }
    if constexpr (COUNT == 1)
        return sums[0];
    else
        return transposed_sum<T, COUNT / 2>([&](int k) { return sums[k]; });
}

template <typename T> struct Reflection {
    static constexpr int WARPS = CS_TILE_BLOCKS, SHARE = CS_PANEL / WARPS;
    T v[CS_PANEL];     /* the lane's column, in the warp's rows */
    T triangle[SHARE]; /* the lane's row of T or Tᴴ, in the warp's share of the columns */
    T *place;          /* the lane's row of the vectors, or null */
    int blocks;

    /* All this is there before the task's waits end. */
    __device__ void load(const cs_reflect_args &args, const cs_tile *tile, int64_t item) {
        const int lane = threadIdx.x % CS_WARP, warp = threadIdx.x / CS_WARP, rows = tile->rows,
                  width = tile->width;
        const T *q = item_of<T>(args.q, item) + tile->q, *t = q + rows * width;
        blocks = (rows + CS_PANEL - 1) / CS_PANEL;
        place = nullptr;
        if (threadIdx.x < rows)
            place = item_of<T>(args.vectors, item, args.each) +
                    args.tables.slot[tile->first_row + cs_tile_row(tile, threadIdx.x)] * args.each;
        if (warp < blocks)
#pragma unroll
            for (int k = 0; k < CS_PANEL; k++)
                v[k] = warp * CS_PANEL + k < rows && lane < width ? q[(warp * CS_PANEL + k) * width + lane]
                                                                  : T{};
#pragma unroll
        for (int k = 0; k < SHARE; k++) {
            const int j = warp * SHARE + k;
            triangle[k] = j >= width || lane >= width ? T{}
                          : args.adjoint              ? conjugate(t[lane * width + j])
                                                      : t[j * width + lane];
        }
    }

    __device__ T reflected(T y) const {
        __shared__ T products[WARPS][CS_WARP], weights[WARPS][CS_WARP];
        const int lane = threadIdx.x % CS_WARP, warp = threadIdx.x / CS_WARP;
        if (warp < blocks) {
            T sums[4] = {};
#pragma unroll
            for (int k = 0; k < CS_PANEL; k++)
                sums[k % 4] = plus_product(sums[k % 4], conjugate(v[k]), from_lane(y, k));
            products[warp][lane] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        }
        __syncthreads();
        T product = products[0][lane], weight = {};
        for (int other = 1; other < blocks; other++)
            product = product + products[other][lane];
#pragma unroll
        for (int k = 0; k < SHARE; k++)
            weight = plus_product(weight, triangle[k], from_lane(product, warp * SHARE + k));
        weights[warp][lane] = weight;
        __syncthreads();
        if (warp >= blocks)
            return y;
        weight = {};
#pragma unroll
        for (int other = 0; other < WARPS; other++)
            weight = weight + weights[other][lane];
        return y + -transposed_sum<T>([&](int k) { return v[k] * weight; });
    }

    __device__ void apply(int64_t first, int64_t end) const {
        T next = place ? place[first] : T{};
        for (int64_t column = first; column < end; column++) {
            const T y = next;
            next = place && column + 1 < end ? place[column + 1] : T{};
            const T result = reflected(y);
            if (place)
                place[column] = result;
        }
    }
};

} // namespace kernels

#endif
