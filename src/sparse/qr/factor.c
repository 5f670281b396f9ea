/* The numeric factorization: scale, run the tasks, estimate the conditioning, and drop Q if R alone will do.
 */
#include "base/alloc.h"
#include "sparse/judge.h"
#include "sparse/qr/border.h"
#include "sparse/refine.h"

typedef struct {
    cs_pass pass;
    cs_qr *qr;
    cs_stack scaled, rest, fronts; /* `rest` is `scaled` without any dense rows */
    int32_t *flags;
    char *estimator, *sweeper;
} workspace;

static void send_plan(cs_sender *sender, cs_factors *factors) {
    const cs_plan *plan = factors->plan;
    cs_resident *out = &((cs_qr *)factors)->resident;
    const int64_t cols = plan->pattern->by_row.cols, entries = cs_pattern_entries(&plan->pattern->by_row);
    if (plan->state != CS_PLAN_READY)
        return;
    cs_factors_send_lines(factors, cs_plan_matrix(plan), sender);
    if (plan->border)
        out->dense_rows = CS_SEND(sender, plan->border->rows, plan->border->count);
    out->order = CS_SEND(sender, plan->analysis->order, cols);
    out->pivot_slot = CS_SEND(sender, plan->pivot_slot, cols);
    out->sweeps = cs_sweeps_send(&plan->sweeps, sender);
    out->factoring = cs_tasks_send(&plan->factoring, sender);
    for (int adjoint = 0; adjoint < 2; adjoint++)
        out->reflecting[adjoint] = cs_tasks_send(&plan->reflecting[adjoint], sender);
    cs_qr_tables *tables = &out->tables;
    tables->jobs = CS_SEND(sender, plan->jobs.at, plan->jobs.count);
    tables->fronts = CS_SEND(sender, plan->fronts, plan->analysis->node_count);
    tables->tiles = CS_SEND(sender, plan->tiles.at, plan->tiles.count);
    tables->slot = CS_SEND(sender, plan->slot, plan->front_rows);
    tables->parent_col = CS_SEND(sender, plan->columns.parent_col, plan->columns.passed);
    tables->parent_row = CS_SEND(sender, plan->parent_row, plan->columns.passed);
    tables->entry_source = CS_SEND(sender, plan->entry_source, entries);
    tables->entry_target = CS_SEND(sender, plan->entry_target, entries);
}

static cs_qr describe(const cs_plan *plan, cs_dtype dtype, int64_t items) {
    const cs_method *method = plan->border ? &cs_bordered_method : &cs_qr_method;
    return (cs_qr){.base = cs_factors_describe(method, plan, &cs_plan_matrix(plan)->by_row, dtype, items)};
}

static void lay_out_factors(cs_qr *qr, bool scales_rows, cs_arena *arena) {
    const cs_plan *plan = qr->base.plan;
    const int64_t items = qr->base.items, cols = plan->pattern->by_row.cols;
    cs_factors_lay_out(&qr->base, scales_rows, arena);
    qr->r = cs_arena_stack(arena, qr->base.dtype, items, plan->analysis->r_entries);
    if (plan->damped) {
        qr->live = cs_arena_stack(arena, CS_FLOAT64, items, cols);
        qr->left = cs_arena_stack(arena, CS_FLOAT64, items, cols);
        qr->base.live = cs_arena_stack(arena, CS_FLOAT64, items, cols);
    }
    if (plan->border)
        cs_border_lay_out(qr, arena);
}

static void lay_out_q(cs_qr *qr, cs_arena *arena) {
    qr->q =
        cs_arena_stack(arena, qr->base.dtype, qr->base.items, ((const cs_plan *)qr->base.plan)->q_entries);
}

static void lay_out_workspace(workspace *space, cs_arena *arena) {
    const cs_factors *base = &space->qr->base;
    const cs_plan *plan = base->plan;
    space->rest = space->scaled = cs_factors_working_values(base, arena);
    if (plan->border)
        space->rest =
            cs_arena_stack(arena, base->dtype, base->items, cs_pattern_entries(&plan->pattern->by_row));
    cs_arena after_fronts = *arena;
    space->fronts = cs_arena_stack(arena, base->dtype, base->items, plan->work);
    space->flags = cs_arena_stack(arena, CS_INT32, base->items, plan->factoring.longest_wave).data;
    if (plan->border)
        space->sweeper = cs_arena_take(&after_fronts, cs_border_sweep_bytes(space->qr));
    else
        space->estimator = cs_arena_take(arena, cs_factors_estimate_bytes(base));
    arena->used = cs_max(arena->used, after_fronts.used);
}

int64_t cs_qr_memory(const cs_plan *plan, cs_dtype dtype, int64_t items) {
    cs_qr qr = describe(plan, dtype, items);
    cs_arena kept = {.used = cs_factors_table_bytes(&qr.base, send_plan)}, passing = {0};
    lay_out_factors(&qr, plan->border || !plan->damped, &kept);
    lay_out_q(&qr, &kept);
    lay_out_workspace(&(workspace){.qr = &qr}, &passing);
    if (plan->border) { /* turning the panel takes a second one */
        cs_arena turning = {0};
        cs_border_lay_out(&qr, &turning);
        passing.used = cs_max(passing.used, cs_max(turning.used, cs_factors_estimate_bytes(&qr.base)));
    }
    return cs_size_add(kept.used, cs_max(passing.used, cs_solve_bytes(&qr.base)));
}

