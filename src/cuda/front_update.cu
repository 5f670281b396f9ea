/* The block reflector update, C -= V Tᴴ Vᴴ C, with a block for each strip of each tile. Double precision runs
 * on the tensor cores, which round as fused multiply-adds do. */
#include "cuda/front_scalar.cuh"

namespace {

__device__ cs_tile tile_of_strip(const cs_eliminate_args &args, int64_t strip) {
    return *find_owner(args.tables.tiles + args.tiles.first, static_cast<int>(args.tiles.count),
                       &cs_tile::first_strip, strip);
}

constexpr int COLS_EACH = CS_STRIP / WARP;

/* A thread's share of a panel's worth of rows: of V or T, and of the strip. Zeros pad both. */
template <typename T> struct Slice { T v[ROWS_EACH], c[ROWS_EACH][COLS_EACH]; };

template <typename T> struct alignas(16) UpdateShared { T v[CS_PANEL][CS_PANEL], c[CS_PANEL][CS_STRIP]; };

template <typename T> struct Strip {
    const cs_tile &tile;
    const T *v;
    T *c;
    int cols, lane, first_row;

    __device__ T *row(int i) const {
        return c + static_cast<int64_t>(cs_tile_row(&tile, i)) * tile.pitch + lane;
    }

    __device__ Slice<T> load(int top) const {
        Slice<T> slice;
#pragma unroll
        for (int k = 0; k < ROWS_EACH; k++) {
            const int i = top + first_row + k;
            const T *from = row(min(i, tile.rows - 1));
            slice.v[k] = i < tile.rows && lane < tile.width ? v[i * tile.width + lane] : T{};
#pragma unroll
            for (int n = 0; n < COLS_EACH; n++)
                slice.c[k][n] = i < tile.rows && n * WARP + lane < cols ? from[n * WARP] : T{};
        }
        return slice;
    }

    /* Adds the adjoint of the block's slices of V times its slices of the strip, over `depth` rows. */
    __device__ void project(const Slice<T> &slice, int depth, UpdateShared<T> &shared, Slice<T> &sum) const {
        publish(slice, shared);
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
                        sum.c[k][n] = mad(conjugate(shared.v[i][first_row + k]), shared.c[i][n * WARP + lane],
                                          sum.c[k][n]);
    }

    __device__ void publish(const Slice<T> &slice, UpdateShared<T> &shared) const {
        __syncthreads();
#pragma unroll
        for (int k = 0; k < ROWS_EACH; k++) {
            shared.v[first_row + k][lane] = slice.v[k];
#pragma unroll
            for (int n = 0; n < COLS_EACH; n++)
                shared.c[first_row + k][n * WARP + lane] = slice.c[k][n];
        }
        __syncthreads();
    }

    /* Takes V times `shared.c` from the slice's rows, which belong to this warp alone. */
    __device__ void subtract(Slice<T> slice, int top, UpdateShared<T> &shared) const {
        __syncwarp();
#pragma unroll
        for (int k = 0; k < ROWS_EACH; k++)
            shared.v[first_row + k][lane] = -slice.v[k];
        __syncwarp();
#pragma unroll 2
        for (int left = 0; left < tile.width; left += 4)
#pragma unroll
            for (int j = left; j < left + 4; j++)
#pragma unroll
                for (int k = 0; k < ROWS_EACH; k++)
#pragma unroll
                    for (int n = 0; n < COLS_EACH; n++)
                        slice.c[k][n] =
                            mad(shared.v[first_row + k][j], shared.c[j][n * WARP + lane], slice.c[k][n]);
#pragma unroll
        for (int k = 0; k < ROWS_EACH; k++)
#pragma unroll
            for (int n = 0; n < COLS_EACH; n++)
                if (top + first_row + k < tile.rows && n * WARP + lane < cols)
                    row(top + first_row + k)[n * WARP] = slice.c[k][n];
    }
};

/* Each slice is fetched while the one before it is multiplied. */
template <typename T>
__global__ __launch_bounds__(THREADS, sizeof(T) > 8 ? 1 : 2) void update_strips(cs_eliminate_args args) {
    __shared__ UpdateShared<T> shared;
    const Share share(args.strips);
    const cs_tile tile = tile_of_strip(args, share.task);
    const int left = static_cast<int>(share.task - tile.first_strip) * CS_STRIP;
    const Strip<T> strip = {tile,
                            item_of<T>(args.q, share.owner) + tile.q,
                            item_of<T>(args.work, share.owner) + tile.work + tile.width + left,
                            min(CS_STRIP, tile.trailing - left),
                            static_cast<int>(threadIdx.x % WARP),
                            static_cast<int>(threadIdx.x / WARP) * ROWS_EACH};
    Slice<T> next = strip.load(0), products = {}, weights = {};
#pragma unroll
    for (int k = 0; k < ROWS_EACH; k++)
        if (strip.first_row + k < tile.width && strip.lane < tile.width)
            products.v[k] = strip.v[(tile.rows + strip.first_row + k) * tile.width + strip.lane];
    for (int top = 0; top < tile.rows; top += CS_PANEL) {
        const Slice<T> slice = next;
        next = strip.load(top + CS_PANEL < tile.rows ? top + CS_PANEL : 0);
        strip.project(slice, min(CS_PANEL, tile.rows - top), shared, products);
    }
    strip.project(products, tile.width, shared, weights);
    strip.publish(weights, shared);
    for (int top = 0; top + strip.first_row < tile.rows; top += CS_PANEL) {
        const Slice<T> slice = next;
        next = strip.load(top + CS_PANEL);
        strip.subtract(slice, top, shared);
    }
}

/* sum (8 by 8) += a (8 by 4) * b (4 by 8). Lane 4 m + q holds a[m][q], b[q][m], and sum[m][2 q + e] in
 * sum[e]. */
__device__ void mma(double (&sum)[2], double a, double b) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(sum[0]), "+d"(sum[1])
                 : "d"(a), "d"(b));
}

