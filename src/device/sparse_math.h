/* The arithmetic of the sparse operations that is the same on every backend. */
#ifndef CS_DEVICE_SPARSE_MATH_H
#define CS_DEVICE_SPARSE_MATH_H

#include "device/element.h"
#include "device/sparse_ops.h"

CS_INLINE int32_t cs_tile_row(const cs_tile *tile, int32_t i) {
    const int32_t below = i - tile->width;
    return below < 0 ? tile->head + i : tile->body + below / CS_PANEL * tile->stride + below % CS_PANEL;
}

/* The rows that have a diagonal: those of R, then those for the parent. */
CS_INLINE int32_t cs_front_rank(const cs_front *front) {
    return front->rows < front->cols ? front->rows : front->cols;
}

/* Entry (row, col) of a front's part of R lies at this offset plus col. */
CS_INLINE int64_t cs_front_r_row(const cs_front *front, int64_t row) {
    return front->r + row * front->cols - row * (row + 1) / 2;
}

/* I - tau v vᴴ, whose adjoint takes (alpha, x) to (beta, 0), with v = (1, scale * x). */
typedef struct {
    cs_element beta, tau, scale;
    double norm;
    bool dead;
} cs_reflector;

/* `squares` is the squared norm of x. Columns are scaled to about 1, so an x whose squares are close to
 * underflow is far below the rounding error, and counts as zero. */
CS_INLINE cs_reflector cs_make_reflector(cs_dtype dtype, cs_element alpha, double squares, double tol) {
    const bool is_complex = cs_dtype_is_complex(dtype);
    const cs_element zero = cs_make_element(0, 0);
    const double norm = sqrt(alpha.re * alpha.re + (is_complex ? alpha.im * alpha.im + squares : squares));
    cs_reflector h = {alpha, zero, zero, norm, norm <= tol};
    if (h.dead)
        h.beta = cs_make_element(1, 0);
    if (h.dead || squares < (cs_dtype_is_single(dtype) ? 0x1p-90 : 0x1p-900))
        return h;
    const double beta = -copysign(norm, alpha.re), gap = alpha.re - beta;
    h.beta = cs_make_element(beta, 0);
    /* Every column waits for this, so the real case makes do with one division. */
    const double inverse = 1 / (is_complex ? gap * gap + alpha.im * alpha.im : gap * beta);
    const double over_beta = is_complex ? 1 / beta : inverse * gap;
    h.tau = cs_make_element(-gap * over_beta, is_complex ? -alpha.im * over_beta : 0);
    h.scale =
        is_complex ? cs_make_element(gap * inverse, -alpha.im * inverse) : cs_make_element(inverse * beta, 0);
    return h;
}

/* Running sums over magnitudes. Squares go into three ranges so that none overflows or underflows (Blue, TOMS
 * 4(1), 1978). A residual keeps its real part in `sum`, its imaginary part in `middle`, and the size of its
 * terms in `huge`. */
typedef struct {
    double sum, peak, tiny, middle, huge;
} cs_tally;

CS_INLINE cs_tally cs_empty_tally(void) {
    const cs_tally tally = {0, 0, 0, 0, 0};
    return tally;
}

CS_INLINE void cs_tally_add(cs_tally *tally, double size) {
    tally->sum += size;
    tally->peak = size > tally->peak ? size : tally->peak;
    if (size > 0x1p450)
        tally->huge += (size * 0x1p-600) * (size * 0x1p-600);
    else if (size < 0x1p-450)
        tally->tiny += (size * 0x1p600) * (size * 0x1p600);
    else
        tally->middle += size * size;
}

CS_INLINE void cs_tally_join(cs_tally *tally, cs_tally other) {
    tally->sum += other.sum;
    tally->peak = other.peak > tally->peak ? other.peak : tally->peak;
    tally->tiny += other.tiny;
    tally->middle += other.middle;
    tally->huge += other.huge;
}

CS_INLINE cs_norm cs_tally_norm(cs_tally tally) {
    cs_norm norm = {sqrt(tally.middle), tally.sum != tally.sum ? tally.sum : tally.peak};
    if (tally.huge > 0 || tally.tiny > 0)
        norm.two = hypot(hypot(sqrt(tally.huge) * 0x1p600, norm.two), sqrt(tally.tiny) * 0x1p-600);
    if (norm.peak != norm.peak)
        norm.two = norm.peak;
    return norm;
}

CS_INLINE char *cs_stack_at(cs_stack stack, cs_dtype dtype, int64_t item, int64_t index) {
    return (char *)stack.data + (item * stack.stride + index) * cs_dtype_size(dtype);
}

