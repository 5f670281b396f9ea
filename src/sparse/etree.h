/* The column elimination tree and the row counts of R, after Gilbert, Li, Ng and Peyton (BIT 41(4), 2001).
 *
 * A row of A is a clique of AᵀA, but its first step fills that clique in. So the graph that joins only that
 * leftmost step to the others of the row has the same factor, and no more edges than A has entries. */
#ifndef CS_SPARSE_ETREE_H
#define CS_SPARSE_ETREE_H

#include "sparse/elimination.h"

/* Takes a permutation in `order`, turns it into a postorder, and fills `step`, `parent` and `leftmost`. */
cs_status cs_column_tree(const cs_pattern *by_row, const cs_pattern *by_column, cs_elimination *plan,
                         cs_workers *workers, cs_error *err);

/* Fills `count`, `entries` and `squares` from the rest. */
cs_status cs_row_counts(const cs_pattern *by_column, cs_elimination *plan, cs_workers *workers,
                        cs_error *err);

#endif
