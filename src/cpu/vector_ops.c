/* The operations of backend/vector_ops.h on the CPU, but for the residual, the stages and the panels. */
#include "cpu/groups.h"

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
#define CASE(task) \
    case task: WITH_DTYPE(scale_as, args.dtype, task, &args, item, first, last) break
    switch (args.task) {
        CASE(CS_FIND_EXPONENTS);
        CASE(CS_APPLY_EXPONENTS);
        CASE(CS_FIND_DIAGONAL);
        CASE(CS_BALANCE);
        CASE(CS_COMPARE_ADJOINT);
        CASE(CS_COMPARE_TRANSPOSE);
    }
#undef CASE
}

static cs_status scale(cs_queue *queue, const cs_scale_args *args, cs_error *err) {
    return cs_share_out(queue, scale_lines, args, args->items, args->lines.count,
                        args->lines.entries + args->lines.count, err);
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
    cs_squares sums[GROUP];
    int centres[GROUP];
    for (int v = 0; v < size; v++) {
        sums[v] = (cs_squares){0};
        centres[v] = cs_norm_centre(args, beside(vector, v));
    }
    for (int64_t k = 0; k < args->length; k++) {
        fetch_row(args->vectors, dtype, vector, size, k + AHEAD, args->length);
        for (int v = 0; v < size; v++)
            cs_squares_add(&sums[v], cs_norm_term(args, dtype, beside(vector, v), k, centres[v]));
    }
    for (int v = 0; v < size; v++)
        cs_norm_finish(args, beside(vector, v), sums[v]);
}

static void measure_groups(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_norms_args args = *(const cs_norms_args *)record;
    if (args.each == 1) {
        WITH_DTYPE(norms_as, args.dtype, &args, (cs_vector){item, 1, 0}, 1)
        return;
    }
    for (int64_t column = first * GROUP; column < last * GROUP; column += GROUP)
        WITH_DTYPE(norms_as, args.dtype, &args, (cs_vector){item, args.each, column},
                   (int)cs_min(GROUP, args.each - column))
}

static cs_status norms(cs_queue *queue, const cs_norms_args *args, cs_error *err) {
    return cs_share_out(queue, measure_groups, args, args->items, cs_ceil_div(args->each, GROUP),
                        args->length * args->each, err);
}

const cs_vector_ops cs_cpu_vector_ops = {scale, cs_cpu_residual, cs_cpu_stage,  move,
                                         norms, cs_cpu_project,  cs_cpu_combine};
