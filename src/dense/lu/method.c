/* LU with partial pivoting, as a method of the pipeline. */
#include "base/tune.h"
#include "dense/batch.h"

/* docs/performance.md has the measurements behind these. */
#define MOST_BATCHED_ORDER CS_TUNE("BATCHED_ORDER", 1024)
/* Batching pays from one item for so many rows, and from twice as many items at the largest order. */
#define ROWS_A_BATCHED_ITEM CS_TUNE("BATCHED_SLOPE", 64)

bool cs_prefers_batched(int64_t count, int64_t rows, int64_t cols) {
    return rows == cols && count > 1 && rows <= MOST_BATCHED_ORDER &&
           count * ROWS_A_BATCHED_ITEM >= rows * cs_max(rows / 512, 1);
}

static cs_status choose(cs_context *context, const cs_dense_job *job, const cs_view *shape, cs_route *route,
                        cs_error *err) {
    CS_CHECK(cs_choose_fusing(context, job, shape, route, err));
    if (route->fusing.on)
        return CS_OK;
    const bool batched = cs_prefers_batched(shape->count, shape->rows, shape->cols);
    if (cs_job_factors(job) && job->method != CS_VENDOR_METHOD && (job->method > 0 || !batched))
        CS_CHECK(cs_choose_blocking(context, job->dtype, shape, job->method, &route->blocking, err));
    route->exclusive = route->blocking.tile > 0;
    route->batched = batched && !route->exclusive;
    /* The blocked LU uploads the matrix itself, unless the whole must be there first. */
    route->loads = route->exclusive && !cs_job_is_restricted(job) && !job->loaded;
    return CS_OK;
}

static cs_status workspace(const cs_batch *batch, int64_t *bytes, cs_error *err) {
    if (batch->route.fusing.on) {
        CS_CHECK(batch->context->backend->small->workspace(batch->queue, &batch->lu.factors, bytes, err));
        *bytes *= batch->route.fusing.workspaces;
        return CS_OK;
    }
    if (batch->route.exclusive) {
        *bytes = cs_blocked_workspace(&batch->lu.factors);
        return CS_OK;
    }
    const cs_getrf_args args = {.a = batch->lu.factors, .batched = batch->route.batched};
    return batch->context->backend->dense->getrf_workspace(batch->queue, &args, bytes, err);
}

static cs_status factor(const cs_batch *batch, const cs_dense_job *job, cs_error *err) {
    const cs_dense_ops *ops = batch->context->backend->dense;
    const cs_view a = batch->lu.factors;
    cs_queue *queue = batch->queue;
    cs_report *reports = cs_batch_reports(batch);
    CS_CHECK(cs_batch_restrict(batch, job, err));
    if (batch->route.exclusive) {
        cs_blocked_job blocked = {.a = a,
                                  .pivots = batch->lu.pivots,
                                  .report = reports,
                                  .workspace = batch->workspace,
                                  .blocking = batch->route.blocking};
        if (batch->route.loads)
            blocked.source = cs_view_items(job->a, batch->first, 1);
        return cs_blocked_lu(batch->context, queue, &blocked, err);
    }
    CS_CHECK(ops->norm(queue, &(cs_norm_args){a, reports, CS_NORM}, err));
    return ops->getrf(queue, &(cs_getrf_args){a, batch->lu.pivots, batch->workspace, batch->route.batched},
                      err);
}

static cs_status inspect(const cs_batch *batch, cs_error *err) {
    const cs_inspect_args args = {batch->lu.factors, batch->lu.pivots, cs_batch_reports(batch),
                                  batch->standard.orphans};
    return batch->context->backend->dense->inspect(batch->queue, &args, err);
}

static cs_status solve(const cs_batch *batch, cs_queue *queue, cs_view b, cs_trans trans, void *narrow,
                       cs_error *err) {
    const cs_getrs_args args = {batch->lu.factors, b, batch->lu.pivots, trans, batch->route.batched, narrow};
    return batch->context->backend->dense->getrs(queue, &args, err);
}

static cs_status determinant(const cs_batch *batch, cs_view out, cs_error *err) {
    const cs_determinant_args args = {batch->lu.factors, out, batch->lu.pivots};
    return batch->context->backend->dense->determinant(batch->queue, &args, err);
}

const cs_dense_method cs_lu_method = {.choose = choose,
                                      .workspace = workspace,
                                      .factor = factor,
                                      .inspect = inspect,
                                      .solve = solve,
                                      .determinant = determinant};
