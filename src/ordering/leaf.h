/* The leaves of a dissection, which go by minimum degree. */
#ifndef CS_ORDERING_LEAF_H
#define CS_ORDERING_LEAF_H

#include "ordering/graph.h"

/* Fills `order` with the `count` columns of `leaf`. `row_taken` starts zeroed, and only AᵀA needs it: a row
 * meets one leaf only, so one thread reads and writes each. */
cs_status cs_order_leaf(const cs_column_set *columns, const int32_t *leaf, int32_t count, uint8_t *row_taken,
                        int32_t *order, cs_hand *hand, cs_error *err);

#endif
