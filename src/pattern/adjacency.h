/* Undirected graphs as symmetric patterns, whose rows are sorted. A diagonal entry means nothing. */
#ifndef CS_PATTERN_ADJACENCY_H
#define CS_PATTERN_ADJACENCY_H

#include "pattern/groups.h"
#include "pattern/two_way.h"

/* The graph of B + Bᵀ, where row k of B is row matched[k] of the matrix, and `diagonal` is the inverse of
 * that permutation. Both may be NULL for the identity. `out` is left zeroed if the matrix itself is that
 * graph. */
cs_status cs_adjacency_create(const cs_two_way *matrix, const int32_t *matched, const int32_t *diagonal,
                              cs_workers *workers, cs_pattern *out, cs_error *err);

/* The graph with a vertex for each group. */
cs_status cs_adjacency_contract(const cs_pattern *graph, const cs_groups *groups, cs_workers *workers,
                                cs_pattern *out, cs_error *err);

#endif
