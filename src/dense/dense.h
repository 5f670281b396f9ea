/* Dense LU for a matrix or a stack. Every public dense call is one job with some of these stages:
 * load, factor, check the conditioning, solve, collect. */
#ifndef CS_DENSE_DENSE_H
#define CS_DENSE_DENSE_H

#include "backend/dense_verdict.h"
#include "device/context.h"

/* Factors in device memory. Once made they are only read, so calls may share them. */
typedef struct {
    cs_view factors;
    int32_t *pivots;
    double *norms;
} cs_lu;

/* The bytes that factors of this shape take, and their places in a block of that size. */
int64_t cs_lu_bytes(cs_dtype dtype, int64_t count, int64_t rows, int64_t cols);
cs_lu cs_lu_at(void *block, cs_dtype dtype, int64_t count, int64_t rows, int64_t cols);
cs_lu cs_lu_items(cs_lu lu, int64_t first, int64_t count);

enum { CS_LU_KIND = 0 };
enum { CS_VENDOR_METHOD = -1, CS_FASTEST_METHOD = 0 };

/* An item that the caller should hear about. It may be listed more than once. */
typedef struct {
    int64_t item;
    int64_t info; /* LAPACK's: the first zero pivot, counted from 1, or 0 */
    int64_t nonfinite_a, nonfinite_b, nonfinite_x;
    int64_t extreme; /* the factors near an end of the range, so nothing else here can be believed */
    int64_t suspect; /* ill-conditioned enough to matter, and with pivots that look like mixed units */
    double norm;
    double rcond;  /* infinite where no estimate was needed */
    double growth; /* the largest entry of U over the norm of A */
} cs_finding;

typedef struct {
    cs_finding *list; /* the caller frees it, whatever the outcome */
    int64_t count, capacity;
} cs_findings;

/* A stage runs if its view has data. Views are the caller's (see staging.h), not empty, and have one count.
 */
typedef struct {
    cs_dtype dtype; /* of the arithmetic; the inputs may be its single-precision kin */
    int kind;       /* of factors: see method.h */

    /* The factors come from `a`, or else they are in `resident` already. */
    cs_view a;
    int64_t below, above; /* which entries of `a` are read, as in cs_restrict_args */
    cs_trans mirror;
    cs_view given_pivots; /* with these, `a` holds factors */
    cs_view given_norms;  /* of the matrices behind such factors, where known */
    cs_lu resident;       /* where factors made from `a` are to stay, if anywhere */
    bool loaded; /* for benchmarks: `resident` holds the matrices already, and `a` gives only their shape */
    int method;  /* CS_VENDOR_METHOD, CS_FASTEST_METHOD, or for tests a tile width that forces the blocked LU
                  */
    cs_condition_check condition;

    cs_view b, x; /* with `x` and no `b`, B is the identity */
    cs_trans trans;

    cs_view factors_out, pivots_out, norms_out;
    cs_view determinants_out; /* as in cs_determinant_args */

    cs_findings findings;
} cs_dense_job;

static inline bool cs_job_factors(const cs_dense_job *job) {
    return job->a.data && !job->given_pivots.data;
}

static inline bool cs_job_is_restricted(const cs_dense_job *job) {
    return job->below < job->a.rows - 1 || job->above < job->a.cols - 1 || job->mirror == CS_ADJOINT;
}

/* Whether it uses norms that came with its factors, and whether it leaves norms beside them. */
static inline bool cs_job_has_norms(const cs_dense_job *job) {
    return job->a.data ? job->given_norms.data != NULL : job->condition != CS_SKIP_CONDITION;
}

static inline bool cs_job_keeps_norms(const cs_dense_job *job) {
    return job->a.data && (job->resident.factors.data || job->norms_out.data);
}

/* A cs_work, whose argument is a cs_dense_job. */
cs_status cs_dense_run(cs_context *context, void *job, cs_error *err);

#endif