constexpr int SIDE = 8, BLOCKS = CS_PANEL / SIDE;   /* of a product, and across a panel */
constexpr int STAGED = 128, GROUPS = STAGED / SIDE; /* rows of V in shared memory at once */
static_assert(CS_STRIP == WARPS * SIDE && CS_TILE_ROWS == 2 * STAGED, "a warp takes one block of columns");

/* Which of a group's rows stands at index n of a product. In this order no read of V has a bank conflict. */
__device__ int group_row(int n) {
    return n % 2 * 4 + (n / 2 + n % 2 * 2) % 4;
}

/* A warp works on the transpose of its columns of C. A sum then lies in the lanes just as the next product
 * wants its left factor, so only V passes through shared memory. */
struct TensorStrip {
    const cs_tile &tile;
    const double *v;
    double *column; /* of this lane, or null past the front's last */
    double (*staged)[CS_PANEL + 4];
    int m, q;
    double c[GROUPS][2];

    __device__ double *place(int i) const {
        return column && i < tile.rows ? column + static_cast<int64_t>(cs_tile_row(&tile, i)) * tile.pitch
                                       : nullptr;
    }

    __device__ void fetch(int top) {
        const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
        __syncthreads();
#pragma unroll
        for (int g = 0; g < GROUPS; g++) {
            const int i = top + g * SIDE + warp;
            staged[g * SIDE + warp][lane] = i < tile.rows && lane < tile.width ? v[i * tile.width + lane] : 0;
        }
#pragma unroll
        for (int g = 0; g < GROUPS; g++)
#pragma unroll
            for (int e = 0; e < 2; e++) {
                const double *from = place(top + g * SIDE + group_row(2 * q + e));
                c[g][e] = from ? *from : 0;
            }
        __syncthreads();
    }

    __device__ void project(int top, double (&products)[BLOCKS][2]) const {
#pragma unroll
        for (int g = 0; g < GROUPS; g++) {
            if (g % 4 == 0 && top + g * SIDE >= tile.rows)
                return;
#pragma unroll
            for (int e = 0; e < 2; e++)
#pragma unroll
                for (int block = 0; block < BLOCKS; block++)
                    mma(products[block], c[g][e], staged[g * SIDE + group_row(2 * q + e)][block * SIDE + m]);
        }
    }

    /* weights[block][e] is for column 8 block + 4 e + q of V. */
    __device__ void subtract(int top, const double (&weights)[BLOCKS][2]) {
#pragma unroll
        for (int first = 0; first < GROUPS; first += 4) {
            if (top + first * SIDE >= tile.rows)
                return;
#pragma unroll
            for (int k = 0; k < 2 * BLOCKS; k++)
#pragma unroll
                for (int g = first; g < first + 4; g++)
                    mma(c[g], weights[k / 2][k % 2], staged[g * SIDE + group_row(m)][4 * k + q]);
#pragma unroll
            for (int k = 2 * first; k < 2 * first + 8; k++)
                if (double *to = place(top + k / 2 * SIDE + group_row(2 * q + k % 2)))
                    *to = c[k / 2][k % 2];
        }
    }
};

template <> __global__ __launch_bounds__(THREADS, 2) void update_strips<double>(cs_eliminate_args args) {
    __shared__ double staged[STAGED][CS_PANEL + 4], triangle[CS_PANEL][CS_PANEL + 2];
    const Share share(args.strips);
    const cs_tile tile = tile_of_strip(args, share.task);
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, m = lane / 4, q = lane % 4;
    const int left = static_cast<int>(share.task - tile.first_strip) * CS_STRIP + warp * SIDE;
    double *first = item_of<double>(args.work, share.owner) + tile.work + tile.width;
    const double *v = item_of<double>(args.q, share.owner) + tile.q;
    TensorStrip strip = {tile, v, left + m < tile.trailing ? first + left + m : nullptr, staged, m, q, {}};
    const bool busy = left < tile.trailing;
#pragma unroll
    for (int k = 0; k < ROWS_EACH; k++) {
        const int i = k * WARPS + warp;
        triangle[i][lane] = i < tile.width && lane < tile.width ? -v[(tile.rows + i) * tile.width + lane] : 0;
    }

    double products[BLOCKS][2] = {}, weights[BLOCKS][2] = {};
    const int last = tile.rows > STAGED ? STAGED : 0;
#pragma unroll 1
    for (int top = 0; top <= last; top += STAGED) {
        strip.fetch(top);
        if (busy)
            strip.project(top, products);
    }
#pragma unroll
    for (int k = 0; k < 2 * BLOCKS; k++)
#pragma unroll
        for (int block = k / 2; block < BLOCKS; block++)
            mma(weights[block], products[k / 2][k % 2],
                triangle[k / 2 * SIDE + 2 * q + k % 2][block * SIDE + m % 2 * 4 + m / 2]);
#pragma unroll 1
    for (int top = last; top >= 0; top -= STAGED) {
        if (top != last)
            strip.fetch(top);
        if (busy)
            strip.subtract(top, weights);
    }
}

} // namespace

cudaError_t cs_launch_update_strips(cudaStream_t stream, const cs_eliminate_args *args) {
    return with_type(args->dtype, [=](auto zero) {
        return launch(update_strips<decltype(zero)>, args->strips * args->items, THREADS, stream, args);
    });
}
