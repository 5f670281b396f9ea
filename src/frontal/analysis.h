/* What the pattern alone says about a multifrontal factorization: the order of the columns, and the tree of
 * fronts. A position is a column's place in that order, and so a row and a column of the upper triangular
 * factor, here called R whatever the method. columnwise.h makes an analysis for QR, and square.h for the
 * others.
 */
#ifndef CS_FRONTAL_ANALYSIS_H
#define CS_FRONTAL_ANALYSIS_H

#include "frontal/elimination.h"
#include "pattern/peeling.h"
#include "pattern/two_way.h"

typedef struct {
    int32_t first_pivot, pivots, cols; /* with no pivots, it only sums its children. QR has no such front */
    int32_t parent;                    /* -1 at a root */
    int32_t first_child, sibling;      /* -1 ends the list of children */
} cs_node;

/* Makes the lists of children, when called for each front from the last to the first. */
static inline void cs_link_node(cs_node *nodes, int32_t front) {
    cs_node *node = &nodes[front];
    node->first_child = -1;
    node->sibling = node->parent < 0 ? -1 : nodes[node->parent].first_child;
    if (node->parent >= 0)
        nodes[node->parent].first_child = front;
}

typedef struct {
    cs_two_way pattern;
    int32_t *order, *position;         /* inverse permutations: by position and by column */
    int32_t *row_order, *row_position; /* the same for the rows. NULL in an analysis for QR */
    /* The order before fronts were merged. Given again, it makes this same analysis. */
    int32_t *elimination_order;
    /* QR only. By position: the rows whose leftmost entry is there. Empty rows come last. */
    cs_pattern starters;
    /* The other methods only. By column: its neighbours in B + Bᵀ. Zeroed where the matrix itself says that.
     */
    cs_pattern graph;

    /* Fronts are numbered in postorder, so a subtree is a run of fronts that ends at its root. */
    int32_t node_count, widest;
    cs_node *nodes;
    int32_t singletons; /* the first fronts and positions: one pivot each, no parent and no children */
    cs_singletons singleton_rounds;
    int64_t r_entries;
    double squares; /* the sum of the squared lengths of the rows of R */
} cs_analysis;

/* The pattern whose rows bring fronts their columns: those of `starters` for QR, and otherwise the rows with
 * the numbers of a front's own columns. */
static inline const cs_pattern *cs_front_lists(const cs_analysis *analysis) {
    return analysis->graph.start ? &analysis->graph : &analysis->pattern.by_row;
}

/* Which of those rows a front has. */
static inline const int32_t *cs_front_rows(const cs_analysis *analysis, const cs_node *node, int64_t *count) {
    const int64_t *start = analysis->starters.start;
    *count = start ? start[node->first_pivot + node->pivots] - start[node->first_pivot] : node->pivots;
    return start ? analysis->starters.index + start[node->first_pivot] : analysis->order + node->first_pivot;
}

/* Accepts NULL. */
void cs_analysis_destroy(cs_analysis *analysis);

#endif
