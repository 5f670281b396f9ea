/* Applying a block's panel to some columns of a row-major matrix: a triangular solve, and then an update.
 *
 * Products are summed apart, which rounds less. The entries that they are added to are asked for well ahead.
 */
#ifndef CS_CUDA_SMALL_UPDATE_CUH
#define CS_CUDA_SMALL_UPDATE_CUH

#include "cuda/small_team.cuh"
#include "cuda/tensor.cuh"

namespace kernels {

/* With FACTORING, those are the columns on the panel's right, whose rows are in the team's order. Otherwise
 * they are right-hand sides, and the panel has the reciprocals of its diagonal there. Rows count from the
 * panel's first. */
template <typename Team, bool FACTORING> struct Trailing {
    using T = typename Team::T;
    static constexpr int WIDTH = Team::WIDTH, COUNT = Piece<T>::COUNT;
    const Team &team;
    T *const corner;
    const int leading, first, cols;
    const int last = team.n - first - 1, own = min(team.rank, cols - 1);

    __device__ T &at(int row, int col) const {
        return corner[(FACTORING ? team.order[first + row] : first + row) * leading + col];
    }

    __device__ const Piece<T> *multipliers(int row) const {
        return (const Piece<T> *)(team.panel + (FACTORING ? team.holders[row] : row) * Team::STRIDE);
    }

    /* Solves for the first rows of this thread's column. Only a solve can have fewer than WIDTH. */
    __device__ void solve_column(T (&u)[WIDTH]) const {
#pragma unroll
        for (int k = 0; k < WIDTH; k++)
            u[k] = FACTORING || k <= last ? at(k, own) : T();
        __syncwarp(); /* or the compiler would put off each load until its row is due */
#pragma unroll
        for (int k = FACTORING; k < WIDTH; k++) {
            const Piece<T> *l = multipliers(k);
#pragma unroll
            for (int j = 0; j < k; j += COUNT) {
                const Piece<T> piece = l[j / COUNT];
#pragma unroll
                for (int i = 0; i < COUNT && j + i < k; i++)
                    u[k] = minus_product(u[k], piece.entries[i], u[j + i]);
            }
            if (!FACTORING)
                u[k] = u[k] * l[k / COUNT].entries[k % COUNT];
        }
        __syncwarp(); /* or it would keep the addresses in registers that it does not have */
        if (team.rank < cols)
#pragma unroll
            for (int k = FACTORING; k < WIDTH; k++)
                if (FACTORING || k <= last)
                    at(k, own) = u[k];
    }

    __device__ void update_column(const T (&u)[WIDTH]) const {
        constexpr int ROWS = WIDTH * sizeof(T) > 128 || Team::THREADS > 512 ? 4 : 8;
        T entries[ROWS];
        const auto fetch = [&](int top) {
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                entries[r] = at(min(top + r, last), team.rank);
        };
        fetch(WIDTH);
#pragma unroll 1
        for (int top = WIDTH; top <= last; top += ROWS) {
            T sums[ROWS] = {};
#pragma unroll
            for (int j = 0; j < WIDTH; j += COUNT)
#pragma unroll
                for (int r = 0; r < ROWS; r++) {
                    const Piece<T> piece = multipliers(min(top + r, last))[j / COUNT];
#pragma unroll
                    for (int i = 0; i < COUNT; i++)
                        sums[r] = minus_product(sums[r], piece.entries[i], u[j + i]);
                }
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                if (top + r <= last)
                    at(top + r, team.rank) = entries[r] + sums[r];
            fetch(top + ROWS);
        }
    }

    struct alignas(16) Pair {
        T entries[2];
    };

    /* The compiler would store the entries one by one. */
    __device__ static void store(Pair &to, Pair from) {
        double2 parts[sizeof from / sizeof(double2)], *target = (double2 *)&to;
        memcpy(parts, &from, sizeof from);
#pragma unroll
        for (const double2 &part : parts)
            __stwb(target++, part);
    }

    /* A warp takes a few columns at a time, the last of which may be padding. */
    __device__ void update_on_tensor_cores() const {
        constexpr int TILES = WIDTH * sizeof(T) > 128 ? COUNT : 1, STEPS = WIDTH / 4;
        const int group = team.lane / 4, member = team.lane % 4;
        for (int left = team.warp * 8 * TILES; left < cols; left += team.warps * 8 * TILES) {
            const auto pair = [&](int row, int tile) -> Pair & {
                return (Pair &)at(min(row + group, last), left + 8 * tile + 2 * member);
            };
            T u[STEPS][TILES];
            Pair pairs[2][2 * TILES];
            const auto fetch = [&](int turn, int top) {
#pragma unroll
                for (int i = 0; i < 2 * TILES; i++)
                    pairs[turn][i] = pair(top + 8 * (i % 2), i / 2);
            };
            const auto apply = [&](int turn, int top) {
                const T *l = (const T *)multipliers(min(top + group, last)) + member;
                const T *below = (const T *)multipliers(min(top + 8 + group, last)) + member;
                T sums[TILES][4] = {};
#pragma unroll
                for (int i = 0; i < STEPS * TILES; i++)
                    multiply_add(sums[i % TILES], l[i / TILES * 4], below[i / TILES * 4],
                                 u[i / TILES][i % TILES]);
#pragma unroll
                for (int i = 0; i < 2 * TILES; i++) {
                    const T *sum = sums[i / 2] + 2 * (i % 2), *old = pairs[turn][i].entries;
                    if (top + 8 * (i % 2) + group <= last)
                        store(pair(top + 8 * (i % 2), i / 2), {{old[0] + sum[0], old[1] + sum[1]}});
                }
                if (top + 32 <= last)
                    fetch(turn, top + 32);
            };
#pragma unroll
            for (int i = 0; i < STEPS * TILES; i++)
                u[i / TILES][i % TILES] = -at(i / TILES * 4 + member, left + i % TILES * 8 + group);
            fetch(0, WIDTH);
            fetch(1, WIDTH + 16);
#pragma unroll 1
            for (int top = WIDTH; top <= last; top += 32) {
                apply(0, top);
                if (top + 16 <= last)
                    apply(1, top + 16);
            }
        }
    }

    __device__ void update() const {
        constexpr bool on_tensor_cores = HAS_AMPERE && HAS_TENSOR_CORES<T>;
        if (team.warp * CS_WARP < cols) {
            T u[WIDTH];
            solve_column(u);
            if constexpr (!on_tensor_cores)
                if (team.rank < cols && last >= WIDTH)
                    update_column(u);
        }
        if constexpr (on_tensor_cores) {
            team.sync();
            if (last >= WIDTH)
                update_on_tensor_cores();
        }
    }
};

} // namespace kernels

#endif
