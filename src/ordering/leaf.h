/* The leaves of a dissection. */
#ifndef CS_ORDERING_LEAF_H
#define CS_ORDERING_LEAF_H

#include "ordering/levels.h"

/* Fills `order` with the `count` columns of `leaf`, by minimum degree. `row_taken` starts zeroed, and only
 * AᵀA needs it: a row meets one leaf only, so one thread reads and writes each. */
cs_status cs_order_leaf(const cs_column_set *columns, const int32_t *leaf, int32_t count, uint8_t *row_taken,
                        int32_t *order, cs_hand *hand, cs_error *err);

/* Puts the columns in `order` in order: by levels while their cuts are credible, and then by minimum degree.
 */
cs_status cs_order_by_levels(const cs_column_set *columns, const cs_levels *levels, int32_t *order,
                             int32_t count, cs_hand *hand, cs_error *err);

#endif
