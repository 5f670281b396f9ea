/* The numeric factorization: scale, go up the tree a level at a time, then estimate the conditioning. */
#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"
#include "device/staging.h"
#include "sparse/pass.h"

typedef struct {
    cs_pass pass;
    cs_stack scaled;
    void *work[2];
    cs_norm *norms;
} workspace;

static void lay_out_factors(cs_qr *qr, bool scales_rows, cs_arena *arena) {
    const cs_plan *plan = qr->resident.plan;
    const cs_pattern *matrix = &plan->pattern->by_row;
    qr->values = cs_arena_stack(arena, qr->dtype, qr->items, cs_pattern_entries(matrix));
    qr->r = cs_arena_stack(arena, qr->dtype, qr->items, plan->analysis->r_entries);
    qr->q = cs_arena_stack(arena, qr->dtype, qr->items, plan->q_entries);
    qr->col_scale = cs_arena_stack(arena, CS_FLOAT64, qr->items, matrix->cols);
    if (scales_rows)
        qr->row_scale = cs_arena_stack(arena, CS_FLOAT64, qr->items, matrix->rows);
    if (plan->damped) {
        qr->live = cs_arena_stack(arena, CS_FLOAT64, qr->items, matrix->cols);
        qr->left = cs_arena_stack(arena, CS_FLOAT64, qr->items, matrix->cols);
    }
}

static void lay_out_workspace(workspace *space, cs_arena *arena) {
    const cs_qr *qr = space->pass.qr;
    space->scaled = cs_arena_stack(arena, qr->dtype, qr->items, qr->values.stride);
    for (int half = 0; half < 2; half++)
        space->work[half] = cs_arena_stack(arena, qr->dtype, qr->items, qr->resident.plan->work[half]).data;
    space->norms = cs_arena_take(arena, cs_size_mul(qr->items, sizeof *space->norms));
    cs_pass_lay_out(&space->pass, arena);
}

int64_t cs_qr_memory(const cs_plan *plan, cs_dtype dtype, int64_t items) {
    cs_qr qr = {.resident.plan = plan, .dtype = dtype, .items = items};
    workspace space = {.pass = {.qr = &qr, .each = 1}};
    cs_arena kept = {.used = cs_resident_bytes(plan)}, passing = {0};
    lay_out_factors(&qr, !plan->damped, &kept);
    lay_out_workspace(&space, &passing);
    return cs_size_add(kept.used, cs_max(passing.used, cs_qr_solve_bytes(&qr)));
}

/* Asking how much is free takes longer than a small factorization, whose allocations speak for themselves. */
#define SMALL_BYTES (64 * CS_MIB)

