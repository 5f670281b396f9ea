/* The sparse operations, deferred. Each `reach_` function turns one record's addresses into host ones. */
#include "strict.h"

/* A record does not say how long a table is, so only its start is checked. */
#define REACH_TABLE(table) ((table) = strict_reach((table), 0))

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

STRICT_DEFERRED(sparse, assemble, reach_assemble, cs_assemble_args)
STRICT_DEFERRED(sparse, eliminate, reach_eliminate, cs_eliminate_args)
STRICT_DEFERRED(sparse, reflect, reach_reflect, cs_reflect_args)
STRICT_DEFERRED(sparse, substitute, reach_substitute, cs_substitute_args)

const cs_sparse_ops strict_sparse_ops = {assemble, eliminate, reflect, substitute};
