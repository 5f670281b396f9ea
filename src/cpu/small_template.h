/* The body of small.h, compiled once for each dtype by a file that defines REAL, IS_COMPLEX, DTYPE and LEAF.
 */
#include "cpu/lapack.h"
#include "cpu/scalar.h"
#include "cpu/small.h"

typedef struct {
    const cs_small_args *args;
    int64_t item, n;
    scalar *lu, *x; /* the matrix is column-major */
    int32_t *pivots;
    cs_report report;
} small_system;

INLINE cs_element widen(scalar a) {
    return cs_make_element(__real__ a, __imag__ a);
}

INLINE double magnitude(scalar a) {
    return cs_magnitude(DTYPE, widen(a));
}

/* The caller's entries may be unaligned. */
INLINE scalar read_entry(const char *from) {
    scalar entry;
    memcpy(&entry, from, sizeof entry);
    return entry;
}

INLINE cs_view factors_of(const small_system *own) {
    return cs_view_packed(own->lu, DTYPE, 1, own->n, own->n);
}

/* 0 if the entries are all finite, and otherwise NaN. */
INLINE double poison_of(const scalar *entries, int64_t count) {
    const REAL *parts = (const REAL *)entries;
    int bad = 0;
    for (int64_t i = 0; i < count * (1 + IS_COMPLEX); i++)
        bad |= parts[i] * 0 != 0;
    return bad ? NAN : 0;
}

/* Copies the matrix, and returns its 1-norm. */
INLINE double load(const small_system *own, double *restrict sums) {
    const cs_view a = cs_view_items(own->args->a, own->item, 1);
    const int64_t n = own->n;
    scalar *restrict lu = own->lu;
    memset(sums, 0, (size_t)n * sizeof *sums);
    for (int64_t row = 0; row < n; row++) {
        for (int64_t col = 0; col < n; col++) {
            const scalar entry = read_entry(cs_view_at(&a, 0, row, col));
            lu[row + col * n] = entry;
            sums[col] += magnitude(entry);
        }
    }
    double norm = 0;
    for (int64_t col = 0; col < n; col++)
        norm = cs_worse(norm, sums[col]);
    return norm;
}

INLINE void factor(const small_system *own) {
    const int64_t n = own->n;
    for (int64_t step = 0; step < n; step++) {
        scalar *l = own->lu + step * n;
        int64_t best = step;
        REAL largest = size_of(l[step]);
        for (int64_t row = step + 1; row < n; row++) {
            const REAL size = size_of(l[row]);
            best = size > largest ? row : best;
            largest = size > largest ? size : largest;
        }
        own->pivots[step] = (int32_t)best + 1;
        if (largest == 0)
            continue;
        for (int64_t col = 0; col < n; col++)
            swap(&own->lu[step + col * n], &own->lu[best + col * n]);
        const scalar inverse = reciprocal(l[step]);
        const bool inverts = size_of(inverse) * 0 == 0;
        for (int64_t row = step + 1; row < n; row++)
            l[row] = inverts ? times(l[row], inverse) : l[row] / l[step];
        for (scalar *u = l + n + step; u < own->lu + n * n; u += n)
            add_row(u + 1, l + step + 1, -*u, n - step - 1);
    }
}

INLINE double peak_of(const scalar *entries, int64_t count) {
    double peak = 0;
    for (int64_t i = 0; i < count; i++) {
        const double size = IS_COMPLEX ? magnitude(entries[i]) : size_of(entries[i]);
        peak = size > peak ? size : peak;
    }
    return peak;
}

INLINE void inspect(small_system *own) {
    const int64_t n = own->n;
    const bool orphan = own->args->standard.orphans, finite = poison_of(own->lu, n * n) == 0;
    double *value = own->report.value, *largest = &value[orphan ? CS_NORM : CS_PEAK];
    for (int64_t col = n - 1; col >= 0; col--) {
        const scalar *column = own->lu + col * n;
        const double peak = peak_of(column, col + 1) + (finite ? 0 : poison_of(column, orphan ? n : col + 1));
        const double pivot = magnitude(column[col]);
        *largest = cs_worse(*largest, peak);
        value[CS_PIVOT] = cs_worse(value[CS_PIVOT], cs_pivot_measure(DTYPE, pivot, peak));
        if (pivot == 0)
            value[CS_ZERO_PIVOT] = (double)(n - col);
    }
}

INLINE scalar quotient(scalar a, scalar b) {
    return IS_COMPLEX ? times(a, reciprocal(b)) : a / b;
}

INLINE scalar dot(const scalar *a, const scalar *x, int64_t count, bool conjugated) {
    scalar sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += times(conjugate_if(conjugated, a[i]), x[i]);
    return sum;
}

FUSED static void solve(const small_system *own, cs_trans trans) {
    const int64_t n = own->n;
    const bool adjoint = trans == CS_ADJOINT;
    const scalar *lu = own->lu;
    scalar *x = own->x;
    if (trans == CS_NO_TRANSPOSE) {
        for (int64_t k = 0; k < n; k++)
            swap(&x[k], &x[own->pivots[k] - 1]);
        for (int64_t k = 0; k < n; k++)
            add_row(x + k + 1, lu + k * n + k + 1, -x[k], n - k - 1);
        for (int64_t k = n - 1; k >= 0; k--) {
            x[k] = quotient(x[k], lu[k * n + k]);
            add_row(x, lu + k * n, -x[k], k);
        }
        return;
    }
    for (int64_t k = 0; k < n; k++)
        x[k] = quotient(x[k] - dot(lu + k * n, x, k, adjoint), conjugate_if(adjoint, lu[k * n + k]));
    for (int64_t k = n - 1; k >= 0; k--)
        x[k] -= dot(lu + k * n + k + 1, x + k + 1, n - k - 1, adjoint);
    for (int64_t k = n - 1; k >= 0; k--)
        swap(&x[k], &x[own->pivots[k] - 1]);
}