static cs_status check_room(cs_context *context, const cs_qr_job *job, cs_error *err) {
    const cs_plan *plan = job->plan;
    const int64_t needed = cs_qr_memory(plan, job->values.dtype, job->values.count);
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

static cs_status upload_values(const cs_pass *pass, const cs_qr_job *job) {
    const cs_qr *qr = pass->qr;
    const cs_view all = cs_view_packed(qr->values.data, qr->dtype, qr->items, qr->values.stride, 1);
    CS_CHECK(cs_upload(pass->context, pass->queue, cs_view_rows(all, 0, job->values.rows), job->values,
                       pass->err));
    if (!job->plan->damped)
        return CS_OK;
    return cs_upload(pass->context, pass->queue, cs_view_rows(all, job->values.rows, job->damp.rows),
                     job->damp, pass->err);
}

/* Sinkhorn and Knopp's iteration in the 2-norm. Only the last sweep rounds, as rounding would stall the rest.
 */
static cs_status scale(workspace *space, int sweeps) {
    cs_pass *pass = &space->pass;
    const cs_qr *qr = pass->qr;
    cs_line_args rows = {.lines = qr->resident.rows, .out = qr->row_scale};
    cs_line_args columns = {.lines = qr->resident.columns, .across = qr->row_scale, .out = qr->col_scale};
    for (int left = (int)cs_max(sweeps, 1); left > 0; left--) {
        rows.task = columns.task = left > 1 ? CS_LINE_BALANCE : CS_LINE_POWER;
        if (sweeps > 0)
            CS_CHECK(cs_pass_lines(pass, rows));
        CS_CHECK(cs_pass_lines(pass, columns));
        rows.across = qr->col_scale;
    }
    rows.task = CS_LINE_SCALE;
    rows.along = qr->row_scale;
    rows.out = space->scaled;
    return cs_pass_lines(pass, rows);
}

static cs_status eliminate_level(cs_pass *pass, const cs_level *level, cs_stack work, double tol) {
    enum { PRODUCTS_PER_ELEMENT = 32 }; /* that take as long */
    const cs_qr *qr = pass->qr;
    cs_eliminate_args args = {.dtype = qr->dtype,
                              .items = qr->items,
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
    const cs_qr *qr = pass->qr;
    const cs_plan *plan = qr->resident.plan;
    const cs_level nothing = {0};
    cs_assemble_args args = {.dtype = qr->dtype,
                             .items = qr->items,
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
        CS_CHECK(eliminate_level(pass, level, args.work, tol));
        args.below = args.work;
        args.children = level->fronts;
        args.bands = level->bands;
    }
    return CS_OK;
}

/* One round from a random start overestimates by about the fourth root of n at worst, so only an estimate
 * within MARGIN of the critical value earns more. Those stop once a round gains little. */
enum { MARGIN = 1000, MOST_ROUNDS = 6 };
#define SLOW_PROGRESS 0.8

/* Inverse iteration with RᴴR. */
static cs_status estimate_smallest(workspace *space, const cs_qr_job *job) {
    cs_pass *pass = &space->pass;
    const int64_t items = pass->qr->items, n = pass->z.stride;
    const cs_move_args normalize = {.length = n, .to = pass->z, .from = pass->z, .norm = space->norms};
    cs_view norms = cs_view_packed(space->norms, CS_FLOAT64, items, 2, 1);
    double *grown = NULL;
    cs_status status;
    CS_TRY(CS_NEW(grown, items, pass->err));
    bool unsettled = true;
    for (int round = 0; unsettled && round < MOST_ROUNDS; round++) {
        CS_TRY(cs_pass_move(pass, round > 0 ? normalize : (cs_move_args){.length = n, .to = pass->z}));
        CS_TRY(cs_pass_substitute_live(pass));
        CS_TRY(cs_pass_norms(pass, pass->z, n, space->norms));
        CS_TRY(cs_pass_move(pass, normalize));
        CS_TRY(cs_pass_substitute(pass, false));
        CS_TRY(cs_pass_norms(pass, pass->z, n, space->norms));
        CS_TRY(cs_download(pass->context, pass->queue, cs_view_packed(grown, CS_FLOAT64, items, 1, 1),
                           cs_view_rows(norms, 0, 1), pass->err));
        unsettled = false;
        for (int64_t item = 0; item < items; item++) {
            const double now = isnan(grown[item]) ? 0 : 1 / grown[item];
            const bool gaining = round == 0 || now < SLOW_PROGRESS * job->smallest[item];
            unsettled |= gaining && now < MARGIN * job->critical && now * MARGIN > job->critical;
            job->smallest[item] = now;
        }
    }
done:
    cs_free(grown);
    return status;
}

cs_status cs_qr_factor(cs_context *context, void *arg, cs_error *err) {
    cs_qr_job *job = arg;
    CS_CHECK(check_room(context, job, err));
    CS_CHECK(CS_NEW_ZEROED(job->qr, 1, err));
    cs_qr *qr = job->qr;
    qr->dtype = job->values.dtype;
    qr->items = job->values.count;
    workspace space = {.pass = {.context = context, .qr = qr, .each = 1, .err = err}};
    CS_CHECK(cs_context_queue(context, 0, &space.pass.queue, err));
    if (job->resident) {
        qr->resident = *job->resident;
        cs_buffer_retain(qr->resident.buffer);
    } else {
        CS_CHECK(cs_resident_create(context, space.pass.queue, job->plan, &qr->resident, err));
    }

    cs_arena kept = {0}, passing = {0};
    lay_out_factors(qr, job->sweeps > 0, &kept);
    lay_out_workspace(&space, &passing);
    void *scratch;
    CS_CHECK(cs_context_buffer(context, kept.used, &qr->buffer, err));
    CS_CHECK(cs_context_scratch(context, passing.used, &scratch, err));
    lay_out_factors(qr, job->sweeps > 0, &(cs_arena){qr->buffer->data, 0});
    lay_out_workspace(&space, &(cs_arena){scratch, 0});

    CS_CHECK(upload_values(&space.pass, job));
    CS_CHECK(scale(&space, job->sweeps));
    CS_CHECK(climb(&space, job->tol));
    CS_CHECK(estimate_smallest(&space, job));
    if (!job->plan->damped)
        return CS_OK;
    return cs_download(context, space.pass.queue, job->left,
                       cs_view_packed(qr->left.data, CS_FLOAT64, qr->items, qr->left.stride, 1), err);
}

void cs_qr_destroy(cs_qr *qr) {
    if (!qr)
        return;
    cs_buffer_release(qr->buffer);
    cs_buffer_release(qr->resident.buffer);
    cs_free(qr);
}
