/* Loading, factoring and solving one batch. */
#include "base/tune.h"
#include "dense/batch.h"

/* docs/performance.md has the measurements behind these. */
#define LEAST_NARROW_ORDER CS_TUNE("NARROW_ORDER", 128)
#define MOST_NARROW_COLUMNS CS_TUNE("NARROW_COLUMNS", 4)

bool cs_prefers_narrow(const cs_dense_job *job, int64_t items, int64_t rows, int64_t columns) {
    return job->method != CS_VENDOR_METHOD && items == 1 && rows >= LEAST_NARROW_ORDER &&
           columns <= MOST_NARROW_COLUMNS;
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

void cs_batch_list_inputs(const cs_batch *batch, const cs_dense_job *job, cs_cargo *cargo) {
    const int64_t first = batch->first, count = batch->lu.factors.count;
    if (job->a.data && !batch->route.loads && !job->loaded) {
        const cs_view a = cs_view_items(job->a, first, count);
        if (batch->method->list)
            batch->method->list(job, a, batch->lu.factors, cargo);
        else
            cs_cargo_add(cargo, a, cs_batch_matrices(batch, job));
    }
    if (job->given_pivots.data)
        cs_cargo_add(cargo, cs_view_items(job->given_pivots, first, count),
                     cs_view_packed(batch->lu.pivots, CS_INT32, count, job->given_pivots.rows, 1));
    if (job->given_norms.data)
        cs_cargo_add(cargo, cs_view_items(job->given_norms, first, count), kept_norms(batch));
}

cs_status cs_batch_widen(const cs_batch *batch, const cs_dense_job *job, cs_error *err) {
    const cs_view *factors = &batch->lu.factors;
    if (job->a.data || job->resident.factors.dtype == factors->dtype)
        return CS_OK;
    const cs_lu resident = cs_lu_items(job->resident, batch->first, factors->count);
    return batch->context->backend->copy(batch->queue, factors, &resident.factors, err);
}

cs_status cs_batch_restrict(const cs_batch *batch, const cs_dense_job *job, cs_error *err) {
    const cs_restrict_args args = {batch->lu.factors, job->below, job->above, job->mirror};
    return cs_job_is_restricted(job) ? batch->context->backend->dense->restrict_band(batch->queue, &args, err)
                                     : CS_OK;
}

cs_status cs_batch_begin(const cs_batch *batch, const cs_dense_job *job, cs_error *err) {
    const cs_backend *backend = batch->context->backend;
    const cs_view *factors = &batch->lu.factors, norms = reported_norms(batch), kept = kept_norms(batch);
    CS_CHECK(
        backend->zero(batch->queue, batch->summary, (factors->count + 1) * (int64_t)sizeof(cs_report), err));
    CS_CHECK(cs_batch_widen(batch, job, err));
    return cs_job_has_norms(job) ? backend->copy(batch->queue, &norms, &kept, err) : CS_OK;
}

cs_status cs_batch_factor(const cs_batch *batch, const cs_dense_job *job, cs_error *err) {
    if (!job->a.data)
        return CS_OK;
    if (cs_job_factors(job))
        CS_CHECK(batch->method->factor(batch, job, err));
    CS_CHECK(batch->method->inspect(batch, err));
    if (!cs_job_keeps_norms(job))
        return CS_OK;
    const cs_view kept = kept_norms(batch), norms = reported_norms(batch);
    return batch->context->backend->copy(batch->queue, &kept, &norms, err);
}
