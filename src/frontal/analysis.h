/* What the pattern alone says about a multifrontal QR (Davis, TOMS 38(1), 2011): the column order and the
 * tree of fronts. A position is a column's place in that order, and so a row and a column of R. */
#ifndef CS_FRONTAL_ANALYSIS_H
#define CS_FRONTAL_ANALYSIS_H

#include "frontal/elimination.h"
#include "pattern/peeling.h"
#include "pattern/two_way.h"

typedef struct {
    int32_t first_pivot, pivots, cols;
    int32_t parent;               /* -1 at a root */
    int32_t first_child, sibling; /* -1 ends the list of children */
} cs_node;

typedef struct {
    cs_two_way pattern;
    int32_t *order, *position;         /* inverse permutations: by position and by column */
    int32_t *row_order, *row_position; /* the same for the rows. NULL in an analysis for QR */
    int32_t *
        elimination_order; /* the order before fronts were merged. Given again, it makes this same analysis */
    cs_pattern starters;   /* by position: the rows whose leftmost entry is there. Empty rows come last */

    /* Fronts are numbered in postorder, so a subtree is a run of fronts that ends at its root. */
    int32_t node_count, widest;
    cs_node *nodes;
    int32_t singletons; /* the first fronts and positions: single rows with no parent (singletons.h) */
    cs_singletons singleton_rounds;
    int64_t r_entries;
    double squares; /* the sum of the squared lengths of the rows of R */
} cs_analysis;

/* Copies the pattern, which must be valid. `given` is read for CS_ORDER_GIVEN only. An analysis with
 * singletons, which a positive `long_row` allows (singletons.h), has no damped plan. */
cs_status cs_analysis_create(const cs_pattern *pattern, cs_order_method method, const int32_t *given,
                             int32_t long_row, cs_workers *workers, cs_analysis **out, cs_error *err);
/* Accepts NULL. */
void cs_analysis_destroy(cs_analysis *analysis);

#endif
