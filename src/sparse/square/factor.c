/* The numeric factorization: scale, run the tasks, and find out how good the factors are. */
#include <math.h>

#include "backend/vector_math.h"
#include "base/alloc.h"
#include "sparse/refine.h"
#include "sparse/square/square.h"

static const char *const NAMES[] = {"Cholesky factorization", "LDL factorization", "LU factorization"};

/* What comes down for each item. */
typedef struct {
    cs_gauges *asymmetry;
    cs_square_report *reports;
} findings;

typedef struct {
    cs_pass pass;
    cs_square *square;
    cs_stack scaled, blocks, differences;
    findings found; /* the counters follow at once, so that all is zeroed together */
    cs_stack counters;
    char *estimator;
} workspace;

static int64_t findings_bytes(int64_t items) {
    return cs_size_mul(items, sizeof(cs_gauges) + sizeof(cs_square_report));
}

static findings findings_at(void *memory, int64_t items) {
    return (findings){memory, memory ? (cs_square_report *)((cs_gauges *)memory + items) : NULL};
}

static void send_plan(cs_sender *sender, cs_factors *factors) {
    const cs_square_plan *plan = factors->plan;
    const cs_analysis *analysis = plan->analysis;
    cs_square_resident *out = &((cs_square *)factors)->resident;
    const int64_t n = analysis->pattern.by_row.cols;
    if (plan->oversized)
        return;
    cs_factors_send_lines(factors, &analysis->pattern, sender);
    out->order[CS_BY_COLUMN] = out->order[CS_BY_ROW] = CS_SEND(sender, analysis->order, n);
    if (plan->kind == CS_LU)
        out->order[CS_BY_ROW] = CS_SEND(sender, analysis->row_order, n);
    out->sweeps = cs_sweeps_send(&plan->sweeps, sender);
    out->factoring = cs_tasks_send(&plan->factoring, sender);
    out->tables.jobs = CS_SEND(sender, plan->jobs, plan->first_job[analysis->node_count]);
    out->tables.pieces = CS_SEND(sender, plan->pieces, plan->piece_count);
    out->tables.parent_col = CS_SEND(sender, plan->columns.parent_col, plan->columns.passed);
    out->tables.entries = CS_SEND(sender, plan->entries, plan->entry_count);
}

static cs_square describe(const cs_square_plan *plan, cs_dtype dtype, int64_t items) {
    return (cs_square){
        .base = cs_factors_describe(&cs_square_method, plan, &plan->analysis->pattern.by_row, dtype, items)};
}

static void lay_out_factors(cs_square *self, cs_arena *arena) {
    const cs_square_plan *plan = self->base.plan;
    const int64_t items = self->base.items, n = self->base.lines[CS_BY_ROW].count;
    cs_factors_lay_out(&self->base, true, arena);
    for (int side = 0; side < cs_square_sides(plan); side++)
        self->factors[side] = cs_arena_stack(arena, self->base.dtype, items, plan->analysis->r_entries);
    self->pivots = cs_arena_stack(arena, self->base.dtype, items, n);
    if (plan->kind != CS_CHOLESKY)
        self->exchange = cs_arena_stack(arena, CS_INT32, items, n);
    if (plan->kind == CS_LDL)
        self->inverse = cs_arena_stack(arena, self->base.dtype, items, 3 * n);
}

static int64_t zeroed_bytes(const cs_factors *base) {
    const int64_t counters = cs_size_mul(base->items, ((const cs_square_plan *)base->plan)->counters);
    return cs_size_add(findings_bytes(base->items), cs_size_mul(counters, sizeof(int32_t)));
}

static void lay_out_workspace(workspace *space, cs_arena *arena) {
    const cs_factors *base = &space->square->base;
    const cs_square_plan *plan = base->plan;
    space->scaled = cs_factors_working_values(base, arena);
    space->blocks = cs_arena_stack(arena, base->dtype, base->items, plan->work);
    if (plan->kind != CS_LU)
        space->differences = cs_arena_stack(arena, CS_INT32, base->items, base->lines[CS_BY_ROW].count);
    space->found = findings_at(cs_arena_take(arena, zeroed_bytes(base)), base->items);
    space->counters = (cs_stack){arena->base ? space->found.reports + base->items : NULL, plan->counters};
    space->estimator = cs_arena_take(arena, cs_factors_estimate_bytes(base));
}

