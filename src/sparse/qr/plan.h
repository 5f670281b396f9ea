/* Everything about a QR that does not depend on the values: sizes, offsets, maps and tasks.
 *
 * A damped plan is for the matrix with a diagonal one beneath it. Each front then starts with the damping
 * rows of its pivots, which no reflector changes before their own column. So a dead column's row can be
 * replaced by that of the identity (Avron, Ng and Toledo, SIMAX 31(2), 2009), and no shape ever depends on
 * the rank. */
#ifndef CS_SPARSE_QR_PLAN_H
#define CS_SPARSE_QR_PLAN_H

#include "backend/qr_ops.h"
#include "frontal/sweeps.h"

typedef enum {
    CS_PLAN_READY,
    CS_PLAN_DEFICIENT, /* some columns have too few rows between them, so only a damped plan will do */
    CS_PLAN_OVERSIZED, /* no machine could hold it: the tables are absent and the sizes are lower bounds */
} cs_plan_state;

/* Dense rows, which are empty in the plan's analysis. The plan is then a damped one: see border.h. */
typedef struct {
    cs_two_way pattern; /* of the whole matrix */
    bool damped;        /* whether that has damping rows */
    int32_t count, *rows;
} cs_border_plan;

typedef struct {
    const cs_analysis *analysis; /* borrowed */
    bool damped;
    cs_plan_state state;
    const cs_two_way *pattern; /* with the damping rows, whose values follow the matrix's */
    cs_two_way damped_pattern;
    cs_border_plan *border; /* optional */
    cs_columns columns;
    cs_sweep_plan sweeps;

    int64_t front_rows, tallest, work, q_entries;
    double flops;  /* of real arithmetic, under the staircases */
    int32_t ticks; /* that the factorization would take on a device with no limit of workers */
    cs_task_list factoring;
    int64_t low_tasks;          /* its first, which have only low tiles */
    cs_task_list reflecting[2]; /* by Q and by Qᴴ */

    /* As in cs_qr_tables. */
    CS_LIST(cs_qr_job) jobs;
    CS_LIST(cs_tile) tiles;
    cs_front *fronts;
    int32_t *slot, *parent_row;
    int64_t *entry_source, *entry_target;
    int32_t *pivot_slot; /* by position: where that row of Qᴴb ends up */
} cs_plan;

cs_status cs_plan_create(const cs_analysis *analysis, bool damped, cs_workers *workers, cs_plan **out,
                         cs_error *err);
/* Gives a damped plan the rows of `whole` that its analysis lacks. */
cs_status cs_plan_add_border(cs_plan *plan, const cs_pattern *whole, bool damped, cs_workers *workers,
                             cs_error *err);
/* Of the matrix that the factors solve with. */
static inline const cs_two_way *cs_plan_matrix(const cs_plan *plan) {
    return plan->border ? &plan->border->pattern : plan->pattern;
}
/* Accepts NULL. */
void cs_plan_destroy(cs_plan *plan);

/* The stages of cs_plan_create follow. They share these. */
typedef struct {
    int32_t *stair;       /* by column of each front: one past the last row that may be nonzero */
    int64_t *first_entry; /* by front */
} cs_staircases;

static inline int32_t *cs_stair_of(const cs_staircases *stairs, const cs_front *front) {
    return stairs->stair + front->first_pivot + front->first_passed;
}

/* One past the last row that the panel at column `left` takes in. */
static inline int32_t cs_panel_bottom(const cs_staircases *stairs, const cs_front *front, int32_t left) {
    const int32_t right = (int32_t)cs_min((int64_t)left + CS_PANEL, cs_front_diagonal(front));
    return (int32_t)cs_max(cs_stair_of(stairs, front)[right - 1], right);
}

/* A tile's reduction and the update of the next panel, in ticks. */
enum { CS_TILE_TICKS = 4 };

/* rows.c */
cs_status cs_plan_rows(cs_plan *plan, const cs_staircases *stairs, cs_workers *workers, cs_error *err);
/* tiles.c. Adds a front's tiles, in a legal order. `ready` has the tick at which each block is assembled, and
 * `scratch` four numbers for each. */
cs_status cs_plan_tiles(cs_plan *plan, const cs_staircases *stairs, const cs_front *front,
                        const int32_t *ready, int64_t *scratch, cs_error *err);
/* schedule.c. Makes the jobs and the sorted list for factoring. `first_tile` is by front, with one more. */
cs_status cs_plan_factoring(cs_plan *plan, const cs_staircases *stairs, int32_t *first_tile,
                            cs_workers *workers, cs_error *err);
/* workspace.c. Places the fronts, and marks the tasks before which their memory may be used again. */
cs_status cs_plan_workspace(cs_plan *plan, cs_error *err);
/* reflecting.c */
cs_status cs_plan_reflecting(cs_plan *plan, const int32_t *first_tile, cs_error *err);

#endif
