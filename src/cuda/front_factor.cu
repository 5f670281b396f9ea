/* The factorization's kernels: assembly, and the QR of a tile in registers.
 *
 * One launch serves fronts of every size. A small front is one tile, and so one block. A large one is many
 * tiles and strips, and spreads over the device. No sum depends on the order in which blocks run. */
#include "base/tune.h"
#include "cuda/front_scalar.cuh"

namespace {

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

/* The half warps deal out a tile's rows. */
constexpr int HALF = WARP / 2, HANDS = 2 * WARPS, MOST_HELD = CS_TILE_ROWS / HANDS,
              HEAD_HELD = CS_PANEL / HANDS;

/* Buffers with two halves serve odd and even columns in turn, so that a column needs one barrier. */
template <typename T> struct alignas(16) PanelShared {
    T column[HANDS][MOST_HELD + 4]; /* each hand's part of the current column, padded onto other banks */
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

/* A thread's part of a tile: HELD rows of the column of its lane, and of the one half a warp away. With two
 * columns, each element fetched from shared memory serves four products, and shared memory is the bound. */
template <typename T, int HELD> struct Hand {
    T a[2][HELD], x[HELD];
    int lane, number;

    __device__ int row(int k) const {
        return k * HANDS + number;
    }
    __device__ int col(int side) const {
        return lane ^ (side * HALF);
    }

    /* Fetches column j below the diagonal into x, and shares its products with all columns, and row j. */
    __device__ void multiply(int j, PanelShared<T> &shared) {
        T *column = shared.column[number];
#pragma unroll
        for (int side = 0; side < 2; side++) {
            if (col(side) == j) {
#pragma unroll
                for (int k = 0; k < HELD; k++)
                    column[k] = k >= HEAD_HELD || row(k) > j ? a[side][k] : T{};
            }
#pragma unroll
            for (int k = 0; k < HEAD_HELD; k++)
                if (row(k) == j)
                    shared.diagonal_row[j % 2][col(side)] = a[side][k];
        }
        __syncwarp();
        T sums[2][2] = {};
#pragma unroll
        for (int k = 0; k < HELD; k++) {
            x[k] = column[k];
#pragma unroll
            for (int side = 0; side < 2; side++)
                sums[side][k % 2] = mad(conjugate(x[k]), a[side][k], sums[side][k % 2]);
        }
        shared.partial[j % 2][number / 2][lane] =
            sums[0][0] + sums[0][1] + from_lane(sums[1][0] + sums[1][1], col(1));
    }

    /* Adds to each column x times its lane's `factor`. */
    __device__ void add(T factor) {
        const T other = from_lane(factor, col(1));
#pragma unroll
        for (int k = 0; k < HELD; k++) {
            a[0][k] = mad(x[k], factor, a[0][k]);
            a[1][k] = mad(x[k], other, a[1][k]);
        }
    }
};

/* Eliminates column j. Its product with all columns gives its norm, the update of those to its right, and the
 * column of VᴴV from those to its left. These stay unscaled, and their lanes keep `own_scale`. */
template <typename T, int HELD>
__device__ void eliminate_column(const cs_eliminate_args &args, const cs_tile &tile, int64_t item, int j,
                                 Hand<T, HELD> &hand, T &own_scale, PanelShared<T> &shared) {
    const int lane = hand.lane;
    hand.multiply(j, shared);
    __syncthreads();
    const auto &partial = shared.partial[j % 2];
    const T product = ((partial[0][lane] + partial[1][lane]) + (partial[2][lane] + partial[3][lane])) +
                      ((partial[4][lane] + partial[5][lane]) + (partial[6][lane] + partial[7][lane]));
    const T head = shared.diagonal_row[j % 2][lane];
    const cs_reflector h =
        cs_make_reflector(DTYPE<T>, widen(shared.diagonal_row[j % 2][j]), from_lane(widen(product).re, j),
                          j < tile.guarded ? args.tol : -1);
    const T tau = narrow<T>(h.tau), scale = narrow<T>(h.scale);
    const T along = mad(conjugate(scale), product, head);
    const T change = lane > j ? -(conjugate(tau) * along) : T{};
    hand.add(change * scale);
    own_scale = lane == j ? scale : own_scale;
    if (hand.number / 2 != j % WARPS || lane >= tile.width)
        return;
    item_of<T>(args.work, item)[tile.work + static_cast<int64_t>(tile.head + j) * tile.pitch + lane] =
        lane > j    ? head + change
        : lane == j ? narrow<T>(h.beta)
                    : T{};
    shared.gram[lane][j] = lane == j ? tau : conjugate(along * own_scale);
    if (lane == j && j < tile.guarded) {
        *cs_stack_double(args.live, item, tile.first_pivot + j) = !h.dead;
        *cs_stack_double(args.left, item, tile.first_pivot + j) = h.norm;
    }
}

template <typename T, int HELD>
__device__ void factor_tile(const cs_eliminate_args &args, const cs_tile &tile, int64_t item,
                            PanelShared<T> &shared) {
    T *front = item_of<T>(args.work, item) + tile.work, *v = item_of<T>(args.q, item) + tile.q;
    Hand<T, HELD> hand;
    hand.lane = threadIdx.x % WARP;
    hand.number = threadIdx.x / HALF;
#pragma unroll
    for (int k = 0; k < HELD; k++) {
        const int64_t start =
            static_cast<int64_t>(cs_tile_row(&tile, min(hand.row(k), tile.rows - 1))) * tile.pitch;
#pragma unroll
        for (int side = 0; side < 2; side++)
            hand.a[side][k] =
                hand.row(k) < tile.rows && hand.col(side) < tile.width ? front[start + hand.col(side)] : T{};
    }
    T own_scale = {};
    for (int j = 0; j < tile.width; j++)
        eliminate_column(args, tile, item, j, hand, own_scale, shared);

#pragma unroll
    for (int side = 0; side < 2; side++) {
        const int col = hand.col(side);
        const T scale = from_lane(own_scale, col);
#pragma unroll
        for (int k = 0; k < HELD; k++) {
            const int i = hand.row(k);
            if (col >= tile.width || i >= tile.rows)
                continue;
            v[i * tile.width + col] =
                i > col ? hand.a[side][k] * scale : narrow<T>(cs_make_element(i == col, 0));
            /* A later tile reads a whole group of rows. */
            if (k < HEAD_HELD && i >= tile.width)
                front[static_cast<int64_t>(cs_tile_row(&tile, i)) * tile.pitch + col] = T{};
        }
    }
    __syncthreads();
    form_triangle(shared, tile.width, v + tile.rows * tile.width);
}

/* Two blocks on a multiprocessor hide each other's waits, but then spill registers in 8-byte types. */
template <typename T, int RESIDENT>
__global__ __launch_bounds__(THREADS, RESIDENT) void factor_tiles(cs_eliminate_args args) {
    __shared__ PanelShared<T> shared;
    const Share share(args.tiles.count);
    const cs_tile tile = args.tables.tiles[args.tiles.first + share.task];
    if (tile.rows <= CS_TILE_ROWS / 4)
        factor_tile<T, MOST_HELD / 4>(args, tile, share.owner, shared);
    else
        factor_tile<T, MOST_HELD>(args, tile, share.owner, shared);
}

} // namespace

cudaError_t cs_launch_assemble(cudaStream_t stream, const cs_assemble_args *args) {
    return with_type(args->dtype, [=](auto zero) {
        return launch(assemble<decltype(zero)>, assembly_tasks(*args) * args->items, THREADS, stream, args);
    });
}

cudaError_t cs_launch_factor_tiles(cudaStream_t stream, int multiprocessors, const cs_eliminate_args *args) {
    const int64_t blocks = args->tiles.count * args->items;
    const bool few = blocks <= CS_TUNE("FEW_TILES", multiprocessors);
    return with_type(args->dtype, [=](auto zero) {
        using T = decltype(zero);
        return launch(few ? factor_tiles < T, sizeof(T) < 8 ? 2 : 1 > : factor_tiles < T,
                      sizeof(T) <= 8 ? 2 : 1 >, blocks, THREADS, stream, args);
    });
}
