/* Judging a batch of factors, as dense_verdict.h lays down: zero pivots, non-finite input or output, growth
 * and conditioning. Only a summary of the batch crosses the link unless something is wrong. */
#include "base/alloc.h"
#include "dense/batch.h"

/* Solves for a test vector, and records the size of the solution where that is wanted. */
static cs_status try_vector(const cs_batch *batch, cs_queue *queue, int test, cs_error *err) {
    const cs_dense_ops *ops = batch->context->backend->dense;
    const cs_view *factors = &batch->lu.factors;
    const cs_view x = cs_view_packed(batch->test_vectors, factors->dtype, factors->count, factors->rows, 1);
    const cs_test_vector kind = cs_test_of(&batch->standard, test);
    cs_report *reports = cs_batch_reports(batch);
    CS_CHECK(ops->fill(queue, &(cs_fill_args){.x = x, .kind = kind, .reports = reports}, err));
    CS_CHECK(batch->method->solve(batch, queue, x, kind == CS_SIGNS ? CS_ADJOINT : CS_NO_TRANSPOSE,
                                  batch->test_workspace, err));
    if (kind != CS_SIGNS)
        return ops->norm(queue, &(cs_norm_args){x, reports, kind == CS_GAUSSIAN ? CS_PROBE : CS_ESTIMATE},
                         err);
    /* The 1-norm of a row is its largest entry. In the estimator, the next solve gives at least as much. */
    const cs_view row = cs_view_packed(x.data, x.dtype, x.count, 1, x.rows);
    return test < batch->standard.screens ? ops->norm(queue, &(cs_norm_args){row, reports, CS_ESTIMATE}, err)
                                          : CS_OK;
}

static cs_status try_vectors(const cs_batch *batch, cs_queue *queue, int first, int end, cs_error *err) {
    for (int test = first; test < end; test++)
        CS_CHECK(try_vector(batch, queue, test, err));
    return CS_OK;
}

cs_status cs_batch_start_check(const cs_batch *batch, cs_queue *queue, cs_error *err) {
    const cs_standard *standard = &batch->standard;
    return try_vectors(batch, queue, 0, standard->screens ? standard->screens : standard->tests, err);
}

cs_status cs_batch_post(const cs_batch *batch, cs_error *err) {
    const cs_backend *backend = batch->context->backend;
    const cs_summarize_args args = {cs_batch_reports(batch), batch->lu.factors.count, batch->summary};
    CS_CHECK(backend->dense->summarize(batch->queue, &args, err));
    return backend->transfer(batch->queue, CS_TO_HOST, &batch->mail->summary, batch->summary,
                             sizeof(cs_report), err);
}

static cs_status add_finding(cs_findings *findings, int64_t item, int64_t steps, const double *value,
                             const cs_standard *standard, cs_error *err) {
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
        .suspect = cs_is_suspect(standard, value),
        .norm = value[CS_NORM],
        .rcond = zeros || isnan(value[CS_ESTIMATE]) ? 0 : 1 / value[CS_ESTIMATE],
        .growth = isnan(value[CS_PEAK]) ? INFINITY : value[CS_PEAK],
    };
    return CS_OK;
}

static cs_status list_items(const cs_batch *batch, int64_t first, int64_t count, bool all,
                            cs_findings *findings, cs_error *err) {
    const cs_view *factors = &batch->lu.factors;
    const int64_t values = count * CS_MEASURES;
    cs_status status;
    cs_report *reports = NULL;
    CS_TRY(CS_NEW(reports, count, err));
    CS_TRY(cs_download(batch->context, batch->queue, cs_view_vector(reports, CS_FLOAT64, values),
                       cs_view_vector(cs_batch_reports(batch) + first, CS_FLOAT64, values), err));
    for (int64_t i = 0; i < count; i++) {
        const cs_report relative = cs_relative_report(&reports[i]);
        if (all || cs_in_trouble(&batch->standard, relative.value))
            CS_TRY(add_finding(findings, batch->first + first + i, cs_min(factors->rows, factors->cols),
                               relative.value, &batch->standard, err));
    }
done:
    cs_free(reports);
    return status;
}

/* Looks through the parts that raised the alarm, and any gaps between them that cost less than a download
 * does. */
static cs_status answer_alarm(const cs_batch *batch, cs_findings *findings, cs_error *err) {
    enum { LONGEST_GAP = 2048 };
    const bool *alarm = batch->mail->alarm;
    const int64_t count = batch->lu.factors.count, items = cs_alarm_items(count),
                  parts = cs_ceil_div(count, items);
    for (int64_t part = 0; part < parts; part++) {
        if (!alarm[part])
            continue;
        const int64_t first = part * items;
        for (int64_t next = part + 1; next < parts && (next - part - 1) * items <= LONGEST_GAP; next++)
            part = alarm[next] ? next : part;
        CS_CHECK(list_items(batch, first, cs_min((part + 1) * items, count) - first, false, findings, err));
    }
    return CS_OK;
}

cs_status cs_batch_judge(const cs_batch *batch, cs_condition_check check, cs_findings *findings,
                         cs_error *err) {
    const cs_standard *standard = &batch->standard;
    const bool singular = batch->lu.factors.count == 1 && batch->mail->summary.value[CS_ZERO_PIVOT] != 0;
    if (standard->screens && !batch->route.fusing.on && !singular &&
        cs_fails_screen(standard, batch->mail->summary.value)) {
        CS_CHECK(try_vectors(batch, batch->queue, standard->screens, standard->tests, err));
        CS_CHECK(cs_batch_post(batch, err));
        CS_CHECK(batch->context->backend->drain(batch->queue, err));
    }
    const bool all = check == CS_ESTIMATE_CONDITION;
    if (all || cs_in_trouble(standard, batch->mail->summary.value))
        return list_items(batch, 0, batch->lu.factors.count, all, findings, err);
    return batch->route.fusing.on ? answer_alarm(batch, findings, err) : CS_OK;
}
