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

__attribute__((flatten)) static void scale_lines(const void *record, int64_t item, int64_t first,
                                                 int64_t last) {
    const cs_scale_args args = *(const cs_scale_args *)record;
    if (args.task == CS_FIND_EXPONENTS) {
        WITH_DTYPE(scale_as, args.dtype, CS_FIND_EXPONENTS, &args, item, first, last)
    } else {
        WITH_DTYPE(scale_as, args.dtype, CS_APPLY_EXPONENTS, &args, item, first, last)
    }
}

static cs_status scale(cs_queue *queue, const cs_scale_args *args, cs_error *err) {
    return cs_share_out(queue, scale_lines, args, args->items, args->lines.count,
                        args->lines.entries + args->lines.count, err);
}

INLINE void residual_as(cs_dtype wide, const cs_residual_args *args, int64_t vector, int64_t first,
                        int64_t last, cs_readings *readings) {
    const int64_t item = vector / args->each;
    const double floor = cs_residual_floor(args, vector);
    for (int64_t line = first; line < last; line++) {
        cs_equation sum = {0};
        for (int64_t entry = args->lines.start[line]; entry < args->lines.start[line + 1]; entry++)
            cs_residual_entry(args, wide, item, vector, entry, &sum);
        cs_residual_finish(args, wide, item, vector, line, sum, floor, readings);
    }
}

/* The copy for wide vectors has the fused multiply-add as an instruction. */
VECTORIZED __attribute__((flatten)) static void residual_lines(const void *record, int64_t vector,
                                                               int64_t first, int64_t last) {
    const cs_residual_args args = *(const cs_residual_args *)record;
    cs_readings readings = {0};
    if (cs_dtype_is_complex(args.dtype))
        residual_as(CS_COMPLEX128, &args, vector, first, last, &readings);
    else
        residual_as(CS_FLOAT64, &args, vector, first, last, &readings);
    for (int which = 0; which < CS_READINGS; which++)
        raise_gauge(cs_residual_gauge(&args, vector, which), readings.value[which]);
}

static cs_status residual(cs_queue *queue, const cs_residual_args *args, cs_error *err) {
    return cs_share_out(queue, residual_lines, args, args->items * args->each, args->lines.count,
                        2 * (args->lines.entries + args->lines.count), err);
}

INLINE void stage_as(cs_dtype dtype, const cs_stage_args *args, int64_t vector, int64_t first, int64_t last,
                     cs_readings *readings) {
    const int64_t item = vector / args->each;
#define LOOP(task)                                                      \
    case task:                                                          \
        for (int64_t k = first; k < last; k++)                          \
            cs_stage_one(args, dtype, task, item, vector, k, readings); \
        break
    switch (args->task) {
        LOOP(CS_SPAN);
        LOOP(CS_LOAD);
        LOOP(CS_NARROW);
        LOOP(CS_START);
        LOOP(CS_CORRECT);
        LOOP(CS_STORE);
        LOOP(CS_UNSCALE);
    }
#undef LOOP
}

__attribute__((flatten)) static void stage_elements(const void *record, int64_t vector, int64_t first,
                                                    int64_t last) {
    const cs_stage_args args = *(const cs_stage_args *)record;
    cs_readings readings = {0};
    WITH_DTYPE(stage_as, args.dtype, &args, vector, first, last, &readings)
    for (int which = 0; which < CS_READINGS; which++)
        raise_gauge(cs_stage_gauge(&args, vector, which), readings.value[which]);
}

static cs_status stage(cs_queue *queue, const cs_stage_args *args, cs_error *err) {
    return cs_share_out(queue, stage_elements, args, args->items * args->each, args->length, args->length,
                        err);
}

INLINE void move_as(cs_dtype dtype, const cs_move_args *args, int64_t vector, int64_t first, int64_t last) {
    for (int64_t k = first, item = vector / args->each; k < last; k++)
        cs_move_one(args, dtype, item, vector, k);
}

__attribute__((flatten)) static void move_elements(const void *record, int64_t vector, int64_t first,
                                                   int64_t last) {
    const cs_move_args args = *(const cs_move_args *)record;
    WITH_DTYPE(move_as, args.dtype, &args, vector, first, last)
}

static cs_status move(cs_queue *queue, const cs_move_args *args, cs_error *err) {
    return cs_share_out(queue, move_elements, args, args->items * args->each, args->length, args->length,
                        err);
}

INLINE void norm_as(cs_dtype dtype, const cs_norms_args *args, int64_t vector) {
    cs_squares sum = {0};
    for (int64_t k = 0; k < args->length; k++)
        cs_squares_add(&sum, cs_magnitude(dtype, cs_stack_load(args->vectors, dtype, vector, k)));
    args->out[vector] = cs_squares_root(sum);
}

__attribute__((flatten)) static void measure_vector(const void *record, int64_t vector, int64_t first,
                                                    int64_t last) {
    const cs_norms_args *args = record;
    WITH_DTYPE(norm_as, args->dtype, args, vector)
}

static cs_status norms(cs_queue *queue, const cs_norms_args *args, cs_error *err) {
    return cs_share_out(queue, measure_vector, args, args->count, 1, args->length, err);
}

const cs_vector_ops cs_cpu_vector_ops = {scale, residual, stage, move, norms};
