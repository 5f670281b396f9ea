/* Judging a batch of factors: zero pivots, non-finite input, growth and conditioning.
 *
 * One solve with a fixed Gaussian vector clears nearly every good matrix. (A vector of signs would miss half
 * of all nearly equal rows.) The others get the 1-norm estimator of Hager and Higham (ACM TOMS 14(4), 1988),
 * with a fixed two rounds, so that it needs no word from the host and an item's estimate does not depend on
 * its neighbours. Only a summary of the batch crosses the link unless something is wrong. */
#include "base/alloc.h"
#include "dense/batch.h"
#include "device/dense_math.h"
#include "device/staging.h"

/* The probe must fall short of 1 / eps by this factor, since it may be nearly orthogonal to a null vector. */
enum { PROBE_MARGIN = 1000 };
/* In single precision the probe seldom clears a batch with this many rows in all, so it is not tried. */
enum { HOPELESS_PROBE_ROWS = 1024 };
enum { ESTIMATOR_ROUNDS = 2 };

static bool estimates_at_once(const cs_batch *batch, cs_condition_check check) {
    const cs_view *factors = &batch->lu.factors;
    return check == CS_ESTIMATE_CONDITION ||
           (cs_dtype_is_single(factors->dtype) && factors->count * factors->rows >= HOPELESS_PROBE_ROWS);
}

/* Solves for a test vector and, unless it is an adjoint solve, records the solution's norm. */
static cs_status try_vector(const cs_batch *batch, cs_queue *queue, cs_test_vector kind, cs_error *err) {
    const cs_dense_ops *ops = batch->context->backend->dense;
    const cs_view *factors = &batch->lu.factors;
    const cs_view x = cs_view_packed(batch->test_vectors, factors->dtype, factors->count, factors->rows, 1);
    cs_report *reports = cs_batch_reports(batch);
    CS_CHECK(ops->fill(queue, &(cs_fill_args){.x = x, .kind = kind, .reports = reports}, err));
    CS_CHECK(cs_batch_solve(batch, queue, x, kind == CS_SIGNS ? CS_ADJOINT : CS_NO_TRANSPOSE,
                            batch->test_workspace, err));
    if (kind == CS_SIGNS)
        return CS_OK;
    return ops->norm(queue, &(cs_norm_args){x, reports, kind == CS_GAUSSIAN ? CS_PROBE : CS_ESTIMATE}, err);
}

static cs_status estimate(const cs_batch *batch, cs_queue *queue, cs_error *err) {
    CS_CHECK(try_vector(batch, queue, CS_UNIFORM, err));
    for (int round = 0; round < ESTIMATOR_ROUNDS; round++) {
        CS_CHECK(try_vector(batch, queue, CS_SIGNS, err));
        CS_CHECK(try_vector(batch, queue, CS_PEAK_UNIT, err));
    }
    return try_vector(batch, queue, CS_ALTERNATING, err);
}

cs_status cs_batch_start_check(const cs_batch *batch, cs_queue *queue, cs_condition_check check,
                               cs_error *err) {
    return estimates_at_once(batch, check) ? estimate(batch, queue, err)
                                           : try_vector(batch, queue, CS_GAUSSIAN, err);
}

cs_status cs_batch_post(const cs_batch *batch, cs_error *err) {
    const cs_backend *backend = batch->context->backend;
    const cs_summarize_args args = {cs_batch_reports(batch), batch->lu.factors.count, batch->summary};
    CS_CHECK(backend->dense->summarize(batch->queue, &args, err));
    return backend->transfer(batch->queue, CS_TO_HOST, batch->mail, batch->summary, sizeof(cs_report), err);
}

/* Of relative measures. Phrased so that NaN is trouble. Growth beyond 1 / sqrt(eps) costs half the digits. */
static bool in_trouble(const cs_report *relative, double eps) {
    const double *value = relative->value;
    return isnan(value[CS_NORM]) || isnan(value[CS_RHS_NORM]) || value[CS_ZERO_PIVOT] != 0 ||
           !(value[CS_ESTIMATE] * eps <= 1) || !(value[CS_PEAK] * sqrt(eps) <= 1);
}

static cs_status add_finding(cs_findings *findings, int64_t item, int64_t steps, const cs_report *relative,
                             cs_error *err) {
    if (findings->count == findings->capacity) {
        const int64_t capacity = cs_max(2 * findings->capacity, 16);
        cs_finding *longer = cs_realloc(findings->list, capacity, sizeof(cs_finding), err);
        if (!longer)
            return CS_NO_HOST_MEMORY;
        findings->list = longer;
        findings->capacity = capacity;
    }
    const double *value = relative->value;
    const int64_t zeros = (int64_t)value[CS_ZERO_PIVOT];
    findings->list[findings->count++] = (cs_finding){
        .item = item,
        .info = zeros ? steps - zeros + 1 : 0,
        .nonfinite_a = isnan(value[CS_NORM]) != 0,
        .nonfinite_b = isnan(value[CS_RHS_NORM]) != 0,
        .rcond = zeros || isnan(value[CS_ESTIMATE]) ? 0 : 1 / value[CS_ESTIMATE],
        .growth = isnan(value[CS_PEAK]) ? INFINITY : value[CS_PEAK],
    };
    return CS_OK;
}

static cs_status list_items(const cs_batch *batch, bool all, cs_findings *findings, cs_error *err) {
    const cs_view *factors = &batch->lu.factors;
    const int64_t values = factors->count * CS_MEASURES;
    cs_status status;
    cs_report *reports = NULL;
    CS_TRY(CS_NEW(reports, factors->count, err));
    CS_TRY(cs_download(batch->context, batch->queue, cs_view_vector(reports, CS_FLOAT64, values),
                       cs_view_vector(cs_batch_reports(batch), CS_FLOAT64, values), err));
    for (int64_t i = 0; i < factors->count; i++) {
        cs_report relative;
        for (int measure = 0; measure < CS_MEASURES; measure++)
            relative.value[measure] = cs_relative_measure(&reports[i], measure);
        if (all || in_trouble(&relative, batch->eps))
            CS_TRY(add_finding(findings, batch->first + i, cs_min(factors->rows, factors->cols), &relative,
                               err));
    }
done:
    cs_free(reports);
    return status;
}

cs_status cs_batch_judge(const cs_batch *batch, cs_condition_check check, cs_findings *findings,
                         cs_error *err) {
    const double eps = batch->eps;
    if (!(batch->mail->value[CS_PROBE] * PROBE_MARGIN * eps < 1)) {
        CS_CHECK(estimate(batch, batch->queue, err));
        CS_CHECK(cs_batch_post(batch, err));
        CS_CHECK(batch->context->backend->drain(batch->queue, err));
    }
    const bool all = check == CS_ESTIMATE_CONDITION;
    return all || in_trouble(batch->mail, eps) ? list_items(batch, all, findings, err) : CS_OK;
}
