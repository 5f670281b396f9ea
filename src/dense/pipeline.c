/* Running a dense job as a pipeline.
 *
 * A step is a batch of items or, for very many right-hand sides, a band of one item's columns. Steps take
 * turns in a few slots, each with its own queue and memory. In each round the host's threads upload one step
 * and download the oldest, while the caller launches the step that was uploaded last. So a job needs memory
 * for its slots alone, however long the stack. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/tune.h"
#include "dense/batch.h"

/* Each round ends with the transfer threads waiting for the slowest. On an H200, a million systems of order 8
 * take 44 ms in steps of 32 MiB, 31 in steps of 64 and 26 in steps of 128. */
#define STEP_BYTES (CS_TUNE("STEP_MIB", 128) * CS_MIB)
/* On the CPU a step stays in cache between its stages. */
#define HOST_STEP_BYTES (4 * CS_MIB)
/* The batched routines give an item few thread blocks, so it takes this many to keep the device busy. */
#define BATCHED_ITEMS CS_TUNE("BATCHED_ITEMS", 64)
/* Triangular solves are bound by latency until they have about this many columns. */
enum { BAND_COLUMNS = 1024 };
/* A step this large fills the device by itself: a second slot hides its transfers, and more only cost memory.
 */
#define LARGE_STEP_BYTES (512 * CS_MIB)
/* The slots together take at most this share of the device, unless one step alone is larger. */
enum { DEVICE_SHARE = 4 };
enum { ALIGNMENT = 256 };

typedef struct {
    const cs_dense_job *job;
    bool alone; /* no other step is in flight beside it */
    cs_batch batch;
    cs_lu own; /* room for factors that are not resident */
    void *rhs, *determinants;
    int64_t column; /* the band's first */
    cs_view x;
} slot;

typedef struct {
    cs_context *context;
    cs_dense_job *job;
    int64_t count, rows, cols;
    const cs_dense_method *method;
    cs_route route;
    bool owns_factors, owns_sides;
    int64_t items, columns, bands; /* of a full step, and the bands to an item */
    int64_t steps;
    int depth;
    slot slots[CS_COMPUTE_QUEUES];
} pipeline;

static const cs_view *shape_of(const cs_dense_job *job) {
    return job->a.data ? &job->a : &job->resident.factors;
}

static pipeline plan(cs_context *context, cs_dense_job *job, const cs_dense_method *method, cs_route route) {
    const cs_view *shape = shape_of(job);
    pipeline line = {.context = context,
                     .job = job,
                     .count = shape->count,
                     .rows = shape->rows,
                     .cols = shape->cols,
                     .method = method,
                     .route = route};
    const cs_fusing *fusing = &route.fusing;
    const bool in_place = fusing->on && route.loads && !fusing->keeps;
    line.owns_factors = job->resident.factors.data ? job->resident.factors.dtype != job->dtype : !in_place;
    line.owns_sides = !fusing->writes_x || (job->b.data && !fusing->reads_b);

    const bool on_host = context->backend->on_host;
    const int64_t budget = context->device->info.memory / DEVICE_SHARE;
    const int64_t target = on_host ? HOST_STEP_BYTES : cs_min(STEP_BYTES, budget / CS_COMPUTE_QUEUES);
    const int64_t column_bytes = line.rows * cs_dtype_size(job->dtype), width = job->x.data ? job->x.cols : 0;
    line.bands = cs_max(cs_ceil_div(width, cs_max(target / column_bytes, BAND_COLUMNS)), 1);
    line.columns = cs_ceil_div(width, line.bands);

    const int64_t vectors = (line.owns_sides ? line.columns : 0) + !fusing->on;
    const int64_t beside = cs_size_add(cs_size_mul(column_bytes, vectors), sizeof(cs_report));
    const int64_t item_bytes = cs_size_add(cs_lu_bytes(job->dtype, 1, line.rows, line.cols), beside);
    int64_t items = target / item_bytes;
    /* Matrices that stay where they are have no transfer to hide. */
    if (fusing->on && !line.owns_factors && (route.loads || !job->a.data))
        items = cs_min(target / beside, budget / CS_COMPUTE_QUEUES / item_bytes);
    if (route.batched && !on_host)
        items = cs_max(items, cs_min(BATCHED_ITEMS, budget / CS_COMPUTE_QUEUES / item_bytes));
    const int64_t batches = cs_ceil_div(line.count, line.bands > 1 || route.exclusive ? 1 : cs_max(items, 1));
    line.items = cs_ceil_div(line.count, batches);

    const int64_t step_bytes = cs_size_mul(line.items, line.owns_factors ? item_bytes : beside);
    const int64_t most = on_host || route.exclusive       ? 1
                         : step_bytes >= LARGE_STEP_BYTES ? 2
                                                          : CS_COMPUTE_QUEUES;
    line.steps = cs_ceil_div(line.count, line.items) * line.bands;
    line.depth = (int)cs_clamp(budget / step_bytes, 1, cs_min(most, line.steps));
    return line;
}

