/* Vertex separators, and local search for a better one. */
#ifndef CS_ORDERING_REFINE_H
#define CS_ORDERING_REFINE_H

#include "ordering/graph.h"

/* The parts of a cut. No edge joins the first two. */
enum { CS_LEFT, CS_RIGHT, CS_SEPARATOR, CS_PARTS };

typedef struct {
    uint8_t *part;      /* by vertex */
    int32_t *separator; /* its vertices, with room for all of the graph's */
    int32_t length;
    int32_t weight[CS_PARTS];
} cs_cut;

cs_status cs_cut_take(cs_cut *cut, int32_t vertices, cs_scratch *scratch, cs_error *err);

/* Lower is better: a light separator between sides of like weight. */
double cs_cut_cost(const int32_t weight[CS_PARTS]);

/* Makes a cut by growing the left side from `seed`, and refines it. */
cs_status cs_cut_grow(const cs_graph *graph, int32_t seed, cs_cut *cut, cs_hand *hand, cs_error *err);

cs_status cs_cut_refine(const cs_graph *graph, cs_cut *cut, cs_hand *hand, cs_error *err);

#endif
