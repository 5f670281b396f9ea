/* Judging a batch of factors: zero pivots, non-finite input or output, growth and conditioning.
 *
 * In double precision, one solve with a fixed Gaussian vector and a look at the pivots clear nearly every
 * good matrix. (A vector of signs would miss half of all nearly equal rows, and any fixed vector misses some
 * matrices, which is what the pivots are for.) The others get the 1-norm estimator of Hager and Higham (ACM
 * TOMS 14(4), 1988), with a fixed two rounds, so that it needs no word from the host and an item's estimate
 * does not depend on its neighbours. Only a summary of the batch crosses the link unless something is wrong.
 */
#include "backend/dense_math.h"
#include "base/alloc.h"
#include "dense/batch.h"
#include "device/staging.h"

/* The probe must fall short of 1 / eps by this factor, since it may be nearly orthogonal to a null vector.
 * Single precision has no room for such a margin, and goes straight to the estimator. */
#define PROBE_MARGIN 1e5
/* Pivots within this factor of U's largest entry rule out rows or columns in very different units. */
#define EVEN_PIVOTS 4096
enum { ESTIMATOR_ROUNDS = 2 };

static bool estimates_at_once(const cs_batch *batch, cs_condition_check check) {
    return check == CS_ESTIMATE_CONDITION ||
           (check == CS_SCREEN_CONDITION && batch->eps == cs_dtype_eps(CS_FLOAT32));
}

/* Solves for a test vector and, unless it is an adjoint solve, records the solution's norm. */
static cs_status try_vector(const cs_batch *batch, cs_queue *queue, cs_test_vector kind, cs_error *err) {
    const cs_dense_ops *ops = batch->context->backend->dense;
    const cs_view *factors = &batch->lu.factors;
    const cs_view x = cs_view_packed(batch->test_vectors, factors->dtype, factors->count, factors->rows, 1);
    cs_report *reports = cs_batch_reports(batch);
    CS_CHECK(ops->fill(queue, &(cs_fill_args){.x = x, .kind = kind, .reports = reports}, err));
    CS_CHECK(batch->method->solve(batch, queue, x, kind == CS_SIGNS ? CS_ADJOINT : CS_NO_TRANSPOSE,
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

/* These take relative measures, and are phrased so that NaN is trouble. */
static bool needs_estimate(const double *value, double eps) {
    return !(value[CS_PROBE] * PROBE_MARGIN * eps < 1) || !(value[CS_PIVOT] * sqrt(eps) < 1) ||
           !(value[CS_PEAK] <= CS_MOST_GROWTH);
}

/* Whether fewer than a third of the digits are sure. */
static bool is_rough(const double *value, double eps) {
    return !(value[CS_ESTIMATE] * eps <= cbrt(eps));
}

static bool is_suspect(const double *value, double eps) {
    return is_rough(value, eps) && !(value[CS_PIVOT] <= EVEN_PIVOTS);
}

/* Growth hides in the estimate for `orphans`, factors whose matrix is unknown. */
static bool in_trouble(const double *value, double eps, bool orphans) {
    return !isfinite(value[CS_NORM]) || isnan(value[CS_RHS_NORM] + value[CS_SOLUTION]) ||
           value[CS_ZERO_PIVOT] != 0 || !isfinite(value[CS_PIVOT]) || !(value[CS_PEAK] <= CS_MOST_GROWTH) ||
           !(value[CS_ESTIMATE] * eps <= 1) || is_suspect(value, eps) || (orphans && is_rough(value, eps));
}

static cs_status add_finding(cs_findings *findings, int64_t item, int64_t steps, const double *value,
                             double eps, cs_error *err) {
    if (findings->count == findings->capacity) {
        const int64_t capacity = cs_max(2 * findings->capacity, 16);
        cs_finding *longer = cs_realloc(findings->list, capacity, sizeof(cs_finding), err);
        if (!longer)
            return CS_NO_HOST_MEMORY;
        findings->list = longer;
        findings->capacity = capacity;
    }
    const int64_t zeros = (int64_t)value[CS_ZERO_PIVOT];
    findings->list[findings->count++] = (cs_finding){
        .item = item,
        .info = zeros ? steps - zeros + 1 : 0,
        .nonfinite_a = isnan(value[CS_NORM]) != 0,
        .nonfinite_b = isnan(value[CS_RHS_NORM]) != 0,
        .nonfinite_x = isnan(value[CS_SOLUTION]) != 0,
        .extreme = isinf(value[CS_NORM]) || isinf(value[CS_PIVOT]),
        .suspect = is_suspect(value, eps),
        .norm = value[CS_NORM],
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
        if (all || in_trouble(relative.value, batch->eps, batch->orphans))
            CS_TRY(add_finding(findings, batch->first + i, cs_min(factors->rows, factors->cols),
                               relative.value, batch->eps, err));
    }
done:
    cs_free(reports);
    return status;
}

cs_status cs_batch_judge(const cs_batch *batch, cs_condition_check check, cs_findings *findings,
                         cs_error *err) {
    const double eps = batch->eps;
    const bool singular = batch->lu.factors.count == 1 && batch->mail->value[CS_ZERO_PIVOT] != 0;
    if (check == CS_SCREEN_CONDITION && !estimates_at_once(batch, check) && !singular &&
        needs_estimate(batch->mail->value, eps)) {
        CS_CHECK(estimate(batch, batch->queue, err));
        CS_CHECK(cs_batch_post(batch, err));
        CS_CHECK(batch->context->backend->drain(batch->queue, err));
    }
    const bool all = check == CS_ESTIMATE_CONDITION;
    return all || in_trouble(batch->mail->value, eps, batch->orphans) ? list_items(batch, all, findings, err)
                                                                      : CS_OK;
}
