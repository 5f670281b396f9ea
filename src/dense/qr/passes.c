/* Products with M and solves with R, of which corrections and shortest solutions are made. */
#include "dense/qr/slabs.h"

cs_status cs_solve_triangle(cs_context *context, cs_queue *queue, cs_view triangle, cs_view x, bool adjoint,
                            cs_error *err) {
    const cs_householder_ops *ops = context->backend->householder;
    const int64_t n = x.rows, tiles = cs_ceil_div(n, CS_MOST_SUBSTITUTED);
    for (int64_t step = 0; step < tiles; step++) {
        const int64_t top = (adjoint ? step : tiles - 1 - step) * CS_MOST_SUBSTITUTED;
        const int64_t rows = cs_min(CS_MOST_SUBSTITUTED, n - top), end = top + rows;
        const cs_substitute_args tile = {cs_block_of(triangle, top, rows, top, rows),
                                         cs_view_rows(x, top, rows), adjoint};
        CS_CHECK(ops->substitute(queue, &tile, err));
        if (step == tiles - 1)
            break;
        const cs_multiply_args rest = {.a = adjoint ? cs_block_of(triangle, top, rows, end, n - end)
                                                    : cs_block_of(triangle, 0, top, top, rows),
                                       .b = tile.x,
                                       .c = adjoint ? cs_view_rows(x, end, n - end) : cs_view_rows(x, 0, top),
                                       .adjoint = adjoint,
                                       .sign = -1};
        CS_CHECK(ops->multiply(queue, &rest, err));
    }
    return CS_OK;
}

cs_status cs_run_pass(cs_context *context, cs_queue *queue, const cs_pass_job *job, cs_view slab,
                      cs_view shed, cs_error *err) {
    const cs_householder_ops *ops = context->backend->householder;
    cs_status (*multiply)(cs_queue *, const cs_multiply_args *, cs_error *) =
        job->doubled ? ops->multiply_doubled : ops->multiply;
    const int64_t n = job->m.cols;
    for (int64_t top = 0; top < job->m.rows; top += slab.rows) {
        const int64_t rows = cs_min(slab.rows, job->m.rows - top);
        const cs_view m = cs_block_of(slab, 0, rows, 0, n), sum = cs_block_of(slab, 0, rows, n, job->columns);
        cs_cargo cargo = {.queue = queue};
        cs_cargo_add(&cargo, cs_view_rows(job->m, top, rows), m);
        if (job->b.data)
            cs_cargo_add(&cargo, cs_view_rows(job->b, top, rows), sum);
        CS_CHECK(cs_workers_poll(context->workers, err));
        CS_CHECK(job->b.data ? CS_OK : cs_clear_stack(context, queue, slab, err));
        CS_CHECK(cs_ship(context, &cargo, NULL, (cs_aside){0}, err));
        if (job->x.data)
            CS_CHECK(multiply(queue, &(cs_multiply_args){.a = m, .b = job->x, .c = sum, .sign = 1}, err));
        if (job->defect.data)
            CS_CHECK(multiply(queue, &(cs_multiply_args){m, sum, job->defect, true, -1, shed}, err));
        CS_CHECK(job->sum.data ? cs_download(context, queue, cs_view_rows(job->sum, top, rows), sum, err)
                               : context->backend->drain(queue, err));
    }
    return CS_OK;
}

typedef struct {
    const cs_view *m;
    cs_cut cut;
    int64_t columns;
    cs_view slab, x, defect, shed;
} pass_room;

static void lay_out_pass(void *arg, cs_arena *arena) {
    pass_room *room = arg;
    const cs_dtype dtype = cs_dtype_widened(room->m->dtype);
    const int64_t items = room->cut.items, n = room->m->cols;
    room->slab = cs_take_stack(arena, dtype, items, room->cut.rows, n + room->columns);
    room->x = cs_take_stack(arena, dtype, items, n, room->columns);
    room->defect = cs_take_stack(arena, dtype, items, n, room->columns);
    room->shed = cs_take_stack(arena, dtype, items, n, room->columns);
}

static cs_status pass_batch(cs_context *context, const cs_pass_job *job, const pass_room *room, int64_t first,
                            cs_error *err) {
    const int64_t count = cs_min(room->cut.items, job->m.count - first);
    const cs_view shed = cs_view_items(room->shed, 0, count);
    cs_pass_job batch = {.m = cs_view_items(job->m, first, count),
                         .b = cs_share_of(job->b, first, count),
                         .sum = cs_share_of(job->sum, first, count),
                         .columns = job->columns,
                         .doubled = job->doubled};
    cs_queue *queue;
    CS_CHECK(cs_context_queue(context, 0, &queue, err));
    if (job->x.data) {
        batch.x = cs_view_items(room->x, 0, count);
        CS_CHECK(cs_upload(context, queue, batch.x, cs_view_items(job->x, first, count), err));
    }
    if (job->defect.data) {
        batch.defect = cs_view_items(room->defect, 0, count);
        CS_CHECK(cs_clear_stack(context, queue, shed, err));
        CS_CHECK(job->c.data
                     ? cs_upload(context, queue, batch.defect, cs_view_items(job->c, first, count), err)
                     : cs_clear_stack(context, queue, batch.defect, err));
    }
    CS_CHECK(cs_run_pass(context, queue, &batch, cs_view_items(room->slab, 0, count), shed, err));
    return job->defect.data
               ? cs_download(context, queue, cs_view_items(job->defect, first, count), batch.defect, err)
               : CS_OK;
}

cs_status cs_pass(cs_context *context, void *arg, cs_error *err) {
    const cs_pass_job *job = arg;
    const int64_t n = job->m.cols;
    pass_room room = {.m = &job->m, .columns = job->columns};
    room.cut = cs_cut_job(context, &job->m, n + job->columns, cs_size_mul(3 * n, job->columns));
    CS_CHECK(cs_furnish(context, lay_out_pass, &room, err));
    for (int64_t first = 0; first < job->m.count; first += room.cut.items)
        CS_CHECK(pass_batch(context, job, &room, first, err));
    return CS_OK;
}

cs_status cs_solve_gram(cs_context *context, void *arg, cs_error *err) {
    const cs_gram_job *job = arg;
    const int64_t n = job->x.rows, columns = n + job->x.cols;
    const int64_t items = cs_cut_job(context, &job->triangle, columns, 0).items;
    cs_view room = cs_view_packed(NULL, job->x.dtype, items, n, columns);
    cs_queue *queue;
    CS_CHECK(cs_context_queue(context, 0, &queue, err));
    CS_CHECK(cs_context_scratch(context, cs_view_bytes(&room), (void **)&room.data, err));
    for (int64_t first = 0; first < job->x.count; first += items) {
        room.count = cs_min(items, job->x.count - first);
        const cs_view triangle = cs_view_cols(room, 0, n), x = cs_view_cols(room, n, job->x.cols);
        const cs_view given = cs_view_items(job->x, first, room.count);
        cs_cargo cargo = {.queue = queue};
        cs_cargo_add(&cargo, cs_view_items(job->triangle, first, room.count), triangle);
        cs_cargo_add(&cargo, given, x);
        CS_CHECK(cs_workers_poll(context->workers, err));
        CS_CHECK(cs_ship(context, &cargo, NULL, (cs_aside){0}, err));
        CS_CHECK(cs_solve_triangle(context, queue, triangle, x, true, err));
        CS_CHECK(cs_solve_triangle(context, queue, triangle, x, false, err));
        CS_CHECK(cs_download(context, queue, given, x, err));
    }
    return CS_OK;
}
