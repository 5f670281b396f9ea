/* The sparse operations, deferred. Each `reach_` function turns one record's addresses into host ones. */
#include "strict.h"

/* A record does not say how long a table is, so only its start is checked. */
#define REACH_TABLE(table) ((table) = strict_reach((table), 0))

static void reach_stack(cs_stack *stack, cs_dtype dtype, int64_t count) {
    stack->data = strict_reach(stack->data, count * stack->stride * cs_dtype_size(dtype));
}

static void reach_tables(cs_front_tables *tables) {
    REACH_TABLE(tables->fronts);
    REACH_TABLE(tables->tiles);
    REACH_TABLE(tables->slot);
    REACH_TABLE(tables->column);
    REACH_TABLE(tables->parent_col);
    REACH_TABLE(tables->parent_row);
    REACH_TABLE(tables->inflow_start);
    REACH_TABLE(tables->inflow);
    REACH_TABLE(tables->entry_source);
    REACH_TABLE(tables->entry_target);
}

static void reach_assemble(cs_assemble_args *args) {
    reach_tables(&args->tables);
    reach_stack(&args->values, args->dtype, args->items);
    reach_stack(&args->below, args->dtype, args->items);
    reach_stack(&args->work, args->dtype, args->items);
    reach_stack(&args->r, args->dtype, args->items);
}

static void reach_eliminate(cs_eliminate_args *args) {
    reach_tables(&args->tables);
    reach_stack(&args->work, args->dtype, args->items);
    reach_stack(&args->q, args->dtype, args->items);
    reach_stack(&args->live, CS_FLOAT64, args->items);
    reach_stack(&args->left, CS_FLOAT64, args->items);
    for (int64_t k = 0; strict_sound() && k < args->tiles.count; k++) {
        const cs_tile *tile = &args->tables.tiles[args->tiles.first + k];
        if (tile->width < 1 || tile->width > CS_PANEL || tile->rows < tile->width ||
            tile->rows > CS_TILE_ROWS)
            strict_breach("a tile of %d by %d does not fit a block", tile->rows, tile->width);
    }
}

static void reach_reflect(cs_reflect_args *args) {
    reach_tables(&args->tables);
    reach_stack(&args->q, args->dtype, args->items);
    reach_stack(&args->vectors, args->dtype, args->items * args->each);
}

static void reach_substitute(cs_substitute_args *args) {
    reach_tables(&args->tables);
    reach_stack(&args->r, args->dtype, args->items);
    reach_stack(&args->vectors, args->dtype, args->items * args->each);
    reach_stack(&args->local, args->dtype, args->items * args->each);
}

static void reach_lines(cs_line_args *args) {
    cs_lines *lines = &args->lines;
    lines->start = strict_reach(lines->start, (lines->count + 1) * (int64_t)sizeof *lines->start);
    lines->index = strict_reach(lines->index, lines->entries * (int64_t)sizeof *lines->index);
    lines->source = strict_reach(lines->source, lines->entries * (int64_t)sizeof *lines->source);
    const cs_dtype operand = args->task == CS_LINE_RESIDUAL ? args->dtype : CS_FLOAT64;
    reach_stack(&args->values, args->dtype, args->items);
    reach_stack(&args->relative, CS_FLOAT64, args->items * args->each);
    reach_stack(&args->along, operand, args->items * args->each);
    reach_stack(&args->across, operand, args->items * args->each);
    reach_stack(&args->out, args->task == CS_LINE_SCALE ? args->dtype : operand, args->items * args->each);
}

static void reach_move(cs_move_args *args) {
    const int64_t vectors = args->items * args->each;
    args->to_index = strict_reach(args->to_index, args->length * (int64_t)sizeof *args->to_index);
    args->from_index = strict_reach(args->from_index, args->length * (int64_t)sizeof *args->from_index);
    args->norm = strict_reach(args->norm, vectors * (int64_t)sizeof *args->norm);
    reach_stack(&args->to, args->dtype, vectors);
    reach_stack(&args->from, args->dtype, vectors);
    reach_stack(&args->scale, CS_FLOAT64, args->items);
}

static void reach_norms(cs_norms_args *args) {
    reach_stack(&args->vectors, args->dtype, args->count);
    args->out = strict_reach(args->out, args->count * (int64_t)sizeof *args->out);
}

STRICT_DEFERRED(sparse, assemble, reach_assemble, cs_assemble_args)
STRICT_DEFERRED(sparse, eliminate, reach_eliminate, cs_eliminate_args)
STRICT_DEFERRED(sparse, reflect, reach_reflect, cs_reflect_args)
STRICT_DEFERRED(sparse, substitute, reach_substitute, cs_substitute_args)
STRICT_DEFERRED(sparse, lines, reach_lines, cs_line_args)
STRICT_DEFERRED(sparse, move, reach_move, cs_move_args)
STRICT_DEFERRED(sparse, norms, reach_norms, cs_norms_args)

const cs_sparse_ops strict_sparse_ops = {assemble, eliminate, reflect, substitute, lines, move, norms};
