/* cuSOLVER's csrlsvqr as a method of factors.h. It keeps no factors: every application makes them anew. */
#ifndef CS_SPARSE_CSRLSVQR_METHOD_H
#define CS_SPARSE_CSRLSVQR_METHOD_H

#include "pattern/pattern.h"
#include "sparse/factors.h"

typedef struct {
    cs_pattern pattern; /* square and canonical, with at least one entry, and fewer than 2^31 */
    cs_values given;    /* one item */
    double tol;         /* a diagonal entry of R within this makes the least singular value 0 */
    int reorder;
    cs_factors *factors;
} cs_csrlsvqr_job;

/* A cs_work, for a cs_csrlsvqr_job. Destroy `factors` also where it fails. */
cs_status cs_csrlsvqr_prepare(cs_context *context, void *job, cs_error *err);

#endif
