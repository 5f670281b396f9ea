/* The work of vector_ops.h on one entry, line or element, which is the same on every backend.
 *
 * `dtype` and `task` repeat the record's, so that callers can make them constant. */
#ifndef CS_BACKEND_VECTOR_MATH_H
#define CS_BACKEND_VECTOR_MATH_H

#include "backend/sums.h"
#include "backend/vector_ops.h"

/* In units of eps: an equation with no more than this backward error is met. Rounding x can leave 1. */
#define CS_MET 2.0
/* Beside b, an answer below this share counts as zero. */
#define CS_NEGLIGIBLE_ANSWER 0x1p-52

CS_INLINE char *cs_stack_at(cs_stack stack, cs_dtype dtype, int64_t item, int64_t index) {
    return (char *)stack.data + (item * stack.stride + index) * cs_dtype_size(dtype);
}

CS_INLINE cs_element cs_stack_load(cs_stack stack, cs_dtype dtype, int64_t item, int64_t index) {
    return cs_load(dtype, cs_stack_at(stack, dtype, item, index));
}

CS_INLINE void cs_stack_store(cs_stack stack, cs_dtype dtype, int64_t item, int64_t index, cs_element value) {
    cs_store(dtype, cs_stack_at(stack, dtype, item, index), value);
}

/* One of an item's `each` vectors. */
typedef struct {
    int64_t item, each, column;
} cs_vector;

CS_INLINE int64_t cs_vector_number(cs_vector vector) {
    return vector.item * vector.each + vector.column;
}

CS_INLINE char *cs_vector_at(cs_stack stack, cs_dtype dtype, cs_vector vector, int64_t k) {
    return (char *)stack.data +
           ((vector.item * stack.stride + k) * vector.each + vector.column) * cs_dtype_size(dtype);
}

CS_INLINE cs_element cs_vector_load(cs_stack stack, cs_dtype dtype, cs_vector vector, int64_t k) {
    return cs_load(dtype, cs_vector_at(stack, dtype, vector, k));
}

CS_INLINE void cs_vector_store(cs_stack stack, cs_dtype dtype, cs_vector vector, int64_t k,
                               cs_element value) {
    cs_store(dtype, cs_vector_at(stack, dtype, vector, k), value);
}

CS_INLINE double *cs_stack_double(cs_stack stack, int64_t item, int64_t index) {
    return (double *)stack.data + item * stack.stride + index;
}

CS_INLINE double cs_stack_factor(cs_stack stack, int64_t item, int64_t index) {
    return stack.data ? *cs_stack_double(stack, item, index) : 1;
}

CS_INLINE int cs_stack_exponent(cs_stack stack, int64_t item, int64_t index) {
    return stack.data ? ((const int32_t *)stack.data)[item * stack.stride + index] : 0;
}

/* The larger part: within √2 of the magnitude, and finite if the parts are. */
CS_INLINE double cs_rough_size(cs_dtype dtype, cs_element value) {
    return cs_dtype_is_complex(dtype) ? cs_worse(fabs(value.re), fabs(value.im)) : fabs(value.re);
}

/* Evenly spread over (-1, 1), and unrelated from one k to the next. */
CS_INLINE double cs_probe(int64_t k) {
    uint64_t bits = (uint64_t)(k + 1) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93U;
    bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93U;
    return ((double)(int64_t)(bits >> 12) + 0.5) * 0x1p-51 - 1;
}

/* What some elements or lines of one vector would raise its gauges to. */
enum { CS_READINGS = 4 };
typedef struct {
    double value[CS_READINGS];
} cs_readings;

CS_INLINE void cs_read(cs_readings *readings, int which, double value) {
    readings->value[which] = cs_worse(readings->value[which], value);
}

/* Scaling. */