int64_t cs_square_memory(const cs_square_plan *plan, cs_dtype dtype, int64_t items) {
    cs_square square = describe(plan, dtype, items);
    cs_arena kept = {.used = cs_factors_table_bytes(&square.base, send_plan)}, passing = {0};
    lay_out_factors(&square, &kept);
    lay_out_workspace(&(workspace){.square = &square}, &passing);
    return cs_size_add(kept.used, cs_max(passing.used, cs_solve_bytes(&square.base)));
}

static cs_status measure_asymmetry(workspace *space) {
    const cs_factors *base = &space->square->base;
    const cs_vector_ops *ops = space->pass.context->backend->vectors;
    const cs_scale_args compare = {cs_dtype_widened(base->dtype),
                                   base->items,
                                   space->square->transposes ? CS_COMPARE_TRANSPOSE : CS_COMPARE_ADJOINT,
                                   base->lines[CS_BY_COLUMN],
                                   base->values,
                                   .along = space->differences};
    const cs_stage_args span = {base->dtype,
                                base->items,
                                1,
                                .task = CS_SPAN,
                                .exponents = space->differences,
                                .length = space->differences.stride,
                                .gauges = space->found.asymmetry};
    CS_CHECK(ops->scale(space->pass.queue, &compare, space->pass.err));
    return ops->stage(space->pass.queue, &span, space->pass.err);
}

static cs_status launch(cs_pass *pass, const void *args) {
    return pass->context->backend->square->factor(pass->queue, args, pass->err);
}

static cs_status run_tasks(workspace *space, double lift) {
    const cs_square *self = space->square;
    const cs_square_plan *plan = self->base.plan;
    cs_square_args args = {.dtype = self->base.dtype,
                           .items = self->base.items,
                           .wave = self->resident.factoring,
                           .kind = plan->kind,
                           .transposes = self->transposes,
                           .lift = lift,
                           .tables = self->resident.tables,
                           .positions = self->pivots.stride,
                           .values = space->scaled,
                           .work = space->blocks,
                           .factors = {self->factors[0], self->factors[1]},
                           .exchange = self->exchange,
                           .pivots = self->pivots,
                           .inverse = self->inverse,
                           .counters = space->counters,
                           .reports = space->found.reports};
    return cs_tasks_run(&plan->factoring, &space->pass, args.items, &args.wave, launch, &args);
}

/* Also says whether any item has factors worth a look. */
static cs_status read_findings(workspace *space, cs_square_outcome *outcomes, bool *usable) {
    const cs_square_plan *plan = space->square->base.plan;
    const int64_t items = space->pass.items, n = plan->analysis->pattern.by_row.cols;
    void *memory = cs_alloc(findings_bytes(items), 1, space->pass.err);
    if (!memory)
        return CS_NO_HOST_MEMORY;
    const findings found = findings_at(memory, items);
    const cs_status status =
        cs_pass_download(&space->pass, memory, space->found.asymmetry, findings_bytes(items));
    for (int64_t item = 0; status == CS_OK && item < items; item++) {
        const cs_square_report report = found.reports[item];
        outcomes[item] = (cs_square_outcome){
            report.lifted, report.failed > 0 ? plan->analysis->order[n - report.failed] : -1,
            .asymmetry = ldexp(1, (int)found.asymmetry[item].top - CS_EXPONENT_BIAS)};
        *usable |= report.failed == 0;
    }
    cs_free(memory);
    return status;
}

