/* Approximate minimum degree on the columns of a pattern, or the vertices of a graph. */
#ifndef CS_ORDERING_MINIMUM_DEGREE_H
#define CS_ORDERING_MINIMUM_DEGREE_H

#include "base/scratch.h"
#include "ordering/structure.h"

/* Fills `order` with columns 0 to `count` - 1 in an order that keeps the Cholesky factor sparse. The
 * other columns are a border: they count in every degree and are taken to be eliminated later. Serial, so a
 * task may call it; `workers` is only polled. `by_column` may be NULL where there is `by_row`. */
cs_status cs_minimum_degree(cs_structure structure, int32_t count, int32_t *order, cs_scratch *scratch,
                            cs_workers *workers, cs_error *err);

/* The same for all the columns, in memory of its own. */
cs_status cs_minimum_degree_all(cs_structure structure, int32_t *order, cs_workers *workers, cs_error *err);

#endif