INLINE void test(small_system *own, const float *gaussian) {
    const cs_standard *standard = &own->args->standard;
    const int64_t n = own->n;
    double *value = own->report.value;
    const double scale = cs_test_scale(value[CS_NORM]);
    int64_t peak = 0;
    for (int turn = 0; turn < standard->tests; turn++) {
        const cs_report relative = turn == standard->screens ? cs_relative_report(&own->report) : own->report;
        if (turn > 0 && turn == standard->screens && !cs_fails_screen(standard, relative.value))
            return;
        const cs_test_vector kind = cs_test_of(standard, turn);
        for (int64_t row = 0; row < n; row++) {
            const cs_element entry = kind == CS_GAUSSIAN ? cs_make_element(gaussian[row], 0)
                                     : kind == CS_PEAK_UNIT
                                         ? cs_make_element(row == peak, 0)
                                         : cs_test_entry(kind, DTYPE, widen(own->x[row]), row, n);
            own->x[row] = narrow(cs_make_element(entry.re * scale, entry.im * scale));
        }
        solve(own, kind == CS_SIGNS ? CS_ADJOINT : CS_NO_TRANSPOSE);
        double sum = 0, largest = -1;
        for (int64_t row = 0; row < n; row++) {
            const double size = magnitude(own->x[row]);
            sum += size;
            peak = size > largest ? row : peak;
            largest = cs_worse(largest, size);
        }
        double *measure = &value[kind == CS_GAUSSIAN ? CS_PROBE : CS_ESTIMATE];
        *measure = cs_worse(*measure, kind == CS_SIGNS ? largest : sum);
    }
}

static bool has_even_lines(const cs_view *a, int64_t item) {
    double least = INFINITY, largest = 0;
    for (int64_t line = 0; line < a->rows; line++) {
        double row = 0, col = 0;
        for (int64_t k = 0; k < a->rows; k++) {
            row = fmax(row, magnitude(read_entry(cs_view_at(a, item, line, k))));
            col = fmax(col, magnitude(read_entry(cs_view_at(a, item, k, line))));
        }
        least = fmin(least, fmin(row, col));
        largest = fmax(largest, row);
    }
    return least >= largest / CS_EVEN_LINES;
}

INLINE void solve_sides(small_system *own) {
    const cs_small_args *args = own->args;
    for (int64_t col = 0; col < args->x.cols; col++) {
        for (int64_t row = 0; row < own->n; row++)
            own->x[row] = args->b.data ? read_entry(cs_view_at(&args->b, own->item, row, col))
                                       : make((REAL)(row == col), 0);
        own->report.value[CS_RHS_NORM] += poison_of(own->x, own->n);
        solve(own, args->trans);
        own->report.value[CS_SOLUTION] += poison_of(own->x, own->n);
        for (int64_t row = 0; row < own->n; row++)
            memcpy(cs_view_at(&args->x, own->item, row, col), &own->x[row], sizeof(scalar));
    }
}

INLINE void store_factors(const small_system *own) {
    const cs_small_args *args = own->args;
    if (args->lu.data)
        cs_view_copy(cs_view_items(args->lu, own->item, 1), factors_of(own));
    if (args->pivots && args->inspects)
        memcpy(args->pivots + own->item * own->n, own->pivots, (size_t)own->n * sizeof(int32_t));
    if (args->norms)
        args->norms[own->item] = own->report.value[CS_NORM];
    if (args->determinants.data) {
        const cs_determinant_args product = {.lu = factors_of(own), .pivots = own->pivots};
        cs_store_determinant(&args->determinants, own->item, cs_pivot_product(&product, 0, 0, 1));
    }
}

FUSED static bool serve(const cs_small_args *args, int64_t item, const float *gaussian, void *room) {
    const int64_t n = args->a.rows;
    scalar *matrix = room;
    double *sums = (double *)(matrix + n * (n + 1));
    small_system own = {args, item, n, matrix, matrix + n * n, (int32_t *)(sums + n), {{0}}};
    if (args->factored) {
        own.lu = (scalar *)cs_view_at(&args->a, item, 0, 0);
        for (int64_t k = 0; k < n; k++)
            own.pivots[k] = (int32_t)cs_clamp(args->pivots[item * n + k], 1, n);
    } else {
        const int order = (int)n;
        int info; /* `inspect` finds zero pivots */
        own.report.value[CS_NORM] = load(&own, sums);
        if (n <= CS_MOST_PLAIN_ORDER)
            factor(&own);
        else
            cs_lapack[DTYPE].getrf(&order, &order, own.lu, &order, own.pivots, &info);
    }
    if (args->inspects)
        inspect(&own);
    if (args->given_norms)
        own.report.value[CS_NORM] = args->given_norms[item];
    store_factors(&own);
    test(&own, gaussian);
    if (args->x.data)
        solve_sides(&own);
    cs_report relative = cs_relative_report(&own.report);
    if (cs_may_acquit(args, relative.value) && has_even_lines(&args->a, item))
        own.report.value[CS_PIVOT] = relative.value[CS_PIVOT] = 0;
    args->reports[item] = own.report;
    return cs_in_trouble(&args->standard, relative.value);
}

bool LEAF(const cs_small_args *args, int64_t item, const float *gaussian, void *room) {
    return serve(args, item, gaussian, room);
}