typedef struct {
    cs_factor_args args;
    int64_t low_tasks;
} factoring;

static cs_status launch(cs_pass *pass, const void *arg) {
    const factoring *job = arg;
    cs_factor_args args = job->args;
    args.low = args.wave.first < job->low_tasks;
    return pass->context->backend->qr->factor(pass->queue, &args, pass->err);
}

static cs_status run_tasks(workspace *space, double tol) {
    const cs_qr *qr = space->qr;
    const cs_plan *plan = qr->base.plan;
    factoring job = {{.dtype = qr->base.dtype,
                      .items = qr->base.items,
                      .wave = qr->resident.factoring,
                      .flags = space->flags,
                      .tables = qr->resident.tables,
                      .tol = tol,
                      .values = space->rest,
                      .work = space->fronts,
                      .q = qr->q,
                      .r = qr->r,
                      .live = qr->live,
                      .left = qr->left},
                     plan->low_tasks};
    return cs_tasks_run(&plan->factoring, &space->pass, qr->base.items, &job.args.wave, launch, &job);
}

void cs_qr_settle_q(cs_qr *qr) {
    if (qr->base.semi_normal) {
        cs_buffer_release(qr->q_buffer);
        qr->q_buffer = NULL;
        qr->q = (cs_stack){0};
    }
    qr->base.other_bytes = qr->q_buffer ? qr->q_buffer->bytes : 0;
}

/* The estimate has waited for the factorization, so nothing uses Q any more. */
static void keep_q_if_needed(cs_qr *qr) {
    qr->base.semi_normal = true;
    for (int64_t item = 0; item < qr->base.items; item++)
        qr->base.semi_normal &= cs_judge_allows_semi_normal(qr->base.dtype, qr->base.known[item].smallest);
    cs_qr_settle_q(qr);
}

/* Tells the judge which columns are live, and the caller what was left of each. */
static cs_status report_columns(const workspace *space, const cs_qr_request *job) {
    const cs_qr *qr = space->qr;
    cs_pass pass = space->pass;
    pass.dtype = CS_FLOAT64;
    CS_CHECK(cs_pass_move(&pass, (cs_move_args){.length = qr->live.stride,
                                                .to = qr->base.live,
                                                .to_index = qr->resident.order,
                                                .from = qr->live}));
    if (job->plan->border) { /* `left` is long, and of use only if a column is dead */
        bool has_dead;
        CS_CHECK(cs_border_has_dead(qr, &pass, space->sweeper, &has_dead));
        if (!has_dead)
            return CS_OK;
    }
    return cs_pass_download_stack(&pass, job->left, qr->left);
}

cs_status cs_qr_factor(cs_context *context, void *arg, cs_error *err) {
    cs_qr_request *job = arg;
    const cs_values *given = &job->given;
    CS_CHECK(cs_check_room(context, "QR", cs_qr_memory(job->plan, given->values.dtype, given->values.count),
                           job->plan->state != CS_PLAN_READY, job->tables, err));
    CS_CHECK(CS_NEW(job->qr, 1, err));
    cs_qr *qr = job->qr;
    *qr = describe(job->plan, given->values.dtype, given->values.count);
    qr->border.lifts = job->lifted.rows;
    workspace space = {{context, NULL, qr->base.dtype, qr->base.items, 1, .err = err}, .qr = qr};
    CS_CHECK(cs_context_queue(context, 0, &space.pass.queue, err));
    CS_CHECK(cs_factors_find_tables(&qr->base, &space.pass, send_plan, job->tables));

    cs_arena kept = {0}, q = {0}, passing = {0};
    lay_out_factors(qr, given->scales_rows, &kept);
    lay_out_q(qr, &q);
    lay_out_workspace(&space, &passing);
    void *scratch;
    CS_CHECK(cs_context_buffer(context, kept.used, &qr->base.buffer, err));
    CS_CHECK(cs_context_buffer(context, q.used, &qr->q_buffer, err));
    CS_CHECK(cs_context_scratch(context, passing.used, &scratch, err));
    lay_out_factors(qr, given->scales_rows, &(cs_arena){qr->base.buffer->data, 0});
    lay_out_q(qr, &(cs_arena){qr->q_buffer->data, 0});
    lay_out_workspace(&space, &(cs_arena){scratch, 0});

    CS_CHECK(cs_factors_load(&qr->base, &space.pass, given, CS_SCALE_ONCE, space.scaled));
    if (job->plan->border) {
        CS_CHECK(cs_border_gather_rest(job, &space.pass, space.scaled, space.rest, space.sweeper));
        CS_CHECK(run_tasks(&space, job->tol));
        CS_CHECK(cs_border_sweep(qr, &space.pass, space.scaled, space.rest, space.sweeper));
    } else {
        CS_CHECK(run_tasks(&space, job->tol));
        CS_CHECK(cs_factors_estimate(&qr->base, &space.pass, given->critical, space.estimator));
        keep_q_if_needed(qr);
    }
    return job->plan->damped ? report_columns(&space, job) : CS_OK;
}
