/* Approximate minimum degree on the columns of a pattern. */
#ifndef CS_ORDERING_MINIMUM_DEGREE_H
#define CS_ORDERING_MINIMUM_DEGREE_H

#include "base/scratch.h"
#include "pattern/pattern.h"

/* Fills `order` with columns 0 to `count` - 1 in an order that keeps the Cholesky factor of AᵀA sparse. The
 * other columns are a border: they count in every degree and are taken to be eliminated later. Serial, so a
 * task may call it; `workers` is only polled. */
cs_status cs_minimum_degree(const cs_pattern *by_row, int32_t count, int32_t *order, cs_scratch *scratch,
                            cs_workers *workers, cs_error *err);

/* The same for all the columns, in memory of its own. */
cs_status cs_minimum_degree_all(const cs_pattern *by_row, int32_t *order, cs_workers *workers, cs_error *err);

#endif
