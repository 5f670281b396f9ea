/* A team's LU with partial pivoting.
 *
 * A panel is factored in registers, a row to a thread. No row ever moves: each only tracks the position that
 * LAPACK's exchanges would give it. */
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
    return {live ? (high & INT32_MAX) + CS_WARP : (unsigned)rank % CS_WARP, low, position, rank};
}

/* Factors the panel, which stands for `width` columns from row and column `first` on, and returns the
 * position in it of this thread's row, or -1. Each step shifts the rows one place left in their registers, so
 * the loop is not unrolled and stays in the instruction cache. */
template <typename Team> __device__ int factor_panel(const Team &team, int first, int width) {
    using T = typename Team::T;
    constexpr int WIDTH = Team::WIDTH, COUNT = Piece<T>::COUNT, RUN = WIDTH > 16 ? 8 : 4;
    const int rows = team.n - first, warps = (rows + CS_WARP - 1) / CS_WARP;
    const bool busy = !Team::IS_BLOCK || team.warp < warps;
    T *own = team.panel + team.rank * Team::STRIDE, entries[WIDTH];
    int position = team.rank < rows ? team.rank : -1;
#pragma unroll
    for (int j = 0; j < WIDTH; j++)
        entries[j] = own[j];
#pragma unroll 1
    for (int step = 0; step < width; step++) {
        const int live = width - step;
        auto *offers = team.offers + step % 2 * team.warps;
        const Claim claim = claim_of(entries[0], position >= step, position, team.rank);
        if (busy && is_best<Team::LANES>(claim)) {
            offers[team.warp].claim = claim;
#pragma unroll
            for (int run = 0; run < WIDTH; run += RUN) {
                if (run >= live)
                    break;
#pragma unroll
                for (int j = run; j < run + RUN; j += COUNT) {
                    Piece<T> piece;
                    memcpy(&piece, &entries[j], sizeof piece);
                    offers[team.warp].pieces[j / COUNT] = piece;
                }
            }
        }
        team.sync();
        if (!busy)
            continue;
        if (Team::IS_BLOCK && warps > 1) {
            const Claim rival = team.lane < warps ? offers[team.lane].claim : Claim{};
            offers += __ffs(__ballot_sync(CS_WHOLE_WARP, is_best<CS_WARP>(rival))) - 1;
        }
        const int chosen = offers->claim.position;
        const T *row = (const T *)offers->pieces, pivot = row[0];
        if (team.rank < live)
            team.panel[offers->claim.rank * Team::STRIDE + step + team.rank] = row[team.rank];
        if (team.rank == 0)
            team.pivots[first + step] = (short)(first + chosen);
        position = position == chosen ? step : position == step ? chosen : position;
        /* Under a zero pivot all entries are zero, and any divisor will do. */
        const T multiplier = Divisor<T>(pivot_size(pivot) == 0 ? T{1} : pivot).of(entries[0]);
        if (position > step)
            own[step] = multiplier;
#pragma unroll
        for (int run = 0; run < WIDTH; run += RUN) {
            if (run >= live)
                break;
#pragma unroll
            for (int j = run; j < run + RUN; j += COUNT) {
                const Piece<T> piece = offers->pieces[j / COUNT];
#pragma unroll
                for (int i = j == 0; i < COUNT; i++)
                    entries[j + i - 1] = minus_product(entries[j + i], multiplier, piece.entries[i]);
            }
        }
    }
    return position;
}

/* Fills this warp's rows of the panel from a matrix, or its transpose, from row `top` and column `left` on.
 * Rows and columns past the end repeat the last. */
template <typename Team>
__device__ void fetch_tile(const Team &team, const Stored<Team> &matrix, bool transposed, int top, int left) {
    constexpr int WIDTH = Team::WIDTH;
    const bool across = (llabs(matrix.col_step) < llabs(matrix.row_step)) != transposed;
    const int row = team.warp * CS_WARP + (across ? team.lane / WIDTH : team.lane);
    const int col = across ? team.lane % WIDTH : 0, down = across ? CS_WARP / WIDTH : 0, along = !across;
    __syncwarp();
    in_batches<Team::BATCH>(
        WIDTH,
        [&](int i) {
            const int r = min(top + row + i * down, team.n - 1), c = min(left + col + i * along, team.n - 1);
            return matrix(transposed ? c : r, transposed ? r : c);
        },
        [&](int i, auto entry) { team.panel[(row + i * down) * Team::STRIDE + col + i * along] = entry; });
    __syncwarp();
}

/* For a block, `matrix` is row-major, and otherwise it is the panel. */
template <typename Team> __device__ void factor(const Team &team, const Stored<Team> &matrix) {
    constexpr int WIDTH = Team::WIDTH;
    if constexpr (!Team::IS_BLOCK) {
        const int position = factor_panel(team, 0, team.n);
        if (position >= 0)
            team.order[position] = (short)team.rank;
        team.sync();
    } else {
        for (int first = 0; first < team.n; first += WIDTH) {
            const int rows = team.n - first, width = min(rows, WIDTH), top = team.warp * CS_WARP;
            if (top < rows)
                fetch_tile(team, matrix, false, first, first);
            const int position = factor_panel(team, first, width);
            const short stored = position >= 0 ? team.order[first + team.rank] : 0;
            team.sync();
            const int col = team.lane % WIDTH, end = col < width ? min(top + CS_WARP, rows) : 0;
#pragma unroll 4
            for (int row = top + team.lane / WIDTH; row < end; row += CS_WARP / WIDTH)
                matrix(first + row, first + col) = team.panel[row * Team::STRIDE + col];
            team.sync();
            if (position >= 0) {
                team.order[first + position] = stored;
                team.holders[position] = (short)team.rank;
            }
            team.sync();
            if (rows > WIDTH)
                Trailing<Team>{team, matrix.data + first + WIDTH, (int)matrix.row_step, first}.update();
            team.sync();
        }
    }
}

} // namespace kernels

#endif
