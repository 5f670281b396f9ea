/* Eliminating the pivots of a diagonal tile, with one barrier for each that needs no exchange.
 *
 * Every warp finds the same pivot for itself. A pivot's row and column stay as they are, and are divided only
 * when they are stored. */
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

    __device__ void choose_row(int k, int end) const {
        const Largest below = largest(k + 1, end, -1, [&](int row) { return at(row, k); });
        if (size_at(k) < (float)CS_LU_SHARE * below.size)
            exchange(k, below.index);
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

    /* Takes from all that lies past ORDER pivots at `k` their rows, times weight(row, pivot). */
    template <int ORDER, typename Weight> __device__ void eliminate(int k, Weight weight) const {
        constexpr int BATCH = 4;
        const int order = this->rows(), first = k + ORDER;
        for (int top = first; top < order; top += CS_WARP) {
            const int row = min(top + lane, order - 1);
            T weights[ORDER];
#pragma unroll
            for (int pivot = 0; pivot < ORDER; pivot++)
                weights[pivot] = weight(row, pivot);
            for (int left = (args.kind == CS_CHOLESKY ? top : first) + warp; left < order;
                 left += BATCH * TILE_WARPS) {
                const auto has = [&](int n) { return top + lane < order && left + n * TILE_WARPS < order; };
                T values[BATCH];
#pragma unroll
                for (int n = 0; n < BATCH; n++) {
                    const int col = min(left + n * TILE_WARPS, order - 1);
                    values[n] = has(n) ? at(row, col) : T{};
#pragma unroll
                    for (int pivot = 0; pivot < ORDER; pivot++)
                        values[n] = minus_product(values[n], weights[pivot], at(k + pivot, col));
                }
#pragma unroll
                for (int n = 0; n < BATCH; n++)
                    if (has(n))
                        at(row, left + n * TILE_WARPS) = values[n];
            }
        }
        __syncthreads();
    }

    __device__ T usable_pivot(int k) const {
        const T pivot = diagonal(k), one = narrow<T>(cs_make_element(1, 0));
        const Real size = pivot_size(pivot), lift = (Real)args.lift;
        if (args.kind == CS_CHOLESKY ? widen(pivot).re > 0 : !(size < lift))
            return pivot;
        cs_square_report &report = args.reports[this->item];
        if (thread == 0 && args.kind == CS_CHOLESKY)
            atomicMax(&report.failed, (int)args.positions - (job.first_pivot + job.top + k));
        else if (thread == 0)
            atomicAdd(&report.lifted, 1);
        if (args.kind == CS_CHOLESKY)
            return one;
        const cs_element wide = widen(pivot);
        return (size == 0 ? one : narrow<T>(cs_make_element(wide.re / size, wide.im / size))) * lift;
    }

    __device__ void take_one(int k) const {
        const T pivot = usable_pivot(k), inverse = reciprocal(pivot);
        if (thread == 0) {
            shared.found.pivots[k] = pivot;
            shared.found.inverse[k] = {{}, inverse, {}};
        }
        eliminate<1>(k, [&](int row, int) {
            return args.kind == CS_LU ? at(row, k) * inverse : mirror(at(k, row) * inverse);
        });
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
        eliminate<2>(k, [&](int row, int pivot) {
            return mirror(pivot ? plus_product(lower.on * at(k + 1, row), lower.before, at(k, row))
                                : plus_product(upper.on * at(k, row), upper.after, at(k + 1, row)));
        });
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
        for (int k = 0; k < count; k++) {
            const int end = min(count, (k | (CS_BAND - 1)) + 1);
            if (args.kind == CS_LU)
                choose_row(k, end);
            if (args.kind == CS_LDL && choose_by_rooks(k, end))
                take_two(k++);
            else
                take_one(k);
        }
    }
};

} // namespace kernels

#endif
