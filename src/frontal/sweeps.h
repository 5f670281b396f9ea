/* Solving with a triangular factor on a tree of fronts, whatever method made it. The factor lies as
 * backend/sweep_ops.h says, with the fronts one after another. */
#ifndef CS_FRONTAL_SWEEPS_H
#define CS_FRONTAL_SWEEPS_H

#include "backend/sweep_ops.h"
#include "frontal/columns.h"
#include "frontal/tasks.h"

/* Start it as {0}. */
typedef struct {
    int64_t positions;
    const cs_columns *columns; /* borrowed */
    CS_LIST(cs_band) bands;
    cs_task_list lists[2]; /* down and up */
} cs_sweep_plan;

/* Free `out` also on failure. */
cs_status cs_sweep_plan_create(const cs_analysis *analysis, const cs_columns *columns, cs_sweep_plan *out,
                               cs_error *err);
void cs_sweep_plan_free(cs_sweep_plan *plan);

/* A plan on a device. */
typedef struct {
    const cs_sweep_plan *plan;
    cs_sweep_tables tables;
    cs_wave waves[2];
} cs_sweeps;

cs_sweeps cs_sweeps_send(const cs_sweep_plan *plan, cs_sender *sender);

/* The rows that the `solution` of a sweep needs. */
static inline int64_t cs_sweep_rows(const cs_sweep_plan *plan, bool upward) {
    return plan->positions + (upward ? plan->columns->passed : 0);
}

/* Fills in the dtype, the counts, the tables and the tasks of `args`, and runs them. */
cs_status cs_sweep(const cs_sweeps *sweeps, cs_pass *pass, cs_sweep_args args);

#endif
