/* Everything about a factorization that does not depend on the values: sizes, offsets, maps and schedule.
 *
 * A damped plan is for the matrix with a diagonal one beneath it. Each front then starts with the damping
 * rows of its pivots, which no reflector touches before their own column. So a dead column's row can be
 * replaced by that of the identity (Avron, Ng and Toledo, SIMAX 31(2), 2009), and no shape ever depends on
 * the rank. */
#ifndef CS_SPARSE_QR_PLAN_H
#define CS_SPARSE_QR_PLAN_H

#include "backend/sparse_ops.h"
#include "frontal/analysis.h"

typedef struct {
    cs_run tiles;
    int64_t strips, products, elements;
} cs_step;

typedef struct {
    cs_run fronts, entries, steps;
    int64_t work, r_entries, bands, widest;
} cs_level;

typedef enum {
    CS_PLAN_READY,
    CS_PLAN_DEFICIENT, /* some columns have too few rows between them, so only a damped plan will do */
    CS_PLAN_OVERSIZED, /* no machine could hold it: the tables are absent and the sizes are lower bounds */
} cs_plan_state;

typedef struct {
    const cs_analysis *analysis; /* borrowed */
    bool damped;
    cs_plan_state state;
    const cs_two_way *pattern; /* with the damping rows, whose values follow the matrix's */
    cs_two_way damped_pattern;

    int64_t front_cols, front_rows, widest, tile_count, step_count;
    int64_t work[2]; /* the workspaces of the even and the odd levels */
    int64_t q_entries;
    double flops; /* of real arithmetic, under the staircases */
    cs_level *levels;
    cs_step *steps;

    /* As in cs_front_tables. */
    cs_front *fronts;
    cs_tile *tiles;
    int32_t *slot, *column, *parent_col, *parent_row, *inflow_start, *inflow;
    int64_t *entry_source, *entry_target;
    int32_t *pivot_slot; /* by position: where that row of Qᴴb ends up */
} cs_plan;

cs_status cs_plan_create(const cs_analysis *analysis, bool damped, cs_workers *workers, cs_plan **out,
                         cs_error *err);
/* Accepts NULL. */
void cs_plan_destroy(cs_plan *plan);

/* The stages of cs_plan_create. `stair` is by front column: one past the last row that may be nonzero. */
cs_status cs_plan_maps(cs_plan *plan, int32_t *stair, cs_workers *workers, cs_error *err);
cs_status cs_plan_schedule(cs_plan *plan, const int32_t *stair, cs_workers *workers, cs_error *err);

#endif
