/* Everything about a Cholesky, LDL or LU factorization that does not depend on the values. */
#ifndef CS_SPARSE_SQUARE_PLAN_H
#define CS_SPARSE_SQUARE_PLAN_H

#include "backend/square_ops.h"
#include "frontal/sweeps.h"

typedef struct {
    const cs_analysis *analysis; /* borrowed */
    cs_square_kind kind;
    bool oversized; /* no machine could hold it: the tables are absent and the sizes are lower bounds */
    cs_columns columns;
    cs_sweep_plan sweeps;

    int64_t work, counters;
    double flops;  /* of real arithmetic */
    int32_t ticks; /* that the factorization would take on a device with no limit of workers */
    cs_task_list factoring;

    /* As in cs_square_tables. A front's jobs go by rows of tiles, each with its diagonal tile first. */
    int64_t *first_job; /* by front, with one more */
    cs_square_job *jobs;
    cs_piece *pieces;
    int64_t *entries;
    int64_t piece_count, entry_count;
} cs_square_plan;

cs_status cs_square_plan_create(const cs_analysis *analysis, cs_square_kind kind, cs_workers *workers,
                                cs_square_plan **out, cs_error *err);
/* Accepts NULL. */
void cs_square_plan_destroy(cs_square_plan *plan);

static inline int cs_square_sides(const cs_square_plan *plan) {
    return plan->kind == CS_LU ? 2 : 1;
}

/* The stages of cs_square_plan_create follow. They share these. */

static inline int64_t cs_tiles_of(int64_t cols) {
    return (cols + CS_TILE - 1) >> CS_TILE_BITS;
}

/* Among the jobs of a front that is `tiles` wide: the one for a tile on or above the diagonal. */
static inline int64_t cs_tile_job(int64_t tiles, int sides, int64_t row, int64_t col, int side) {
    const int64_t above = row + sides * (row * tiles - cs_triangle(row));
    return col == row ? above : above + 1 + sides * (col - row - 1) + side;
}

/* The columns of a front's contribution block. */
static inline int32_t cs_handed_on(const cs_node *node) {
    return node->parent < 0 ? 0 : node->cols - node->pivots;
}

/* assembly.c. Gives each job its entries and its pieces. A piece's `block` becomes the child's number. */
cs_status cs_square_plan_assembly(cs_square_plan *plan, cs_workers *workers, cs_error *err);
/* schedule.c. Makes the tasks, places the blocks, and tells the jobs and pieces of both. */
cs_status cs_square_plan_tasks(cs_square_plan *plan, cs_workers *workers, cs_error *err);

#endif
