/* Folding the rows of M and b into R, slab by slab (Demmel, Grigori, Hoemmen and Langou, SISC 34(1), 2012).
 *
 * A slab is folded a tile of columns at a time, and a tile a panel at a time. The reflectors of a panel
 * update the rest of its tile, and those of a tile all later columns. A tile touches only its own rows of R,
 * so a slab need only stay one stage behind the one before it:
 *
 *                 stage 0  1  2  3
 *     slab 0, queue 0   .  .  .  x      x  at work
 *     slab 1, queue 1   .  .  x         .  done
 *     slab 2, queue 2   .  x
 *     slab 3, queue 3                   being uploaded
 *
 * The panels of one slab, which are bound by latency, thus run beside the updates of the others. */
#include "dense/qr/slabs.h"

#define TILE ((int64_t)CS_MOST_SUBSTITUTED)

typedef struct {
    const cs_reduction *job;
    cs_queue *queue;
    cs_slab room;
    int64_t top;
} slab;

cs_slab cs_take_slab(cs_arena *arena, const cs_view *m, cs_cut cut, int64_t columns) {
    const cs_dtype dtype = cs_dtype_widened(m->dtype);
    const int64_t tile = cs_min(m->cols, TILE);
    cs_slab room;
    room.rows = cs_take_stack(arena, dtype, cut.items, cut.rows, columns);
    room.tau = cs_take_stack(arena, dtype, cut.items, m->cols, 1);
    room.products = cs_take_stack(arena, dtype, cut.items, tile, columns > CS_MOST_FOLDED ? columns : 0);
    return room;
}

/* Applies the reflectors in columns `left` to `middle` - 1 to the columns from there to `right` - 1. */
static cs_status reflect(const slab *own, cs_view body, int64_t left, int64_t middle, int64_t right,
                         cs_error *err) {
    const cs_householder_ops *ops = own->job->context->backend->householder;
    const int64_t width = middle - left, cols = right - middle;
    if (cols == 0)
        return CS_OK;
    const cs_view v = cs_view_cols(body, left, width), c = cs_view_cols(body, middle, cols);
    const cs_view products = cs_block_of(own->room.products, 0, width, 0, width + cols);
    const cs_weigh_args weights = {cs_view_cols(products, 0, width), cs_view_rows(own->room.tau, left, width),
                                   cs_block_of(own->job->reduced, left, width, middle, cols),
                                   cs_view_cols(products, width, cols)};
    const cs_multiply_args project = {
        .a = v, .b = cs_view_cols(body, left, width + cols), .c = products, .adjoint = true};
    CS_CHECK(ops->multiply(own->queue, &project, err));
    CS_CHECK(ops->weigh(own->queue, &weights, err));
    return ops->multiply(own->queue, &(cs_multiply_args){.a = v, .b = weights.x, .c = c, .sign = -1}, err);
}

static cs_status fold_tile(const slab *own, cs_view body, int64_t left, cs_error *err) {
    const cs_reduction *job = own->job;
    const int64_t right = cs_min(left + TILE, job->m.cols);
    /* A few further columns go with the tile, and with its last panel if they fit there. */
    const int64_t reach = body.cols - right <= CS_MOST_FOLDED ? body.cols : right;
    for (int64_t first = left; first < right; first += CS_MOST_FOLDED) {
        const int64_t width = cs_min(CS_MOST_FOLDED, right - first);
        const int64_t cols = reach - first <= CS_MOST_FOLDED ? reach - first : width;
        const cs_fold_args panel = {cs_block_of(job->reduced, first, width, first, cols),
                                    cs_view_cols(body, first, cols),
                                    cs_view_rows(own->room.tau, first, width)};
        CS_CHECK(job->context->backend->householder->fold(own->queue, &panel, err));
        CS_CHECK(reflect(own, body, first, first + cols, reach, err));
    }
    return reflect(own, body, left, reach, body.cols, err);
}

/* Holds the slab back until the one before it has ended a stage, or lets the next one know that this has. */
static cs_status meet(const slab *own, int64_t stage, bool ended, cs_error *err) {
    cs_context *context = own->job->context;
    cs_event *event;
    if (own->job->depth == 1)
        return CS_OK;
    CS_CHECK(cs_context_event(context, (int)stage, &event, err));
    return (ended ? context->backend->record : context->backend->follow)(own->queue, event, err);
}

