/* The factorization's kernels: assembly, the QR of a tile in registers, and the block reflector update.
 *
 * One launch serves fronts of every size. A small front is one tile, and so one block. A large one is many
 * tiles and strips, and spreads over the device. No sum depends on the order in which blocks run. */
#include "cuda/front_scalar.cuh"

namespace {

constexpr int ROWS_EACH = CS_PANEL / WARPS; /* of a panel's worth of rows, for each warp */
constexpr int ENTRIES_PER_BLOCK = 4 * THREADS;

__host__ __device__ int64_t assembly_tasks(const cs_assemble_args &args) {
    return args.bands + cs_ceil_div(args.entries.count, ENTRIES_PER_BLOCK);
}

template <typename T> __global__ __launch_bounds__(THREADS) void assemble(cs_assemble_args args) {
    const cs_front_tables &tables = args.tables;
    const Share share(assembly_tasks(args));
    T *__restrict__ work = item_of<T>(args.work, share.owner);
    if (share.task >= args.bands) {
        const int64_t first = (share.task - args.bands) * ENTRIES_PER_BLOCK;
        const T *values = item_of<T>(args.values, share.owner);
        for (int64_t k = first + threadIdx.x; k < cs_min(first + ENTRIES_PER_BLOCK, args.entries.count);
             k += THREADS)
            work[tables.entry_target[args.entries.first + k]] =
                values[tables.entry_source[args.entries.first + k]];
        return;
    }
    const cs_front child =
        *find_owner(tables.fronts + args.children.first, static_cast<int>(args.children.count),
                    &cs_front::first_band, share.task);
    const int lane = threadIdx.x % WARP, first = static_cast<int>(share.task - child.first_band) * CS_BAND;
    for (int row = first + threadIdx.x / WARP; row < min(first + CS_BAND, cs_front_rank(&child));
         row += WARPS) {
        const T *__restrict__ from =
            item_of<T>(args.below, share.owner) + child.work + static_cast<int64_t>(row) * child.cols;
        if (row < child.pivots) {
            T *__restrict__ to = item_of<T>(args.r, share.owner) + cs_front_r_row(&child, row);
#pragma unroll 4
            for (int col = row + lane; col < child.cols; col += WARP)
                to[col] = from[col];
        } else {
            const cs_front *parent = &tables.fronts[child.parent];
            const int32_t *__restrict__ cols = tables.parent_col + child.first_col;
            T *to = work + parent->work +
                    static_cast<int64_t>(tables.parent_row[child.first_col + row]) * parent->cols;
#pragma unroll 4
            for (int col = row + lane; col < child.cols; col += WARP)
                to[cols[col]] = from[col];
        }
    }
}

/* Buffers with two halves serve odd and even columns in turn, so that a column needs one barrier. */
template <typename T> struct alignas(16) PanelShared {
    T column[WARPS][CS_TILE_ROWS / WARPS]; /* each warp's part of the column being eliminated */
    T partial[2][WARPS][CS_PANEL];
    T diagonal_row[2][CS_PANEL];
    T gram[CS_PANEL][CS_PANEL + 1]; /* VᴴV above the diagonal, and tau on it */
};

/* T from its recurrence, whose rows are independent. */
template <typename T> __device__ void form_triangle(const PanelShared<T> &shared, int width, T *triangle) {
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    T sum[ROWS_EACH] = {};
    for (int j = warp; j < width; j++) {
        const T tau = shared.gram[j][j], product = lane > j && lane < width ? shared.gram[j][lane] : T{};
#pragma unroll
        for (int k = 0; k < ROWS_EACH; k++) {
            const T above = from_lane(sum[k], j);
            const T entry = k * WARPS + warp == j ? tau : -(tau * above);
            sum[k] = lane == j ? entry : mad(entry, product, sum[k]);
        }
    }
#pragma unroll
    for (int k = 0; k < ROWS_EACH; k++)
        if (k * WARPS + warp < width && lane < width)
            triangle[(k * WARPS + warp) * width + lane] = sum[k];
}

/* A lane holds a column, and the warps deal out the rows. One product of the current column with all columns
 * gives its norm, the update of those to its right, and the column of VᴴV from those to its left. */
template <typename T, int HELD>
__device__ void factor_tile(const cs_eliminate_args &args, const cs_tile &tile, int64_t item,
                            PanelShared<T> &shared) {
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const bool inside = lane < tile.width;
    T *front = item_of<T>(args.work, item) + tile.work + lane, *column = shared.column[warp];
    T a[HELD], own_scale = {};
#pragma unroll
    for (int k = 0; k < HELD; k++) {
        const int i = k * WARPS + warp;
        a[k] =
            inside && i < tile.rows ? front[static_cast<int64_t>(cs_tile_row(&tile, i)) * tile.pitch] : T{};
    }
    for (int j = 0; j < tile.width; j++) {
        if (lane == j) {
#pragma unroll
            for (int k = 0; k < HELD; k++)
                column[k] = k >= ROWS_EACH || k * WARPS + warp > j ? a[k] : T{};
        }
#pragma unroll
        for (int k = 0; k < ROWS_EACH; k++)
            if (k * WARPS + warp == j)
                shared.diagonal_row[j % 2][lane] = a[k];
        __syncwarp();
        T sums[4] = {};
#pragma unroll
        for (int k = 0; k < HELD; k++)
            sums[k % 4] = mad(conjugate(column[k]), a[k], sums[k % 4]);
        auto &partial = shared.partial[j % 2];
        partial[warp][lane] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        __syncthreads();

        const T product = ((partial[0][lane] + partial[1][lane]) + (partial[2][lane] + partial[3][lane])) +
                          ((partial[4][lane] + partial[5][lane]) + (partial[6][lane] + partial[7][lane]));
        const T head = shared.diagonal_row[j % 2][lane];
        const cs_reflector h =
            cs_make_reflector(DTYPE<T>, widen(shared.diagonal_row[j % 2][j]), from_lane(widen(product).re, j),
                              j < tile.guarded ? args.tol : -1);
        const T tau = narrow<T>(h.tau), scale = narrow<T>(h.scale);
        const T along = mad(conjugate(scale), product, head);
        const T change = lane > j ? -(conjugate(tau) * along) : T{}, scaled_change = change * scale;
#pragma unroll
        for (int k = 0; k < HELD; k++)
            a[k] = mad(column[k], scaled_change, a[k]);
        own_scale = lane == j ? scale : own_scale;
        if (warp == j % WARPS && inside) {
            front[static_cast<int64_t>(tile.head + j) * tile.pitch] = lane > j    ? head + change
                                                                      : lane == j ? narrow<T>(h.beta)
                                                                                  : T{};
            shared.gram[lane][j] = lane == j ? tau : conjugate(along * own_scale);
            if (lane == j && j < tile.guarded) {
                *cs_stack_double(args.live, item, tile.first_pivot + j) = !h.dead;
                *cs_stack_double(args.left, item, tile.first_pivot + j) = h.norm;
            }
        }
        __syncwarp();
    }

    T *v = item_of<T>(args.q, item) + tile.q;
#pragma unroll
    for (int k = 0; k < HELD; k++) {
        const int i = k * WARPS + warp;
        if (!inside || i >= tile.rows)
            continue;
        v[i * tile.width + lane] = i > lane ? a[k] * own_scale : narrow<T>(cs_make_element(i == lane, 0));
        /* A later tile reads a whole group of rows. */
        if (k < ROWS_EACH && i >= tile.width)
            front[static_cast<int64_t>(cs_tile_row(&tile, i)) * tile.pitch] = T{};
    }
    __syncthreads();
    form_triangle(shared, tile.width, v + tile.rows * tile.width);
}

template <typename T>
__global__ __launch_bounds__(THREADS, sizeof(T) > 8 ? 1 : 2) void factor_tiles(cs_eliminate_args args) {
    __shared__ PanelShared<T> shared;
    const Share share(args.tiles.count);
    const cs_tile tile = args.tables.tiles[args.tiles.first + share.task];
    if (tile.rows <= 8 * WARPS)
        factor_tile<T, 8>(args, tile, share.owner, shared);
    else if (tile.rows <= 16 * WARPS)
        factor_tile<T, 16>(args, tile, share.owner, shared);
    else
        factor_tile<T, CS_TILE_ROWS / WARPS>(args, tile, share.owner, shared);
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

/* C -= V Tᴴ Vᴴ C for one strip. Each slice is fetched while the one before it is multiplied. */
template <typename T>
__global__ __launch_bounds__(THREADS, sizeof(T) > 8 ? 1 : 2) void update_strips(cs_eliminate_args args) {
    __shared__ UpdateShared<T> shared;
    const Share share(args.strips);
    const cs_tile tile = *find_owner(args.tables.tiles + args.tiles.first, static_cast<int>(args.tiles.count),
                                     &cs_tile::first_strip, share.task);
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

} // namespace

cudaError_t cs_launch_assemble(cudaStream_t stream, const cs_assemble_args *args) {
    return with_type(args->dtype, [=](auto zero) {
        return launch(assemble<decltype(zero)>, assembly_tasks(*args) * args->items, THREADS, stream, args);
    });
}

cudaError_t cs_launch_eliminate(cudaStream_t stream, const cs_eliminate_args *args) {
    return with_type(args->dtype, [=](auto zero) {
        using T = decltype(zero);
        const cudaError_t status =
            launch(factor_tiles<T>, args->tiles.count * args->items, THREADS, stream, args);
        return status != cudaSuccess
                   ? status
                   : launch(update_strips<T>, args->strips * args->items, THREADS, stream, args);
    });
}
