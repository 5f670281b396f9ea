/* A job of inverse_ops.h: its tile in shared memory, and the ways in and out of that. */
#ifndef CS_CUDA_INVERSE_TILE_CUH
#define CS_CUDA_INVERSE_TILE_CUH

#include "backend/inverse_ops.h"
#include "cuda/square_tile.cuh"

namespace kernels {

template <typename T> struct alignas(16) InverseShared {
    union {
        struct {
            T tile[CS_TILE][CS_TILE + 1]; /* by columns, with the rows in the order of the pivots */
            T triangle[CS_TILE * (CS_TILE + 1) / 2]; /* lower, by rows, in the order of a substitution */
        };
        T chunks[2][2][CS_TILE][CHUNK_PITCH]; /* while the tile is in registers */
    };
    uint8_t source[CS_TILE], place[CS_TILE]; /* the column that a pivot came from, and the reverse */
    cs_inverse_job job;
    cs_inverse_front front;
};

__device__ inline int64_t column_start(int col) {
    return (int64_t)((uint64_t)(unsigned)col * (unsigned)(col + 1) >> 1);
}

/* Made anew for each part of a job, as a Tile is. */
template <typename T> struct InverseTile {
    const cs_inverse_args &args;
    InverseShared<T> &shared;
    const cs_inverse_job &job;
    const cs_inverse_front &front;
    int64_t item;
    int thread, lane, warp, top, left, rows, cols;

    __device__ InverseTile(const cs_inverse_args &args, InverseShared<T> &shared, int64_t item)
        : args(args), shared(shared), job(shared.job), front(shared.front), item(item),
          thread(fresh_thread_index()), lane(thread % CS_WARP), warp(thread / CS_WARP),
          top(cs_inverse_start(&front, job.row)), left(cs_inverse_start(&front, job.col)),
          rows(cs_inverse_width(&front, top)), cols(cs_inverse_width(&front, left)) {}

    __device__ int sides() const {
        return args.triangles.kind == CS_LU ? 2 : 1;
    }
    __device__ T mirror(T entry) const {
        return args.triangles.transposes ? entry : conjugate(entry);
    }
    __device__ const T *factor(int side) const {
        return item_of<T>(args.triangles.factors[side], item) + front.factor;
    }
    __device__ T *z(int64_t block, int order, int side) const {
        return item_of<T>(args.work, item) + block + (side ? column_start(order) : 0);
    }
    __device__ int32_t *flag(int64_t number) const {
        return item_of<int32_t>(args.counters, item) + number;
    }

    __device__ void copy_from_parent() const {
        constexpr int BATCH = sizeof(T) > 8 ? 4 : 8;
        const int32_t *parent_col = args.tables.parent_col + front.first_passed - front.pivots;
        int row[2], col[2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            row[half] = parent_col[top + min(lane + half * CS_WARP, rows - 1)];
            col[half] = parent_col[left + min(lane + half * CS_WARP, cols - 1)];
        }
        if (front.parent_jobs > 0)
            await_count(flag(args.tables.job_count + front.parent), front.parent_jobs);
        for (int side = job.side; side < (top == left ? sides() : job.side + 1); side++) {
            const T *from = z(front.parent_block, front.parent_cols, side);
            T *to = z(front.block, front.cols, side) + top + lane;
            for (int first = warp; first < cols; first += BATCH * TILE_WARPS) {
                const auto has = [&](int j, int half) {
                    const int i = lane + half * CS_WARP;
                    return j < cols && i < rows && top + i <= left + j;
                };
                T got[BATCH][2];
#pragma unroll
                for (int k = 0, j = first; k < BATCH; k++, j += TILE_WARPS) {
                    const T *column =
                        from + column_start(from_lane(j < CS_WARP ? col[0] : col[1], j % CS_WARP));
#pragma unroll
                    for (int half = 0; half < 2; half++)
                        got[k][half] = has(j, half) ? column[row[half]] : T{};
                }
#pragma unroll
                for (int k = 0, j = first; k < BATCH; k++, j += TILE_WARPS)
#pragma unroll
                    for (int half = 0; half < 2; half++)
                        if (has(j, half))
                            to[column_start(left + j) + half * CS_WARP] = got[k][half];
            }
        }
    }

    __device__ T at(int row, int col) const {
        T value = shared.tile[col][shared.place[row]];
        if constexpr (!std::is_floating_point_v<T>)
            if (top + row == left + col && sides() == 1 && !args.triangles.transposes)
                value.im = 0;
        return value;
    }

    __device__ void store() const {
        T *own = z(front.block, front.cols, job.side) + top, *other = z(front.block, front.cols, 1) + top;
        for (int col = warp; col < cols; col += TILE_WARPS)
            for (int row = lane; row < (top == left ? col + 1 : rows); row += CS_WARP) {
                own[column_start(left + col) + row] = at(row, col);
                if (top == left && sides() == 2)
                    other[column_start(left + col) + row] = conjugate(at(col, row));
            }
    }

    /* The next job's record says where the run ends. */
    __device__ void deliver(int32_t number) const {
        const int64_t end = args.tables.jobs[number + 1].first_entry;
        for (int64_t k = job.first_entry + thread; k < end; k += TILE_THREADS) {
            const cs_inverse_entry entry = args.tables.entries[k];
            cs_deliver_entry(&args, DTYPE<T>, item, entry,
                             widen(at(cs_entry_row(entry), cs_entry_col(entry))));
        }
    }

    /* After a barrier that follows the job's stores. */
    __device__ void announce(int32_t number) const {
        if (thread == 0)
            raise_count(flag(args.tables.job_count + job.front));
        if (thread == CS_WARP && front.first_job >= 0)
            raise_count(flag(number));
    }
};

} // namespace kernels

#endif
