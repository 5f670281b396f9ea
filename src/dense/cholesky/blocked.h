/* The Cholesky factorization of one large matrix, which starts while the matrix arrives. */
#ifndef CS_DENSE_CHOLESKY_BLOCKED_H
#define CS_DENSE_CHOLESKY_BLOCKED_H

#include "dense/batch.h"

/* Raises CS_NORM by columns `left` to `right` of the Hermitian matrices whose lower triangles the batch
 * holds. Calls go from left to right on one queue, before those columns change. They write above the
 * diagonal. */
cs_status cs_measure_hermitian(const cs_batch *batch, cs_queue *queue, int64_t left, int64_t right,
                               cs_error *err);

/* Factors the batch's one item, whose lower triangle it fetches from `source`. It acts as an operation on the
 * batch's queue, which must be the context's first, and uses the others too. */
cs_status cs_blocked_cholesky(const cs_batch *batch, cs_view source, cs_error *err);

/* Rows `top` to `bottom` of columns `left` to `right`, the ends excluded. */
static inline cs_view cs_view_block(cs_view view, int64_t top, int64_t bottom, int64_t left, int64_t right) {
    return cs_view_cols(cs_view_rows(view, top, bottom - top), left, right - left);
}

#endif
