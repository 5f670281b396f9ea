/* From an elimination tree to fronts. */
#ifndef CS_FRONTAL_AMALGAMATION_H
#define CS_FRONTAL_AMALGAMATION_H

#include "frontal/analysis.h"

/* Each reads `order`, `parent` and `count` of the steps. It fills the analysis's nodes, its totals and
 * `order`, allocates `position`, and takes over the steps' order as `elimination_order`. */
cs_status cs_amalgamate_qr(cs_analysis *analysis, cs_elimination *steps, cs_workers *workers, cs_error *err);
/* With `leader`, as in pattern/groups.h, the steps of a group are consecutive and stay in one front. */
cs_status cs_amalgamate_square(cs_analysis *analysis, cs_elimination *steps, const int32_t *leader,
                               cs_workers *workers, cs_error *err);

#endif
