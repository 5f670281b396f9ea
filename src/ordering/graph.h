/* Undirected graphs, and the one whose edges join the columns that share a row. */
#ifndef CS_ORDERING_GRAPH_H
#define CS_ORDERING_GRAPH_H

#include "base/crew.h"
#include "base/ranges.h"
#include "ordering/structure.h"

/* The lists of neighbours may lie anywhere in `adjacent`, so threads can write them without first agreeing on
 * their lengths. A graph owns nothing. */
typedef struct {
    int32_t vertices;
    int32_t total_weight;
    int64_t edges; /* the sum of the degrees, or a bound on it */
    int64_t *start;
    int32_t *degree;
    int32_t *adjacent;
    int32_t *strength; /* beside `adjacent`, or NULL for ones */
    int32_t *weight;   /* by vertex, or NULL for ones */
} cs_graph;

static inline const int32_t *cs_neighbours(const cs_graph *graph, int32_t v) {
    return graph->adjacent + graph->start[v];
}

static inline int32_t cs_weight(const cs_graph *graph, int32_t v) {
    return graph->weight ? graph->weight[v] : 1;
}

/* The vertices in one piece of a loop over all edges. */
static inline int64_t cs_graph_grain(const cs_graph *graph) {
    return cs_grain(graph->vertices, graph->edges);
}

/* The columns that take part in a dissection. */
typedef struct {
    cs_structure structure;
    int64_t longest_row; /* longer ones join nothing */
    int32_t *vertex;     /* by column: its vertex, or -1 */
    int32_t *column;     /* by vertex */
} cs_column_set;

/* Takes `vertices`, `start` and `degree`, and a bound in `edges`. Allocates `adjacent`, which the caller
 * frees whatever the outcome, with the lists in its first `edges` entries. */
cs_status cs_column_graph(const cs_column_set *columns, cs_graph *graph, cs_hand *hand, cs_error *err);

#endif