CS_INLINE void cs_scale_entry(const cs_scale_args *args, cs_dtype dtype, cs_scale_task task, int64_t item,
                              int64_t line, int64_t entry, cs_squares *sum) {
    const int64_t source = args->lines.source ? args->lines.source[entry] : entry;
    const int along = task == CS_APPLY_EXPONENTS ? cs_stack_exponent(args->along, item, line) : 0;
    if (task == CS_FIND_DIAGONAL && args->lines.index[entry] != line)
        return;
    cs_element value = cs_shifted(cs_stack_load(args->values, dtype, item, source),
                                  along + cs_stack_exponent(args->across, item, args->lines.index[entry]));
    if (task == CS_COMPARE_ADJOINT || task == CS_COMPARE_TRANSPOSE) {
        const cs_element mirror = cs_stack_load(args->values, dtype, item, entry);
        value = cs_make_element(value.re - mirror.re,
                                task == CS_COMPARE_ADJOINT ? value.im + mirror.im : value.im - mirror.im);
    }
    if (task == CS_APPLY_EXPONENTS) {
        cs_stack_store(args->values, dtype, item, source, value);
        if (cs_dtype_is_single(dtype))
            cs_stack_store(args->wide, cs_dtype_widened(dtype), item, source, value);
        return;
    }
    cs_squares_add(sum, fabs(value.re));
    if (cs_dtype_is_complex(dtype))
        cs_squares_add(sum, fabs(value.im));
}

CS_INLINE void cs_scale_finish(const cs_scale_args *args, cs_scale_task task, int64_t item, int64_t line,
                               cs_squares sum) {
    if (task == CS_APPLY_EXPONENTS)
        return;
    const double norm = cs_squares_root(sum);
    int exponent = norm > 0 ? -cs_exponent_of(norm * 1.4142135623730951) : 0;
    if (task == CS_COMPARE_ADJOINT || task == CS_COMPARE_TRANSPOSE)
        exponent = norm == 0 ? -CS_EXPONENT_BIAS / 2 : -exponent;
    else if (task != CS_FIND_EXPONENTS)
        exponent = (exponent + cs_stack_exponent(args->across, item, line) + 1) >> 1;
    ((int32_t *)args->along.data)[item * args->along.stride + line] = exponent;
}

/* Residuals. */

typedef struct {
    cs_doubled re, im;
    double terms; /* the sum of their magnitudes */
} cs_equation;

CS_INLINE void cs_equation_join(cs_equation *sum, cs_dtype dtype, cs_equation other) {
    cs_doubled_add(&sum->re, other.re.sum, other.re.shed);
    if (cs_dtype_is_complex(dtype))
        cs_doubled_add(&sum->im, other.im.sum, other.im.shed);
    sum->terms += other.terms;
}

CS_INLINE void cs_equation_add(cs_equation *sum, cs_dtype dtype, cs_element term, double sign) {
    const cs_equation single = {{sign * term.re, 0}, {sign * term.im, 0}, cs_rough_size(dtype, term)};
    cs_equation_join(sum, dtype, single);
}

/* Here and below, `stored` is the vectors' dtype. */
CS_INLINE void cs_residual_entry(const cs_residual_args *args, cs_dtype stored, cs_vector vector,
                                 int64_t entry, cs_equation *sum) {
    const cs_dtype wide = cs_dtype_widened(stored);
    const cs_element a = cs_stack_load(args->values, wide, vector.item,
                                       args->lines.source ? args->lines.source[entry] : entry);
    const cs_element x = cs_vector_load(args->across, stored, vector, args->lines.index[entry]);
    cs_doubled_add_product(&sum->re, -a.re, x.re);
    sum->terms += cs_rough_size(wide, a) * cs_rough_size(wide, x);
    if (cs_dtype_is_complex(wide)) {
        const double im = args->half == CS_BY_COLUMN ? -a.im : a.im;
        cs_doubled_add_product(&sum->re, im, x.im);
        cs_doubled_add_product(&sum->im, -a.re, x.im);
        cs_doubled_add_product(&sum->im, -im, x.re);
    }
}

/* The binary orders of magnitude that b spans, where they are more than chance explains. Its parts may then
 * be in units that the matrix does not show. */
