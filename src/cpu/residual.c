/* The residual of backend/vector_ops.h on the CPU. */
#include "cpu/groups.h"

/* These lie by field, for whole registers. */
typedef struct {
    double re[STRIP], re_shed[STRIP], im[STRIP], im_shed[STRIP], terms[STRIP];
} strip_sums;

typedef struct {
    double floor[GROUP], ignored[GROUP];
    group_readings readings;
} group_gauges;

INLINE cs_equation sum_at(const strip_sums *sums, int v) {
    return (cs_equation){{sums->re[v], sums->re_shed[v]}, {sums->im[v], sums->im_shed[v]}, sums->terms[v]};
}

INLINE void keep_sum(strip_sums *sums, cs_dtype stored, int v, cs_equation sum) {
    sums->re[v] = sum.re.sum;
    sums->re_shed[v] = sum.re.shed;
    sums->terms[v] = sum.terms;
    if (cs_dtype_is_complex(stored)) {
        sums->im[v] = sum.im.sum;
        sums->im_shed[v] = sum.im.shed;
    }
}

INLINE void finish_line(cs_dtype stored, const cs_residual_args *args, cs_vector vector, int v, int64_t line,
                        cs_equation sum, group_gauges *own) {
    cs_readings readings = readings_at(&own->readings, v);
    cs_residual_finish(args, stored, beside(vector, v), line, sum,
                       (cs_residual_rule){own->floor[v], own->ignored[v]}, &readings);
    keep_readings(&own->readings, v, readings);
}

INLINE void residual_one(cs_dtype stored, const cs_residual_args *args, cs_vector vector, int v, int64_t line,
                         group_gauges *own) {
    cs_equation sum = {.terms = 0};
    for (int64_t entry = args->lines.start[line]; entry < args->lines.start[line + 1]; entry++)
        cs_residual_entry(args, stored, beside(vector, v), entry, &sum);
    finish_line(stored, args, vector, v, line, sum, own);
}

/* For a line that is an equation, unperturbed. The last loop gets a record that leaves it nothing to test. */
INLINE void residual_strip(cs_dtype stored, const cs_residual_args *args, cs_vector vector, int first,
                           int64_t line, group_gauges *own) {
    strip_sums sums;
    SIDE_BY_SIDE
    for (int v = 0; v < STRIP; v++) {
        keep_sum(&sums, stored, v, (cs_equation){.terms = 0});
    }
    for (int64_t entry = args->lines.start[line]; entry < args->lines.start[line + 1]; entry++) {
        SIDE_BY_SIDE
        for (int v = 0; v < STRIP; v++) {
            cs_equation sum = sum_at(&sums, v);
            cs_residual_entry(args, stored, beside(vector, first + v), entry, &sum);
            keep_sum(&sums, stored, v, sum);
        }
    }
#pragma GCC unroll 2
    for (int sign = 1; sign >= -1; sign -= 2) {
        const cs_stack terms = sign > 0 ? args->b : args->own;
        if (terms.data) {
            SIDE_BY_SIDE
            for (int v = 0; v < STRIP; v++) {
                cs_equation sum = sum_at(&sums, v);
                cs_equation_add(&sum, stored, cs_vector_load(terms, stored, beside(vector, first + v), line),
                                sign);
                keep_sum(&sums, stored, v, sum);
            }
        }
    }
    cs_gauges unread;
    const cs_residual_args plain = {.out = args->out, .gauges = &unread};
    SIDE_BY_SIDE
    for (int v = 0; v < STRIP; v++) {
        finish_line(stored, &plain, vector, first + v, line, sum_at(&sums, v), own);
    }
}

INLINE void residual_group(cs_dtype stored, const cs_residual_args *args, cs_vector vector, const int size,
                           int64_t first, int64_t last) {
    group_gauges own;
    for (int v = 0; v < size; v++) {
        const cs_residual_rule rule = cs_residual_rule_of(args, beside(vector, v));
        own.floor[v] = rule.floor;
        own.ignored[v] = rule.ignored;
        keep_readings(&own.readings, v, (cs_readings){0});
    }
    for (int64_t line = first; line < last; line++) {
        const int64_t soon = line + AHEAD, *start = args->lines.start;
        fetch_row(args->b, stored, vector, size, soon, last);
        fetch_row(args->out, stored, vector, size, soon, last);
        if (size >= STRIP && soon < last)
            for (int64_t entry = start[soon]; entry < start[soon + 1]; entry++)
                fetch_row(args->across, stored, vector, size, args->lines.index[entry], INT64_MAX);
        int v = 0;
        for (; v + STRIP <= size && !args->perturb && cs_stack_factor(args->live, vector.item, line) != 0;
             v += STRIP)
            residual_strip(stored, args, vector, v, line, &own);
        for (; v < size; v++)
            residual_one(stored, args, vector, v, line, &own);
    }
    for (int v = 0; args->gauges && v < size; v++)
        for (int which = 0; which < 2; which++)
            raise_gauge(cs_residual_gauge(args, beside(vector, v), which), own.readings.value[which][v]);
}

INLINE void residual_as(cs_dtype stored, const cs_residual_args *args, int64_t item, int64_t first,
                        int64_t last){IN_GROUPS(residual_group, stored, args, item, first, last)}

/* The copy for wide vectors has the fused multiply-add as an instruction. */
VECTORIZED static void residual_lines(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_residual_args args = *(const cs_residual_args *)record;
    WITH_DTYPE(residual_as, args.narrow ? args.dtype : cs_dtype_widened(args.dtype), &args, item, first, last)
}

cs_status cs_cpu_residual(cs_queue *queue, const cs_residual_args *args, cs_error *err) {
    return cs_share_out(queue, residual_lines, args, args->items, args->lines.count,
                        (1 + args->each) * (args->lines.entries + args->lines.count), err);
}
