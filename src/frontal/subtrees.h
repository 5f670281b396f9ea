/* Small subtrees as units of work. */
#ifndef CS_FRONTAL_SUBTREES_H
#define CS_FRONTAL_SUBTREES_H

#include "frontal/analysis.h"

/* Turns the cost of each front into that of its subtree. Returns the sum of those that are finite. */
double cs_sum_subtrees(const cs_analysis *analysis, double *cost);

/* The end of the run of whole subtrees that starts at front `first`, and ends by `stop`. Each costs at most
 * `limit`, and together they cost about that. The run is empty if that front's own subtree costs more. */
int32_t cs_subtrees_end(const cs_analysis *analysis, const double *cost, double limit, int32_t first,
                        int32_t stop);

/* Visits every front after its children, with separate subtrees on separate threads. */
typedef cs_status (*cs_front_visit)(void *arg, int32_t front, int thread, cs_error *err);
cs_status cs_visit_fronts(const cs_analysis *analysis, cs_workers *workers, cs_front_visit visit, void *arg,
                          cs_error *err);

#endif
