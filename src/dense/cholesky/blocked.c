/* The schedule of the blocked Cholesky factorization, which looks left.
 *
 * A slab is a band of columns, from the diagonal down, and is all that crosses the link. The host launches
 * one while its helper threads upload the next. A new slab is measured, and then one product brings it up to
 * date with all slabs but the latest, which the urgent queue may still be factoring. That queue then applies
 * the latest too, and factors the new slab a tile at a time. So the large products run beside the chain of
 * pivots, and the arithmetic is the same however the queues interleave. */
#include "dense/cholesky/blocked.h"

#include "backend/cholesky_ops.h"
#include "base/tune.h"

enum { MEASURING_QUEUE = 1, FIRST_PRODUCT_QUEUE, PRODUCT_QUEUES = 2 };
/* The host stays no further ahead, which bounds the wait after Ctrl-C. Each has an event of the context. */
#define SLABS_IN_FLIGHT CS_TUNE("IN_FLIGHT", 4)

typedef struct {
    const cs_batch *batch;
    cs_queue *measuring, *urgent;
    int64_t number, left, right; /* of the slab being launched */
} schedule;

cs_status cs_measure_hermitian(const cs_batch *batch, cs_queue *queue, int64_t left, int64_t right,
                               cs_error *err) {
    const cs_backend *backend = batch->context->backend;
    const cs_view a = batch->lu.factors;
    const cs_restrict_args square = {cs_view_block(a, left, right, left, right), INT64_MAX, 0, CS_ADJOINT};
    CS_CHECK(backend->dense->restrict_band(queue, &square, err));
    if (right < a.cols) { /* only magnitudes matter, so a plain transpose will do */
        cs_view turned = a;
        turned.row_stride = a.col_stride;
        turned.col_stride = a.row_stride;
        const cs_view from = cs_view_block(a, right, a.rows, left, right),
                      to = cs_view_block(turned, right, a.rows, left, right);
        CS_CHECK(backend->copy(queue, &to, &from, err));
    }
    const cs_norm_args columns = {cs_view_cols(a, left, right - left), cs_batch_reports(batch), CS_NORM};
    return backend->dense->norm(queue, &columns, err);
}

/* Applies the factored columns `first` to `end` to columns `left` to `right`. */
static cs_status apply(const schedule *plan, cs_queue *queue, int64_t first, int64_t end, int64_t left,
                       int64_t right, cs_error *err) {
    const cs_view a = plan->batch->lu.factors;
    const int64_t depth = CS_TUNE("DEPTH", 1 << 20);
    for (; first < end; first += depth) {
        const int64_t stop = cs_min(first + depth, end);
        const cs_downdate_args args = {cs_view_block(a, left, a.rows, first, stop),
                                       cs_view_block(a, left, right, first, stop),
                                       cs_view_block(a, left, a.rows, left, right)};
        CS_CHECK(plan->batch->context->backend->cholesky->downdate(queue, &args, err));
    }
    return CS_OK;
}

/* The event that stands for the factoring of the slab so many before this one. */
static cs_status factored(const schedule *plan, int before, cs_event **out, cs_error *err) {
    return cs_context_event(plan->batch->context, (int)((plan->number - before) % SLABS_IN_FLIGHT), out, err);
}

static cs_status launch_slab(void *arg, cs_error *err) {
    const schedule *plan = arg;
    const cs_batch *batch = plan->batch;
    cs_context *context = batch->context;
    const cs_backend *backend = context->backend;
    const cs_view a = batch->lu.factors;
    const int64_t left = plan->left, right = plan->right, tile = batch->route.blocking.tile;
    const int64_t latest = cs_max(left - batch->route.blocking.slab, 0);
    cs_event *done, *ready;
    CS_CHECK(factored(plan, 0, &done, err));
    CS_CHECK(backend->wait(done, err));
    CS_CHECK(cs_workers_poll(context->workers, err));

    cs_queue *queue = plan->measuring;
    CS_CHECK(cs_measure_hermitian(batch, queue, left, right, err));
    if (latest > 0) {
        CS_CHECK(cs_context_queue(context, FIRST_PRODUCT_QUEUE + (int)(plan->number % PRODUCT_QUEUES), &queue,
                                  err));
        CS_CHECK(cs_context_order(context, queue, plan->measuring, err));
        CS_CHECK(factored(plan, 2, &ready, err));
        CS_CHECK(backend->follow(queue, ready, err));
        CS_CHECK(apply(plan, queue, 0, latest, left, right, err));
    }
    CS_CHECK(cs_context_order(context, plan->urgent, queue, err));
    for (int64_t first = left; first < right; first += tile) {
        const int64_t end = cs_min(first + tile, right);
        const cs_potrf_args panel = {cs_view_block(a, first, a.rows, first, end)};
        CS_CHECK(apply(plan, plan->urgent, latest, first, first, end, err));
        CS_CHECK(backend->cholesky->potrf(plan->urgent, &panel, err));
    }
    return backend->record(plan->urgent, done, err);
}

/* Uploads the slab that starts at `left`, if there is one, while this thread runs `aside`. */
static cs_status fetch(const cs_batch *batch, cs_view source, int64_t left, cs_aside aside, cs_error *err) {
    const int64_t n = source.rows, right = cs_min(left + batch->route.blocking.slab, n);
    cs_cargo slab = {.queue = batch->queue};
    if (left < n)
        cs_cargo_add(&slab, cs_view_block(source, left, n, left, right),
                     cs_view_block(batch->lu.factors, left, n, left, right));
    return cs_ship(batch->context, &slab, NULL, aside, err);
}

cs_status cs_blocked_cholesky(const cs_batch *batch, cs_view source, cs_error *err) {
    cs_context *context = batch->context;
    schedule plan = {.batch = batch};
    CS_CHECK(cs_context_queue(context, MEASURING_QUEUE, &plan.measuring, err));
    CS_CHECK(cs_context_queue(context, CS_URGENT_QUEUE, &plan.urgent, err));
    CS_CHECK(fetch(batch, source, 0, (cs_aside){0}, err));
    for (; plan.left < source.cols; plan.left = plan.right, plan.number++) {
        plan.right = cs_min(plan.left + batch->route.blocking.slab, source.cols);
        CS_CHECK(cs_context_order(context, plan.measuring, batch->queue, err));
        CS_CHECK(fetch(batch, source, plan.right, (cs_aside){launch_slab, &plan}, err));
    }
    return cs_context_order(context, batch->queue, plan.urgent, err);
}
