#include "sparse/pass.h"

/* Elements that a GPU streams in about 50 ms. */
#define ELEMENTS_PER_CHECK 4e9
/* A launch takes as long as this many. */
#define LAUNCH_ELEMENTS 1e6

static const cs_sparse_ops *ops_of(const cs_pass *pass) {
    return pass->context->backend->sparse;
}

void cs_pass_lay_out(cs_pass *pass, cs_arena *arena) {
    const cs_qr *qr = pass->qr;
    const cs_plan *plan = qr->resident.plan;
    pass->z = cs_arena_stack(arena, qr->dtype, qr->items * pass->each, plan->pattern->by_row.cols);
    pass->local = cs_arena_stack(arena, qr->dtype, qr->items * pass->each, plan->front_cols);
}

cs_status cs_pass_pace(cs_pass *pass, double elements) {
    pass->unchecked += LAUNCH_ELEMENTS + elements * (double)(pass->qr->items * pass->each);
    if (pass->unchecked < ELEMENTS_PER_CHECK)
        return CS_OK;
    pass->unchecked = 0;
    CS_CHECK(pass->context->backend->drain(pass->queue, pass->err));
    return cs_workers_poll(pass->context->workers, pass->err);
}

cs_status cs_pass_move(cs_pass *pass, cs_move_args args) {
    args.dtype = pass->qr->dtype;
    args.items = pass->qr->items;
    args.each = pass->each;
    return ops_of(pass)->move(pass->queue, &args, pass->err);
}

cs_status cs_pass_lines(cs_pass *pass, cs_line_args args) {
    args.dtype = pass->qr->dtype;
    args.items = pass->qr->items;
    args.each = args.task == CS_LINE_RESIDUAL ? pass->each : 1;
    args.values = pass->qr->values;
    CS_CHECK(ops_of(pass)->lines(pass->queue, &args, pass->err));
    return cs_pass_pace(pass, 4.0 * (double)args.lines.entries);
}

cs_status cs_pass_norms(cs_pass *pass, cs_stack vectors, int64_t length, cs_norm *out) {
    const cs_norms_args args = {pass->qr->dtype, pass->qr->items * pass->each, length, vectors, out};
    return ops_of(pass)->norms(pass->queue, &args, pass->err);
}

cs_status cs_pass_zero(cs_pass *pass, cs_stack vectors) {
    const int64_t bytes = pass->qr->items * pass->each * vectors.stride * cs_dtype_size(pass->qr->dtype);
    return bytes == 0 ? CS_OK : pass->context->backend->zero(pass->queue, vectors.data, bytes, pass->err);
}

cs_status cs_pass_substitute(cs_pass *pass, bool adjoint) {
    const cs_qr *qr = pass->qr;
    const cs_plan *plan = qr->resident.plan;
    cs_substitute_args args = {.dtype = qr->dtype,
                               .items = qr->items,
                               .each = pass->each,
                               .tables = qr->resident.tables,
                               .adjoint = adjoint,
                               .r = qr->r,
                               .vectors = pass->z,
                               .local = pass->local};
    const int32_t levels = plan->analysis->levels;
    for (int32_t k = 0; k < levels; k++) {
        const cs_level *level = &plan->levels[adjoint ? k : levels - 1 - k];
        args.fronts = level->fronts;
        args.elements = level->r_entries;
        args.widest = level->widest;
        CS_CHECK(ops_of(pass)->substitute(pass->queue, &args, pass->err));
        CS_CHECK(cs_pass_pace(pass, (double)args.elements));
    }
    return CS_OK;
}

cs_status cs_pass_substitute_live(cs_pass *pass) {
    CS_CHECK(cs_pass_substitute(pass, true));
    if (!pass->qr->live.data)
        return CS_OK;
    return cs_pass_move(
        pass,
        (cs_move_args){.length = pass->z.stride, .to = pass->z, .from = pass->z, .scale = pass->qr->live});
}

cs_status cs_pass_reflect(cs_pass *pass, cs_stack y, bool adjoint) {
    const cs_qr *qr = pass->qr;
    const cs_plan *plan = qr->resident.plan;
    cs_reflect_args args = {.dtype = qr->dtype,
                            .items = qr->items,
                            .each = pass->each,
                            .tables = qr->resident.tables,
                            .adjoint = adjoint,
                            .q = qr->q,
                            .vectors = y};
    for (int64_t k = 0; k < plan->step_count; k++) {
        const cs_step *step = &plan->steps[adjoint ? k : plan->step_count - 1 - k];
        args.tiles = step->tiles;
        args.elements = step->elements;
        CS_CHECK(ops_of(pass)->reflect(pass->queue, &args, pass->err));
        CS_CHECK(cs_pass_pace(pass, (double)args.elements));
    }
    return CS_OK;
}