/* Takes all of a slot's memory in one piece, so that a job that cannot fit fails before any transfer. */
static cs_status furnish(pipeline *line, int number, cs_error *err) {
    const cs_dense_job *job = line->job;
    slot *own = &line->slots[number];
    cs_batch *batch = &own->batch;
    void *mailbox;
    own->job = job;
    own->alone = line->depth == 1;
    *batch = (cs_batch){.context = line->context, .method = line->method, .route = line->route};
    const bool given = job->given_pivots.data != NULL, fused = line->route.fusing.on;
    batch->standard = cs_standard_of(job->condition, given ? job->a.dtype : job->dtype, line->rows,
                                     given && !job->given_norms.data);
    CS_CHECK(cs_context_queue(line->context, number, &batch->queue, err));
    CS_CHECK(cs_context_mailbox(line->context, &mailbox, err));
    batch->mail = (cs_mail *)mailbox + number;

    enum { FACTORS, RHS, REPORTS, TEST_VECTORS, DETERMINANTS, NARROW, NARROW_TEST, PARTS };
    const bool narrow = job->x.data && !line->route.fusing.solves &&
                        cs_prefers_narrow(job, line->items, line->rows, line->columns);
    const bool narrow_test = !fused && cs_prefers_narrow(job, line->items, line->rows, 1);
    const int64_t vectors = line->items * line->rows * cs_dtype_size(job->dtype);
    const int64_t sizes[PARTS] = {
        [FACTORS] = line->owns_factors ? cs_lu_bytes(job->dtype, line->items, line->rows, line->cols) : 0,
        [RHS] = line->owns_sides ? cs_size_mul(vectors, line->columns) : 0,
        [REPORTS] = (line->items + 1) * (int64_t)sizeof(cs_report),
        [TEST_VECTORS] = fused ? 0 : vectors,
        [DETERMINANTS] = job->determinants_out.data ? line->items * 2 * cs_dtype_size(CS_COMPLEX128) : 0,
        [NARROW] = narrow ? cs_narrow_solve_bytes(job->dtype, line->rows, line->columns) : 0,
        [NARROW_TEST] = narrow_test ? cs_narrow_solve_bytes(job->dtype, line->rows, 1) : 0,
    };
    int64_t starts[PARTS + 1] = {0};
    for (int part = 0; part < PARTS; part++)
        starts[part + 1] = cs_size_add(starts[part], cs_round_up(sizes[part], ALIGNMENT));
    void *memory;
    CS_CHECK(cs_context_scratch(line->context, starts[PARTS], &memory, err));
    char *block = memory;
    own->own =
        line->owns_factors
            ? cs_lu_at(block, job->dtype, line->items, line->rows, line->cols)
            : (cs_lu){.factors = cs_view_packed(NULL, job->dtype, line->items, line->rows, line->cols)};
    own->rhs = block + starts[RHS];
    own->determinants = block + starts[DETERMINANTS];
    batch->summary = (cs_report *)(block + starts[REPORTS]);
    batch->test_vectors = block + starts[TEST_VECTORS];
    batch->narrow_workspace = narrow ? block + starts[NARROW] : NULL;
    batch->test_workspace = narrow_test ? block + starts[NARROW_TEST] : NULL;

    if (!cs_job_factors(job) && !line->route.fusing.workspaces)
        return CS_OK;
    int64_t bytes;
    batch->lu = own->own;
    CS_CHECK(line->method->workspace(batch, &bytes, err));
    return bytes ? cs_context_scratch(line->context, bytes, &batch->workspace, err) : CS_OK;
}

