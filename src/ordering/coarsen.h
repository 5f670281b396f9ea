/* One step of coarsening: small clusters of vertices become the vertices of a smaller graph. */
#ifndef CS_ORDERING_COARSEN_H
#define CS_ORDERING_COARSEN_H

#include "ordering/graph.h"

typedef struct {
    cs_graph graph;
    int32_t *cluster; /* by fine vertex: its coarse one */
    int32_t *seed;    /* by coarse vertex: its first fine one */
    int32_t *next;    /* by fine vertex: the next of its cluster, or -1 */
} cs_coarsening;

/* No cluster of several vertices weighs more than `heaviest`. The result lives in the hand's scratch. It
 * depends on `random`, and not on the threads. */
cs_status cs_coarsen(const cs_graph *fine, int32_t heaviest, uint32_t random, cs_coarsening *out,
                     cs_hand *hand, cs_error *err);

#endif
