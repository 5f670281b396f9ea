/* Cholesky factors of a panel or of a stack, in one launch, with a warp to each tile of 32 by 32.
 *
 * A tile subtracts the products of the tiles to its left as they appear. It then factors itself, if it is on
 * the diagonal, or else solves with the diagonal tile above it. Each strip of tiles counts those that are
 * finished. Warps draw their tiles from a counter, column by column, and so wait only for warps that have
 * started. In a long stack, a tile's turn comes when the tiles that it needs have long been there. */
#include <cuda_pipeline_primitives.h>

#include "cuda/cholesky_kernels.h"
#include "cuda/tensor.cuh"

using namespace kernels;

namespace {

constexpr int TILE = CS_WARP;
/* Between the columns of a tile in shared memory: the tensor cores' fragments then meet in no bank. */
constexpr int PITCH = TILE + 4;
/* Between counters, so that warps that watch one do not delay those that watch another. */
constexpr int SPACING = 32, MOST_COUNTERS = CS_QUEUE_SCRATCH_BYTES / (SPACING * sizeof(int)) - 1;
/* Strips on the chain of pivots look often, and the others leave the memory to them. */
constexpr int SHORT_SLEEP = 20, LONG_SLEEP = 200;

template <typename T> using RealOf = decltype(pivot_size(T()));

template <typename T> __device__ RealOf<T> real_part(T value) {
    if constexpr (std::is_floating_point_v<T>)
        return value;
    else
        return value.re;
}

/* With no branch, so that it overlaps other work. A subnormal gives NaN. */
template <typename Real> __device__ Real inverse_root(Real value) {
    Real root;
    if constexpr (sizeof(Real) == 4)
        asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(value));
    else
        asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(root) : "d"(value));
    const Real error = fma(-value * root, root, Real(1));
    return fma(root * error, fma(Real(0.375), error, Real(0.5)), root);
}

/* A tile in registers, from which products are subtracted: a row to a lane. */
template <typename T, bool = HAS_TENSOR_CORES<T>> struct Sums {
    T x[TILE];

    template <typename Visit> __device__ void each(T *tile, Visit visit) {
#pragma unroll
        for (int j = 0; j < TILE; j++)
            visit(x[j], tile[j * PITCH + threadIdx.x]);
    }

    __device__ void subtract(const T *a, const T *b) {
#pragma unroll 2
        for (int k = 0; k < TILE; k++) {
            const T own = a[k * PITCH + threadIdx.x];
#pragma unroll
            for (int j = 0; j < TILE; j++)
                x[j] = minus_product(x[j], own, conjugate(b[k * PITCH + j]));
        }
    }
};

/* The same, as fragments of the tensor cores. */
template <typename T> struct Sums<T, true> {
    T x[2][4][4];

    template <typename Visit> __device__ void each(T *tile, Visit visit) {
        T *own = tile + threadIdx.x % 4 * 2 * PITCH + threadIdx.x / 4;
#pragma unroll
        for (int i = 0; i < TILE; i++) {
            const int half = i / 16, group = i / 4 % 4, entry = i % 4;
            visit(x[half][group][entry], own[(8 * group + entry % 2) * PITCH + 16 * half + entry / 2 * 8]);
        }
    }

    __device__ void subtract(const T *a, const T *b) {
#pragma unroll 2
        for (int k = 0; k < TILE; k += 4) {
            const int at = (k + threadIdx.x % 4) * PITCH + threadIdx.x / 4;
#pragma unroll
            for (int group = 0; group < 4; group++) {
                const T factor = -conjugate(b[at + 8 * group]);
#pragma unroll
                for (int half = 0; half < 2; half++)
                    multiply_add(x[half][group], a[at + 16 * half], a[at + 16 * half + 8], factor);
            }
        }
    }
};

/* One lane's row of a tile, as it is eliminated. Each step moves the row down by one place, so that the loop
 * is short and yet indexes registers by constants. `columns` holds the diagonal tile of L, each column from
 * its diagonal entry on. What a step reads past a column's end reaches only places that are spent. */
template <typename T, bool DIAGONAL> struct Elimination {
    T x[TILE];
    T *columns, *out;
    int64_t leading;
    int width;
    bool stores;
    int k = 0;
    RealOf<T> pivot, scale, own_pivot;

    template <int LIVE> __device__ void steps() {
        const int lane = threadIdx.x;
#pragma unroll 1
        for (; width - k > LIVE - 8; k++, out += leading) {
            T *column = (T *)__builtin_assume_aligned(columns + k * PITCH, 16);
            const T l = x[0] * (DIAGONAL ? scale : real_part(column[0]));
            if (DIAGONAL) {
                if (lane >= k)
                    column[lane - k] = l;
                own_pivot = lane == k ? pivot : own_pivot;
                pivot = from_lane(real_part(minus_product(x[1], l, conjugate(l))), k + 1);
                __syncwarp();
                scale = inverse_root(pivot);
            }
            if (stores && (!DIAGONAL || lane > k))
                *out = l;
#pragma unroll
            for (int j = 1; j < LIVE; j++)
                x[j - 1] = minus_product(x[j], l, conjugate(column[j]));
        }
        if constexpr (LIVE > 8)
            steps<LIVE - 8>();
    }

    /* Takes the row from a tile in shared memory, and leaves the result at `out`. */
    __device__ void run(const T *tile) {
        T *diagonal = out + threadIdx.x * leading;
#pragma unroll
        for (int j = 0; j < TILE; j++)
            x[j] = j < width ? tile[j * PITCH + threadIdx.x] : T();
        __syncwarp();
        own_pivot = pivot = from_lane(real_part(x[0]), 0);
        scale = inverse_root(pivot);
        steps<TILE>();
        if (DIAGONAL && threadIdx.x < width)
            *diagonal = T{sqrt(own_pivot)};
    }
};

