/* From the pattern of A to the shape of R: a column order, the column elimination tree and the row counts.
 * All of it describes the Cholesky factor of AᵀA, which is never formed, or that of a graph. */
#ifndef CS_FRONTAL_ELIMINATION_H
#define CS_FRONTAL_ELIMINATION_H

#include "frontal/etree.h"

/* `by_column` is the transpose of `by_row`, or NULL to have it made where it is needed. `given` is read for
 * CS_ORDER_GIVEN only, and is CS_BAD_VALUE unless it is a permutation of the columns. The result does not
 * depend on the number of threads. Runs loops on `workers`, so a task may not call it. On failure `out` holds
 * nothing. */
cs_status cs_elimination_create(const cs_pattern *by_row, const cs_pattern *by_column, cs_order_method method,
                                const int32_t *given, cs_workers *workers, cs_elimination *out,
                                cs_error *err);

/* The same for the Cholesky factor of a graph (pattern/adjacency.h), whose vertices stand for `weight`
 * columns each, or one. `out` comes zeroed. Free it also on failure. */
cs_status cs_eliminate_graph(const cs_pattern *graph, const int32_t *weight, cs_order_method method,
                             const int32_t *given, cs_workers *workers, cs_elimination *out, cs_error *err);

/* CS_BAD_VALUE, under `name`, unless `given` is a permutation. */
cs_status cs_copy_permutation(const int32_t *given, int32_t count, const char *name, int32_t *copy,
                              int32_t *inverse, cs_error *err);

/* Accepts a zeroed record, and leaves one. */
void cs_elimination_free(cs_elimination *elimination);

#endif