static cs_status fold_slab(void *arg, cs_error *err) {
    const slab *own = arg;
    const cs_reduction *job = own->job;
    const cs_backend *backend = job->context->backend;
    const cs_view rows = own->room.rows;
    const int64_t n = job->m.cols, stage_columns = TILE * cs_ceil_div(n, TILE * (CS_EVENTS - 1));
    if (job->copy.data) {
        const cs_view copy = cs_view_rows(job->copy, own->top, rows.rows);
        CS_CHECK(backend->copy(own->queue, &copy, &rows, err));
    }
    const int64_t folds =
        cs_ceil_div(rows.rows, backend->householder->fold_rows(own->queue, rows.dtype, rows.count));
    const int64_t height = cs_ceil_div(rows.rows, folds);
    for (int64_t left = 0; left < n; left += stage_columns) {
        CS_CHECK(own->top > 0 ? meet(own, left / stage_columns, false, err) : CS_OK);
        for (int64_t top = 0; top < rows.rows; top += height) {
            const cs_view body = cs_view_rows(rows, top, cs_min(height, rows.rows - top));
            for (int64_t tile = left; tile < cs_min(left + stage_columns, n); tile += TILE)
                CS_CHECK(fold_tile(own, body, tile, err));
        }
        CS_CHECK(meet(own, left / stage_columns, true, err));
    }
    /* The residuals are a last stage. */
    CS_CHECK(own->top > 0 ? meet(own, CS_EVENTS - 1, false, err) : CS_OK);
    if (job->b.data) {
        const cs_column_norms_args args = {.x = cs_view_cols(rows, n, job->b.cols), .norms = job->residuals};
        CS_CHECK(backend->householder->column_norms(own->queue, &args, err));
    }
    return meet(own, CS_EVENTS - 1, true, err);
}

static cs_status prepare(const cs_reduction *job, int64_t top, slab *own, cs_cargo *cargo, cs_error *err) {
    const int64_t height = job->slabs->rows.rows, rows = cs_min(height, job->m.rows - top),
                  count = job->m.count;
    const int number = (int)(top / height % job->depth);
    const cs_slab *room = &job->slabs[number];
    *own = (slab){.job = job, .top = top};
    own->room = *room;
    own->room.rows = cs_block_of(room->rows, 0, rows, 0, job->m.cols + job->b.cols);
    own->room.rows.count = own->room.tau.count = own->room.products.count = count;
    CS_CHECK(cs_context_queue(job->context, number, &own->queue, err));
    *cargo = (cs_cargo){.queue = own->queue};
    cs_cargo_add(cargo, cs_view_rows(job->m, top, rows), cs_view_cols(own->room.rows, 0, job->m.cols));
    if (job->b.data)
        cs_cargo_add(cargo, cs_view_rows(job->b, top, rows),
                     cs_view_cols(own->room.rows, job->m.cols, job->b.cols));
    return CS_OK;
}

/* The caller launches each slab while the other threads upload the next, unless that needs the same room. */
cs_status cs_reduce(const cs_reduction *job, cs_error *err) {
    cs_context *context = job->context;
    const int64_t height = job->slabs->rows.rows;
    slab loaded, next;
    cs_cargo cargo;
    CS_CHECK(prepare(job, 0, &loaded, &cargo, err));
    CS_CHECK(cs_ship(context, &cargo, NULL, (cs_aside){0}, err));
    for (int64_t top = height; top < job->m.rows; top += height, loaded = next) {
        CS_CHECK(cs_workers_poll(context->workers, err));
        CS_CHECK(prepare(job, top, &next, &cargo, err));
        CS_CHECK(job->depth == 1 ? fold_slab(&loaded, err) : CS_OK);
        CS_CHECK(cs_ship(context, &cargo, NULL, (cs_aside){job->depth > 1 ? fold_slab : NULL, &loaded}, err));
    }
    CS_CHECK(fold_slab(&loaded, err));
    cs_queue *first;
    CS_CHECK(cs_context_queue(context, 0, &first, err));
    return cs_context_order(context, first, loaded.queue, err);
}
