/* A team's LU with partial pivoting.
 *
 * A panel lies in shared memory, and is a few strips wide. A strip is factored in registers, a row to a
 * thread. No row ever moves: each only tracks the position that LAPACK's exchanges would give it. */
#ifndef CS_CUDA_SMALL_FACTOR_CUH
#define CS_CUDA_SMALL_FACTOR_CUH

#include "cuda/small_update.cuh"

namespace kernels {

/* A row that cannot be the pivot claims by its lane: below any other row, and in a tie with none. */
template <typename T> __device__ Claim claim_of(T entry, bool live, int position, int rank) {
    const auto size = pivot_size(entry);
    unsigned high, low = 0;
    if constexpr (sizeof size == 4) {
        high = __float_as_uint(size);
    } else {
        high = __double2hiint(size);
        low = __double2loint(size);
    }
    return {live ? (high & INT32_MAX) + CS_WARP : (unsigned)rank % CS_WARP, low, position};
}

/* One thread's share in factoring the panel, which stands for `width` columns from row and column `first` on.
 */
template <typename Team> struct SmallPanel {
    using T = typename Team::T;
    static constexpr int STRIP = Team::STRIP;
    static constexpr bool IS_BLOCK = Team::IS_BLOCK;
    const Team &team;
    const int first, width;
    const int rows = team.n - first, warps = (rows + CS_WARP - 1) / CS_WARP;
    const bool busy = !IS_BLOCK || team.warp < warps;
    T *const own = team.panel + team.rank * Team::STRIDE;
    int position = team.rank < rows ? team.rank : -1;

    /* Finds the pivot in column k of the strip. Returns its position, and its row from there on in `u`. A
     * block's warps each offer their best row, so that one barrier is enough. */
    __device__ int elect(const T (&entries)[STRIP], int k, int step, T (&u)[STRIP]) const {
        const Claim claim = claim_of(entries[k], position >= step, position, team.rank);
        if constexpr (IS_BLOCK) {
            auto *offers = team.offers + k % 2 * team.warps;
            if (busy && best_lanes<CS_WARP>(claim) >> team.lane & 1) {
                offers[team.warp].claim = claim;
                write_run<true>(offers[team.warp].entries, entries, k);
            }
            team.sync();
            if (!busy)
                return 0;
            if (warps > 1)
                offers += CS_WARP - 1 -
                          __clz(best_lanes<CS_WARP>(team.lane < warps ? offers[team.lane].claim : Claim{}));
            read_run<true>(u, offers->entries);
            return offers->claim.position;
        } else {
            const int best = CS_WARP - 1 - __clz(best_lanes<Team::LANES>(claim) & team.lanes());
#pragma unroll
            for (int j = k; j < STRIP; j++)
                u[j] = from_lane(entries[j], best);
            return from_lane(position, best);
        }
    }

    __device__ void factor_strip(T (&entries)[STRIP], int left) {
#pragma unroll
        for (int k = 0; k < STRIP; k++) {
            const int step = left + k;
            if (step >= width)
                break;
            T u[STRIP];
            const int chosen = elect(entries, k, step, u);
            if (!busy)
                continue;
            if (position == chosen)
                team.pivots[first + step] = (short)(first + chosen);
            position = position == chosen ? step : position == step ? chosen : position;
            /* Under a zero pivot all entries are zero, and any divisor will do. */
            const T quotient = Divisor<T>(pivot_size(u[k]) == 0 ? T{1} : u[k]).of(entries[k]);
            const T multiplier = position > step ? quotient : T();
            entries[k] = position > step ? quotient : entries[k];
#pragma unroll
            for (int j = k + 1; j < STRIP; j++)
                entries[j] = minus_product(entries[j], multiplier, u[j]);
        }
    }

    __device__ T *row_at(int place) const {
        return team.panel + team.holders[place] * Team::STRIDE;
    }

    /* Turns the strip's pivot rows, in one column on its right, into rows of U. */
    __device__ void solve_column(int left, int col) const {
        T x[STRIP];
#pragma unroll
        for (int k = 0; k < STRIP; k++) {
            T l[STRIP];
            read_run<IS_BLOCK>(l, row_at(left + k) + left);
            x[k] = row_at(left + k)[col];
#pragma unroll
            for (int j = 0; j < k; j++)
                x[k] = minus_product(x[k], l[j], x[j]);
        }
#pragma unroll
        for (int k = 1; k < STRIP; k++)
            row_at(left + k)[col] = x[k];
    }

    __device__ void update_row(const T (&l)[STRIP], int left) const {
        constexpr int RUN = sizeof(T) > 8 ? 4 : 8;
#pragma unroll 1
        for (int col = left + STRIP; col < width; col += RUN) {
            T entries[RUN], u[RUN];
            read_run<IS_BLOCK>(entries, own + col);
#pragma unroll
            for (int k = 0; k < STRIP; k++) {
                read_run<IS_BLOCK>(u, row_at(left + k) + col);
#pragma unroll
                for (int j = 0; j < RUN; j++)
                    entries[j] = minus_product(entries[j], l[k], u[j]);
            }
            write_run<IS_BLOCK>(own + col, entries);
        }
    }

    /* Also fills in the team's `holders`. */
    __device__ void factor() {
#pragma unroll 1
        for (int left = 0;; left += STRIP) {
            const bool is_last = STRIP == Team::WIDTH || left + STRIP >= width;
            T entries[STRIP];
            read_run<IS_BLOCK>(entries, own + left);
            const bool live = position >= left;
            factor_strip(entries, left);
            if (live)
                write_run<IS_BLOCK>(own + left, entries);
            if (position >= left && (is_last || position < left + STRIP))
                team.holders[position] = (short)team.rank;
            team.sync();
            if (is_last)
                return;
            if (left + STRIP + team.rank < width)
                solve_column(left, left + STRIP + team.rank);
            team.sync();
            if (position >= left + STRIP)
                update_row(entries, left);
        }
    }
};

/* Fills this warp's rows of the panel from a matrix or its transpose, from row `top` and column `left` on, as
 * far as it reaches. If `reversed`, rows and columns count from the last. */
template <typename Team>
__device__ void fetch_tile(const Team &team, const Stored<Team> &matrix, bool transposed, int top, int left,
                           bool reversed = false) {
    constexpr int WIDTH = Team::WIDTH, ROWS_AT_ONCE = CS_WARP / WIDTH;
    const int n = team.n, way = reversed ? -1 : 1, origin = reversed ? n - 1 : 0;
    /* The lanes lie along the matrix's own lines. */
    const bool across = (matrix.col_step == 1) != transposed;
    const int row = team.warp * CS_WARP + (across ? team.lane / WIDTH : team.lane),
              col = across ? team.lane % WIDTH : 0;
    const int rows = n - top - row, cols = n - left - col;
    const int count =
        min(rows, cols) <= 0 ? 0 : min(across ? (rows + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE : cols, WIDTH);
    const int r = origin + way * (top + row), c = origin + way * (left + col);
    const int stored_row = transposed ? c : r, stored_col = transposed ? r : c;
    const int step = across ? way * ROWS_AT_ONCE : way, gap = across ? ROWS_AT_ONCE * Team::STRIDE : 1;
    auto *to = team.panel + row * Team::STRIDE + col;
    __syncwarp();
    if (matrix.col_step == 1) {
        constexpr int RUN = 4;
        const auto *column = matrix.data + stored_col;
#pragma unroll 1
        for (int first = 0; first < count; first += RUN) {
            int offsets[RUN];
#pragma unroll
            for (int i = 0; i < RUN; i++)
                offsets[i] = matrix.order[stored_row + min(first + i, count - 1) * step] * matrix.row_step;
#pragma unroll
            for (int i = 0; i < RUN; i++, to += gap)
                if (first + i < count)
                    start_copy(to, column + offsets[i]);
        }
    } else if (count > 0) {
        const auto *from = &matrix(stored_row, stored_col);
#pragma unroll 4
        for (int i = 0; i < count; i++, from += step * matrix.col_step, to += gap)
            start_copy(to, from);
    }
    finish_copies();
}

/* For a block, `matrix` is row-major, and otherwise it is the panel. */
template <typename Team> __device__ void factor(const Team &team, const Stored<Team> &matrix) {
    constexpr int WIDTH = Team::WIDTH;
    if constexpr (!Team::IS_BLOCK) {
        SmallPanel<Team>{team, 0, team.n}.factor();
    } else {
        for (int first = 0; first < team.n; first += WIDTH) {
            const int rows = team.n - first, width = min(rows, WIDTH), top = team.warp * CS_WARP;
            if (top < rows)
                fetch_tile(team, matrix, false, first, first);
            SmallPanel<Team>{team, first, width}.factor();
            const short stored = team.rank < rows ? team.order[first + team.holders[team.rank]] : 0;
            const int col = team.lane % WIDTH, end = col < width ? min(top + CS_WARP, rows) : 0;
#pragma unroll 4
            for (int row = top + team.lane / WIDTH; row < end; row += CS_WARP / WIDTH)
                matrix(first + row, first + col) = team.panel[row * Team::STRIDE + col];
            team.sync();
            if (team.rank < rows)
                team.order[first + team.rank] = stored;
            team.sync();
            if (rows > WIDTH)
                Trailing<Team, true>{team, matrix.data + first + WIDTH, matrix.row_step, first, rows - WIDTH}
                    .update();
            team.sync();
        }
    }
}

} // namespace kernels

#endif