static void assign(const pipeline *line, slot *own, int64_t step) {
    const cs_dense_job *job = line->job;
    cs_batch *batch = &own->batch;
    batch->first = step / line->bands * line->items;
    const int64_t count = cs_min(line->items, line->count - batch->first);
    batch->lu = job->resident.factors.data ? cs_lu_items(job->resident, batch->first, count) : own->own;
    if (line->owns_factors)
        batch->lu.factors = own->own.factors;
    batch->lu.factors.count = count;
    own->column = step % line->bands * line->columns;
    own->x = cs_view_packed(own->rhs, job->dtype, count, line->rows,
                            cs_min(line->columns, job->x.cols - own->column));
    if (line->route.fusing.solves)
        own->x = cs_laid_like(own->x, &job->x);
}

/* The step's share of a host view with an entry for each item. */
static cs_view share_of(const slot *own, cs_view view) {
    return cs_view_items(view, own->batch.first, own->batch.lu.factors.count);
}

static cs_view band_of(const slot *own, cs_view view) {
    return cs_view_cols(share_of(own, view), own->column, own->x.cols);
}

static cs_view determinants_of(const slot *own, const cs_view *out) {
    return cs_view_packed(own->determinants, out->dtype, own->batch.lu.factors.count, out->rows, 1);
}

static cs_cargo inputs_of(const slot *own) {
    cs_cargo cargo = {.queue = own->batch.queue};
    cs_batch_list_inputs(&own->batch, own->job, &cargo);
    if (own->job->b.data && !own->batch.route.fusing.reads_b)
        cs_cargo_add(&cargo, band_of(own, own->job->b), own->x);
    return cargo;
}

/* Measures the right-hand sides, or makes them. */
static cs_status take_sides(const slot *own, cs_error *err) {
    const cs_batch *batch = &own->batch;
    const cs_dense_ops *ops = batch->context->backend->dense;
    if (own->job->b.data)
        return ops->norm(batch->queue, &(cs_norm_args){own->x, cs_batch_reports(batch), CS_RHS_NORM}, err);
    return ops->fill(batch->queue, &(cs_fill_args){own->x, CS_IDENTITY, own->column, NULL}, err);
}

static cs_status solve_sides(const slot *own, cs_error *err) {
    const cs_batch *batch = &own->batch;
    const cs_norm_args norm = {own->x, cs_batch_reports(batch), CS_SOLUTION};
    CS_CHECK(
        batch->method->solve(batch, batch->queue, own->x, own->job->trans, batch->narrow_workspace, err));
    return batch->context->backend->dense->norm(batch->queue, &norm, err);
}

static cs_status launch_fused(const slot *own, cs_error *err) {
    const cs_dense_job *job = own->job;
    const cs_batch *batch = &own->batch;
    const cs_fusing *fusing = &batch->route.fusing;
    const cs_view *determinants = &job->determinants_out;
    cs_small_args args = {0};
    if (fusing->solves && job->b.data)
        args.b = fusing->reads_b ? band_of(own, job->b) : own->x;
    if (fusing->solves)
        args.x = fusing->writes_x ? band_of(own, job->x) : own->x;
    if (determinants->data)
        args.determinants =
            fusing->writes_determinants ? share_of(own, *determinants) : determinants_of(own, determinants);
    CS_CHECK(cs_batch_fuse(batch, job, &args, err));
    if (fusing->solves || !job->x.data)
        return CS_OK;
    CS_CHECK(take_sides(own, err));
    CS_CHECK(solve_sides(own, err));
    CS_CHECK(batch->context->backend->zero(batch->queue, batch->summary, sizeof(cs_report), err));
    return cs_batch_post(batch, err);
}