static cs_status take_memory(workspace *space, cs_buffer *tables) {
    cs_square *self = space->square;
    cs_pass *pass = &space->pass;
    cs_arena kept = {0}, passing = {0};
    void *scratch;
    CS_CHECK(cs_factors_find_tables(&self->base, pass, send_plan, tables));
    lay_out_factors(self, &kept);
    lay_out_workspace(space, &passing);
    CS_CHECK(cs_context_buffer(pass->context, kept.used, &self->base.buffer, pass->err));
    CS_CHECK(cs_context_scratch(pass->context, passing.used, &scratch, pass->err));
    lay_out_factors(self, &(cs_arena){self->base.buffer->data, 0});
    lay_out_workspace(space, &(cs_arena){scratch, 0});
    return pass->context->backend->zero(pass->queue, space->found.asymmetry, zeroed_bytes(&self->base),
                                        pass->err);
}

cs_status cs_square_factor(cs_context *context, void *arg, cs_error *err) {
    cs_square_request *request = arg;
    const cs_square_plan *plan = request->plan;
    const cs_dtype dtype = request->given.values.dtype;
    const int64_t items = request->given.values.count;
    CS_CHECK(cs_check_room(context, NAMES[plan->kind], cs_square_memory(plan, dtype, items), plan->oversized,
                           request->tables, err));
    CS_CHECK(CS_NEW(request->square, 1, err));
    cs_square *self = request->square;
    *self = describe(plan, dtype, items);
    self->transposes = request->transposes && plan->kind == CS_LDL && cs_dtype_is_complex(dtype);
    self->base.hermitian = plan->kind != CS_LU && !self->transposes;
    workspace space = {{context, NULL, dtype, items, 1, .err = err}, .square = self};
    CS_CHECK(cs_context_queue(context, 0, &space.pass.queue, err));
    CS_CHECK(take_memory(&space, request->tables));

    const cs_scaling scalings[] = {CS_SCALE_DIAGONAL, CS_SCALE_SYMMETRIC, CS_SCALE_FURTHER};
    CS_CHECK(cs_factors_load(&self->base, &space.pass, &request->given, scalings[plan->kind], space.scaled));
    if (plan->kind != CS_LU)
        CS_CHECK(measure_asymmetry(&space));
    CS_CHECK(run_tasks(&space, request->lift));
    /* Only Cholesky can fail, and only there is it worth a wait to learn that before the estimate. */
    bool usable = plan->kind != CS_CHOLESKY;
    if (plan->kind == CS_CHOLESKY)
        CS_CHECK(read_findings(&space, request->outcomes, &usable));
    if (!usable)
        return CS_NEW_ZEROED(self->base.known, items, err);
    CS_CHECK(cs_factors_estimate(&self->base, &space.pass, request->given.critical, space.estimator));
    if (plan->kind != CS_CHOLESKY)
        CS_CHECK(read_findings(&space, request->outcomes, &usable));
    for (int64_t item = 0; item < items; item++) {
        request->outcomes[item].contraction = self->base.known[item].contraction;
        self->base.known[item].asymmetry = request->outcomes[item].asymmetry;
    }
    return CS_OK;
}

cs_status cs_square_read_pivots(cs_context *context, void *arg, cs_error *err) {
    const cs_pivots_request *request = arg;
    const cs_square *self = request->square;
    const cs_analysis *analysis = ((const cs_square_plan *)self->base.plan)->analysis;
    const cs_view exchange = request->exchange;
    cs_pass pass = {context, .err = err};
    CS_CHECK(cs_context_queue(context, 0, &pass.queue, err));
    CS_CHECK(cs_pass_download_stack(&pass, request->pivots, self->pivots));
    for (int half = 0; half < 2; half++)
        CS_CHECK(cs_pass_download_stack(&pass, request->exponents[half], self->base.exponents[half]));
    if (self->exchange.data)
        CS_CHECK(cs_pass_download_stack(&pass, exchange, self->exchange));
    for (int64_t item = 0; item < exchange.count; item++) {
        int32_t *own = (int32_t *)exchange.data + item * exchange.rows;
        for (const cs_node *node = analysis->nodes; node < analysis->nodes + analysis->node_count; node++)
            for (int32_t k = 0, position = node->first_pivot; k < node->pivots; k++, position++)
                own[position] = self->exchange.data ? own[position] + position - k % CS_BAND : position;
    }
    return CS_OK;
}
