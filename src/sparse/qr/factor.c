/* The numeric factorization: scale, go up the tree a level at a time, then estimate the conditioning. */
#include <inttypes.h>

#include "base/alloc.h"
#include "device/staging.h"
#include "sparse/qr/qr.h"
#include "sparse/refine.h"

typedef struct {
    cs_pass pass;
    cs_qr *qr;
    cs_stack scaled;
    void *work[2];
    char *estimator;
} workspace;

/* All but the memory. Until the plan is on the device, its lines have only their counts. */
static cs_qr describe(const cs_plan *plan, cs_dtype dtype, int64_t items) {
    const cs_pattern *matrix = &plan->pattern->by_row;
    const int64_t entries = cs_pattern_entries(matrix);
    return (cs_qr){
        .base = {&cs_qr_method, dtype, items,
                 .lines = {{matrix->rows, entries, .start = NULL}, {matrix->cols, entries, .start = NULL}}},
        .resident.plan = plan};
}

static void lay_out_factors(cs_qr *qr, bool scales_rows, cs_arena *arena) {
    const cs_plan *plan = qr->resident.plan;
    const int64_t items = qr->base.items, cols = plan->pattern->by_row.cols;
    cs_factors_lay_out(&qr->base, scales_rows, arena);
    qr->r = cs_arena_stack(arena, qr->base.dtype, items, plan->analysis->r_entries);
    qr->q = cs_arena_stack(arena, qr->base.dtype, items, plan->q_entries);
    if (plan->damped) {
        qr->live = cs_arena_stack(arena, CS_FLOAT64, items, cols);
        qr->left = cs_arena_stack(arena, CS_FLOAT64, items, cols);
        qr->base.live = cs_arena_stack(arena, CS_FLOAT64, items, cols);
    }
}

static void lay_out_workspace(workspace *space, cs_arena *arena) {
    const cs_factors *base = &space->qr->base;
    space->scaled = cs_factors_working_values(base, arena);
    for (int half = 0; half < 2; half++)
        space->work[half] =
            cs_arena_stack(arena, base->dtype, base->items, space->qr->resident.plan->work[half]).data;
    space->estimator = cs_arena_take(arena, cs_factors_estimate_bytes(base));
}

int64_t cs_qr_memory(const cs_plan *plan, cs_dtype dtype, int64_t items) {
    cs_qr qr = describe(plan, dtype, items);
    cs_arena kept = {.used = cs_resident_bytes(plan)}, passing = {0};
    lay_out_factors(&qr, !plan->damped, &kept);
    lay_out_workspace(&(workspace){.qr = &qr}, &passing);
    return cs_size_add(kept.used, cs_max(passing.used, cs_solve_bytes(&qr.base)));
}

/* Asking how much is free takes longer than a small factorization, whose allocations speak for themselves. */
#define SMALL_BYTES (64 * CS_MIB)

static cs_status check_room(cs_context *context, const cs_qr_job *job, cs_error *err) {
    const cs_plan *plan = job->plan;
    const int64_t needed = cs_qr_memory(plan, job->given.values.dtype, job->given.values.count);
    if (needed < SMALL_BYTES && plan->state == CS_PLAN_READY)
        return CS_OK;
    int64_t available, used, cached;
    CS_CHECK(context->backend->free_bytes(&available, err));
    cs_pool_usage(context->device, &used, &cached);
    available += cached + (job->resident ? cs_resident_bytes(plan) : 0);
    if (needed <= available && plan->state == CS_PLAN_READY)
        return CS_OK;
    return CS_FAIL(err, CS_NO_DEVICE_MEMORY,
                   "the sparse QR does not fit in %s memory: %s%" PRId64 " bytes needed, %" PRId64 " free",
                   context->backend->on_host ? "host" : "device",
                   plan->state == CS_PLAN_READY ? "" : "at least ", needed, available);
}

