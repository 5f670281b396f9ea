#include "sparse/inverse.h"

#include "base/alloc.h"

static void send_plan(cs_selection *self, cs_sender *sender) {
    const cs_inversion *plan = &self->plan;
    self->wave = cs_tasks_send(&plan->list, sender);
    self->tables.fronts = CS_SEND(sender, plan->fronts, plan->analysis->node_count);
    self->tables.jobs = CS_SEND(sender, plan->jobs, plan->job_count + 1);
    self->tables.entries = CS_SEND(sender, plan->entries, plan->entry_count);
    self->tables.job_count = plan->job_count;
}

cs_status cs_selection_create(cs_context *context, void *arg, cs_error *err) {
    cs_inverse_request *request = arg;
    const cs_triangular *source = &request->source;
    CS_CHECK(CS_NEW(request->selection, 1, err));
    cs_selection *self = request->selection;
    *self = (cs_selection){
        source->factors->plan,
        {source->analysis, source->sweeps->plan->columns, .sides = source->triangles.kind == CS_LU ? 2 : 1},
        .wanted = request->wanted.count};
    CS_CHECK(cs_inversion_schedule(&self->plan, context->workers, err));
    CS_CHECK(cs_inversion_want(&self->plan, &request->wanted, context->workers, err));
    cs_sender sizes = {0}, sender = {context, .err = err};
    send_plan(self, &sizes);
    CS_CHECK(
        cs_context_buffer(context, context->backend->on_host ? 0 : sizes.arena.used, &self->buffer, err));
    CS_CHECK(cs_context_queue(context, 0, &sender.queue, err));
    sender.arena.base = self->buffer->data;
    send_plan(self, &sender);
    return sender.status;
}

void cs_selection_destroy(cs_selection *selection) {
    if (!selection)
        return;
    cs_buffer_release(selection->buffer);
    cs_inversion_free(&selection->plan);
    cs_free(selection);
}

/* Gives the bytes at the start that are to be zeroed. */
static int64_t lay_out(const cs_selection *self, cs_inverse_args *args, cs_arena *arena) {
    args->out = cs_arena_stack(arena, args->dtype, args->items, self->wanted);
    args->counters =
        cs_arena_stack(arena, CS_INT32, args->items, self->plan.job_count + self->plan.analysis->node_count);
    const int64_t zeroed = arena->used;
    args->work = cs_arena_stack(arena, args->dtype, args->items, self->plan.work);
    return zeroed;
}

static cs_status launch(cs_pass *pass, const void *args) {
    return pass->context->backend->inverse->invert(pass->queue, args, pass->err);
}

cs_status cs_invert(cs_context *context, void *arg, cs_error *err) {
    const cs_inverse_request *request = arg;
    const cs_selection *self = request->selection;
    const cs_factors *factors = request->source.factors;
    const cs_half across = self->plan.analysis->row_position ? CS_BY_ROW : CS_BY_COLUMN;
    cs_inverse_args args = {factors->dtype,
                            factors->items,
                            self->wave,
                            self->tables,
                            request->source.triangles,
                            request->seed,
                            .exponents = {factors->exponents[CS_BY_COLUMN], factors->exponents[across]}};
    args.tables.parent_col = request->source.parent_col;
    cs_pass pass = {context, NULL, args.dtype, args.items, 1, .err = err};
    cs_arena sizes = {0};
    void *memory;
    if (self->wanted == 0)
        return CS_OK;
    const int64_t zeroed = lay_out(self, &args, &sizes);
    CS_CHECK(cs_check_room(context, "inversion", sizes.used, false, NULL, err));
    CS_CHECK(cs_context_scratch(context, sizes.used, &memory, err));
    lay_out(self, &args, &(cs_arena){memory, 0});
    CS_CHECK(cs_context_queue(context, 0, &pass.queue, err));
    CS_CHECK(context->backend->zero(pass.queue, memory, zeroed, err));
    CS_CHECK(cs_tasks_run(&self->plan.list, &pass, args.items, &args.wave, launch, &args));
    return cs_download(context, pass.queue, request->out,
                       cs_view_packed(args.out.data, args.dtype, args.items, self->wanted, 1), err);
}
