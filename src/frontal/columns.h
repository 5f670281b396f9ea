/* The columns that each front passes on to its parent, and where they go. */
#ifndef CS_FRONTAL_COLUMNS_H
#define CS_FRONTAL_COLUMNS_H

#include "frontal/analysis.h"

typedef struct {
    int64_t passed;        /* by all fronts together */
    int32_t *first_passed; /* by front */
    /* By passed column: its position, and its column in the parent. A front's positions ascend. */
    int32_t *position, *parent_col;
    int32_t *inflow_start, *inflow; /* as in cs_sweep_tables */
} cs_columns;

/* The fronts' columns must number fewer than 2³¹ in all. Free `out` also on failure. */
cs_status cs_columns_create(const cs_analysis *analysis, cs_workers *workers, cs_columns *out, cs_error *err);
/* Accepts a zeroed record. */
void cs_columns_free(cs_columns *columns);

#endif
