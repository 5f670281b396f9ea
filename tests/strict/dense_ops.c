/* The dense operations, deferred. Each `reach_` function turns one record's addresses into host ones. */
#include "strict.h"

/* Unlike the CPU's, this getrf wants a workspace, as the vendor's does. */
enum { WORKSPACE_BYTES = 1000 };

static void *reach_pivots(const int32_t *pivots, const cs_view *lu) {
    return strict_reach(pivots, lu->count * cs_min(lu->rows, lu->cols) * (int64_t)sizeof *pivots);
}

static cs_report *reach_reports(const cs_report *reports, int64_t count) {
    return strict_reach(reports, count * (int64_t)sizeof *reports);
}

static void reach_matrix(cs_view *view) {
    if (cs_view_elements(view) <= 0 || view->row_stride != cs_dtype_size(view->dtype))
        strict_breach("a dense operand is empty or not column-major");
    *view = strict_reach_view(*view);
}

static void reach_restrict_band(cs_restrict_args *args) {
    reach_matrix(&args->a);
}

static void reach_norm(cs_norm_args *args) {
    reach_matrix(&args->a);
    args->reports = reach_reports(args->reports, args->a.count);
}

static void reach_getrf(cs_getrf_args *args) {
    reach_matrix(&args->a);
    args->pivots = reach_pivots(args->pivots, &args->a);
    if (args->batched ? args->a.rows != args->a.cols : !strict_reach(args->workspace, WORKSPACE_BYTES))
        strict_breach("getrf got a rectangular batch, or no workspace");
    strict.factored += args->a.count;
}

static void reach_getrs(cs_getrs_args *args) {
    reach_matrix(&args->lu);
    reach_matrix(&args->b);
    const int64_t bytes = cs_narrow_solve_bytes(args->b.dtype, args->b.rows, args->b.cols);
    args->workspace = strict_reach(args->workspace, bytes);
    if (args->workspace && args->b.count > 1)
        strict_breach("a narrow solve got a stack");
    args->pivots = reach_pivots(args->pivots, &args->lu);
}

static void reach_inspect(cs_inspect_args *args) {
    reach_matrix(&args->lu);
    args->pivots = reach_pivots(args->pivots, &args->lu);
    args->reports = reach_reports(args->reports, args->lu.count);
}

static void reach_fill(cs_fill_args *args) {
    reach_matrix(&args->x);
    args->reports = reach_reports(args->reports, args->x.count);
}

static void reach_summarize(cs_summarize_args *args) {
    args->reports = reach_reports(args->reports, args->count);
    args->summary = reach_reports(args->summary, 1);
}

static void reach_determinant(cs_determinant_args *args) {
    reach_matrix(&args->lu);
    reach_matrix(&args->out);
    args->pivots = reach_pivots(args->pivots, &args->lu);
}

STRICT_DEFERRED(dense, restrict_band, reach_restrict_band, cs_restrict_args)
STRICT_DEFERRED(dense, norm, reach_norm, cs_norm_args)
STRICT_DEFERRED(dense, getrf, reach_getrf, cs_getrf_args)
STRICT_DEFERRED(dense, getrs, reach_getrs, cs_getrs_args)
STRICT_DEFERRED(dense, inspect, reach_inspect, cs_inspect_args)
STRICT_DEFERRED(dense, fill, reach_fill, cs_fill_args)
STRICT_DEFERRED(dense, summarize, reach_summarize, cs_summarize_args)
STRICT_DEFERRED(dense, determinant, reach_determinant, cs_determinant_args)

static cs_status getrf_workspace(cs_queue *queue, const cs_getrf_args *args, int64_t *bytes, cs_error *err) {
    *bytes = args->batched ? 0 : WORKSPACE_BYTES;
    return strict_call("getrf_workspace", err);
}

const cs_dense_ops strict_dense_ops = {
    .restrict_band = restrict_band,
    .norm = norm,
    .getrf_workspace = getrf_workspace,
    .getrf = getrf,
    .getrs = getrs,
    .inspect = inspect,
    .fill = fill,
    .summarize = summarize,
    .determinant = determinant,
};
