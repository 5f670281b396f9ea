/* The operations of backend/vector_ops.h on the CPU. Each loop is compiled for a constant dtype and task, on
 * a copy of its record that no store can alias. */
#include "backend/vector_math.h"
#include "cpu/share.h"

#define WITH_DTYPE(loop, dtype, ...)                           \
    switch (dtype) {                                           \
    case CS_FLOAT32: loop(CS_FLOAT32, __VA_ARGS__); break;     \
    case CS_FLOAT64: loop(CS_FLOAT64, __VA_ARGS__); break;     \
    case CS_COMPLEX64: loop(CS_COMPLEX64, __VA_ARGS__); break; \
    default: loop(CS_COMPLEX128, __VA_ARGS__); break;          \
    }

/* Magnitudes order as their bits do, with NaN last. */
static void raise_gauge(double *gauge, double value) {
    uint64_t wanted, *bits = (uint64_t *)gauge, seen = __atomic_load_n(bits, __ATOMIC_RELAXED);
    memcpy(&wanted, &value, sizeof wanted);
    wanted &= INT64_MAX;
    while (seen < wanted &&
           !__atomic_compare_exchange_n(bits, &seen, wanted, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}

INLINE void scale_as(cs_dtype dtype, cs_scale_task task, const cs_scale_args *args, int64_t item,
                     int64_t first, int64_t last) {
    for (int64_t line = first; line < last; line++) {
        cs_squares sum = {0};
        for (int64_t entry = args->lines.start[line]; entry < args->lines.start[line + 1]; entry++)
            cs_scale_entry(args, dtype, task, item, line, entry, &sum);
        cs_scale_finish(args, task, item, line, sum);
    }
}

static void scale_lines(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_scale_args args = *(const cs_scale_args *)record;
    if (args.task == CS_FIND_EXPONENTS) {
        WITH_DTYPE(scale_as, args.dtype, CS_FIND_EXPONENTS, &args, item, first, last)
    } else if (args.task == CS_APPLY_EXPONENTS) {
        WITH_DTYPE(scale_as, args.dtype, CS_APPLY_EXPONENTS, &args, item, first, last)
    } else {
        WITH_DTYPE(scale_as, args.dtype, args.task, &args, item, first, last)
    }
}

static cs_status scale(cs_queue *queue, const cs_scale_args *args, cs_error *err) {
    return cs_share_out(queue, scale_lines, args, args->items, args->lines.count,
                        args->lines.entries + args->lines.count, err);
}

/* Vectors go in groups, so that memory is read in order and a line of the matrix once for each. Sums are on
 * strips of a group, which fill whole registers. */
enum { GROUP = 32, STRIP = 8 };

/* Calls `loop` for each group of an item's vectors. */
#define IN_GROUPS(loop, dtype, args, item, ...)                                                      \
    if ((args)->each == 1) {                                                                         \
        loop(dtype, args, (cs_vector){item, 1, 0}, 1, __VA_ARGS__);                                  \
    } else {                                                                                         \
        cs_vector vector = {item, (args)->each, 0};                                                  \
        for (; vector.column < vector.each; vector.column += GROUP)                                  \
            loop(dtype, args, vector, (int)cs_min(GROUP, vector.each - vector.column), __VA_ARGS__); \
    }

INLINE cs_vector beside(cs_vector vector, int columns) {
    vector.column += columns;
    return vector;
}

INLINE void residual_strip(cs_dtype stored, const cs_residual_args *args, cs_vector vector, const int size,
                           int64_t line, const cs_residual_rule *rules, cs_readings *readings) {
    double re[STRIP] = {0}, re_shed[STRIP] = {0}, im[STRIP] = {0}, im_shed[STRIP] = {0}, terms[STRIP] = {0};
    for (int64_t entry = args->lines.start[line]; entry < args->lines.start[line + 1]; entry++)
#pragma GCC unroll 1
        for (int v = 0; v < size; v++) {
            cs_equation sum = {{re[v], re_shed[v]}, {im[v], im_shed[v]}, terms[v]};
            cs_residual_entry(args, stored, beside(vector, v), entry, &sum);
            re[v] = sum.re.sum;
            re_shed[v] = sum.re.shed;
            im[v] = sum.im.sum;
            im_shed[v] = sum.im.shed;
            terms[v] = sum.terms;
        }
    for (int v = 0; v < size; v++) {
        const cs_equation sum = {{re[v], re_shed[v]}, {im[v], im_shed[v]}, terms[v]};
        cs_residual_finish(args, stored, beside(vector, v), line, sum, rules[v], &readings[v]);
    }
}

INLINE void residual_group(cs_dtype stored, const cs_residual_args *args, cs_vector vector, const int size,
                           int64_t first, int64_t last) {
    cs_residual_rule rules[GROUP];
    cs_readings readings[GROUP];
    for (int v = 0; v < size; v++) {
        rules[v] = cs_residual_rule_of(args, beside(vector, v));
        readings[v] = (cs_readings){0};
    }
    for (int64_t line = first; line < last; line++) {
        int v = 0;
        for (; v + STRIP <= size; v += STRIP)
            residual_strip(stored, args, beside(vector, v), STRIP, line, rules + v, readings + v);
        for (; v < size; v++)
            residual_strip(stored, args, beside(vector, v), 1, line, rules + v, readings + v);
    }
    for (int v = 0; args->gauges && v < size; v++)
        for (int which = 0; which < 2; which++)
            raise_gauge(cs_residual_gauge(args, beside(vector, v), which), readings[v].value[which]);
}

INLINE void residual_as(cs_dtype stored, const cs_residual_args *args, int64_t item, int64_t first,
                        int64_t last){IN_GROUPS(residual_group, stored, args, item, first, last)}

/* The copy for wide vectors has the fused multiply-add as an instruction. */
VECTORIZED static void residual_lines(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_residual_args args = *(const cs_residual_args *)record;
    WITH_DTYPE(residual_as, args.narrow ? args.dtype : cs_dtype_widened(args.dtype), &args, item, first, last)
}

static cs_status residual(cs_queue *queue, const cs_residual_args *args, cs_error *err) {
    return cs_share_out(queue, residual_lines, args, args->items, args->lines.count,
                        (1 + args->each) * (args->lines.entries + args->lines.count), err);
}

INLINE void stage_group(cs_dtype dtype, const cs_stage_args *args, cs_vector vector, const int size,
                        cs_stage_task task, int64_t first, int64_t last) {
    cs_stage_rule rules[GROUP];
    cs_readings readings[GROUP];
    for (int v = 0; v < size; v++) {
        rules[v] = cs_stage_rule_of(args, beside(vector, v));
        readings[v] = (cs_readings){0};
    }
    for (int64_t k = first; k < last; k++)
        for (int v = 0; v < size; v++)
            cs_stage_one(args, dtype, task, beside(vector, v), k, rules[v], &readings[v]);
    for (int v = 0; !args->quiet && v < size; v++)
        for (int which = 0; which < CS_READINGS; which++)
            raise_gauge(cs_stage_gauge(args, beside(vector, v), which), readings[v].value[which]);
}

INLINE void stage_as(cs_dtype dtype, const cs_stage_args *args, int64_t item, int64_t first, int64_t last) {
#define CASE(task) \
    case task: IN_GROUPS(stage_group, dtype, args, item, task, first, last) break
    switch (args->task) {
        CASE(CS_SPAN);
        CASE(CS_LOAD);
        CASE(CS_NARROW);
        CASE(CS_START);
        CASE(CS_CORRECT);
        CASE(CS_STORE);
        CASE(CS_ROUND);
    }
#undef CASE
}

VECTORIZED static void stage_elements(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_stage_args args = *(const cs_stage_args *)record;
    WITH_DTYPE(stage_as, args.dtype, &args, item, first, last)
}

static cs_status stage(cs_queue *queue, const cs_stage_args *args, cs_error *err) {
    return cs_share_out(queue, stage_elements, args, args->items, args->length, args->length * args->each,
                        err);
}

INLINE void move_group(cs_dtype dtype, const cs_move_args *args, cs_vector vector, const int size,
                       int64_t first, int64_t last) {
    for (int64_t k = first; k < last; k++)
        for (int v = 0; v < size; v++)
            cs_move_one(args, dtype, beside(vector, v), k);
}

INLINE void move_as(cs_dtype dtype, const cs_move_args *args, int64_t item, int64_t first, int64_t last) {
    IN_GROUPS(move_group, dtype, args, item, first, last)
}

static void move_elements(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_move_args args = *(const cs_move_args *)record;
    WITH_DTYPE(move_as, args.dtype, &args, item, first, last)
}

static cs_status move(cs_queue *queue, const cs_move_args *args, cs_error *err) {
    return cs_share_out(queue, move_elements, args, args->items, args->length, args->length * args->each,
                        err);
}

INLINE void norms_as(cs_dtype dtype, const cs_norms_args *args, cs_vector vector, const int size) {
    enum { AHEAD = 16 }; /* rows: a strip uses too little of each for the processor to see a stream */
    cs_squares sums[STRIP] = {0};
    int centres[STRIP];
    for (int v = 0; v < size; v++)
        centres[v] = cs_norm_centre(args, beside(vector, v));
    for (int64_t k = 0; k < args->length; k++) {
        if (size > 1 && k + AHEAD < args->length)
            __builtin_prefetch(cs_vector_at(args->vectors, dtype, vector, k + AHEAD));
        for (int v = 0; v < size; v++)
            cs_squares_add(&sums[v], cs_norm_term(args, dtype, beside(vector, v), k, centres[v]));
    }
    for (int v = 0; v < size; v++)
        cs_norm_finish(args, beside(vector, v), sums[v]);
}

static void measure_strips(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_norms_args args = *(const cs_norms_args *)record;
    if (args.each == 1) {
        WITH_DTYPE(norms_as, args.dtype, &args, (cs_vector){item, 1, 0}, 1)
        return;
    }
    for (int64_t column = first * STRIP; column < last * STRIP; column += STRIP)
        WITH_DTYPE(norms_as, args.dtype, &args, (cs_vector){item, args.each, column},
                   (int)cs_min(STRIP, args.each - column))
}

static cs_status norms(cs_queue *queue, const cs_norms_args *args, cs_error *err) {
    return cs_share_out(queue, measure_strips, args, args->items, cs_ceil_div(args->each, STRIP),
                        args->length * args->each, err);
}

const cs_vector_ops cs_cpu_vector_ops = {scale, residual, stage, move, norms};
