/* Eliminating the pivots of a diagonal tile.
 *
 * Every warp finds the same pivot for itself. A pivot's row and column stay as they are, and are divided only
 * when they are stored. A run of pivots that need no exchange is taken with the tile in registers, and with
 * one barrier for each. */
#ifndef CS_CUDA_SQUARE_PIVOTS_CUH
#define CS_CUDA_SQUARE_PIVOTS_CUH

#include "cuda/square_tile.cuh"

namespace kernels {

template <typename T> struct Pivoting : Tile<T> {
    using Tile<T>::Tile, Tile<T>::args, Tile<T>::shared, Tile<T>::job, Tile<T>::thread, Tile<T>::lane,
        Tile<T>::warp;
    using Tile<T>::at, Tile<T>::mirror;
    using Real = decltype(pivot_size(T()));

    struct Largest {
        int index;
        float size;
    };

    /* Among the band's indices from `first` to `end` - 1, other than `skipped`. The lowest bits of a size
     * make way for its lane, and NaN counts as infinity. */
    template <typename Entry> __device__ Largest largest(int first, int end, int skipped, Entry entry) const {
        const int band = (end - 1) / CS_BAND * CS_BAND, own = band + lane;
        const bool competes = own >= first && own < end && own != skipped;
        const float size = competes ? fminf((float)pivot_size(entry(own)), INFINITY) : 0;
        const unsigned best =
            __reduce_max_sync(CS_WHOLE_WARP, competes ? (__float_as_uint(size) & ~31U) | (31 - lane) : 0);
        return {band + 31 - (int)(best & 31), __uint_as_float(best & ~31U)};
    }

    __device__ float size_at(int k) const {
        return (float)pivot_size(diagonal(k));
    }

    __device__ T diagonal(int k) const {
        return args.kind == CS_LU || args.transposes ? at(k, k) : real_part(at(k, k));
    }

    __device__ static T real_part(T value) {
        return narrow<T>(cs_make_element(widen(value).re, 0));
    }

    __device__ void exchange(int k, int other) const {
        if (k == other)
            return;
        const int line = k / CS_BAND * CS_BAND + thread;
        const auto swap = [](auto &a, auto &b) {
            const auto old = a;
            a = b;
            b = old;
        };
        __syncthreads();
        if (line < this->rows())
            swap(at(k, line), at(other, line));
        if (thread == TILE_THREADS - 1)
            swap(shared.exchange[k], shared.exchange[other]);
        __syncthreads();
        if (args.kind != CS_LDL)
            return;
        if (line < this->rows())
            swap(at(line, k), at(line, other));
        __syncthreads();
    }

    __device__ Largest rival_of(int k, int end) const {
        return largest(k + 1, end, -1,
                       [&](int other) { return args.kind == CS_LU ? at(other, k) : at(k, other); });
    }

    __device__ bool yields(int k, Largest rival) const {
        return size_at(k) < (float)(args.kind == CS_LU ? CS_LU_SHARE : CS_LDL_SHARE) * rival.size;
    }

    /* Says whether the pivot is a block of order 2. */
    __device__ bool choose_by_rooks(int k, int end) const {
        float previous = -1;
        for (int row = k, last = k;;) {
            const Largest beside = largest(k, end, row, [&](int col) { return at(row, col); });
            const bool is_stuck = beside.size <= previous;
            if (!(size_at(row) < (float)CS_LDL_SHARE * beside.size) || (is_stuck && previous < args.lift)) {
                exchange(k, row);
                return false;
            }
            if (is_stuck) {
                exchange(k, min(last, row));
                exchange(k + 1, max(last, row));
                return true;
            }
            previous = beside.size;
            last = row;
            row = beside.index;
        }
    }

    __device__ bool is_usable(T pivot) const {
        return args.kind == CS_CHOLESKY ? widen(pivot).re > 0 : !(pivot_size(pivot) < (Real)args.lift);
    }

    __device__ T usable_pivot(int k) const {
        const T pivot = diagonal(k), one = narrow<T>(cs_make_element(1, 0));
        return is_usable(pivot) ? pivot : args.kind == CS_CHOLESKY ? one : lifted(pivot, (Real)args.lift);
    }

    __device__ __noinline__ static T lifted(T pivot, Real lift) {
        const cs_element wide = widen(pivot);
        const double size = pivot_size(pivot);
        return narrow<T>(size == 0 ? cs_make_element(1, 0)
                                   : cs_make_element(wide.re / size, wide.im / size)) *
               lift;
    }

    /* For one thread. */
    __device__ void report(int k) const {
        shared.found.pivots[k] = usable_pivot(k);
        if (is_usable(diagonal(k)))
            return;
        cs_square_report &own = args.reports[this->item];
        if (args.kind == CS_CHOLESKY)
            atomicMax(&own.failed, (int)args.positions - (job.first_pivot + job.top + k));
        else
            atomicAdd(&own.lifted, 1);
    }

    __device__ static int band_end(int k, int count) {
        return min(count, (k | (CS_BAND - 1)) + 1);
    }

    /* A thread holds every eighth row of every sixteenth column. */
    static constexpr int DOWN = 8, ACROSS = TILE_THREADS / DOWN;
    using Held = T[CS_TILE / DOWN][CS_TILE / ACROSS];

    /* For those that lie in no earlier group of rows or of columns than pivot DOWN * group. */
    template <typename Visit> __device__ static void for_held(int group, Visit visit) {
#pragma unroll
        for (int i = 0; i < CS_TILE / DOWN; i++)
#pragma unroll
            for (int j = 0; j < CS_TILE / ACROSS; j++)
                if (i >= group && j >= group * DOWN / ACROSS)
                    visit(i, j);
    }

    /* Takes pivot `k`, and those after it until one is to be exchanged. Gives the first that is left.
     *
     * Only the next pivot's row and column go back to shared memory at each step. What a thread holds of
     * earlier ones turns to garbage. */
    __device__ int take_run(int k, int count) const {
        const int top = thread % DOWN, left = thread / DOWN, first = k;
        const bool is_lu = args.kind == CS_LU, is_pivoted = args.kind != CS_CHOLESKY;
        T *corner = &at(top, left);
        const auto place = [=](int i, int j) -> T & { return corner[j * ACROSS * (CS_TILE + 1) + i * DOWN]; };
        const auto is_past = [&](int i, int j, int pivot) {
            return top + i * DOWN > pivot && left + j * ACROSS > pivot;
        };
        Held held;
        for_held(0, [&](int i, int j) { held[i][j] = place(i, j); });
        __syncthreads();
#pragma unroll
        for (int group = 0; group < CS_TILE / DOWN; group++) {
            const int col_group = group * DOWN / ACROSS;
#pragma unroll 1
            for (; k < min(count, (group + 1) * DOWN); k++) {
                if (k > first) {
                    for_held(group, [&](int i, int j) {
                        const bool in_row = i == group && top == k % DOWN;
                        const bool in_col = j == col_group && is_lu && left == k % ACROSS;
                        if ((in_row || in_col) && is_past(i, j, k - 1))
                            place(i, j) = held[i][j];
                    });
                    __syncthreads();
                }
                const T inverse = reciprocal(usable_pivot(k));
                if (is_pivoted && k > first && yields(k, rival_of(k, band_end(k, count)))) {
                    count = k;
                    break;
                }
                if (thread == 0)
                    shared.found.inverse[k] = {{}, inverse, {}};
                T weights[CS_TILE / DOWN], row[CS_TILE / ACROSS];
                for_held(group, [&](int i, int j) {
                    if (i == group)
                        row[j] = at(k, left + j * ACROSS) * inverse;
                    if (j == col_group)
                        weights[i] = is_lu ? at(top + i * DOWN, k) : mirror(at(k, top + i * DOWN));
                    held[i][j] = minus_product(held[i][j], weights[i], row[j]);
                });
            }
        }
        __syncthreads();
        for_held(0, [&](int i, int j) {
            if (is_past(i, j, k - 1))
                place(i, j) = held[i][j];
        });
        if (first + thread < k)
            report(first + thread);
        __syncthreads();
        return k;
    }

    __device__ void take_two(int k) const {
        const T a = diagonal(k), b = at(k, k + 1), c = diagonal(k + 1);
        const T full = minus_product(a * c, b, mirror(b)),
                determinant = args.transposes ? full : real_part(full);
        const T scale = reciprocal(determinant);
        const InverseRow<T> upper = {{}, c * scale, -b * scale}, lower = {-mirror(b) * scale, a * scale, {}};
        if (thread < 2) {
            shared.found.pivots[k + thread] = thread ? narrow<T>(cs_make_element(1, 0)) : determinant;
            shared.found.inverse[k + thread] = thread ? lower : upper;
        }
        constexpr int BATCH = 4;
        const int order = this->rows();
        __syncthreads(); /* a search may still be reading */
        for (int row = k + 2 + lane; row < order; row += CS_WARP) {
            const T weight = mirror(plus_product(upper.on * at(k, row), upper.after, at(k + 1, row)));
            const T next = mirror(plus_product(lower.on * at(k + 1, row), lower.before, at(k, row)));
            for (int left = k + 2 + warp; left < order; left += BATCH * TILE_WARPS) {
                T values[BATCH];
#pragma unroll
                for (int n = 0, col = left; n < BATCH; n++, col += TILE_WARPS)
                    if (col < order)
                        values[n] = minus_product(minus_product(at(row, col), weight, at(k, col)), next,
                                                  at(k + 1, col));
#pragma unroll
                for (int n = 0, col = left; n < BATCH; n++, col += TILE_WARPS)
                    if (col < order)
                        at(row, col) = values[n];
            }
        }
        __syncthreads();
    }

    /* Ends at a barrier. */
    __device__ void factor_tile() const {
        const int count = this->pivots();
        if (thread < CS_TILE)
            shared.exchange[thread] = lane;
        for (int col = args.kind == CS_LDL ? warp : CS_TILE; col < this->rows(); col += TILE_WARPS)
            for (int row = col + 1 + lane; row < this->rows(); row += CS_WARP)
                at(row, col) = mirror(at(col, row));
        __syncthreads();
        for (int k = 0; k < count;) {
            if (args.kind == CS_LDL && choose_by_rooks(k, band_end(k, count))) {
                take_two(k);
                k += 2;
                continue;
            }
            if (args.kind == CS_LU)
                if (const Largest rival = rival_of(k, band_end(k, count)); yields(k, rival))
                    exchange(k, rival.index);
            k = take_run(k, count);
        }
    }
};

} // namespace kernels

#endif