static cs_status launch(void *arg, cs_error *err) {
    const slot *own = arg;
    const cs_dense_job *job = own->job;
    const cs_batch *batch = &own->batch;
    cs_context *context = batch->context;
    cs_queue *queue = batch->queue, *checker = queue;
    if (batch->route.fusing.on)
        return launch_fused(own, err);

    CS_CHECK(cs_batch_begin(batch, job, err));
    CS_CHECK(job->x.data ? take_sides(own, err) : CS_OK);
    CS_CHECK(cs_batch_factor(batch, job, err));

    /* With no other step to fill the device, the check runs beside the solve: getrs takes three times as long
     * for two columns as for one. */
    const bool checks = job->condition != CS_SKIP_CONDITION;
    if (checks && job->x.data && own->alone && !context->backend->on_host) {
        CS_CHECK(cs_context_queue(context, 1, &checker, err));
        CS_CHECK(cs_context_order(context, checker, queue, err));
    }
    CS_CHECK(cs_batch_start_check(batch, checker, err));
    CS_CHECK(job->x.data ? solve_sides(own, err) : CS_OK);
    CS_CHECK(cs_context_order(context, queue, checker, err));
    if (job->determinants_out.data)
        CS_CHECK(batch->method->determinant(batch, determinants_of(own, &job->determinants_out), err));
    return cs_batch_post(batch, err);
}

static cs_cargo outputs_of(const slot *own) {
    const cs_dense_job *job = own->job;
    const cs_lu *lu = &own->batch.lu;
    const int64_t count = lu->factors.count, steps = cs_min(lu->factors.rows, lu->factors.cols);
    const struct {
        const cs_view *host;
        cs_view device;
    } outputs[] = {
        {&job->factors_out, lu->factors},
        {&job->pivots_out, cs_view_packed(lu->pivots, CS_INT32, count, steps, 1)},
        {&job->norms_out, cs_view_packed(lu->norms, CS_FLOAT64, count, 1, 1)},
    };
    cs_cargo cargo = {.queue = own->batch.queue};
    const cs_fusing *fusing = &own->batch.route.fusing;
    if (job->x.data && !fusing->writes_x)
        cs_cargo_add(&cargo, band_of(own, job->x), own->x);
    for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
        if (outputs[i].host->data)
            cs_cargo_add(&cargo, share_of(own, *outputs[i].host), outputs[i].device);
    if (job->determinants_out.data && !fusing->writes_determinants)
        cs_cargo_add(&cargo, share_of(own, job->determinants_out),
                     determinants_of(own, &job->determinants_out));
    return cargo;
}

/* NULL before the first step and after the last. */
static slot *slot_of(pipeline *line, int64_t step) {
    return step >= 0 && step < line->steps ? &line->slots[step % line->depth] : NULL;
}

static cs_status run_round(pipeline *line, int64_t step, cs_error *err) {
    slot *newest = slot_of(line, step), *oldest = slot_of(line, step + 1 - line->depth);
    if (newest)
        assign(line, newest, step);
    const cs_cargo inputs = newest ? inputs_of(newest) : (cs_cargo){0};
    const cs_cargo outputs = oldest ? outputs_of(oldest) : (cs_cargo){0}, *down = oldest ? &outputs : NULL;
    if (line->depth > 2) {
        slot *loaded = slot_of(line, step - 1);
        CS_CHECK(cs_ship(line->context, &inputs, down, (cs_aside){loaded ? launch : NULL, loaded}, err));
    } else { /* A step cannot wait a round to be launched, or the device would idle. */
        CS_CHECK(cs_ship(line->context, &inputs, NULL, (cs_aside){0}, err));
        CS_CHECK(newest ? launch(newest, err) : CS_OK);
        CS_CHECK(cs_ship(line->context, NULL, down, (cs_aside){0}, err));
    }
    return oldest ? cs_batch_judge(&oldest->batch, line->job->condition, &line->job->findings, err) : CS_OK;
}