static cs_status eliminate_level(cs_pass *pass, const cs_qr *qr, const cs_level *level, cs_stack work,
                                 double tol) {
    enum { PRODUCTS_PER_ELEMENT = 32 }; /* that take as long */
    cs_eliminate_args args = {.dtype = pass->dtype,
                              .items = pass->items,
                              .tables = qr->resident.tables,
                              .tol = tol,
                              .work = work,
                              .q = qr->q,
                              .live = qr->live,
                              .left = qr->left};
    for (int64_t k = 0; k < level->steps.count; k++) {
        const cs_step *step = &qr->resident.plan->steps[level->steps.first + k];
        args.tiles = step->tiles;
        args.strips = step->strips;
        args.products = step->products;
        CS_CHECK(pass->context->backend->sparse->eliminate(pass->queue, &args, pass->err));
        CS_CHECK(cs_pass_pace(pass, (double)step->products / PRODUCTS_PER_ELEMENT));
    }
    return CS_OK;
}

/* An empty level above the roots takes their rows of R. */
static cs_status climb(workspace *space, double tol) {
    cs_pass *pass = &space->pass;
    const cs_qr *qr = space->qr;
    const cs_plan *plan = qr->resident.plan;
    const cs_level nothing = {0};
    cs_assemble_args args = {.dtype = pass->dtype,
                             .items = pass->items,
                             .tables = qr->resident.tables,
                             .values = space->scaled,
                             .r = qr->r};
    for (int32_t depth = 0; depth <= plan->analysis->levels; depth++) {
        const cs_level *level = depth < plan->analysis->levels ? &plan->levels[depth] : &nothing;
        args.work = (cs_stack){space->work[depth % 2], level->work};
        args.entries = level->entries;
        CS_CHECK(cs_pass_zero(pass, args.work));
        CS_CHECK(pass->context->backend->sparse->assemble(pass->queue, &args, pass->err));
        CS_CHECK(cs_pass_pace(pass, (double)level->work));
        CS_CHECK(eliminate_level(pass, qr, level, args.work, tol));
        args.below = args.work;
        args.children = level->fronts;
        args.bands = level->bands;
    }
    return CS_OK;
}

/* Tells the judge which columns are live, and the caller what was left of each. */
static cs_status report_columns(const workspace *space, const cs_qr_job *job) {
    const cs_qr *qr = space->qr;
    cs_pass pass = space->pass;
    pass.dtype = CS_FLOAT64;
    CS_CHECK(cs_pass_move(&pass, (cs_move_args){.length = qr->live.stride,
                                                .to = qr->base.live,
                                                .from = qr->live,
                                                .from_index = qr->resident.position}));
    return cs_download(pass.context, pass.queue, job->left,
                       cs_view_packed(qr->left.data, CS_FLOAT64, pass.items, qr->left.stride, 1), pass.err);
}

cs_status cs_qr_factor(cs_context *context, void *arg, cs_error *err) {
    cs_qr_job *job = arg;
    const cs_values *given = &job->given;
    CS_CHECK(check_room(context, job, err));
    CS_CHECK(CS_NEW(job->qr, 1, err));
    cs_qr *qr = job->qr;
    *qr = describe(job->plan, given->values.dtype, given->values.count);
    workspace space = {{context, NULL, qr->base.dtype, qr->base.items, 1, .err = err}, .qr = qr};
    CS_CHECK(cs_context_queue(context, 0, &space.pass.queue, err));
    if (job->resident) {
        qr->resident = *job->resident;
        cs_buffer_retain(qr->resident.buffer);
    } else {
        CS_CHECK(cs_resident_create(context, space.pass.queue, job->plan, &qr->resident, err));
    }
    qr->base.other_bytes = qr->resident.buffer->bytes;
    for (int half = 0; half < 2; half++)
        qr->base.lines[half] = qr->resident.lines[half];

    cs_arena kept = {0}, passing = {0};
    lay_out_factors(qr, given->scales_rows, &kept);
    lay_out_workspace(&space, &passing);
    void *scratch;
    CS_CHECK(cs_context_buffer(context, kept.used, &qr->base.buffer, err));
    CS_CHECK(cs_context_scratch(context, passing.used, &scratch, err));
    lay_out_factors(qr, given->scales_rows, &(cs_arena){qr->base.buffer->data, 0});
    lay_out_workspace(&space, &(cs_arena){scratch, 0});

    CS_CHECK(cs_factors_load(&qr->base, &space.pass, given, space.scaled));
    CS_CHECK(climb(&space, job->tol));
    CS_CHECK(cs_factors_estimate(&qr->base, &space.pass, given->critical, space.estimator));
    return job->plan->damped ? report_columns(&space, job) : CS_OK;
}
