/* The column elimination tree and the row counts of R, after Gilbert, Li, Ng and Peyton (BIT 41(4), 2001).
 *
 * A row of A is a clique of AᵀA, but its first step fills that clique in. So the graph that joins only that
 * leftmost step to the others of the row has the same factor, and no more edges than A has entries. */
#ifndef CS_FRONTAL_ETREE_H
#define CS_FRONTAL_ETREE_H

#include "pattern/pattern.h"

typedef enum {
    CS_ORDER_AUTO, /* whichever of the next two should give the shorter time to a first solution */
    CS_ORDER_AMD,
    CS_ORDER_ND,
    CS_ORDER_NATURAL,
    CS_ORDER_GIVEN,
} cs_order_method;

/* Step k eliminates column order[k] of A. The steps are a postorder of the tree: a subtree is a run of steps
 * that ends at its root. The natural and a given order are rearranged to that end, which changes no count,
 * and are kept where they are a postorder already. */
typedef struct {
    cs_order_method method; /* the one used: never CS_ORDER_AUTO */
    int32_t *order;         /* by step: its column */
    int32_t *step;          /* by column: its step */
    int32_t *parent;        /* by step: a later step, or -1 at a root */
    int32_t *count;         /* by step: the entries in that row of R, the diagonal included */
    int32_t *leftmost;      /* by row of A: the first step among its columns, or -1 for an empty row */
    int64_t entries;        /* the sum of the counts */
    double squares;         /* the sum of their squares */
} cs_elimination;

/* By entry of a column: a step that is its neighbour. */
static inline const int32_t *cs_neighbour_steps(const cs_elimination *plan) {
    return plan->leftmost ? plan->leftmost : plan->step;
}

/* Takes a permutation in `order`, turns it into a postorder, and fills `step`, `parent` and `leftmost`. With
 * no `by_row`, `by_column` is itself the graph, as in pattern/adjacency.h, and `leftmost` is NULL. */
cs_status cs_column_tree(const cs_pattern *by_row, const cs_pattern *by_column, cs_elimination *plan,
                         cs_workers *workers, cs_error *err);

/* Fills `count`, `entries` and `squares` from the rest. With `weight`, a column stands for that many, and its
 * count is that of the first. */
cs_status cs_row_counts(const cs_pattern *by_column, const int32_t *weight, cs_elimination *plan,
                        cs_workers *workers, cs_error *err);

#endif
