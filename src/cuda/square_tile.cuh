/* What the parts of a job of square_ops.h share: its tile in shared memory, and how that is added up. */
#ifndef CS_CUDA_SQUARE_TILE_CUH
#define CS_CUDA_SQUARE_TILE_CUH

#include "backend/square_ops.h"
#include "cuda/tasks.cuh"

namespace kernels {

constexpr int TILE_WARPS = 4, TILE_THREADS = TILE_WARPS * CS_WARP;
/* The rows of the factors that a product takes at a time. The pitch spares its reads any bank conflict. */
constexpr int CHUNK_ROWS = 16, CHUNK_PITCH = CHUNK_ROWS + 4;
static_assert(CS_TILE == 2 * CS_BAND && CS_BAND == CS_WARP && TILE_THREADS == 2 * CS_TILE);

/* The blocks on a multiprocessor, which leaves a thread 128 registers, or in complex128 all it can have. */
template <typename T> constexpr int RESIDENT = sizeof(T) > 8 ? 2 : 4;

/* A row of D⁻¹, as in cs_square_args. */
template <typename T> struct InverseRow {
    T before, on, after;

    /* The other row of its block, or with none its own. */
    __device__ int partner() const {
        return pivot_size(before) != 0 ? -1 : pivot_size(after) != 0;
    }
};

template <typename T> struct alignas(16) SquareShared {
    union {
        struct {
            T tile[CS_TILE][CS_TILE + 1]; /* by columns */
            union {
                T band[CS_TILE][CS_BAND]; /* of the diagonal tile, by columns, for a tile beside that */
                struct {
                    InverseRow<T> inverse[CS_TILE];
                    T pivots[CS_TILE];
                } found;
                cs_piece pieces[TILE_THREADS * sizeof(int32_t) / sizeof(cs_piece)];
            };
        };
        T chunks[2][2][CS_TILE][CHUNK_PITCH]; /* while the tile is in registers */
    };
    int exchange[CS_TILE];
    cs_square_job job;
};

/* Waits until a counter has reached `needed`, and gives what it has reached. */
__device__ inline int await_count(const int32_t *counter, int needed) {
    int seen;
    while ((seen = *(const volatile int32_t *)counter) < needed)
        __nanosleep(40);
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
    return seen;
}

__device__ inline void raise_count(int32_t *counter) {
    asm volatile("red.release.gpu.add.s32 [%0], 1;" ::"l"(counter) : "memory");
}

template <typename T> struct Tile {
    const cs_square_args &args;
    SquareShared<T> &shared;
    const cs_square_job &job;
    int64_t item;
    int thread, lane, warp;

    /* Made anew for each part of a job, so that nothing of one stays in registers during the next. */
    __device__ Tile(const cs_square_args &args, SquareShared<T> &shared, int64_t item)
        : args(args), shared(shared), job(shared.job), item(item), thread(fresh_thread_index()),
          lane(thread % CS_WARP), warp(thread / CS_WARP) {}

    __device__ T &at(int row, int col) const {
        return shared.tile[col][row];
    }
    __device__ int rows() const {
        return min(job.cols - job.top, CS_TILE);
    }
    __device__ int cols() const {
        return min(job.cols - job.left, CS_TILE);
    }
    __device__ int pivots() const {
        return max(0, min(job.pivots - job.top, CS_TILE));
    }
    __device__ bool is_diagonal() const {
        return job.top == job.left;
    }
    /* The entry across the diagonal from one of a symmetric kind. */
    __device__ T mirror(T entry) const {
        return args.transposes ? entry : conjugate(entry);
    }
    /* The side whose factor is the left one in the tile's products. */
    __device__ int other_side() const {
        return args.kind == CS_LU ? 1 - job.side : 0;
    }
    __device__ T *factor(int side) const {
        return item_of<T>(args.factors[side], item) + job.factor;
    }
    __device__ T *work(int64_t offset) const {
        return item_of<T>(args.work, item) + offset;
    }
    __device__ int32_t *counter(int number) const {
        return item_of<int32_t>(args.counters, item) + number;
    }
    __device__ int32_t *column_counter(int side, int col) const {
        return counter(job.counters + 1 + side * ((job.cols + CS_TILE - 1) / CS_TILE) + col / CS_TILE);
    }

    /* `adjoint` takes the second triangle of a diagonal tile of LU. */
    __device__ void add_piece(const cs_piece &piece, bool adjoint) const {
        constexpr int BATCH = sizeof(T) > 8 ? 4 : 8;
        const int32_t *parent_col = args.tables.parent_col + piece.first_passed;
        const T *block = work(piece.block) + (job.side || adjoint ? cs_triangle(piece.order) : 0);
        const int top = piece.top + lane, bottom = piece.bottom, left = piece.left, right = piece.right;
        int row[2], col[2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            row[half] = parent_col[min(top + half * CS_WARP, bottom - 1)] % CS_TILE;
            col[half] = parent_col[min(left + lane + half * CS_WARP, right - 1)] % CS_TILE;
        }
        for (int first = left + warp; first < right; first += BATCH * TILE_WARPS) {
            const auto has = [&](int k, int half) {
                const int i = top + half * CS_WARP, j = first + k * TILE_WARPS;
                return j < right && i < bottom && i + adjoint <= j;
            };
            T got[BATCH][2];
#pragma unroll
            for (int k = 0; k < BATCH; k++)
#pragma unroll
                for (int half = 0; half < 2; half++)
                    got[k][half] = has(k, half)
                                       ? block[cs_triangle(first + k * TILE_WARPS) + top + half * CS_WARP]
                                       : T{};
#pragma unroll
            for (int k = 0; k < BATCH; k++) {
                const int j = first - left + k * TILE_WARPS;
                const int target = from_lane(j < CS_WARP ? col[0] : col[1], j % CS_WARP);
#pragma unroll
                for (int half = 0; half < 2; half++)
                    if (has(k, half)) {
                        T &sum = adjoint ? at(target, row[half]) : at(row[half], target);
                        sum = sum + (adjoint ? conjugate(got[k][half]) : got[k][half]);
                    }
            }
        }
    }

    __device__ int fetch_pieces(int first) const {
        constexpr int WORDS = sizeof(cs_piece) / sizeof(int32_t),
                      MOST = sizeof shared.pieces / sizeof(cs_piece);
        const int count = min(job.pieces - first, MOST);
        if (thread < count * WORDS)
            ((int32_t *)shared.pieces)[thread] =
                ((const int32_t *)(args.tables.pieces + job.first_piece + first))[thread];
        return count;
    }

    /* Ends at a barrier. */
    __device__ void assemble() const {
        const int64_t *entries = args.tables.entries + job.first_entry;
        int64_t entry = thread < job.entries ? entries[thread] : 0;
        int count = fetch_pieces(0);
        for (int col = warp, width = cols(), height = rows(); col < width; col += TILE_WARPS)
            for (int row = lane; row < height; row += CS_WARP)
                at(row, col) = T{};
        __syncthreads();
        for (int k = thread; k < job.entries;) {
            const T value = item_of<T>(args.values, item)[entry >> 2 * CS_TILE_BITS];
            const int place = (int)(entry % (CS_TILE * CS_TILE));
            entry = (k += TILE_THREADS) < job.entries ? entries[k] : 0;
            at(place / CS_TILE, place % CS_TILE) = job.side ? conjugate(value) : value;
        }
        for (int first = 0; first < job.pieces;) {
            if (thread < count && shared.pieces[thread].needed > 0)
                await_count(counter(shared.pieces[thread].counter), shared.pieces[thread].needed);
            for (int k = 0; k < count; k++) {
                __syncthreads();
                for (int adjoint = 0; adjoint <= (args.kind == CS_LU && is_diagonal()); adjoint++)
                    add_piece(shared.pieces[k], adjoint);
            }
            if ((first += count) < job.pieces) {
                __syncthreads();
                count = fetch_pieces(first);
                __syncthreads();
            }
        }
        __syncthreads();
    }
};

} // namespace kernels

#endif
