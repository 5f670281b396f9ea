/* Loading, factoring and solving one batch. */
#include "base/tune.h"
#include "dense/batch.h"

/* docs/performance.md has the measurements behind these. */
#define MOST_BATCHED_ORDER CS_TUNE("BATCHED_ORDER", 1024)
/* Batching pays from one item for so many rows, and from twice as many items at the largest order. */
#define ROWS_A_BATCHED_ITEM CS_TUNE("BATCHED_SLOPE", 64)
#define LEAST_NARROW_ORDER CS_TUNE("NARROW_ORDER", 128)
#define MOST_NARROW_COLUMNS CS_TUNE("NARROW_COLUMNS", 4)

bool cs_prefers_batched(int64_t count, int64_t rows, int64_t cols) {
    return rows == cols && count > 1 && rows <= MOST_BATCHED_ORDER &&
           count * ROWS_A_BATCHED_ITEM >= rows * cs_max(rows / 512, 1);
}

bool cs_prefers_narrow(const cs_dense_job *job, int64_t items, int64_t rows, int64_t columns) {
    return job->method != CS_VENDOR_METHOD && items == 1 && rows >= LEAST_NARROW_ORDER &&
           columns <= MOST_NARROW_COLUMNS;
}

static bool is_restricted(const cs_dense_job *job) {
    return job->below < job->a.rows - 1 || job->above < job->a.cols - 1 || job->mirror == CS_ADJOINT;
}

/* The blocked LU uploads the matrix itself, as it goes, unless the whole must be there first. */
static bool is_streamed(const cs_batch *batch, const cs_dense_job *job) {
    return batch->blocking.tile && !is_restricted(job) && !job->loaded;
}

/* The batch's norms, where they stand in the reports and where they stay with the factors. */
static cs_view reported_norms(const cs_batch *batch) {
    cs_view norms =
        cs_view_packed(&cs_batch_reports(batch)->value[CS_NORM], CS_FLOAT64, batch->lu.factors.count, 1, 1);
    norms.item_stride = sizeof(cs_report);
    return norms;
}

static cs_view kept_norms(const cs_batch *batch) {
    return cs_view_packed(batch->lu.norms, CS_FLOAT64, batch->lu.factors.count, 1, 1);
}

cs_status cs_batch_workspace(const cs_batch *batch, int64_t *bytes, cs_error *err) {
    if (batch->blocking.tile) {
        *bytes = cs_blocked_workspace(&batch->lu.factors);
        return CS_OK;
    }
    const cs_getrf_args args = {.a = batch->lu.factors, .batched = batch->batched};
    return batch->context->backend->dense->getrf_workspace(batch->queue, &args, bytes, err);
}

void cs_batch_list_inputs(const cs_batch *batch, const cs_dense_job *job, cs_cargo *cargo) {
    const int64_t first = batch->first, count = batch->lu.factors.count;
    if (job->a.data && !is_streamed(batch, job) && !job->loaded)
        cs_cargo_add(cargo, cs_view_items(job->a, first, count), batch->lu.factors);
    if (job->given_pivots.data)
        cs_cargo_add(cargo, cs_view_items(job->given_pivots, first, count),
                     cs_view_packed(batch->lu.pivots, CS_INT32, count, job->given_pivots.rows, 1));
    if (job->given_norms.data)
        cs_cargo_add(cargo, cs_view_items(job->given_norms, first, count), kept_norms(batch));
}

cs_status cs_batch_begin(const cs_batch *batch, const cs_dense_job *job, cs_error *err) {
    const cs_backend *backend = batch->context->backend;
    const cs_view *factors = &batch->lu.factors, norms = reported_norms(batch), kept = kept_norms(batch);
    CS_CHECK(
        backend->zero(batch->queue, batch->summary, (factors->count + 1) * (int64_t)sizeof(cs_report), err));
    if (!job->a.data && job->resident.factors.dtype != factors->dtype) {
        const cs_lu resident = cs_lu_items(job->resident, batch->first, factors->count);
        CS_CHECK(backend->copy(batch->queue, factors, &resident.factors, err));
    }
    const bool has_norms = job->a.data ? job->given_norms.data != NULL : job->condition != CS_SKIP_CONDITION;
    return has_norms ? backend->copy(batch->queue, &norms, &kept, err) : CS_OK;
}

static cs_status decompose(const cs_batch *batch, const cs_dense_job *job, cs_error *err) {
    const cs_dense_ops *ops = batch->context->backend->dense;
    const cs_view a = batch->lu.factors;
    cs_queue *queue = batch->queue;
    cs_report *reports = cs_batch_reports(batch);
    if (is_restricted(job))
        CS_CHECK(ops->restrict_band(queue, &(cs_restrict_args){a, job->below, job->above, job->mirror}, err));
    if (batch->blocking.tile) {
        cs_blocked_job blocked = {.a = a,
                                  .pivots = batch->lu.pivots,
                                  .report = reports,
                                  .workspace = batch->workspace,
                                  .blocking = batch->blocking};
        if (is_streamed(batch, job))
            blocked.source = cs_view_items(job->a, batch->first, 1);
        return cs_blocked_lu(batch->context, queue, &blocked, err);
    }
    CS_CHECK(ops->norm(queue, &(cs_norm_args){a, reports, CS_NORM}, err));
    return ops->getrf(queue, &(cs_getrf_args){a, batch->lu.pivots, batch->workspace, batch->batched}, err);
}

cs_status cs_batch_factor(const cs_batch *batch, const cs_dense_job *job, cs_error *err) {
    const cs_backend *backend = batch->context->backend;
    const cs_dense_ops *ops = backend->dense;
    const cs_view a = batch->lu.factors;
    cs_queue *queue = batch->queue;
    cs_report *reports = cs_batch_reports(batch);
    if (!job->a.data)
        return CS_OK;
    if (!job->given_pivots.data)
        CS_CHECK(decompose(batch, job, err));
    CS_CHECK(ops->inspect(queue, &(cs_inspect_args){a, batch->lu.pivots, reports, batch->orphans}, err));
    if (!job->resident.factors.data && !job->norms_out.data)
        return CS_OK;
    const cs_view kept = kept_norms(batch), norms = reported_norms(batch);
    return backend->copy(queue, &kept, &norms, err);
}

cs_status cs_batch_solve(const cs_batch *batch, cs_queue *queue, cs_view b, cs_trans trans, void *workspace,
                         cs_error *err) {
    const cs_getrs_args args = {batch->lu.factors, b, batch->lu.pivots, trans, batch->batched, workspace};
    return batch->context->backend->dense->getrs(queue, &args, err);
}
