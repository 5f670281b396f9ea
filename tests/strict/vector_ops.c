/* The operations on a sparse matrix and on vectors, deferred. Each `reach_` function turns one record's
 * addresses into host ones. */
#include "strict.h"

static void reach_lines(cs_lines *lines) {
    REACH_ARRAY(lines->start, lines->count + 1);
    REACH_ARRAY(lines->index, lines->entries);
    REACH_ARRAY(lines->source, lines->entries);
}

static void reach_scale(cs_scale_args *args) {
    reach_lines(&args->lines);
    reach_stack(&args->values, args->dtype, args->items);
    reach_stack(&args->wide, cs_dtype_widened(args->dtype), args->items);
    reach_stack(&args->along, CS_INT32, args->items);
    reach_stack(&args->across, CS_INT32, args->items);
}

static void reach_residual(cs_residual_args *args) {
    const cs_dtype wide = cs_dtype_widened(args->dtype);
    const int64_t vectors = args->items * args->each;
    reach_stack(&args->b, args->narrow ? args->dtype : wide, vectors);
    reach_stack(&args->own, args->narrow ? args->dtype : wide, vectors);
    reach_stack(&args->across, args->narrow ? args->dtype : wide, vectors);
    reach_stack(&args->out, args->narrow ? args->dtype : wide, vectors);
    reach_lines(&args->lines);
    reach_stack(&args->values, wide, args->items);
    reach_stack(&args->live, CS_FLOAT64, args->items);
    REACH_ARRAY(args->gauges, vectors);
}

static void reach_stage(cs_stage_args *args) {
    reach_stack(&args->working, args->dtype, args->items * args->each);
    reach_stack(&args->wide, cs_dtype_widened(args->dtype), args->items * args->each);
    reach_stack(&args->exponents, CS_INT32, args->items);
    REACH_ARRAY(args->gauges, args->items * args->each);
}

static void reach_move(cs_move_args *args) {
    const int64_t vectors = args->items * args->each;
    REACH_ARRAY(args->to_index, args->length);
    REACH_ARRAY(args->from_index, args->length);
    REACH_ARRAY(args->norm, args->items);
    reach_stack(&args->to, args->dtype, vectors);
    reach_stack(&args->from, args->dtype, vectors);
    reach_stack(&args->scale, CS_FLOAT64, args->items);
}

static void reach_norms(cs_norms_args *args) {
    reach_stack(&args->vectors, args->dtype, args->items * args->each);
    reach_stack(&args->exponents, CS_INT32, args->items);
    REACH_ARRAY(args->out, args->items * args->each);
    REACH_ARRAY(args->gauges, args->items * args->each);
}

static void reach_panel(cs_product_args *args) {
    reach_stack(&args->panel, args->dtype, args->items * args->width);
    reach_stack(&args->vectors, args->dtype, args->items * args->each);
    reach_stack(&args->small, args->dtype, args->items * args->each);
    reach_stack(&args->scale, CS_FLOAT64, args->items);
}

STRICT_DEFERRED(vectors, scale, reach_scale, cs_scale_args)
STRICT_DEFERRED(vectors, residual, reach_residual, cs_residual_args)
STRICT_DEFERRED(vectors, stage, reach_stage, cs_stage_args)
STRICT_DEFERRED(vectors, move, reach_move, cs_move_args)
STRICT_DEFERRED(vectors, norms, reach_norms, cs_norms_args)
STRICT_DEFERRED(vectors, project, reach_panel, cs_product_args)
STRICT_DEFERRED(vectors, combine, reach_panel, cs_product_args)

const cs_vector_ops strict_vector_ops = {scale, residual, stage, move, norms, project, combine};
