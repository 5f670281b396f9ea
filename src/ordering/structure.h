/* What an ordering works on. */
#ifndef CS_ORDERING_STRUCTURE_H
#define CS_ORDERING_STRUCTURE_H

#include "pattern/pattern.h"

/* With `by_row`, the graph of AᵀA: each row joins all its columns. Without, `by_column` is itself a graph, as
 * in pattern/adjacency.h. */
typedef struct {
    const cs_pattern *by_row, *by_column;
    const int32_t *weight; /* optional, for a graph. By vertex: the columns that it stands for */
} cs_structure;

#endif
