/* A step of small systems as one fused operation, which takes the caller's arrays where they lie if it can.
 */
#include <stdlib.h>

#include "base/tune.h"
#include "dense/batch.h"

/* docs/performance.md has the measurements behind these. On a GPU an item gets one block at most, so the
 * routines that spread it out win beyond these orders: the first for real matrices whose factors are not
 * wanted. */
#define MOST_LONE_ORDER CS_TUNE("FUSED_ORDER", 320)
#define MOST_KEPT_ORDER CS_TUNE("FUSED_KEPT_ORDER", 192)
/* Above this order the panels are half as wide. */
enum { MOST_WIDE_ORDER = 512 };
/* getrs takes the items one by one. It wins if an item's B has more entries than this times the stack's
 * length, or is far wider than the stack is long. */
#define ENTRIES_AN_ITEM CS_TUNE("FUSED_ENTRIES", 32768)
enum { MOST_LONE_COLUMNS = 256 };
/* On the CPU the rival is LAPACK. */
enum { MOST_HOST_ORDER = 64, MOST_HOST_COLUMNS = 2, MOST_HOST_ENTRIES = 100 };

static bool is_small(bool on_host, const cs_dense_job *job, const cs_view *shape, bool keeps) {
    const int64_t n = shape->rows, count = shape->count;
    const bool is_complex = cs_dtype_is_complex(job->dtype), factors = cs_job_factors(job);
    if (n != shape->cols || n > (on_host ? MOST_HOST_ORDER : CS_MOST_SMALL_ORDER))
        return false;
    if (count == 1)
        return n <= (factors && !keeps && !is_complex ? MOST_LONE_ORDER : MOST_KEPT_ORDER);
    const int64_t effort = n * n * (1 + is_complex) * (1 + (n > MOST_WIDE_ORDER));
    return !factors || cs_prefers_batched(count, n, n) ||
           count >= cs_ceil_div(effort, MOST_LONE_ORDER * MOST_LONE_ORDER);
}

static bool has_few_columns(bool on_host, const cs_view *x) {
    const int64_t entries = cs_size_mul(x->rows, x->cols);
    if (on_host)
        return x->cols <= MOST_HOST_COLUMNS || entries <= MOST_HOST_ENTRIES;
    return cs_ceil_div(entries, ENTRIES_AN_ITEM) <= x->count &&
           x->cols <= cs_max(cs_max(2 * x->rows, x->count), MOST_LONE_COLUMNS);
}

static bool reaches(const cs_context *context, const cs_view *view, cs_dtype dtype) {
    return view->data && view->dtype == dtype && (view->on_device || context->backend->on_host);
}

cs_status cs_choose_fusing(cs_context *context, const cs_dense_job *job, const cs_view *shape,
                           cs_route *route, cs_error *err) {
    const bool on_host = context->backend->on_host, solves = job->x.data && has_few_columns(on_host, &job->x);
    const bool keeps = job->resident.factors.data || job->factors_out.data || job->pivots_out.data ||
                       job->norms_out.data || (job->x.data && !solves);
    const bool only_solves = !job->a.data && job->condition == CS_SKIP_CONDITION;
    if (job->method != CS_FASTEST_METHOD || !is_small(on_host, job, shape, keeps) || (only_solves && !solves))
        return CS_OK;
    const cs_view matrices = cs_view_packed(NULL, job->dtype, shape->count, shape->rows, shape->cols);
    cs_queue *queue;
    int64_t bytes;
    CS_CHECK(cs_context_queue(context, 0, &queue, err));
    CS_CHECK(context->backend->small->workspace(queue, &matrices, &bytes, err));
    if (bytes < 0)
        return CS_OK;
    route->batched = cs_prefers_batched(shape->count, shape->rows, shape->cols);
    route->loads = cs_job_factors(job) && reaches(context, &job->a, job->dtype) &&
                   !cs_job_is_restricted(job) && !job->loaded;
    route->fusing = (cs_fusing){
        .on = true,
        .workspaces = cs_job_factors(job) + (solves && job->x.cols > CS_FEW_SMALL_COLUMNS),
        .solves = solves,
        .keeps = keeps,
        .reads_b = solves && reaches(context, &job->b, job->dtype),
        .writes_x = solves && reaches(context, &job->x, job->dtype),
        .writes_determinants = job->determinants_out.on_device,
    };
    return CS_OK;
}

cs_view cs_laid_like(cs_view packed, const cs_view *model) {
    if (llabs(model->col_stride) < llabs(model->row_stride)) {
        packed.col_stride = packed.row_stride;
        packed.row_stride = packed.col_stride * packed.cols;
    }
    return packed;
}

cs_view cs_batch_matrices(const cs_batch *batch, const cs_dense_job *job) {
    const cs_view own = batch->lu.factors;
    if (!batch->route.fusing.on || !cs_job_factors(job) || cs_job_is_restricted(job) || job->loaded)
        return own;
    return batch->route.loads ? cs_view_items(job->a, batch->first, own.count) : cs_laid_like(own, &job->a);
}

cs_status cs_batch_fuse(const cs_batch *batch, const cs_dense_job *job, cs_small_args *args, cs_error *err) {
    const cs_backend *backend = batch->context->backend;
    const bool factors = cs_job_factors(job), keeps = batch->route.fusing.keeps;
    CS_CHECK(cs_batch_widen(batch, job, err));
    CS_CHECK(factors ? cs_batch_restrict(batch, job, err) : CS_OK);
    args->a = cs_batch_matrices(batch, job);
    args->factored = !factors;
    args->inspects = job->a.data != NULL;
    args->given_norms = cs_job_has_norms(job) ? batch->lu.norms : NULL;
    args->lu = factors && keeps ? batch->lu.factors : (cs_view){0};
    args->pivots = !factors || keeps ? batch->lu.pivots : NULL;
    args->norms = cs_job_keeps_norms(job) && !args->given_norms ? batch->lu.norms : NULL;
    args->trans = job->trans;
    args->standard = batch->standard;
    args->reports = cs_batch_reports(batch);
    args->alarm = batch->mail->alarm;
    args->workspace = batch->workspace;
    *batch->mail = (cs_mail){0};
    return backend->small->serve(batch->queue, args, err);
}
