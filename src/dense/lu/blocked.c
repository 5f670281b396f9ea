/* The schedule of the blocked LU.
 *
 * Columns are grouped three ways. A panel is what one kernel factors. A tile is the depth of a trailing
 * update; its panels update each other recursively (Toledo, SIMAX 18(4), 1997). A slab is what is uploaded at
 * once.
 *
 * Slabs are taken left to right, so work starts when the first has arrived, and the host launches one while
 * its helper threads upload the next. A new slab first catches up with
 * all earlier tiles, on a queue of its own, while the urgent queue is still factoring the slab before it.
 * Within a slab the urgent queue factors a tile and updates the next, and leaves the other columns to the
 * slab's queue.
 *
 * Catching up replays each tile with its rows as they stood when it was factored. So the exchanges of later
 * tiles reach L only at the end. The arithmetic is the same however the queues interleave. */
#include "dense/lu/blocked.h"

#include "base/tune.h"
#include "device/staging.h"

/* The slabs in flight. The host stays no further ahead, which bounds the wait after Ctrl-C. */
enum { SLAB_QUEUES = CS_COMPUTE_QUEUES - 1 };
/* The context's events: one for each slab in flight, and the rest in a ring for the latest tiles. */
enum { FIRST_TILE_EVENT = SLAB_QUEUES, TILE_EVENTS = CS_EVENTS - FIRST_TILE_EVENT };

/* The least order that this LU takes: see docs/performance.md. It takes a stack's items one by one, each with
 * its own upload and wait. Small squares go to the fused operation; rectangles have none. */
#define LEAST_ORDER CS_TUNE("BLOCKED_ORDER", 96)
#define LEAST_RECTANGLES_ORDER CS_TUNE("BLOCKED_RECTANGLES_ORDER", 512)
/* A matrix arrives in about so many slabs, within these widths. */
#define SLABS CS_TUNE("SLABS", 8)
#define LEAST_SLAB CS_TUNE("LEAST_SLAB", 512)
enum { MOST_SLAB = 2048 };

typedef struct {
    cs_context *context;
    const cs_blocked_ops *ops;
    const cs_blocked_job *job;
    cs_queue *urgent;
    cs_row_move *moves;
    int64_t steps, tile;

    /* The slab being launched. */
    int64_t left, right;
    cs_queue *queue;
    cs_event *finished;
} schedule;

cs_status cs_choose_blocking(cs_context *context, cs_dtype dtype, const cs_view *shape, int64_t forced_tile,
                             cs_blocking *out, cs_error *err) {
    const int64_t steps = cs_min(shape->rows, shape->cols);
    const int64_t least =
        shape->count == 1 || shape->rows == shape->cols ? LEAST_ORDER : LEAST_RECTANGLES_ORDER;
    *out = (cs_blocking){0};
    if (forced_tile <= 0 && (context->backend->on_host || steps < least))
        return CS_OK;
    cs_queue *urgent;
    int64_t width;
    CS_CHECK(cs_context_queue(context, CS_URGENT_QUEUE, &urgent, err));
    CS_CHECK(context->backend->blocked->panel_width(urgent, dtype, shape->rows, &width, err));
    if (width == 0)
        return CS_OK;
    if (forced_tile > 0) {
        *out = (cs_blocking){cs_ceil_div(forced_tile, 4), forced_tile, 3 * forced_tile};
        return CS_OK;
    }
    /* On an H100, tiles of 128 are 5% faster than 256 up to n = 512. On an H200, 256 is 4% faster than 512 at
     * n = 4096, level at 8192, and 5% slower at 16384. */
    out->tile = CS_TUNE("TILE", steps < 1024 ? 128 : steps <= 8192 ? 256 : 512);
    /* At n = 16384, leaves of 256 are 3% faster than 128 in float32, and no slower in float64. */
    out->leaf = CS_TUNE("LEAF", 256);
    out->slab = cs_round_up(cs_clamp(shape->cols / SLABS, LEAST_SLAB, MOST_SLAB), out->tile);
    return CS_OK;
}

int64_t cs_blocked_workspace(const cs_view *a) {
    return cs_min(a->rows, a->cols) * (int64_t)sizeof(cs_row_move);
}

