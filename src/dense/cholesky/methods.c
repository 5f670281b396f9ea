/* The pipeline's methods that exchange no rows: Cholesky, and substitution with a matrix that is triangular
 * already. Both read the lower triangle of the job's matrices. For an upper one, callers pass the transpose.
 */
#include <stdlib.h>

#include "backend/convert.h"
#include "base/tune.h"
#include "dense/cholesky/blocked.h"

enum { CHOLESKY_KIND = CS_LU_KIND + 1, TRIANGULAR_KIND };

/* The blocked schedule overlaps an upload from this order on. With nothing to upload, one launch is faster
 * up to the second: on an H200, by 15% at n = 3000 and 7% at 4096. */
#define LEAST_STREAMED_ORDER CS_TUNE("CHOLESKY_STREAMED_ORDER", 1025)
#define LEAST_BLOCKED_ORDER CS_TUNE("CHOLESKY_BLOCKED_ORDER", 4480)
/* Larger items of a stack fill the device one by one. */
enum { MOST_BATCHED_ORDER = 1024 };
/* A triangle travels as a staircase. Shorter or smaller steps would cost more than they save. */
enum { MOST_STAIRS = 8, LEAST_STAIR = 32 };
#define LEAST_STAIR_BYTES (256 * CS_KIB)

static cs_status choose_for_solves(cs_context *context, const cs_dense_job *job, const cs_view *shape,
                                   cs_route *route, cs_error *err) {
    route->batched = shape->count > 1 && shape->rows <= MOST_BATCHED_ORDER;
    return CS_OK;
}

static cs_status choose(cs_context *context, const cs_dense_job *job, const cs_view *shape, cs_route *route,
                        cs_error *err) {
    CS_CHECK(choose_for_solves(context, job, shape, route, err));
    if (!cs_job_factors(job))
        return CS_OK;
    const int64_t n = shape->rows;
    const bool direct = route->loads = cs_takes_directly(job);
    const bool large =
        !context->backend->on_host && n >= (direct ? LEAST_BLOCKED_ORDER : LEAST_STREAMED_ORDER);
    if (job->method <= 0 && !large)
        return CS_OK;
    *route = (cs_route){.exclusive = true, .loads = true};
    route->blocking.tile = job->method > 0 ? job->method : CS_TUNE("CHOLESKY_TILE", 256);
    route->blocking.slab =
        job->method > 0 ? cs_round_up(job->method + 1, CS_TAKEN_COLUMNS) : CS_TUNE("CHOLESKY_SLAB", 512);
    return CS_OK;
}

/* The steps run along the lines of the caller's memory. Given factors that are to stay come whole, with their
 * zeros. */
static void list(const cs_dense_job *job, cs_view host, cs_view device, cs_cargo *cargo) {
    const int64_t n = host.rows, most = cs_min(n / LEAST_STAIR, cs_view_bytes(&host) / LEAST_STAIR_BYTES);
    const bool whole = !cs_job_factors(job) && job->resident.factors.data;
    const bool by_rows = llabs(host.col_stride) < llabs(host.row_stride);
    const int64_t step = whole ? n : cs_ceil_div(n, cs_clamp(most, 1, MOST_STAIRS));
    for (int64_t first = 0; first < n; first += step) {
        const int64_t end = cs_min(first + step, n), bottom = by_rows ? end : n, left = by_rows ? 0 : first;
        cs_cargo_add(cargo, cs_view_block(host, first, bottom, left, end),
                     cs_view_block(device, first, bottom, left, end));
    }
}

static cs_status no_workspace(const cs_batch *batch, int64_t *bytes, cs_error *err) {
    *bytes = 0;
    return CS_OK;
}

/* The sums of `take`. Only a job that factors has a workspace. */
static cs_status workspace(const cs_batch *batch, int64_t *bytes, cs_error *err) {
    *bytes = batch->lu.factors.count * cs_column_sums(batch->lu.factors.rows) * (int64_t)sizeof(double);
    return CS_OK;
}

static cs_status factor(const cs_batch *batch, const cs_dense_job *job, cs_error *err) {
    const cs_cholesky_ops *ops = batch->context->backend->cholesky;
    if (batch->route.blocking.tile)
        return cs_blocked_cholesky(batch, job, err);
    const cs_take_args whole = cs_batch_taking(batch, job);
    CS_CHECK(ops->take(batch->queue, &whole, err));
    return ops->potrf(batch->queue, &(cs_potrf_args){whole.to}, err);
}

static cs_status inspect(const cs_batch *batch, cs_error *err) {
    const cs_inspect_cholesky_args args = {batch->lu.factors, batch->lu.pivots, cs_batch_reports(batch),
                                           batch->workspace, batch->standard.orphans};
    return batch->context->backend->cholesky->inspect(batch->queue, &args, err);
}

/* A is its own adjoint, and its transpose is its conjugate. */
static cs_status solve(const cs_batch *batch, cs_queue *queue, cs_view b, cs_trans trans, void *narrow,
                       cs_error *err) {
    const cs_backend *backend = batch->context->backend;
    const bool conjugated = trans == CS_TRANSPOSE && cs_dtype_is_complex(b.dtype);
    const cs_trsm_args both = {batch->lu.factors, b, true, CS_ADJOINT, batch->route.batched, narrow};
    const cs_convert_args conjugate = {b, b, .format = (int)b.dtype, .conjugate = true};
    CS_CHECK(conjugated ? backend->convert(queue, &conjugate, err) : CS_OK);
    CS_CHECK(backend->cholesky->trsm(queue, &both, err));
    return conjugated ? backend->convert(queue, &conjugate, err) : CS_OK;
}

static cs_status measure_triangle(const cs_batch *batch, const cs_dense_job *job, cs_error *err) {
    const cs_dense_ops *ops = batch->context->backend->dense;
    const cs_view a = batch->lu.factors;
    CS_CHECK(ops->restrict_band(batch->queue, &(cs_restrict_args){a, job->below, 0, CS_NO_TRANSPOSE}, err));
    return ops->norm(batch->queue, &(cs_norm_args){a, cs_batch_reports(batch), CS_NORM}, err);
}

static cs_status substitute(const cs_batch *batch, cs_queue *queue, cs_view b, cs_trans trans, void *narrow,
                            cs_error *err) {
    const cs_trsm_args args = {batch->lu.factors,    b,     trans == CS_NO_TRANSPOSE, trans,
                               batch->route.batched, narrow};
    return batch->context->backend->cholesky->trsm(queue, &args, err);
}

/* With zeros above it, the diagonal reads as the U of an LU. */
static cs_status inspect_triangle(const cs_batch *batch, cs_error *err) {
    return cs_lu_method.inspect(batch, err);
}

/* That of L, not of A. */
static cs_status determinant(const cs_batch *batch, cs_view out, cs_error *err) {
    return cs_lu_method.determinant(batch, out, err);
}

const cs_dense_method *cs_unpivoted_method(int kind) {
    static const cs_dense_method cholesky = {.choose = choose,
                                             .workspace = workspace,
                                             .factor = factor,
                                             .inspect = inspect,
                                             .solve = solve,
                                             .determinant = determinant,
                                             .list = list};
    static const cs_dense_method triangular = {.choose = choose_for_solves,
                                               .workspace = no_workspace,
                                               .factor = measure_triangle,
                                               .inspect = inspect_triangle,
                                               .solve = substitute,
                                               .determinant = determinant,
                                               .list = list};
    return kind == CHOLESKY_KIND ? &cholesky : kind == TRIANGULAR_KIND ? &triangular : NULL;
}