__device__ void await_tiles(const int *counter, int wanted, int sleep) {
    for (;;) {
        int finished;
        asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(finished) : "l"(counter) : "memory");
        if (finished >= wanted)
            return;
        __nanosleep(sleep);
    }
}

/* Starts to copy a lane's row of a tile. With `SHIFTED`, each column starts at its diagonal entry. */
template <bool SHIFTED = false, typename T>
__device__ void request(T *tile, const T *row, int64_t leading, int width) {
    const int count = SHIFTED ? min(width, (int)threadIdx.x + 1) : width;
#pragma unroll 8
    for (int j = 0; j < count; j++)
        __pipeline_memcpy_async(tile + j * (PITCH - SHIFTED) + threadIdx.x, row + j * leading, sizeof(T));
}

__device__ void receive() {
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
}

/* `counters` is NULL if a matrix is one tile. Otherwise it has the ticket, and then those of the strips. */
template <typename T> __global__ void __launch_bounds__(CS_WARP) tile_kernel(cs_view a, int *counters) {
    extern __shared__ __align__(16) char shared[];
    T *own = (T *)shared, *other = own + TILE * PITCH;
    const int lane = threadIdx.x, rows = (int)a.rows, strips = (rows + TILE - 1) / TILE;
    unsigned ticket = blockIdx.x;
    if (counters)
        ticket = from_lane(lane == 0 ? atomicAdd(counters, 1) : 0, 0);
    const int item = ticket % (unsigned)a.count, place = ticket / (unsigned)a.count;
    const int strip = place % strips, column = place / strips;
    if (strip < column)
        return;

    /* Lanes past the end repeat the last row, and store nothing. */
    const int64_t leading = a.col_stride / (int64_t)sizeof(T), across = TILE * leading;
    const int width = min((int)a.cols - column * TILE, TILE);
    const int sleep = strip * TILE < a.cols ? SHORT_SLEEP : LONG_SLEEP;
    T *row = (T *)cs_view_at(&a, item, min(strip * TILE + lane, rows - 1), 0);
    const T *pivot_row = (const T *)cs_view_at(&a, item, min(column * TILE + lane, rows - 1), 0);
    int *finished = counters + (1 + item * strips + strip) * SPACING;
    const int *pivots_finished = finished - (strip - column) * SPACING;

    request(own, row + column * across, leading, width);
    receive();
    if (column > 0) {
        Sums<T> sums;
        sums.each(own, [](T &sum, T &entry) { sum = entry; });
        for (int k = 0; k < column; k++) {
            await_tiles(finished, k + 1, sleep);
            __syncwarp();
            request(own, row + k * across, leading, TILE);
            if (strip > column) {
                await_tiles(pivots_finished, k + 1, sleep);
                request(other, pivot_row + k * across, leading, TILE);
            }
            receive();
            sums.subtract(own, strip > column ? other : own);
        }
        __syncwarp();
        sums.each(own, [](T &sum, T &entry) { entry = sum; });
        __syncwarp();
    }

    T *out = row + column * across;
    const bool stores = strip * TILE + lane < rows;
    if (strip == column) {
        Elimination<T, true>{{}, own, out, leading, width, stores}.run(own);
    } else {
        await_tiles(pivots_finished, column + 1, sleep);
        request<true>(other, pivot_row + column * across, leading, width);
        receive();
        if (lane < width)
            other[lane * PITCH] = T{1 / real_part(other[lane * PITCH])};
        Elimination<T, false>{{}, other, out, leading, width, stores}.run(own);
    }
    __syncwarp();
    if (counters && lane == 0)
        asm volatile("st.release.gpu.global.s32 [%0], %1;" ::"l"(finished), "r"(column + 1) : "memory");
}

} // namespace

cs_status cs_cuda_potrf(cs_queue *queue, const cs_potrf_args *args, cs_error *err) {
    const cs_view &a = args->a;
    const int64_t strips = cs_ceil_div(a.rows, TILE), tiles = strips * cs_ceil_div(a.cols, TILE);
    const int64_t most = tiles == 1 ? INT32_MAX : MOST_COUNTERS / strips;
    const int shared_bytes = (int)((tiles == 1 ? a.cols : 2 * TILE) * PITCH * cs_dtype_size(a.dtype));
    if (most == 0)
        return CS_FAIL(err, CS_BAD_VALUE, "a Cholesky factorization takes at most %d rows",
                       MOST_COUNTERS * TILE);
    void *counters = nullptr;
    if (tiles > 1)
        CS_CHECK(cs_queue_scratch(queue, &counters, err));
    for (int64_t first = 0; first < a.count; first += most) {
        const cs_view part = cs_view_items(a, first, cs_min(most, a.count - first));
        if (counters)
            CS_CHECK(CS_CUDA(cudaMemsetAsync, counters, 0, (1 + part.count * strips) * SPACING * sizeof(int),
                             queue->stream));
        CS_CHECK(with_type(a.dtype, [&](auto zero) {
            return cs_launch(queue, "the Cholesky kernel", tile_kernel<decltype(zero)>, part.count * tiles,
                             CS_WARP, shared_bytes, err, part, (int *)counters);
        }));
    }
    return CS_OK;
}
