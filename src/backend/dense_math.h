/* The scalar formulas of the dense operations, shared by the backends so that they mean the same. */
#ifndef CS_BACKEND_DENSE_MATH_H
#define CS_BACKEND_DENSE_MATH_H

#include "backend/dense_ops.h"
#include "backend/element.h"

/* Test vectors shrink with a small matrix, so that its solutions overflow only if it is singular. */
CS_INLINE double cs_test_scale(double norm) {
    return norm > 0 && norm < 1 ? norm : 1;
}

/* A measure in the units in which it is judged: the peak as growth, the pivot as a spread, and the test
 * solutions as condition numbers. */
CS_INLINE double cs_relative_measure(const cs_report *report, int measure) {
    const double norm = report->value[CS_NORM], value = report->value[measure];
    if (measure == CS_PEAK)
        return value == 0 ? 0 : value / norm;
    if (measure == CS_PIVOT && value * 0 == 0)
        return value * (report->value[CS_PEAK] > 0 ? report->value[CS_PEAK] : norm);
    if (measure == CS_PROBE || measure == CS_ESTIMATE)
        return value == 0 ? 0 : value * (norm / cs_test_scale(norm));
    return value;
}

/* What a column of U raises CS_PIVOT to. Near the ends of the range getrf and getrs go wrong quietly:
 * OpenBLAS leaves the column of a subnormal pivot undivided, and the reciprocal of a huge complex one comes
 * out as 0. */
CS_INLINE double cs_pivot_measure(cs_dtype dtype, double pivot, double peak) {
    const bool single = cs_dtype_is_single(dtype);
    if (!(peak < (single ? 0x1p124 : 0x1p1020)) || (pivot > 0 && pivot < (single ? 0x1p-120 : 0x1p-1016)))
        return INFINITY;
    return pivot > 0 ? 1 / pivot : 0;
}

/* A fixed standard normal sequence: Box and Muller's transform of a multiplicative hash of the index. */
CS_INLINE double cs_gaussian(int64_t index) {
    uint64_t bits = (uint64_t)index + 12;
    for (int round = 0; round < 3; round++) {
        bits *= 0x9E3779B97F4A7C15u;
        bits ^= bits >> 29;
    }
    const float radius = (float)((bits >> 40) + 1) * 0x1p-24f, turn = (float)(bits & 0xFFFFFFu) * 0x1p-24f;
#ifdef __CUDA_ARCH__
    return sqrtf(2 * fabsf(__logf(radius))) * __cosf(6.2831853f * turn);
#else
    return sqrtf(-2 * logf(radius)) * cosf(6.2831853f * turn);
#endif
}

/* Entry `row` of a test vector of length n, before scaling. `old` is the entry that it replaces. The
 * estimator's vectors are those of Higham, ACM TOMS 14(4), 1988. */
CS_INLINE cs_element cs_test_entry(cs_test_vector kind, cs_dtype dtype, cs_element old, int64_t row,
                                   int64_t n) {
    if (kind == CS_GAUSSIAN)
        return cs_make_element(cs_gaussian(row), 0);
    if (kind == CS_UNIFORM)
        return cs_make_element(1 / (double)n, 0);
    if (kind == CS_ALTERNATING) {
        const double size = (1 + (double)row / (double)cs_max(n - 1, 1)) / (1.5 * (double)n);
        return cs_make_element(row % 2 ? -size : size, 0);
    }
    const double size = cs_magnitude(dtype, old);
    return size > 0 ? cs_make_element(old.re / size, old.im / size) : cs_make_element(1, 0);
}

/* Applies cs_restrict_args to one entry. It reads only entries that stay as they are. */
CS_INLINE void cs_restrict_entry(const cs_restrict_args *args, int64_t item, int64_t row, int64_t col) {
    const cs_view *a = &args->a;
    const bool kept = row - col <= args->below && col - row <= args->above;
    if (kept && (row != col || args->mirror != CS_ADJOINT))
        return;
    cs_element value = cs_make_element(0, 0);
    if (args->mirror != CS_NO_TRANSPOSE)
        value = cs_load(a->dtype, cs_view_at(a, item, col, row));
    if (args->mirror == CS_ADJOINT)
        value.im = row == col ? 0 : -value.im;
    cs_store(a->dtype, cs_view_at(a, item, row, col), value);
}

/* A product held as a fraction and a power of two, which neither overflows nor underflows. */
typedef struct {
    cs_element fraction;
    int64_t exponent;
} cs_product;

CS_INLINE cs_product cs_product_of(cs_element value) {
    int exponent = 0;
    const double size = fmax(fabs(value.re), fabs(value.im));
    if (size > 0 && size * 0 == 0)
        exponent = ilogb(size);
    const cs_product product = {{ldexp(value.re, -exponent), ldexp(value.im, -exponent)}, exponent};
    return product;
}

CS_INLINE cs_product cs_product_times(cs_product a, cs_product b) {
    const cs_element x = a.fraction, y = b.fraction;
    cs_product product = cs_product_of(cs_make_element(x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re));
    product.exponent += a.exponent + b.exponent;
    return product;
}

/* The share of the determinant that pivots first, first + step, ... of one item make. */
CS_INLINE cs_product cs_pivot_product(const cs_determinant_args *args, int64_t item, int64_t first,
                                      int64_t step) {
    const cs_view *lu = &args->lu;
    cs_product product = cs_product_of(cs_make_element(1, 0));
    for (int64_t i = first; i < lu->rows; i += step) {
        cs_element pivot = cs_load(lu->dtype, cs_view_at(lu, item, i, i));
        if (args->pivots[item * lu->rows + i] != i + 1)
            pivot = cs_make_element(-pivot.re, -pivot.im);
        product = cs_product_times(product, cs_product_of(pivot));
    }
    return product;
}

CS_INLINE void cs_store_determinant(const cs_view *out, int64_t item, cs_product product) {
    /* Adding zero turns a negative zero into zero. */
    const cs_element fraction = cs_make_element(product.fraction.re + 0.0, product.fraction.im + 0.0);
    if (out->rows == 1) {
        const int exponent = (int)cs_clamp(product.exponent, -4096, 4096);
        cs_store(out->dtype, cs_view_at(out, item, 0, 0),
                 cs_make_element(ldexp(fraction.re, exponent), ldexp(fraction.im, exponent)));
        return;
    }
    const double size = hypot(fraction.re, fraction.im), divisor = size == 0 ? 1 : size;
    cs_store(out->dtype, cs_view_at(out, item, 0, 0),
             cs_make_element(fraction.re / divisor, fraction.im / divisor));
    cs_store(out->dtype, cs_view_at(out, item, 1, 0),
             cs_make_element(log(size) + (double)product.exponent * 0.6931471805599453, 0));
}

#endif
