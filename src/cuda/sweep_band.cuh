/* What the sweeps' kernels share: a warp takes one band, and streams its squares of the factor.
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

/* A block of the factor, by columns. */
template <typename T> struct Square {
    const T *entries;
    int rows, cols;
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
    cs_vector vector; /* the lane's */
    Vector<T> solution;
    cs_band band;
    int height, width; /* its pivots, and the rows that it gives */

    __device__ static T as_applied(T entry) {
        return UPWARD ? conjugate(entry) : entry;
    }

    /* A negative row gives zero. */
    __device__ T peek_row(int row) const {
        return row >= 0 ? peek(solution.at(row)) : T{};
    }

    /* Fetches again until the first NEEDED have come. `place(k)` may use the whole warp. Each lane watches
     * only one value meanwhile, which leaves the multiprocessor to the warps that have work. */
    template <int NEEDED, int COUNT, typename Place>
    __device__ static void await_values(T (&got)[COUNT], Place place) {
        /* A warp that has looked so often is far from the front of the sweep, and sleeps between looks. */
        constexpr int EAGER_LOOKS = 8, SLEEP_NANOSECONDS = 100;
        for (;;) {
            bool waiting = false;
#pragma unroll
            for (int k = 0; k < NEEDED; k++)
                waiting |= is_pending(got[k]);
            if (!__any_sync(CS_WHOLE_WARP, waiting))
                return;
            const T *watched = nullptr;
#pragma unroll
            for (int k = 0; k < NEEDED; k++)
                if (const T *own = place(k); is_pending(got[k]))
                    watched = own;
            T seen = {};
            for (int looks = 0; __any_sync(CS_WHOLE_WARP, waiting); looks++) {
                if (looks > EAGER_LOOKS)
                    __nanosleep(SLEEP_NANOSECONDS);
                if (waiting)
                    waiting = is_pending(seen = peek(watched));
            }
#pragma unroll
            for (int k = 0; k < COUNT; k++)
                if (const T *own = place(k); is_pending(got[k]))
                    got[k] = own == watched ? seen : peek(own);
        }
    }

    template <int NEEDED, int COUNT, typename Row>
    __device__ void await_rows(T (&got)[COUNT], Row row) const {
        await_values<NEEDED>(got, [&](int k) { return solution.at(row(k)); });
    }

    template <int COUNT, typename Row> __device__ void receive(T (&got)[COUNT], Row row) const {
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            got[k] = peek_row(row(k));
        await_rows<COUNT>(got, row);
    }

    /* The rest go by lane. The column that pivoting has brought to it. */
    __device__ int old_column() const {
        return args.exchange.data && threadIdx.x < height
                   ? item_of<int32_t>(args.exchange, vector.item)[band.first_pivot + band.left + threadIdx.x]
                   : threadIdx.x;
    }

    __device__ int row_of(int col) const {
        return threadIdx.x < width ? cs_band_row(&band, args.tables.positions, band.left + col) : -1;
    }

    __device__ int index_in(const int32_t *indices, int col) const {
        const int position = band.first_pivot + band.left + col;
        return threadIdx.x >= height ? -1 : indices ? indices[position] : position;
    }

    __device__ bool is_dead() const {
        return threadIdx.x < height && cs_stack_factor(args.live, vector.item, row_of(threadIdx.x)) == 0;
    }

    __device__ const T *rows_of_factor(int top) const {
        return item_of<T>(args.factor, vector.item) + band.factor + cs_band_rows(band.cols, top);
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

    /* In the order in which their rows of the solution come. */
    __device__ Square<T> square(int number) const {
        const int lane = threadIdx.x;
        if (UPWARD) {
            const int top = number * CS_BAND, rows = min(band.pivots - top, CS_BAND);
            return {rows_of_factor(top) + cs_band_column(rows, band.left - top), rows, width,
                    lane < rows ? band.first_pivot + top + lane : -1};
        }
        const int first = (squares() - 1 - number) * CS_BAND, cols = min(beyond() - first, CS_BAND);
        return {triangle() + height * (height + 1) / 2 + (int64_t)first * height, height, cols,
                lane < cols ? position(first + lane) : -1};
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
