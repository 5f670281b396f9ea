/* The arithmetic of householder_ops.h that the backends share. */
#ifndef CS_BACKEND_HOUSEHOLDER_MATH_H
#define CS_BACKEND_HOUSEHOLDER_MATH_H

#include "backend/householder_ops.h"
#include "backend/sums.h"

typedef struct {
    cs_doubled re, im;
} cs_doubled_entry;

/* Adds term number `k` of an entry of the product. */
CS_INLINE void cs_doubled_term(cs_dtype dtype, const cs_multiply_args *args, int64_t item, int64_t row,
                               int64_t col, int64_t k, cs_doubled_entry *total) {
    const cs_element a = cs_load(dtype, args->adjoint ? cs_view_at(&args->a, item, k, row)
                                                      : cs_view_at(&args->a, item, row, k));
    const cs_element b = cs_load(dtype, cs_view_at(&args->b, item, k, col));
    cs_doubled_add_product(&total->re, a.re, b.re);
    if (cs_dtype_is_complex(dtype)) {
        const double imaginary = args->adjoint ? -a.im : a.im;
        cs_doubled_add_product(&total->re, -imaginary, b.im);
        cs_doubled_add_product(&total->im, a.re, b.im);
        cs_doubled_add_product(&total->im, imaginary, b.re);
    }
}

/* The sum as one number, and what that leaves out. */
CS_INLINE cs_doubled cs_doubled_total(cs_doubled old, int sign, cs_doubled product) {
    cs_doubled_add(&old, sign * product.sum, sign * product.shed);
    cs_doubled rounded = {old.sum, 0};
    cs_doubled_add(&rounded, old.shed, 0);
    return rounded;
}

/* Brings a finished entry of the product into c. */
CS_INLINE void cs_doubled_store(cs_dtype dtype, const cs_multiply_args *args, int64_t item, int64_t row,
                                int64_t col, cs_doubled_entry product) {
    char *place = cs_view_at(&args->c, item, row, col);
    char *low = args->shed.data ? cs_view_at(&args->shed, item, row, col) : NULL;
    const cs_element c = cs_load(dtype, place), shed = low ? cs_load(dtype, low) : cs_make_element(0, 0);
    const cs_doubled_entry old = {{c.re, shed.re}, {c.im, shed.im}};
    const cs_doubled re = cs_doubled_total(old.re, args->sign, product.re);
    const cs_doubled im = cs_doubled_total(old.im, args->sign, product.im);
    cs_store(dtype, place, cs_make_element(re.sum, im.sum));
    if (low)
        cs_store(dtype, low, cs_make_element(re.shed, im.shed));
}

/* The squares of every `step`th entry of a column, from `first` on. */
CS_INLINE cs_squares cs_column_squares(const cs_column_norms_args *args, int64_t item, int64_t col,
                                       int64_t first, int64_t step) {
    const bool is_complex = cs_dtype_is_complex(args->x.dtype);
    cs_squares sum = {0, 0, 0};
    for (int64_t row = first; row < args->x.rows; row += step) {
        const double *entry = (const double *)cs_view_at(&args->x, item, row, col);
        const double weight =
            args->weights.data ? *(const double *)cs_view_at(&args->weights, item, row, 0) : 1;
        cs_squares_add(&sum, fabs(entry[0]) * weight);
        if (is_complex)
            cs_squares_add(&sum, fabs(entry[1]) * weight);
    }
    return sum;
}

CS_INLINE void cs_raise_column_norm(const cs_column_norms_args *args, int64_t item, int64_t col,
                                    cs_squares sum) {
    double *norm = (double *)cs_view_at(&args->norms, item, col, 0);
    cs_squares_add(&sum, *norm);
    *norm = cs_squares_root(sum);
}

CS_INLINE double cs_norm_at(const cs_view *norms, int64_t item, int64_t row) {
    return *(const double *)cs_view_at(norms, item, row, 0);
}

CS_INLINE bool cs_norm_in_range(double norm) {
    return norm == 0 || (cs_exponent_of(norm) >= -CS_FIT_RANGE && cs_exponent_of(norm) < CS_FIT_RANGE);
}

/* A singular R leaves NaN. */
CS_INLINE double cs_nan_to_infinity(double value) {
    return value == value ? value : HUGE_VAL;
}

CS_INLINE double cs_inverse_norm(const cs_view *solutions, int64_t item) {
    double sum = 0;
    for (int64_t row = solutions->rows - CS_PROBES; row < solutions->rows; row++)
        sum += cs_norm_at(solutions, item, row) * cs_norm_at(solutions, item, row);
    return sqrt(sum / CS_PROBES);
}

typedef struct {
    double squares; /* of the entries of M; NaN if anything is out of range */
    double error;
} cs_gauge_sums;

/* Over every `step`th column of M and of b, from `first` on. The error is what comes of changing each column
 * by eps times its norm (Björck, Numerical Methods for Least Squares Problems, 1996, section 1.4). */
CS_INLINE cs_gauge_sums cs_sum_gauges(const cs_gauge_args *args, int64_t item, int64_t first, int64_t step) {
    const double inverse = cs_inverse_norm(&args->solutions, item),
                 scaled_inverse = cs_inverse_norm(&args->scaled, item);
    cs_gauge_sums sums = {0, scaled_inverse};
    for (int64_t j = first; j < args->columns.rows; j += step) {
        const double norm = cs_norm_at(&args->columns, item, j);
        sums.squares += cs_norm_in_range(norm) ? norm * norm : NAN;
    }
    for (int64_t j = first; j < args->fitted.rows; j += step) {
        const double fitted = cs_norm_at(&args->fitted, item, j),
                     residual = cs_norm_at(&args->residuals, item, j);
        const double x = cs_norm_at(&args->solutions, item, j), scaled_x = cs_norm_at(&args->scaled, item, j);
        const double moved = scaled_x + fitted + residual * (1 + scaled_inverse);
        sums.squares += cs_norm_in_range(cs_worse(fitted, residual)) ? 0 : NAN;
        if (!args->shortest && moved != 0)
            sums.error = cs_worse(sums.error, moved * cs_worse(inverse / x, scaled_inverse / scaled_x));
    }
    return sums;
}

CS_INLINE void cs_store_gauges(const cs_gauge_args *args, int64_t item, cs_gauge_sums sums) {
    const double poison = sums.squares * 0, order = (double)args->columns.rows;
    const cs_fit_gauges gauges = {
        cs_nan_to_infinity(sqrt(sums.squares) * cs_inverse_norm(&args->solutions, item)) + poison,
        cs_nan_to_infinity(sqrt(order) * cs_inverse_norm(&args->scaled, item)) + poison,
        cs_nan_to_infinity(sums.error) + poison};
    args->gauges[item] = gauges;
}

#endif