CS_INLINE int cs_depth_of_b(const cs_gauges *gauges, cs_dtype dtype) {
    /* The tails of a bell curve would never end. But in single precision the smallest parts underflow in the
     * first solve, so corrections must cover its whole range. */
    enum { BY_CHANCE = 26, MOST_DOUBLE = 128, MOST_SINGLE = 280 };
    const int most = cs_dtype_is_single(dtype) ? MOST_SINGLE : MOST_DOUBLE;
    const int span = (int)(gauges->top + gauges->bottom) - 2 * CS_EXPONENT_BIAS;
    return span <= BY_CHANCE ? 0 : span < most ? span : most;
}

typedef struct {
    /* An equation whose terms are all far below the answer is measured against a floor instead (after Arioli,
     * Demmel and Duff, SIMAX 10(2), 1989): no number of corrections would make a true zero exact. */
    double floor;
    double ignored; /* a backward error up to this counts as no residual */
} cs_residual_rule;

CS_INLINE cs_residual_rule cs_residual_rule_of(const cs_residual_args *args, cs_vector vector) {
    cs_residual_rule rule = {0, -1};
    if (!args->gauges)
        return rule;
    const cs_gauges *gauges = &args->gauges[cs_vector_number(vector)];
    const double size = cs_worse(gauges->answer, CS_NEGLIGIBLE_ANSWER * gauges->b);
    rule.floor =
        cs_shifted(cs_make_element(gauges->floor[args->half] * size, 0), -cs_depth_of_b(gauges, args->dtype))
            .re;
    rule.ignored = gauges->correcting == CS_CORRECT_UNMET ? CS_MET * cs_dtype_eps(args->dtype) : -1;
    return rule;
}

CS_INLINE void cs_residual_finish(const cs_residual_args *args, cs_dtype stored, cs_vector vector,
                                  int64_t line, cs_equation sum, cs_residual_rule rule,
                                  cs_readings *readings) {
    if (args->b.data)
        cs_equation_add(&sum, stored, cs_vector_load(args->b, stored, vector, line), 1);
    if (args->own.data)
        cs_equation_add(&sum, stored, cs_vector_load(args->own, stored, vector, line), -1);
    const double terms = sum.terms + rule.floor;
    cs_element out = cs_make_element(sum.re.sum + sum.re.shed, sum.im.sum + sum.im.shed);
    if (args->perturb) {
        const double random = cs_probe(2 * line + args->half);
        out = cs_make_element(terms * (random + copysign(1.0, random)) / 2, 0);
    }
    if (cs_stack_factor(args->live, vector.item, line) == 0)
        out = cs_make_element(0, 0);
    if (args->gauges) {
        const double size = cs_rough_size(stored, out), ratio = size == 0 ? 0 : size / terms;
        out = ratio <= rule.ignored ? cs_make_element(0, 0) : out;
        cs_read(readings, 0, ratio <= rule.ignored ? 0 : size);
        cs_read(readings, 1, ratio);
    }
    cs_vector_store(args->out, stored, vector, line, out);
}

/* The gauge that a reading raises. */
CS_INLINE double *cs_residual_gauge(const cs_residual_args *args, cs_vector vector, int which) {
    return which == 0 ? &args->gauges[cs_vector_number(vector)].residual[args->half]
                      : &args->gauges[cs_vector_number(vector)].backward_error;
}

/* Stages. */

/* Single precision has the whole range of a double below it, and must stay within its own. */
CS_INLINE int cs_centre(const cs_gauges *gauges, cs_dtype dtype) {
    if (gauges->top == 0)
        return 0;
    const int top = (int)gauges->top - CS_EXPONENT_BIAS, bottom = CS_EXPONENT_BIAS - (int)gauges->bottom;
    return cs_dtype_is_single(dtype) ? top : top - (top - bottom) / 2;
}

/* What a stage needs of a vector's gauges. */
typedef struct {
    int centre, shift;
    bool finished;
} cs_stage_rule;

