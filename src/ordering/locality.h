/* Renumbering a graph so that neighbours have near numbers. Coarsening in blocks needs that, and every pass
 * over the edges of a large graph is several times faster with it. */
#ifndef CS_ORDERING_LOCALITY_H
#define CS_ORDERING_LOCALITY_H

#include "ordering/graph.h"

/* Judges from a sample whether renumbering will pay. */
bool cs_graph_is_scattered(const cs_graph *graph);

/* Writes an unweighted graph in breadth-first order to the arrays of `to`. Vertex v there is vertex
 * original[v] of `from`. */
cs_status cs_graph_renumber(const cs_graph *from, const cs_graph *to, int32_t *original, cs_hand *hand,
                            cs_error *err);

#endif