/* Rows `top` to `bottom` of columns `left` to `right`, the ends excluded. */
static cs_view block(const schedule *plan, int64_t top, int64_t bottom, int64_t left, int64_t right) {
    return cs_view_cols(cs_view_rows(plan->job->a, top, bottom - top), left, right - left);
}

/* Subtracts from rows `end` to `bottom` of columns `left` to `right` what pivots `first` to `end` ask. */
static cs_status subtract(const schedule *plan, cs_queue *queue, int64_t first, int64_t end, int64_t bottom,
                          int64_t left, int64_t right, cs_error *err) {
    if (end >= bottom)
        return CS_OK;
    const cs_update_args update = {block(plan, end, bottom, first, end), block(plan, first, end, left, right),
                                   block(plan, end, bottom, left, right)};
    return plan->ops->update(queue, &update, err);
}

/* The extent of the half that the recursion has just finished, after `done` leaves. It updates the next half.
 */
static int64_t finished_half(int64_t done, int64_t leaf) {
    return (done & -done) * leaf;
}

/* Applies the factored columns `first` to `end` to columns `left` to `right`, with their exchanges if
 * `moves`. */
static cs_status eliminate(const schedule *plan, cs_queue *queue, int64_t first, int64_t end, int64_t left,
                           int64_t right, const cs_row_move *moves, cs_error *err) {
    const int64_t rows = plan->job->a.rows;
    if (left >= right)
        return CS_OK;
    /* Across many columns, most of the triangular solve is better done as updates. */
    const int64_t leaf = right - left > plan->tile ? plan->job->blocking.leaf : end - first;
    for (int64_t done = 1, top = first; top < end; done++, top += leaf) {
        const int64_t bottom = cs_min(top + leaf, end), half = finished_half(done, leaf);
        const cs_solve_rows_args solve = {block(plan, top, bottom, top, bottom),
                                          block(plan, top, rows, left, right), moves,
                                          moves && top == first ? end - first : 0};
        CS_CHECK(plan->ops->solve_rows(queue, &solve, err));
        CS_CHECK(subtract(plan, queue, bottom - half, bottom, cs_min(bottom + half, end), left, right, err));
    }
    return subtract(plan, queue, first, end, rows, left, right, err);
}

static cs_status apply_tile(const schedule *plan, cs_queue *queue, int64_t first, int64_t left, int64_t right,
                            cs_error *err) {
    const int64_t end = cs_min(first + plan->tile, plan->steps);
    return eliminate(plan, queue, first, end, left, right, plan->moves + first, err);
}

static cs_status tile_event(const schedule *plan, int64_t first, cs_event **out, cs_error *err) {
    return cs_context_event(plan->context, FIRST_TILE_EVENT + (int)(first / plan->tile % TILE_EVENTS), out,
                            err);
}

static cs_status factor_tile(const schedule *plan, int64_t first, int64_t end, cs_error *err) {
    const cs_view *a = &plan->job->a;
    int32_t *pivots = plan->job->pivots;
    int64_t width;
    CS_CHECK(plan->ops->panel_width(plan->urgent, a->dtype, a->rows - first, &width, err));
    for (int64_t done = 1, left = first; left < end; done++, left += width) {
        const int64_t right = cs_min(left + width, end);
        const cs_panel_args panel = {block(plan, left, a->rows, first, end), left - first, right - left, left,
                                     pivots + left};
        CS_CHECK(plan->ops->panel(plan->urgent, &panel, err));
        const int64_t half = finished_half(done, width);
        CS_CHECK(
            eliminate(plan, plan->urgent, right - half, right, right, cs_min(right + half, end), NULL, err));
    }
    const cs_plan_args moves = {pivots + first, end - first, first, plan->moves + first};
    return plan->ops->plan_moves(plan->urgent, &moves, err);
}

static cs_status catch_up(const schedule *plan, cs_error *err) {
    cs_queue *queue = plan->queue;
    const int64_t left = plan->left, right = plan->right;
    const int64_t factored = cs_min(left, plan->steps);
    /* The event of an older tile has been reused, so the oldest in the ring stands for it. */
    const int64_t oldest = (cs_ceil_div(factored, plan->tile) - TILE_EVENTS) * plan->tile;
    for (int64_t first = 0; first < factored; first += plan->tile) {
        cs_event *ready;
        CS_CHECK(tile_event(plan, cs_max(first, oldest), &ready, err));
        CS_CHECK(plan->context->backend->follow(queue, ready, err));
        CS_CHECK(apply_tile(plan, queue, first, left, right, err));
    }
    return CS_OK;
}

