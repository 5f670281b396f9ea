/* All that a team does for one item of a cs_small_args, and the kernel that does it for a stack. */
#ifndef CS_CUDA_SMALL_SYSTEM_CUH
#define CS_CUDA_SMALL_SYSTEM_CUH

#include "backend/blocked_ops.h"
#include "backend/small_ops.h"
#include "cuda/small_solve.cuh"

namespace kernels {

template <typename Real> __device__ double magnitude(Real value) {
    return cs_magnitude(DTYPE<Real>, widen(value));
}

/* A call, since its rare case is long. */
template <typename Real> __device__ __noinline__ double magnitude(Complex<Real> value) {
    return cs_magnitude(DTYPE<Complex<Real>>, widen(value));
}

template <typename T> __device__ bool is_finite(T value) {
    return pivot_size(value * decltype(pivot_size(value))(0)) == 0;
}

/* The leading dimension of a block's row-major copy of a matrix. */
__host__ __device__ inline int64_t padded_order(int64_t n) {
    return (n + 15) / 16 * 16;
}

template <typename Team> struct System {
    using T = typename Team::T;
    const cs_small_args &args;
    const Team &team;
    const int64_t item;
    const bool writes; /* false for a team past the end of the stack, which repeats the last item */

    /* Threads past the end repeat the last row or column, and store nothing. */
    const int n = team.n, own = min(team.rank, n - 1);
    const bool inside = team.rank < n, stores = inside && writes;
    Stored<Team> lu = {};
    cs_report report = {};
    int source = 0; /* the row of A that the pivots bring to this thread's */
    bool bad_b = false, bad_x = false;

    __device__ T &at(const cs_view &view, int row, int64_t col) const {
        return *(T *)cs_view_at(&view, item, row, col);
    }

    /* The block's part in one of the copies that the workspace holds. */
    __device__ T *room(int copy) const {
        return (T *)args.workspace + (copy * gridDim.x + blockIdx.x) * padded_order(n) * n;
    }

    /* Leaves the matrix, or its given factors, in `lu`. Returns the 1-norm of this thread's column of the
     * matrix. */
    __device__ double load() {
        const cs_view &a = args.a;
        double sum = 0;
        team.order[team.rank] = (short)team.rank;
        if constexpr (Team::IS_BLOCK) {
            const int leading = (int)padded_order(n);
            lu = {&at(a, 0, 0), 1, n, team.order};
            if (!args.factored) {
                T *copy = room(0);
                const char *column = cs_view_at(&a, item, 0, own);
                lu = {copy, leading, 1, team.order};
                in_batches<Team::BATCH>(
                    inside ? n : 0, [&](unsigned row) { return *(const T *)(column + row * a.row_stride); },
                    [&](unsigned row, T entry, bool counts) {
                        copy[row * leading + own] = entry;
                        sum += magnitude(counts ? entry : T());
                    });
            }
            team.sync();
        } else {
            lu = {team.panel, Team::STRIDE, 1, team.order};
            const bool across = llabs(a.col_stride) <= llabs(a.row_stride);
            const char *from = cs_view_at(&a, item, across ? 0 : own, across ? own : 0);
            const int64_t stride = across ? a.row_stride : a.col_stride;
            T *to = team.panel + team.rank * (across ? 1 : Team::STRIDE);
#pragma unroll 4
            for (int i = 0; i < n; i++, from += stride, to += across ? Team::STRIDE : 1)
                start_copy(to, (const T *)from);
            finish_copies();
#pragma unroll 4
            for (int row = 0; row < (args.factored ? 0 : n); row++)
                sum += magnitude(team.panel[row * Team::STRIDE + own]);
        }
        return sum;
    }

    __device__ void take_pivots() {
        int32_t *given = args.pivots + item * n + own;
        if (inside) {
            const int32_t pivot = min(max(*given, 1), n);
            team.pivots[own] = (short)(pivot - 1);
            if (args.inspects && stores)
                *given = pivot;
        }
        team.sync();
        source = own;
        for (int step = n - 1; step >= 0; step--)
            source = cs_exchanged(source, step, team.pivots[step]);
    }

    __device__ void inspect(double column_norm) {
        struct Measures {
            double norm, peak, pivot, zeros;
        };
        const bool orphan = args.standard.orphans;
        double peak = 0;
        in_batches<Team::BATCH>(
            own + 1, [&](unsigned row) { return lu(row, own); },
            [&](unsigned, T entry, bool) { peak = cs_worse(peak, magnitude(entry)); });
#pragma unroll 1
        for (int row = own + 1; orphan && row < n; row++)
            peak = is_finite(lu(row, own)) ? peak : NAN;
        const double pivot = magnitude(lu(own, own));
        const Measures worst =
            team.reduce(Measures{orphan ? peak : column_norm, orphan ? 0 : peak,
                                 cs_pivot_measure(DTYPE<T>, pivot, peak), pivot == 0 ? (double)(n - own) : 0},
                        [](Measures a, Measures b) {
                            return Measures{cs_worse(a.norm, b.norm), cs_worse(a.peak, b.peak),
                                            cs_worse(a.pivot, b.pivot), fmax(a.zeros, b.zeros)};
                        });
        report.value[CS_NORM] = worst.norm;
        report.value[CS_PEAK] = worst.peak;
        report.value[CS_PIVOT] = worst.pivot;
        report.value[CS_ZERO_PIVOT] = worst.zeros;
    }

    __device__ void store_factors() const {
        if (args.lu.data && stores)
            in_batches<Team::BATCH>(
                n, [&](unsigned col) { return lu(own, col); },
                [&](unsigned col, T entry, bool) { at(args.lu, own, col) = entry; });
        if (args.pivots && !args.factored && stores)
            args.pivots[item * n + own] = team.pivots[own] + 1;
        if (args.norms && stores && own == 0)
            args.norms[item] = report.value[CS_NORM];
    }

    __device__ void store_determinant() const {
        const T pivot = team.pivots[own] == own ? lu(own, own) : -lu(own, own);
        const cs_product product =
            team.reduce(cs_product_of(widen(inside ? pivot : T{1})),
                        [](cs_product a, cs_product b) { return cs_product_times(a, b); });
        if (stores && own == 0)
            cs_store_determinant(&args.determinants, item, product);
    }

    __device__ T side(int row, int64_t col) const {
        return args.b.data ? at(args.b, row, col) : row == col ? T{1} : T();
    }

    /* A solve with A takes its rows as the pivots have ordered them, and one with its transpose gives them
     * so. */
    __device__ T own_side(int col) {
        const T entry = stores ? side(args.trans == CS_NO_TRANSPOSE ? source : own, col) : T();
        bad_b |= !is_finite(entry);
        return entry;
    }

    __device__ void store_solution(int col, T entry) {
        if (!stores)
            return;
        at(args.x, args.trans == CS_NO_TRANSPOSE ? own : source, col) = entry;
        bad_x |= !is_finite(entry);
    }

    /* Makes the solves that test the conditioning. The first takes a column of B along if `carries`. */
    __device__ void test(const Solver<Team> &solver, bool carries) {
        struct Size {
            double value;
            int64_t row;
        };
        const cs_standard &standard = args.standard;
        const double scale = cs_test_scale(report.value[CS_NORM]);
        T x[2] = {T(), carries ? own_side(0) : T()};
        int peak = 0;
        bool counts = true;
#pragma unroll 1
        for (int turn = 0; turn < standard.tests; turn++) {
            if (turn > 0 && turn == standard.screens) {
                counts = cs_fails_screen(&standard, cs_relative_report(&report).value);
                if (!team.any_in_step(counts))
                    break;
            }
            const cs_test_vector kind = cs_test_of(&standard, turn);
            const bool adjoint = kind == CS_SIGNS;
            const cs_element entry = kind == CS_PEAK_UNIT
                                         ? cs_make_element(source == peak, 0)
                                         : cs_test_entry(kind, DTYPE<T>, widen(x[0]), source, n);
            x[0] = narrow<T>(cs_make_element(entry.re * scale, entry.im * scale));
            solver.solve(x, adjoint ? CS_ADJOINT : CS_NO_TRANSPOSE);
            if (carries && turn == 0)
                store_solution(0, x[1]);
            /* The 1-norm or, after an adjoint solve, the first largest entry. */
            const Size size = team.reduce(Size{inside ? magnitude(x[0]) : 0, source}, [&](Size a, Size b) {
                const bool keeps = a.value > b.value || (a.value == b.value && a.row < b.row);
                return Size{adjoint ? cs_worse(a.value, b.value) : a.value + b.value, keeps ? a.row : b.row};
            });
            peak = (int)size.row;
            if (kind == CS_GAUSSIAN)
                report.value[CS_PROBE] = size.value;
            else if (counts)
                report.value[CS_ESTIMATE] = cs_worse(report.value[CS_ESTIMATE], size.value);
        }
    }

    /* A block takes many columns of B a thread to each, as many at once as the matrix has. */
    __device__ void solve_many(const Solver<Team> &solver) {
        const bool transposed = args.trans != CS_NO_TRANSPOSE;
        const auto mirrored = [&](T entry) { return args.trans == CS_ADJOINT ? conjugate(entry) : entry; };
        const int leading = (int)padded_order(n);
        T *x = room(!args.factored);
        short *sources = team.holders;
        sources[team.rank] = (short)source;
        team.sync();
        for (int64_t left = 0; left < args.x.cols; left += leading) {
            const int cols = (int)cs_min(args.x.cols - left, leading), rows = team.rank < cols ? n : 0;
            const int64_t col = left + team.rank;
            in_batches<Team::BATCH>(
                rows, [&](unsigned row) { return side(transposed ? (int)row : sources[row], col); },
                [&](unsigned row, T entry, bool) {
                    bad_b |= !is_finite(entry);
                    x[row * leading + team.rank] = mirrored(entry);
                });
            solver.solve_many(x, leading, cols, transposed);
            in_batches<Team::BATCH>(
                rows, [&](unsigned row) { return x[row * leading + team.rank]; },
                [&](unsigned row, T entry, bool) {
                    bad_x |= !is_finite(entry);
                    at(args.x, transposed ? sources[row] : row, col) = mirrored(entry);
                });
        }
    }

    __device__ void solve_few(const Solver<Team> &solver, int first) {
        constexpr int COLUMNS = Team::MOST_COLUMNS;
        const int cols = (int)args.x.cols;
#pragma unroll 1
        for (int left = first; left < cols; left += COLUMNS) {
            T x[COLUMNS];
#pragma unroll
            for (int c = 0; c < COLUMNS; c++)
                x[c] = left + c < cols ? own_side(left + c) : T();
            solver.solve(x, args.trans);
#pragma unroll
            for (int c = 0; c < COLUMNS; c++)
                if (left + c < cols)
                    store_solution(left + c, x[c]);
        }
    }

    __device__ bool has_even_lines() const {
        struct Range {
            double least, largest;
        };
        double row = 0, col = 0;
#pragma unroll 1
        for (int k = 0; k < n; k++) {
            row = fmax(row, magnitude(at(args.a, own, k)));
            col = fmax(col, magnitude(at(args.a, k, own)));
        }
        const Range range = team.reduce(Range{fmin(row, col), row}, [](Range a, Range b) {
            return Range{fmin(a.least, b.least), fmax(a.largest, b.largest)};
        });
        return range.least >= range.largest / CS_EVEN_LINES;
    }

    /* Stores the report as far as it concerns the matrix, and says whether that is in trouble. */
    __device__ bool judge() {
        cs_report relative = cs_relative_report(&report);
        const bool suspect = cs_may_acquit(&args, relative.value);
        if (team.any_in_step(suspect) && has_even_lines() && suspect)
            report.value[CS_PIVOT] = relative.value[CS_PIVOT] = 0;
        if (writes && team.rank == 0)
            args.reports[item] = report;
        return cs_in_trouble(&args.standard, relative.value);
    }

    __device__ void serve() {
        const double column_norm = load();
        if (args.factored) {
            take_pivots();
        } else {
            factor(team, lu);
            source = team.order[own];
        }
        if (args.inspects)
            inspect(column_norm);
        if (args.given_norms)
            report.value[CS_NORM] = args.given_norms[item];
        store_factors();
        if (args.determinants.data)
            store_determinant();

        const Solver<Team> solver = {team, lu};
        const bool many = Team::IS_BLOCK && args.x.cols > CS_FEW_SMALL_COLUMNS;
        const bool carries = !many && args.standard.tests > 0 && args.x.cols % Team::MOST_COLUMNS == 1 &&
                             args.trans == CS_NO_TRANSPOSE;
        test(solver, carries);
        const bool trouble = judge();
        if (!many)
            solve_few(solver, carries);
        else if constexpr (Team::IS_BLOCK)
            solve_many(solver);
        bad_b = team.any(bad_b);
        bad_x = team.any(bad_x);
        if (writes && team.rank == 0 && (trouble || bad_b || bad_x)) {
            args.reports[item].value[CS_RHS_NORM] = bad_b ? NAN : 0;
            args.reports[item].value[CS_SOLUTION] = bad_x ? NAN : 0;
            args.alarm[item / cs_alarm_items(args.a.count)] = true;
        }
    }
};

template <typename Team>
__global__ void __launch_bounds__(Team::THREADS, Team::CROWD / Team::THREADS)
    small_kernel(const __grid_constant__ cs_small_args args) {
    extern __shared__ __align__(16) char small_memory[];
    const Team team((int)args.a.rows, small_memory);
    const int64_t count = args.a.count;
    if constexpr (Team::IS_BLOCK) {
        for (int64_t item = blockIdx.x; item < count; item += gridDim.x) {
            System<Team>{args, team, item, true}.serve();
            team.sync();
        }
    } else {
        const int64_t thread = cs_thread_index(), item = thread / Team::LANES;
        if (thread / CS_WARP * (CS_WARP / Team::LANES) < count)
            System<Team>{args, team, cs_min(item, count - 1), item < count}.serve();
    }
}

} // namespace kernels

#endif
