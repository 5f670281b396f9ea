/* What the sweeps' kernels share: a block takes one band, and streams its squares of the factor.
 *
 * It waits for each row of the solution as it comes to need it, which is finer than the list's waits and
 * implied by them. So all bands of a large front are at work together, and its critical path is one square
 * and one triangle for each band. */
#ifndef CS_CUDA_SWEEP_BAND_CUH
#define CS_CUDA_SWEEP_BAND_CUH

#include "backend/sweep_ops.h"
#include "backend/vector_math.h"
#include "cuda/pending.cuh"
#include "cuda/tasks.cuh"

namespace kernels {

static_assert(CS_BAND == CS_WARP, "a lane stands for a column of a band");
constexpr int LONG_SUM = 64; /* from here on a row's terms are added up apart from the other rows' */

__device__ inline int lane_index() {
    return threadIdx.x % CS_WARP;
}

/* A block of the factor, by columns. */
template <typename T> struct Square {
    const T *entries;
    int rows, cols;
    int later;  /* the band's squares that follow it */
    int source; /* by lane: the row of the solution that it multiplies, or -1 */
};

/* One of some interleaved vectors. */
template <typename T> struct Vector {
    char *start;
    unsigned step;

    __device__ Vector(cs_stack stack, cs_vector vector)
        : start((char *)(item_of<T>(stack, vector.item, vector.each) + vector.column)),
          step((unsigned)vector.each * sizeof(T)) {
        asm("" : "+l"(start), "+r"(step)); /* or each use would work them out again */
    }

    __device__ T *at(int row) const {
        return as_global((T *)(start + (uint64_t)(unsigned)row * step));
    }
};

/* Rows "by lane" are those of the band, which are its columns in the front. */
template <typename T, bool UPWARD> struct Band {
    const cs_sweep_args &args;
    int64_t item;
    cs_band band;
    int height, width; /* its pivots, and the rows that it gives */

    __device__ static T as_applied(T entry) {
        return UPWARD ? conjugate(entry) : entry;
    }

    /* Fetches again until all have come. `place(k)` may use the whole warp.
     *
     * Thousands of warps may want the same rows, and their looks would hold up the one that the sweep waits
     * for. So a warp sleeps between looks, for longer the more squares it has `later`. */
    template <int COUNT, typename Place>
    __device__ static void await_values(T (&got)[COUNT], int later, Place place) {
        constexpr int EAGER_LOOKS = 4, MOST_SQUARES = 10, NANOSECONDS_A_SQUARE = 300,
                      NANOSECONDS_IN_ANY_CASE = 100;
        for (int looks = 0;; looks++) {
            bool waiting = false;
#pragma unroll
            for (int k = 0; k < COUNT; k++)
                waiting |= is_pending(got[k]);
            if (!__any_sync(CS_WHOLE_WARP, waiting))
                return;
            if (later > 0 || looks > EAGER_LOOKS)
                __nanosleep(max(min(later, MOST_SQUARES) * NANOSECONDS_A_SQUARE, NANOSECONDS_IN_ANY_CASE));
#pragma unroll
            for (int k = 0; k < COUNT; k++)
                if (const T *own = place(k); is_pending(got[k]))
                    got[k] = peek(own);
        }
    }

    /* The rest go by lane. The column that pivoting has brought to it. */
    __device__ int old_column() const {
        return args.exchange.data && lane_index() < height
                   ? item_of<int32_t>(args.exchange, item)[band.first_pivot + band.left + lane_index()]
                   : lane_index();
    }

    __device__ int row_of(int col) const {
        return lane_index() < width ? cs_band_row(&band, args.tables.positions, band.left + col) : -1;
    }

    __device__ int index_in(const int32_t *indices, int col) const {
        const int position = band.first_pivot + band.left + col;
        return lane_index() >= height ? -1 : indices ? indices[position] : position;
    }

    __device__ bool is_dead() const {
        return lane_index() < height && cs_stack_factor(args.live, item, row_of(lane_index())) == 0;
    }

    __device__ const T *rows_of_factor(int top) const {
        return item_of<T>(args.factor, item) + band.factor + cs_band_rows(band.cols, top);
    }

    __device__ const T *triangle() const {
        return rows_of_factor(min(band.left, band.pivots));
    }

    /* On the way down: the columns beyond the triangle, and the position of one. */
    __device__ int beyond() const {
        return band.cols - band.left - height;
    }

    __device__ int position(int k) const {
        const int col = band.left + height + k;
        return col < band.pivots ? band.first_pivot + col
                                 : args.tables.position[band.first_passed + (col - band.pivots)];
    }

    __device__ int squares() const {
        return ((UPWARD ? min(band.left, band.pivots) : beyond()) + CS_BAND - 1) / CS_BAND;
    }

    /* For one warp: brings into the cache the square that is to be copied a while after that one. */
    __device__ void prefetch_after(int number) const {
        constexpr int AHEAD = 2, LINE = 128 / sizeof(T);
        if (number + AHEAD >= squares())
            return;
        const Square<T> own = square(number + AHEAD);
        for (int k = lane_index() * LINE; k < own.rows * own.cols; k += CS_WARP * LINE)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(own.entries + k));
    }

    /* In the order in which their rows of the solution come. */
    __device__ Square<T> square(int number) const {
        const int lane = lane_index();
        if (UPWARD) {
            const int top = number * CS_BAND, rows = min(band.pivots - top, CS_BAND);
            return {rows_of_factor(top) + cs_band_column(rows, band.left - top), rows, width,
                    squares() - 1 - number, lane < rows ? band.first_pivot + top + lane : -1};
        }
        const int first = (squares() - 1 - number) * CS_BAND, cols = min(beyond() - first, CS_BAND);
        return {triangle() + height * (height + 1) / 2 + (int64_t)first * height, height, cols,
                first / CS_BAND, lane < cols ? position(first + lane) : -1};
    }
};

/* By lane: the rows that are added to a band's on the way up. */
struct Inflow {
    const int32_t *rows;
    int count;

    __device__ Inflow(const cs_sweep_tables &tables, int target) {
        const int start = target < 0 ? 0 : tables.inflow_start[target];
        rows = tables.inflow + start;
        count = (target < 0 ? 0 : tables.inflow_start[target + 1]) - start;
    }

    /* These two leave out the long lists. */
    __device__ int most() const {
        return __reduce_max_sync(CS_WHOLE_WARP, count < LONG_SUM ? count : 0);
    }

    __device__ int row(int k) const {
        return k < count && count < LONG_SUM ? rows[k] : -1;
    }

    /* The whole warp calls `visit` with the lane, the rows and the count of each long list. */
    template <typename Visit> __device__ void for_long(Visit visit) const {
        for (unsigned left = __ballot_sync(CS_WHOLE_WARP, count >= LONG_SUM); left; left &= left - 1) {
            const int lane = __ffs(left) - 1;
            visit(lane, (const int32_t *)from_lane((uintptr_t)rows, lane), from_lane(count, lane));
        }
    }
};

} // namespace kernels

#endif