CS_INLINE double *cs_stack_double(cs_stack stack, int64_t item, int64_t index) {
    return (double *)stack.data + item * stack.stride + index;
}

CS_INLINE double cs_stack_factor(cs_stack stack, int64_t item, int64_t index) {
    return stack.data ? *cs_stack_double(stack, item, index) : 1;
}

CS_INLINE double cs_rough_size(cs_dtype dtype, cs_element value) {
    return cs_dtype_is_complex(dtype) ? fabs(value.re) + fabs(value.im) : fabs(value.re);
}

/* Takes in one entry of a line. `dtype` and `task` repeat the record's so that callers can make them
 * constant. */
CS_INLINE void cs_line_visit(const cs_line_args *args, cs_dtype dtype, cs_line_task task, int64_t item,
                             int64_t vector, int64_t line, int64_t entry, cs_tally *tally) {
    const int64_t source = args->lines.source ? args->lines.source[entry] : entry;
    const int32_t index = args->lines.index[entry];
    cs_element a = cs_load(dtype, cs_stack_at(args->values, dtype, item, source));
    if (task == CS_LINE_RESIDUAL) {
        const cs_element x = cs_load(dtype, cs_stack_at(args->across, dtype, vector, index));
        tally->sum += a.re * x.re;
        tally->huge += cs_rough_size(dtype, a) * cs_rough_size(dtype, x);
        if (cs_dtype_is_complex(dtype)) {
            a.im = args->conjugate ? -a.im : a.im;
            tally->sum -= a.im * x.im;
            tally->middle += a.re * x.im + a.im * x.re;
        }
        return;
    }
    const double across = cs_stack_factor(args->across, item, index);
    if (task == CS_LINE_SCALE) {
        const double along = cs_stack_factor(args->along, item, line);
        cs_store(dtype, cs_stack_at(args->out, dtype, item, source),
                 cs_make_element(a.re * along * across, a.im * along * across));
    } else {
        cs_tally_add(tally, cs_magnitude(dtype, cs_make_element(a.re * across, a.im * across)));
    }
}

CS_INLINE double cs_balance(double norm, bool to_power) {
    if (norm == 0)
        return 1;
    norm = norm < 0x1p-1022 ? 0x1p-1022 : norm < 0x1p1022 ? norm : 0x1p1022;
    if (!to_power)
        return 1 / norm;
    int exponent;
    const double fraction = frexp(norm, &exponent);
    return ldexp(1.0, fraction * fraction < 0.5 ? 1 - exponent : -exponent);
}

CS_INLINE void cs_line_finish(const cs_line_args *args, cs_dtype dtype, cs_line_task task, int64_t vector,
                              int64_t line, cs_tally tally) {
    if (task == CS_LINE_RESIDUAL) {
        const cs_element b = cs_load(dtype, cs_stack_at(args->along, dtype, vector, line));
        const cs_element r = cs_make_element(b.re - tally.sum, b.im - tally.middle);
        const double terms = cs_rough_size(dtype, b) + tally.huge;
        cs_store(dtype, cs_stack_at(args->out, dtype, vector, line), r);
        *cs_stack_double(args->relative, vector, line) = terms > 0 ? cs_rough_size(dtype, r) / terms : 0;
    } else if (task != CS_LINE_SCALE) {
        *cs_stack_double(args->out, vector, line) =
            task == CS_LINE_SUM ? tally.sum : cs_balance(cs_tally_norm(tally).two, task == CS_LINE_POWER);
    }
}

/* Evenly spread over (-1, 1), and unrelated from one k to the next. */
CS_INLINE double cs_probe(int64_t k) {
    uint64_t bits = (uint64_t)(k + 1) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93U;
    bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93U;
    return ((double)(int64_t)(bits >> 12) + 0.5) * 0x1p-51 - 1;
}

CS_INLINE void cs_move_one(const cs_move_args *args, cs_dtype dtype, int64_t item, int64_t vector,
                           int64_t k) {
    const int64_t from = args->from_index ? args->from_index[k] : k;
    char *to = cs_stack_at(args->to, dtype, vector, args->to_index ? args->to_index[k] : k);
    cs_element value = args->from.data ? cs_load(dtype, cs_stack_at(args->from, dtype, vector, from))
                                       : cs_make_element(cs_probe(k), 0);
    double factor = cs_stack_factor(args->scale, item, k);
    if (args->norm)
        factor /= args->norm[vector].two;
    value = cs_make_element(value.re * factor, value.im * factor);
    if (args->add) {
        const cs_element old = cs_load(dtype, to);
        value = cs_make_element(old.re + value.re, old.im + value.im);
    }
    cs_store(dtype, to, value);
}

#endif