CS_INLINE cs_stage_rule cs_stage_rule_of(const cs_stage_args *args, cs_vector vector) {
    const cs_gauges *gauges = &args->gauges[cs_vector_number(vector)];
    const cs_stage_rule rule = {args->task == CS_SPAN ? 0 : cs_centre(gauges, args->dtype), gauges->shift,
                                gauges->correcting == CS_CORRECT_NONE};
    return rule;
}

CS_INLINE void cs_stage_correct(const cs_stage_args *args, cs_dtype dtype, cs_stage_task task, int exponent,
                                cs_vector vector, int64_t k, cs_stage_rule rule, cs_readings *readings) {
    const cs_dtype wide = cs_dtype_widened(dtype);
    cs_element value = cs_vector_load(args->working, dtype, vector, k);
    value = rule.finished ? cs_make_element(0, 0) : cs_shifted(value, rule.shift);
    cs_read(readings, 0, cs_rough_size(dtype, value));
    if (task == CS_CORRECT) {
        const cs_element old = cs_vector_load(args->wide, wide, vector, k);
        value = cs_make_element(old.re + value.re, old.im + value.im);
    }
    cs_vector_store(args->wide, wide, vector, k, value);
    const double size = cs_rough_size(dtype, value);
    cs_read(readings, 1, size);
    if (k < args->visible && size != 0) {
        /* What rounds up to the next power of two may overflow there. */
        const double rounded = cs_dtype_is_single(dtype) ? size * (1 + 0x1p-25) : size;
        cs_read(readings, 2, size);
        cs_read(readings, 3, CS_EXPONENT_BIAS + cs_exponent_of(rounded) + exponent);
    }
}

CS_INLINE void cs_stage_one(const cs_stage_args *args, cs_dtype dtype, cs_stage_task task, cs_vector vector,
                            int64_t k, cs_stage_rule rule, cs_readings *readings) {
    const cs_dtype wide = cs_dtype_widened(dtype);
    const int exponent = cs_stack_exponent(args->exponents, vector.item, k);
    cs_element value = cs_make_element(0, 0);
    if (task == CS_SPAN) {
        const double size =
            args->working.data ? cs_rough_size(dtype, cs_vector_load(args->working, dtype, vector, k)) : 1;
        if (size != 0) {
            cs_read(readings, 0, CS_EXPONENT_BIAS + cs_exponent_of(size) + exponent);
            cs_read(readings, 1, CS_EXPONENT_BIAS - cs_exponent_of(size) - exponent);
        }
    } else if (task == CS_LOAD) {
        if (k < args->visible)
            value = cs_shifted(cs_vector_load(args->working, dtype, vector, k), exponent - rule.centre);
        cs_vector_store(args->working, dtype, vector, k, value);
        cs_vector_store(args->wide, wide, vector, k, value);
        cs_read(readings, 0, cs_rough_size(dtype, value));
    } else if (task == CS_NARROW) {
        cs_vector_store(args->working, dtype, vector, k,
                        cs_shifted(cs_vector_load(args->wide, wide, vector, k), -rule.shift));
    } else if (task == CS_STORE) {
        if (k < args->visible)
            value = cs_shifted(cs_vector_load(args->wide, wide, vector, k), exponent + rule.centre);
        cs_vector_store(args->working, dtype, vector, k, value);
    } else if (task == CS_ROUND) {
        value = cs_shifted(cs_vector_load(args->working, dtype, vector, k), -exponent - rule.centre);
        cs_vector_store(args->wide, wide, vector, k, value);
    } else {
        cs_stage_correct(args, dtype, task, exponent, vector, k, rule, readings);
    }
}

/* The gauge that a reading raises. Readings that a task does not take stay 0. */
CS_INLINE double *cs_stage_gauge(const cs_stage_args *args, cs_vector vector, int which) {
    cs_gauges *gauges = &args->gauges[cs_vector_number(vector)];
    if (args->task == CS_SPAN)
        return which == 0 ? &gauges->top : &gauges->bottom;
    if (args->task == CS_LOAD)
        return &gauges->b;
    return which == 0   ? &gauges->step[args->half]
           : which == 1 ? &gauges->size[args->half]
           : which == 2 ? &gauges->answer
                        : &gauges->answer_exponent;
}

