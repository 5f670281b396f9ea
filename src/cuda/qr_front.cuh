/* What the parts of the QR's kernel share, and the parts that only move a front's entries. */
#ifndef CS_CUDA_QR_FRONT_CUH
#define CS_CUDA_QR_FRONT_CUH

#include "backend/qr_ops.h"
#include "cuda/tasks.cuh"

namespace kernels {

static_assert(CS_PANEL == CS_WARP, "a lane stands for a column of a panel");

/* A block's job, in shared memory. */
template <typename T> struct Job {
    cs_qr_job job;
    cs_front front;
    cs_tile tile;
    int64_t item;
    T *work, *q; /* the front's, and the item's */
};

/* The block loads a batch of elements before it stores any, since the compiler cannot know that they differ.
 * `find` gives an element and its destination, or leaves that null. */
template <typename T, int THREADS, typename Index, typename Find>
__device__ void move_elements(Index count, Find find) {
    constexpr int BATCH = 4;
    for (Index first = fresh_thread_index(); first < count; first += BATCH * THREADS) {
        T values[BATCH], *places[BATCH] = {};
#pragma unroll
        for (int k = 0; k < BATCH; k++)
            if (first + k * THREADS < count)
                find(first + k * THREADS, values[k], places[k]);
#pragma unroll
        for (int k = 0; k < BATCH; k++)
            if (places[k])
                *places[k] = values[k];
    }
}

template <typename T, int THREADS> __device__ void clear(const cs_factor_args &args, const Job<T> &own) {
    const cs_qr_job &job = own.job;
    T *work = as_global(own.work);
    const int thread = fresh_thread_index();
    const int64_t pitch = own.front.pitch;
    if (job.left == 0)
        for (int64_t k = job.top * pitch + thread, end = job.bottom * pitch; k < end; k += THREADS)
            work[k] = T{};
    else
        for (int row = job.top + thread / CS_WARP; row < job.bottom; row += THREADS / CS_WARP)
            for (int col = job.left + thread % CS_WARP, right = job.right; col < right; col += CS_WARP)
                work[row * pitch + col] = T{};
    __syncthreads();
    const T *values = item_of<T>(args.values, own.item);
    const int64_t *source = args.tables.entry_source + job.first_entry,
                  *target = args.tables.entry_target + job.first_entry;
    move_elements<T, THREADS>(job.entries, [&](int64_t k, T &value, T *&place) {
        place = work + target[k];
        value = values[source[k]];
    });
}

/* Rows `top` to `bottom` - 1 of the child. */
template <typename T, int THREADS>
__device__ void hand_on(const cs_factor_args &args, int64_t item, const cs_front &child,
                        const cs_front &parent, int top, int bottom) {
    T *work = item_of<T>(args.work, item), *to = work + parent.work;
    const int64_t pitch = child.pitch, parent_pitch = parent.pitch;
    const T *from = work + child.work + top * pitch + top;
    const int passed = child.first_passed + (top - child.pivots);
    const int32_t *rows = args.tables.parent_row + passed, *cols = args.tables.parent_col + passed;
    const unsigned width = child.cols - top;
    move_elements<T, THREADS>((bottom - top) * width, [&](unsigned k, T &value, T *&place) {
        const unsigned row = k / width, col = k % width;
        if (col < row)
            return;
        value = from[row * pitch + col];
        place = to + rows[row] * parent_pitch + cols[col];
    });
}

template <typename T, int THREADS> __device__ void store(const cs_factor_args &args, const Job<T> &own) {
    const cs_front &front = own.front;
    for (int top = own.job.top; top < min(own.job.bottom, front.pivots); top += CS_BAND) {
        const unsigned height = cs_band_height(front.pivots, top), skipped = max(own.job.left - top, 0);
        const int64_t pitch = front.pitch;
        const T *from = as_global(own.work) + top * pitch + top;
        T *to = item_of<T>(args.r, own.item) + front.r + cs_band_rows(front.cols, top);
        move_elements<T, THREADS>((own.job.right - top - skipped) * height,
                                  [&](unsigned k, T &value, T *&place) {
                                      const unsigned row = k % height, col = skipped + k / height;
                                      if (col < row)
                                          return;
                                      value = from[row * pitch + col];
                                      place = to + cs_band_column(height, col) + row;
                                  });
    }
}

} // namespace kernels

#endif
