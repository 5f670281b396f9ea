/* The schedule of the blocked Cholesky factorization, which looks left.
 *
 * A slab is a band of columns, from the diagonal down, and is all that crosses the link. The host launches
 * one while its helper threads upload the next. A new slab is taken in, and then one product brings it up to
 * date with all slabs but the latest, which the urgent queue may still be factoring. That queue then applies
 * the latest too, and factors the new slab a tile at a time. So the large products run beside the chain of
 * pivots, and the arithmetic is the same however the queues interleave. */
#include "dense/cholesky/blocked.h"

enum { TAKING_QUEUE = 1, FIRST_PRODUCT_QUEUE, PRODUCT_QUEUES = 2 };
/* The host stays no further ahead, which bounds the wait after Ctrl-C. Each has an event of the context. */
enum { SLABS_IN_FLIGHT = 4 };
/* cuBLAS adds a product's terms one after another, twice as many if they are complex. In complex128, whole
 * products would leave 3 to 4 eps in the factor from n = 1000. */
enum { DEEPEST_COMPLEX_PRODUCT = 128 };

typedef struct {
    const cs_batch *batch;
    const cs_dense_job *job;
    cs_queue *taking, *urgent;
    int64_t number, left, right; /* of the slab being launched */
} schedule;

/* Applies the factored columns `first` to `end` to columns `left` to `right`. */
static cs_status apply(const schedule *plan, cs_queue *queue, int64_t first, int64_t end, int64_t left,
                       int64_t right, cs_error *err) {
    const cs_view a = plan->batch->lu.factors;
    const int64_t deepest = a.dtype == CS_COMPLEX128 ? DEEPEST_COMPLEX_PRODUCT : a.cols;
    for (; first < end; first += deepest) {
        const int64_t stop = cs_min(first + deepest, end);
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

    cs_queue *queue = plan->taking;
    cs_take_args columns = cs_batch_taking(batch, plan->job);
    columns.left = left;
    columns.right = right;
    CS_CHECK(backend->cholesky->take(queue, &columns, err));
    if (latest > 0) {
        CS_CHECK(cs_context_queue(context, FIRST_PRODUCT_QUEUE + (int)(plan->number % PRODUCT_QUEUES), &queue,
                                  err));
        CS_CHECK(cs_context_order(context, queue, plan->taking, err));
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

/* Uploads the slab that starts at `left`, if there is one to upload, while this thread runs `aside`. */
static cs_status fetch(const schedule *plan, int64_t left, cs_aside aside, cs_error *err) {
    const cs_batch *batch = plan->batch;
    const cs_view source = cs_view_items(plan->job->a, batch->first, 1);
    const int64_t n = source.rows, right = cs_min(left + batch->route.blocking.slab, n);
    cs_cargo slab = {.queue = batch->queue};
    if (left < n && !cs_takes_directly(plan->job))
        cs_cargo_add(&slab, cs_view_block(source, left, n, left, right),
                     cs_view_block(batch->lu.factors, left, n, left, right));
    return cs_ship(batch->context, &slab, NULL, aside, err);
}

/* The products have written above the diagonal, within the square at the top of each slab. */
static cs_status clear_squares(const cs_batch *batch, cs_error *err) {
    const cs_view a = batch->lu.factors;
    const int64_t n = a.rows, slab = batch->route.blocking.slab, last = (n - 1) / slab * slab;
    const cs_dense_ops *ops = batch->context->backend->dense;
    cs_restrict_args squares = {cs_view_block(a, last, n, last, n), INT64_MAX, 0, CS_NO_TRANSPOSE};
    CS_CHECK(ops->restrict_band(batch->queue, &squares, err));
    squares.a = cs_view_block(a, 0, slab, 0, slab);
    squares.a.count = last / slab;
    squares.a.item_stride = slab * (a.row_stride + a.col_stride);
    return last > 0 ? ops->restrict_band(batch->queue, &squares, err) : CS_OK;
}

cs_status cs_blocked_cholesky(const cs_batch *batch, const cs_dense_job *job, cs_error *err) {
    cs_context *context = batch->context;
    schedule plan = {.batch = batch, .job = job};
    CS_CHECK(cs_context_queue(context, TAKING_QUEUE, &plan.taking, err));
    CS_CHECK(cs_context_queue(context, CS_URGENT_QUEUE, &plan.urgent, err));
    CS_CHECK(fetch(&plan, 0, (cs_aside){0}, err));
    for (; plan.left < job->a.cols; plan.left = plan.right, plan.number++) {
        plan.right = cs_min(plan.left + batch->route.blocking.slab, job->a.cols);
        CS_CHECK(cs_context_order(context, plan.taking, batch->queue, err));
        CS_CHECK(fetch(&plan, plan.right, (cs_aside){launch_slab, &plan}, err));
    }
    CS_CHECK(cs_context_order(context, batch->queue, plan.urgent, err));
    return job->x.data ? CS_OK : clear_squares(batch, err);
}