/* Moves. */

CS_INLINE void cs_move_one(const cs_move_args *args, cs_dtype dtype, cs_vector vector, int64_t k) {
    const int64_t from = args->from_first + (args->from_index ? args->from_index[k] : k);
    char *to =
        cs_vector_at(args->to, dtype, vector, args->to_first + (args->to_index ? args->to_index[k] : k));
    cs_element value =
        args->from.data ? cs_vector_load(args->from, dtype, vector, from) : cs_make_element(cs_probe(k), 0);
    double factor = cs_stack_factor(args->scale, vector.item, k);
    if (args->norm)
        factor /= args->norm[vector.item];
    value = cs_make_element(value.re * factor, value.im * (args->conjugate ? -factor : factor));
    if (args->subtract) {
        const cs_element old = cs_load(dtype, to);
        value = cs_make_element(old.re - value.re, old.im - value.im);
    }
    cs_store(dtype, to, value);
}

/* Panels. */

CS_INLINE cs_element cs_panel_load(const cs_product_args *args, cs_dtype dtype, int64_t item, int64_t k,
                                   int64_t column) {
    const cs_vector own = {item, args->width, column};
    return cs_vector_load(args->panel, dtype, own, k);
}

CS_INLINE void cs_add_product(cs_element *sum, cs_dtype dtype, cs_element a, cs_element b) {
    sum->re += a.re * b.re;
    if (cs_dtype_is_complex(dtype)) {
        sum->re -= a.im * b.im;
        sum->im += a.re * b.im + a.im * b.re;
    }
}

/* What multiplies row k of the panel, in the conjugate of a projection. */
CS_INLINE cs_element cs_project_factor(const cs_product_args *args, cs_dtype dtype, cs_vector vector,
                                       int64_t k) {
    const cs_element x = cs_vector_load(args->vectors, dtype, vector, k);
    const double scale = cs_stack_factor(args->scale, vector.item, k);
    return cs_make_element(x.re * scale, -x.im * scale);
}

CS_INLINE void cs_project_finish(const cs_product_args *args, cs_dtype dtype, cs_vector vector,
                                 int64_t column, cs_element sum) {
    cs_vector_store(args->small, dtype, vector, column, cs_make_element(sum.re, -sum.im));
}

CS_INLINE void cs_combine_finish(const cs_product_args *args, cs_dtype dtype, cs_vector vector, int64_t k,
                                 cs_element sum) {
    const cs_element old =
        args->adds ? cs_vector_load(args->vectors, dtype, vector, k) : cs_make_element(0, 0);
    const double scale = cs_stack_factor(args->scale, vector.item, k);
    cs_vector_store(args->vectors, dtype, vector, k,
                    cs_make_element((old.re + sum.re) * scale, (old.im + sum.im) * scale));
}

/* Norms. */

CS_INLINE int cs_norm_centre(const cs_norms_args *args, cs_vector vector) {
    return args->out ? 0 : cs_centre(&args->gauges[cs_vector_number(vector)], args->factors);
}

CS_INLINE double cs_norm_term(const cs_norms_args *args, cs_dtype dtype, cs_vector vector, int64_t k,
                              int centre) {
    const int shift = centre - cs_stack_exponent(args->exponents, vector.item, k);
    return cs_magnitude(dtype, cs_shifted(cs_vector_load(args->vectors, dtype, vector, k), shift));
}

CS_INLINE void cs_norm_finish(const cs_norms_args *args, cs_vector vector, cs_squares sum) {
    const int64_t number = cs_vector_number(vector);
    *(args->out ? &args->out[number] : &args->gauges[number].residual_norm) = cs_squares_root(sum);
}

#endif