static cs_status run_steps(pipeline *line, cs_error *err) {
    for (int number = 0; number < line->depth; number++)
        CS_CHECK(furnish(line, number, err));
    for (int64_t step = 0; step < line->steps + line->depth - 1; step++) {
        CS_CHECK(cs_workers_poll(line->context->workers, err));
        CS_CHECK(run_round(line, step, err));
    }
    return CS_OK;
}

static cs_status make_plan(cs_context *context, cs_dense_job *job, pipeline *line, cs_error *err) {
    const cs_dense_method *method = job->kind == CS_LU_KIND ? &cs_lu_method : cs_unpivoted_method(job->kind);
    if (!method)
        return CS_FAIL(err, CS_BAD_VALUE, "there are no dense factors of kind %d", job->kind);
    cs_route route = {0};
    CS_CHECK(method->choose(context, job, shape_of(job), &route, err));
    *line = plan(context, job, method, route);
    return CS_OK;
}

static cs_view item_of(cs_view view, int64_t item) {
    return view.data ? cs_view_items(view, item, 1) : view;
}

/* Runs one stage of a job on one item, adding what it finds to the job's list. */
static cs_status run_stage(cs_context *context, cs_dense_job *job, cs_dense_job stage, int64_t item,
                           cs_error *err) {
    const int64_t known = job->findings.count;
    stage.findings = job->findings;
    pipeline line;
    CS_CHECK(make_plan(context, &stage, &line, err));
    const cs_status status = run_steps(&line, err);
    job->findings = stage.findings;
    for (int64_t i = known; i < job->findings.count; i++)
        job->findings.list[i].item = item;
    return status;
}

/* Bands share their item's factors, so those are made first, by a job of their own. */
static cs_status run_in_bands(cs_context *context, cs_dense_job *job, int64_t item, cs_error *err) {
    const int64_t n = job->a.rows;
    void *block;
    CS_CHECK(cs_context_scratch(context, cs_lu_bytes(job->dtype, 1, n, n), &block, err));
    cs_dense_job factoring = *job;
    factoring.resident = cs_lu_at(block, job->dtype, 1, n, n);
    factoring.a = item_of(job->a, item);
    factoring.given_pivots = item_of(job->given_pivots, item);
    factoring.given_norms = item_of(job->given_norms, item);
    factoring.b = factoring.x = (cs_view){0};
    CS_CHECK(run_stage(context, job, factoring, item, err));

    const cs_dense_job solving = {.dtype = job->dtype,
                                  .kind = job->kind,
                                  .resident = factoring.resident,
                                  .method = job->method,
                                  .b = item_of(job->b, item),
                                  .x = item_of(job->x, item),
                                  .trans = job->trans};
    CS_CHECK(run_stage(context, job, solving, item, err));
    return cs_context_settle(context, err);
}

static cs_status run_job(cs_context *context, cs_dense_job *job, cs_error *err) {
    pipeline line;
    CS_CHECK(make_plan(context, job, &line, err));
    if (line.bands == 1 || !job->a.data)
        return run_steps(&line, err);
    for (int64_t item = 0; item < line.count; item++)
        CS_CHECK(run_in_bands(context, job, item, err));
    return CS_OK;
}

cs_status cs_dense_run(cs_context *context, void *arg, cs_error *err) {
    cs_dense_job *job = arg;
    const cs_status status = run_job(context, job, err);
    /* A vendor routine that runs out of memory does not say what it wanted, but we know our own least need.
     */
    if (status == CS_NO_DEVICE_MEMORY && err->code) {
        const cs_view *shape = shape_of(job);
        const size_t used = strlen(err->message);
        snprintf(err->message + used, sizeof err->message - used,
                 ", besides the %" PRId64 " bytes needed for a matrix",
                 cs_lu_bytes(job->dtype, 1, shape->rows, shape->cols));
    }
    return status;
}
