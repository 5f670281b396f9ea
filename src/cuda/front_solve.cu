/* The solves' kernels: a block applies one tile's reflectors, or one front's rows of R, to one vector. */
#include "cuda/front_scalar.cuh"

namespace {

template <typename T> __device__ T sum_of_warps(const T (&partial)[WARPS][WARP], int lane) {
    T sum = partial[0][lane];
#pragma unroll
    for (int warp = 1; warp < WARPS; warp++)
        sum = sum + partial[warp][lane];
    return sum;
}

template <typename T> __global__ __launch_bounds__(THREADS) void reflect(cs_reflect_args args) {
    static_assert(CS_TILE_ROWS == THREADS, "a thread fetches one row");
    constexpr int TEAM = 8; /* lanes that share a row of V */
    __shared__ T y[CS_TILE_ROWS], products[WARPS][WARP], weights[WARPS][WARP];
    const Share share(args.tiles.count);
    const cs_tile tile = args.tables.tiles[args.tiles.first + share.task];
    const int thread = threadIdx.x, lane = thread % WARP, warp = thread / WARP;
    const T *__restrict__ v = item_of<T>(args.q, share.owner / args.each) + tile.q;
    const T *__restrict__ triangle = v + tile.rows * tile.width;

    /* Fetched first, since they do not wait for the vector. */
    T column[CS_TILE_ROWS / WARPS], factors[CS_PANEL / WARPS];
#pragma unroll
    for (int k = 0; k < CS_TILE_ROWS / WARPS; k++)
        column[k] = k * WARPS + warp < tile.rows && lane < tile.width
                        ? v[(k * WARPS + warp) * tile.width + lane]
                        : T{};
#pragma unroll
    for (int k = 0; k < CS_PANEL / WARPS; k++) {
        const int j = k * WARPS + warp;
        factors[k] = j >= tile.width || lane >= tile.width ? T{}
                     : args.adjoint                        ? conjugate(triangle[j * tile.width + lane])
                                                           : triangle[lane * tile.width + j];
    }
    T *place = nullptr;
    if (thread < tile.rows)
        place = item_of<T>(args.vectors, share.owner) +
                args.tables.slot[tile.first_row + cs_tile_row(&tile, thread)];
    y[thread] = place ? *place : T{};
    __syncthreads();

    T sum = {};
#pragma unroll
    for (int k = 0; k < CS_TILE_ROWS / WARPS; k++)
        sum = mad(conjugate(column[k]), y[k * WARPS + warp], sum);
    products[warp][lane] = sum;
    __syncthreads();
    const T product = sum_of_warps(products, lane);
    sum = T{};
#pragma unroll
    for (int k = 0; k < CS_PANEL / WARPS; k++)
        sum = mad(factors[k], from_lane(product, k * WARPS + warp), sum);
    weights[warp][lane] = sum;
    __syncthreads();

    const T weight = sum_of_warps(weights, lane);
#pragma unroll
    for (int k = 0; k < WARP / TEAM; k++)
        factors[k] = from_lane(weight, k * TEAM + lane % TEAM);
#pragma unroll 4
    for (int top = 0; top < tile.rows; top += THREADS / TEAM) {
        const int i = top + thread / TEAM;
        sum = T{};
#pragma unroll
        for (int k = 0; k < WARP / TEAM; k++)
            if (i < tile.rows && k * TEAM + lane % TEAM < tile.width)
                sum = mad(v[i * tile.width + k * TEAM + lane % TEAM], factors[k], sum);
        sum = lane_sum<TEAM>(sum);
        if (lane % TEAM == 0)
            y[i] = y[i] - sum;
    }
    __syncthreads();
    if (place)
        *place = y[thread];
}

constexpr int MOST_THREADS = 1024;

/* A front's rows of R, with the vector's elements for its columns gathered in `local`. */
template <typename T> struct Rows {
    cs_front front;
    const T *r;
    T *vector, *local;
    int lane, warp, warps;

    __device__ explicit Rows(const cs_substitute_args &args) {
        const Share share(args.fronts.count);
        front = args.tables.fronts[args.fronts.first + share.task];
        r = item_of<T>(args.r, share.owner / args.each);
        vector = item_of<T>(args.vectors, share.owner);
        local = item_of<T>(args.local, share.owner) + front.first_col;
        lane = threadIdx.x % WARP;
        warp = threadIdx.x / WARP;
        warps = blockDim.x / WARP;
    }

    __device__ const T *row(int k) const {
        return r + cs_front_r_row(&front, k);
    }

    /* The diagonal block, with reciprocals on its diagonal. */
    __device__ void fetch_block(int top, int size, T (&block)[WARP][WARP + 1]) const {
        for (int k = warp; k < size; k += warps) {
            const T entry = lane >= k && lane < size ? row(top + k)[top + lane] : T{};
            block[k][lane] = lane == k ? reciprocal(entry) : entry;
        }
    }
};

template <typename T> __global__ __launch_bounds__(MOST_THREADS) void solve_upper(cs_substitute_args args) {
    __shared__ T block[WARP][WARP + 1], rest[WARP];
    const Rows<T> rows(args);
    const cs_front &front = rows.front;
    const int lane = rows.lane;
    for (int col = threadIdx.x; col < front.cols; col += blockDim.x)
        rows.local[col] = rows.vector[args.tables.column[front.first_col + col]];
    for (int top = (front.pivots - 1) / WARP * WARP; top >= 0; top -= WARP) {
        const int size = min(WARP, front.pivots - top);
        __syncthreads();
        rows.fetch_block(top, size, block);
        for (int k = rows.warp; k < size; k += rows.warps) {
            const T *row = rows.row(top + k);
            T sum = {};
#pragma unroll 8
            for (int col = top + size + lane; col < front.cols; col += WARP)
                sum = mad(row[col], rows.local[col], sum);
            sum = lane_sum<WARP>(sum);
            if (lane == 0)
                rest[k] = rows.local[top + k] - sum;
        }
        __syncthreads();
        if (rows.warp > 0)
            continue;
        T x = lane < size ? rest[lane] : T{};
        for (int k = size - 1; k >= 0; k--) {
            const T solved = from_lane(x, k) * block[k][k];
            x = lane < k ? mad(-block[lane][k], solved, x) : lane == k ? solved : x;
        }
        if (lane < size)
            rows.vector[front.first_pivot + top + lane] = rows.local[top + lane] = x;
    }
}

template <typename T> __global__ __launch_bounds__(MOST_THREADS) void solve_lower(cs_substitute_args args) {
    __shared__ T block[WARP][WARP + 1], solution[WARP];
    const Rows<T> rows(args);
    const cs_front &front = rows.front;
    const int lane = rows.lane;
    const int32_t *inflow_start = args.tables.inflow_start + front.first_col;
    const T *all_local = rows.local - front.first_col;
    for (int col = threadIdx.x; col < front.cols; col += blockDim.x) {
        T sum = col < front.pivots ? rows.vector[front.first_pivot + col] : T{};
        const int end = inflow_start[col + 1];
#pragma unroll 4
        for (int k = inflow_start[col]; k < end; k++)
            sum = sum + all_local[args.tables.inflow[k]];
        rows.local[col] = sum;
    }
    for (int top = 0; top < front.pivots; top += WARP) {
        const int size = min(WARP, front.pivots - top);
        rows.fetch_block(top, size, block);
        __syncthreads();
        if (rows.warp == 0) {
            T x = lane < size ? rows.local[top + lane] : T{};
            for (int k = 0; k < size; k++) {
                const T solved = from_lane(x, k) * conjugate(block[k][k]);
                x = lane > k ? mad(-conjugate(block[k][lane]), solved, x) : lane == k ? solved : x;
            }
            if (lane < size)
                rows.vector[front.first_pivot + top + lane] = solution[lane] = x;
        }
        __syncthreads();
        for (int col = top + size + threadIdx.x; col < front.cols; col += blockDim.x) {
            const T *entry = rows.row(top) + col;
            T sum = rows.local[col];
#pragma unroll 8
            for (int k = 0; k < size; k++) {
                sum = mad(-conjugate(*entry), solution[k], sum);
                entry += front.cols - (top + k + 1);
            }
            rows.local[col] = sum;
        }
    }
}

/* Few fronts each get as many threads as they can use, and many fronts share the device. */
int substitution_threads(const cs_substitute_args *args) {
    constexpr int64_t RESIDENT_THREADS = 1 << 18, LONG_ROW = 1024;
    const int64_t blocks = args->fronts.count * args->items * args->each;
    int threads = MOST_THREADS;
    while (threads > 4 * WARP && threads * blocks > RESIDENT_THREADS && args->widest < LONG_ROW)
        threads /= 2;
    return threads;
}

} // namespace

cudaError_t cs_launch_reflect(cudaStream_t stream, const cs_reflect_args *args) {
    return with_type(args->dtype, [=](auto zero) {
        return launch(reflect<decltype(zero)>, args->tiles.count * args->items * args->each, THREADS, stream,
                      args);
    });
}

cudaError_t cs_launch_substitute(cudaStream_t stream, const cs_substitute_args *args) {
    return with_type(args->dtype, [=](auto zero) {
        using T = decltype(zero);
        return launch(args->adjoint ? solve_lower<T> : solve_upper<T>,
                      args->fronts.count * args->items * args->each, substitution_threads(args), stream,
                      args);
    });
}
