/* Fronts with many children. A front adds its children's blocks one after another, so runs of them get a
 * front of their own in between, which has no pivots and only sums them. */
#ifndef CS_FRONTAL_CROWDS_H
#define CS_FRONTAL_CROWDS_H

#include "frontal/analysis.h"

/* Renumbers the fronts of a finished analysis, and moves no position. */
cs_status cs_thin_crowds(cs_analysis *analysis, cs_workers *workers, cs_error *err);

#endif
