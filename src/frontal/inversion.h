/* The plan of a selected inversion (backend/inverse_ops.h), whatever method made the factors. */
#ifndef CS_FRONTAL_INVERSION_H
#define CS_FRONTAL_INVERSION_H

#include "backend/inverse_ops.h"
#include "frontal/columns.h"
#include "frontal/tasks.h"

/* Start it with its first three fields. */
typedef struct {
    const cs_analysis *analysis; /* borrowed */
    const cs_columns *columns;   /* borrowed */
    int sides;
    cs_inverse_front *fronts;
    int32_t *first_job;   /* by front */
    cs_inverse_job *jobs; /* with one more */
    cs_inverse_entry *entries;
    int64_t job_count, entry_count, work;
    cs_task_list list;
} cs_inversion;

/* Makes the jobs and the tasks, and places each front's Z. Free the plan also on failure. */
cs_status cs_inversion_schedule(cs_inversion *plan, cs_workers *workers, cs_error *err);
void cs_inversion_free(cs_inversion *plan);

/* Entries of M⁻¹, or of (MᴴM)⁻¹ in an analysis for QR. `reached` is 1 for those that lie in a front or are
 * known to be zero, and 0 for the others. */
typedef struct {
    int64_t count;
    const int32_t *rows, *cols;
    int32_t *reached;
} cs_wanted;

/* wanted.c. Once the plan is scheduled: gives each job its entries. CS_BAD_VALUE for one out of range. */
cs_status cs_inversion_want(cs_inversion *plan, const cs_wanted *wanted, cs_workers *workers, cs_error *err);

#endif
