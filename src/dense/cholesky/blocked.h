/* The Cholesky factorization of one large matrix, which starts while the matrix arrives. */
#ifndef CS_DENSE_CHOLESKY_BLOCKED_H
#define CS_DENSE_CHOLESKY_BLOCKED_H

#include "backend/cholesky_ops.h"
#include "dense/batch.h"

/* Whether the job's matrices can be read where they are. */
static inline bool cs_takes_directly(const cs_dense_job *job) {
    return job->a.on_device && job->a.dtype == job->dtype;
}

/* The arguments that take in all columns of the batch's matrices. Factors that are wanted for themselves get
 * zeros above their diagonals. */
static inline cs_take_args cs_batch_taking(const cs_batch *batch, const cs_dense_job *job) {
    const cs_view to = batch->lu.factors;
    const cs_view from = cs_takes_directly(job) ? cs_view_items(job->a, batch->first, to.count) : to;
    return (cs_take_args){from, to, 0, to.cols, batch->workspace, !job->x.data};
}

/* Fetches, takes in and factors the batch's one item. It acts as an operation on the batch's queue, which
 * must be the context's first, and uses the others too. */
cs_status cs_blocked_cholesky(const cs_batch *batch, const cs_dense_job *job, cs_error *err);

#endif
