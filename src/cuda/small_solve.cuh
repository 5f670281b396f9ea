/* A team's triangular solves, for a few columns at once with a row to a thread, or in a block for many. */
#ifndef CS_CUDA_SMALL_SOLVE_CUH
#define CS_CUDA_SMALL_SOLVE_CUH

#include "cuda/small_factor.cuh"

namespace kernels {

template <typename Team> struct Solver {
    using T = typename Team::T;
    static constexpr int WIDTH = Team::WIDTH;
    const Team &team;
    const Stored<Team> lu;
    const int row = min(team.rank, team.n - 1);
    const T diagonal = lu(row, row);
    const T inverse = reciprocal(diagonal);

    /* Solves for `count` unknowns from `left` on, in the warp that holds them. `entry` gives this thread's
     * coefficient of each. */
    template <bool BACKWARD, int COLUMNS, typename Entry>
    __device__ void substitute(T (&x)[COLUMNS], T scale, int left, int count, T *known, Entry entry) const {
        T next = entry(BACKWARD ? count - 1 : 0);
#pragma unroll 4
        for (int step = 0; step < count; step++) {
            const int k = BACKWARD ? count - 1 - step : step;
            const T coefficient = next;
            next = entry(BACKWARD ? max(k - 1, 0) : min(k + 1, count - 1));
#pragma unroll
            for (int c = 0; c < COLUMNS; c++) {
                const T value = from_member<Team::LANES>(x[c] * scale, left + k);
                if (BACKWARD ? team.rank < left + k : team.rank > left + k)
                    x[c] = minus_product(x[c], coefficient, value);
            }
        }
        if (Team::IS_BLOCK && team.rank >= left && team.rank < left + count)
#pragma unroll
            for (int c = 0; c < COLUMNS; c++)
                known[(team.rank - left) * COLUMNS + c] = x[c] * scale;
    }

    template <bool BACKWARD, int COLUMNS> __device__ void sweep(T (&x)[COLUMNS], bool transposed) const {
        const bool unit = BACKWARD == transposed;
        const T scale = unit ? T{1} : inverse;
        if constexpr (!Team::IS_BLOCK) {
            const T *own = &lu(row, 0);
            substitute<BACKWARD>(x, scale, 0, team.n, nullptr,
                                 [&](int k) { return *(transposed ? &lu(k, row) : own + k); });
        } else {
            const T *own = team.panel + team.rank * Team::STRIDE;
            const int tiles = (team.n + WIDTH - 1) / WIDTH;
            for (int turn = 0; turn < tiles; turn++) {
                const int left = (BACKWARD ? tiles - 1 - turn : turn) * WIDTH,
                          count = min(team.n - left, WIDTH);
                const int owner = left / CS_WARP;
                const bool waits = BACKWARD ? team.warp < owner : team.warp > owner;
                T *known = team.known + turn % 2 * WIDTH * COLUMNS, sums[COLUMNS] = {};
                if (waits || team.warp == owner)
                    fetch_tile(team, lu, transposed, 0, left);
                if (team.warp == owner)
                    substitute<BACKWARD>(x, scale, left, count, known, [&](int k) { return own[k]; });
                team.sync();
                if (!waits)
                    continue;
#pragma unroll 4
                for (int k = 0; k < count; k++)
#pragma unroll
                    for (int c = 0; c < COLUMNS; c++)
                        sums[c] = minus_product(sums[c], own[k], known[k * COLUMNS + c]);
#pragma unroll
                for (int c = 0; c < COLUMNS; c++)
                    x[c] = x[c] + sums[c];
            }
            team.sync();
        }
        if (!unit)
#pragma unroll
            for (int c = 0; c < COLUMNS; c++)
                if constexpr (std::is_floating_point_v<T>)
                    x[c] /= diagonal;
                else
                    x[c] = x[c] * inverse;
    }

    /* Solves with LU or its transpose, in a row-major `x` whose columns are no more than the threads. */
    __device__ void solve_many(T *x, int leading, int cols, bool transposed) const {
        const int n = team.n;
#pragma unroll 1
        for (int backward = 0; backward < 2; backward++) {
#pragma unroll 1
            for (int first = 0; first < n; first += WIDTH) {
                fetch_tile(team, lu, transposed, first, first, backward);
                if (team.rank < WIDTH) {
                    T &pivot = team.panel[team.rank * (Team::STRIDE + 1)];
                    pivot = backward == transposed ? T{1} : reciprocal(pivot);
                }
                team.sync();
                Trailing<Team, false>{team, x + backward * (n - 1) * leading, backward ? -leading : leading,
                                      first, cols}
                    .update();
                team.sync();
            }
        }
    }

    /* Solves with LU, its transpose or its adjoint. The row exchanges are the caller's part. */
    template <int COLUMNS> __device__ void solve(T (&x)[COLUMNS], cs_trans trans) const {
        const auto mirror = [&] {
#pragma unroll
            for (int c = 0; c < COLUMNS; c++)
                x[c] = trans == CS_ADJOINT ? conjugate(x[c]) : x[c];
        };
        mirror();
        sweep<false>(x, trans != CS_NO_TRANSPOSE);
        sweep<true>(x, trans != CS_NO_TRANSPOSE);
        mirror();
    }
};

} // namespace kernels

#endif