static cs_status factor_slab(const schedule *plan, cs_error *err) {
    cs_queue *queue = plan->queue;
    const int64_t left = plan->left, right = plan->right;
    cs_context *context = plan->context;
    CS_CHECK(cs_context_order(context, plan->urgent, queue, err));
    for (int64_t first = left; first < cs_min(right, plan->steps); first += plan->tile) {
        const int64_t end = cs_min(first + plan->tile, plan->steps), ahead = cs_min(end + plan->tile, right);
        cs_event *ready;
        CS_CHECK(factor_tile(plan, first, end, err));
        CS_CHECK(tile_event(plan, first, &ready, err));
        CS_CHECK(context->backend->record(plan->urgent, ready, err));
        CS_CHECK(cs_context_order(context, plan->urgent, queue, err));
        CS_CHECK(apply_tile(plan, plan->urgent, first, end, ahead, err));
        CS_CHECK(context->backend->follow(queue, ready, err));
        CS_CHECK(apply_tile(plan, queue, first, ahead, right, err));
    }
    return CS_OK;
}

static cs_status launch_slab(void *arg, cs_error *err) {
    const schedule *plan = arg;
    cs_context *context = plan->context;
    const cs_backend *backend = context->backend;
    const cs_norm_args norm = {block(plan, 0, plan->job->a.rows, plan->left, plan->right), plan->job->report,
                               CS_NORM};
    CS_CHECK(backend->wait(plan->finished, err));
    CS_CHECK(cs_workers_poll(context->workers, err));
    CS_CHECK(backend->dense->norm(plan->queue, &norm, err));
    CS_CHECK(catch_up(plan, err));
    CS_CHECK(factor_slab(plan, err));
    CS_CHECK(cs_context_order(context, plan->urgent, plan->queue, err));
    return backend->record(plan->urgent, plan->finished, err);
}

/* Uploads columns `left` to `right`, if they are to be, while this thread runs `aside`. */
static cs_status fetch(const schedule *plan, cs_queue *main, int64_t left, int64_t right, cs_aside aside,
                       cs_error *err) {
    const cs_blocked_job *job = plan->job;
    cs_cargo slab = {.queue = main};
    if (job->source.data && left < right)
        cs_cargo_add(&slab, cs_view_cols(job->source, left, right - left),
                     block(plan, 0, job->a.rows, left, right));
    return cs_ship(plan->context, &slab, NULL, aside, err);
}

/* The first slabs are narrow, so that work starts soon, and each is as wide as all before it. */
static int64_t slab_end(const cs_blocked_job *job, int64_t left) {
    return cs_min(left + cs_clamp(left, job->blocking.tile * CS_TUNE("FIRST_SLAB", 1), job->blocking.slab),
                  job->a.cols);
}

cs_status cs_blocked_lu(cs_context *context, cs_queue *queue, const cs_blocked_job *job, cs_error *err) {
    const cs_view *a = &job->a;
    schedule plan = {.context = context,
                     .ops = context->backend->blocked,
                     .job = job,
                     .moves = job->workspace,
                     .steps = cs_min(a->rows, a->cols),
                     .tile = job->blocking.tile,
                     .right = slab_end(job, 0)};
    CS_CHECK(cs_context_queue(context, CS_URGENT_QUEUE, &plan.urgent, err));
    CS_CHECK(fetch(&plan, queue, 0, plan.right, (cs_aside){0}, err));
    for (int turn = 0; plan.left < a->cols; turn = (turn + 1) % SLAB_QUEUES) {
        const int64_t next = slab_end(job, plan.right);
        CS_CHECK(cs_context_queue(context, 1 + turn, &plan.queue, err));
        CS_CHECK(cs_context_event(context, turn, &plan.finished, err));
        CS_CHECK(cs_context_order(context, plan.queue, queue, err));
        CS_CHECK(fetch(&plan, queue, plan.right, next, (cs_aside){launch_slab, &plan}, err));
        plan.left = plan.right;
        plan.right = next;
    }
    CS_CHECK(cs_context_order(context, queue, plan.urgent, err));
    if (plan.steps <= plan.tile)
        return CS_OK;
    return plan.ops->move_left(queue, &(cs_move_left_args){*a, plan.tile, plan.moves}, err);
}
