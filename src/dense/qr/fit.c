/* A least-squares job, a batch at a time: reduce, solve, measure and collect.
 *
 * A shortest solution is x = M (RᴴR)⁻¹b, corrected once, which is as accurate as one made with Q (Demmel and
 * Higham, SIMAX 14(1), 1993). Solutions for a few Gaussian vectors, the probes, estimate ‖R⁻¹‖. */
#include "backend/dense_math.h"
#include "base/alloc.h"
#include "dense/qr/slabs.h"

/* A larger R comes back in strips of so many columns, without the zeros below them. */
enum { STRIP = 1024 };

typedef struct {
    cs_context *context;
    const cs_fit_job *job;
    cs_queue *queue;
    cs_cut cut;
    int64_t n, k;
    cs_slab slabs[CS_COMPUTE_QUEUES];
    cs_view reduced, solutions; /* the second has x, or (RᴴR)⁻¹b, and then the probes' solutions */
    cs_view probes, defect, copy;
    cs_view norms; /* all that `measured` has */
    cs_gauge_args measured;
} fit;

/* The norms of the columns of `reduced` come first. */
static cs_gauge_args place_norms(const fit *own) {
    const int64_t n = own->n, k = own->k;
    return (cs_gauge_args){.columns = cs_view_rows(own->norms, 0, n),
                           .fitted = cs_view_rows(own->norms, n, k),
                           .residuals = cs_view_rows(own->norms, n + k, k),
                           .solutions = cs_view_rows(own->norms, n + 2 * k, k + CS_PROBES),
                           .scaled = cs_view_rows(own->norms, n + 3 * k + CS_PROBES, k + CS_PROBES),
                           .shortest = own->job->shortest,
                           .gauges = own->measured.gauges};
}

static int64_t norms_each(const fit *own) {
    return own->n + 4 * own->k + (int64_t)2 * CS_PROBES;
}

static void lay_out(void *arg, cs_arena *arena) {
    fit *own = arg;
    const cs_fit_job *job = own->job;
    const cs_dtype dtype = job->x.dtype;
    const int64_t items = own->cut.items, n = own->n, k = own->k;
    for (int i = 0; i < own->cut.depth; i++)
        own->slabs[i] = cs_take_slab(arena, &job->m, own->cut, n + k);
    own->reduced = cs_take_stack(arena, dtype, items, n, n + k);
    own->solutions = cs_take_stack(arena, dtype, items, n, k + CS_PROBES);
    own->probes = cs_take_stack(arena, dtype, 1, n, CS_PROBES);
    own->norms = cs_take_stack(arena, CS_FLOAT64, items, norms_each(own), 1);
    own->measured.gauges = cs_arena_take(arena, items * (int64_t)sizeof(cs_fit_gauges));
    if (job->shortest)
        own->defect = cs_take_stack(arena, dtype, items, n, k);
    if (job->shortest && own->cut.roomy && !job->m.on_device)
        own->copy = cs_take_stack(arena, dtype, items, job->m.rows, n);
}

static cs_status upload_probes(const fit *own, cs_error *err) {
    cs_view host = cs_view_packed(NULL, own->probes.dtype, 1, own->n, CS_PROBES);
    CS_CHECK(CS_NEW(host.data, cs_view_bytes(&host), err));
    for (int64_t i = 0; i < own->n * CS_PROBES; i++)
        cs_store(host.dtype, host.data + i * host.row_stride, cs_make_element(cs_gaussian(i), 0));
    const cs_status status = cs_upload(own->context, own->queue, own->probes, host, err);
    cs_free(host.data);
    return status;
}

static cs_status reduce(const fit *own, const cs_fit_job *batch, cs_error *err) {
    cs_reduction job = {.context = own->context,
                        .m = batch->m,
                        .b = batch->shortest ? (cs_view){0} : batch->b,
                        .reduced = own->reduced,
                        .residuals = own->measured.residuals,
                        .copy = own->copy,
                        .slabs = own->slabs,
                        .depth = own->cut.depth};
    CS_CHECK(cs_clear_stack(own->context, own->queue, own->reduced, err));
    CS_CHECK(cs_clear_stack(own->context, own->queue, own->norms, err));
    if (batch->shortest)
        CS_CHECK(
            cs_upload(own->context, own->queue, cs_view_cols(own->reduced, own->n, own->k), batch->b, err));
    return cs_reduce(&job, err);
}

static cs_status solve(const fit *own, cs_error *err) {
    const cs_backend *backend = own->context->backend;
    const cs_view triangle = cs_view_cols(own->reduced, 0, own->n),
                  sides = cs_view_cols(own->reduced, own->n, own->k);
    const cs_view x = cs_view_cols(own->solutions, 0, own->k),
                  probed = cs_view_cols(own->solutions, own->k, CS_PROBES);
    cs_view probes = cs_view_items(own->probes, 0, x.count);
    probes.item_stride = 0;
    CS_CHECK(backend->copy(own->queue, &x, &sides, err));
    CS_CHECK(backend->copy(own->queue, &probed, &probes, err));
    if (own->job->shortest)
        CS_CHECK(cs_solve_triangle(own->context, own->queue, triangle, x, true, err));
    CS_CHECK(cs_solve_triangle(own->context, own->queue, triangle, own->solutions, false, err));

    const cs_column_norms_args measures[] = {
        {.x = own->reduced, .norms = own->norms},
        {.x = own->solutions, .norms = own->measured.solutions},
        {own->solutions, own->measured.columns, own->measured.scaled},
    };
    for (size_t i = 0; i < sizeof measures / sizeof *measures; i++)
        CS_CHECK(backend->householder->column_norms(own->queue, &measures[i], err));
    return backend->householder->gauge(own->queue, &own->measured, err);
}

static cs_status make_shortest(const fit *own, const cs_fit_job *batch, cs_error *err) {
    const cs_view triangle = cs_view_cols(own->reduced, 0, own->n),
                  b = cs_view_cols(own->reduced, own->n, own->k);
    const cs_view slab = cs_view_items(own->slabs->rows, 0, b.count);
    cs_pass_job pass = {.m = own->copy.data ? own->copy : batch->m,
                        .x = cs_view_cols(own->solutions, 0, own->k),
                        .sum = batch->x,
                        .defect = own->defect,
                        .columns = own->k};
    pass.m.on_device |= own->copy.data != NULL;
    CS_CHECK(own->context->backend->copy(own->queue, &own->defect, &b, err));
    CS_CHECK(cs_run_pass(own->context, own->queue, &pass, slab, (cs_view){0}, err));
    CS_CHECK(cs_solve_triangle(own->context, own->queue, triangle, own->defect, true, err));
    CS_CHECK(cs_solve_triangle(own->context, own->queue, triangle, own->defect, false, err));
    pass = (cs_pass_job){.m = pass.m, .x = own->defect, .b = batch->x, .sum = batch->x, .columns = own->k};
    return cs_run_pass(own->context, own->queue, &pass, slab, (cs_view){0}, err);
}

static cs_status collect(const fit *own, const cs_fit_job *batch, cs_error *err) {
    int64_t left = 0;
    for (; !batch->reduced.on_device && left + STRIP < own->n; left += STRIP)
        CS_CHECK(cs_download(own->context, own->queue,
                             cs_block_of(batch->reduced, 0, left + STRIP, left, STRIP),
                             cs_block_of(own->reduced, 0, left + STRIP, left, STRIP), err));
    const int64_t rest = own->reduced.cols - left;
    cs_cargo cargo = {.queue = own->queue};
    cs_cargo_add(&cargo, cs_view_cols(batch->reduced, left, rest), cs_view_cols(own->reduced, left, rest));
    cs_cargo_add(&cargo, batch->gauges,
                 cs_view_packed(own->measured.gauges, CS_FLOAT64, batch->m.count, batch->gauges.rows, 1));
    cs_cargo_add(&cargo, batch->residuals, own->measured.residuals);
    if (!batch->shortest)
        cs_cargo_add(&cargo, batch->x, cs_view_cols(own->solutions, 0, own->k));
    return cs_ship(own->context, NULL, &cargo, (cs_aside){0}, err);
}

static cs_status fit_batch(fit own, int64_t first, cs_error *err) {
    const cs_fit_job *job = own.job;
    const int64_t count = cs_min(own.cut.items, job->m.count - first);
    const cs_fit_job batch = {.m = cs_view_items(job->m, first, count),
                              .b = cs_view_items(job->b, first, count),
                              .x = cs_view_items(job->x, first, count),
                              .shortest = job->shortest,
                              .reduced = cs_view_items(job->reduced, first, count),
                              .gauges = cs_view_items(job->gauges, first, count),
                              .residuals = cs_view_items(job->residuals, first, count)};
    own.reduced.count = own.solutions.count = own.defect.count = own.copy.count = own.norms.count = count;
    own.measured = place_norms(&own);
    CS_CHECK(cs_workers_poll(own.context->workers, err));
    CS_CHECK(reduce(&own, &batch, err));
    CS_CHECK(solve(&own, err));
    CS_CHECK(job->shortest ? make_shortest(&own, &batch, err) : CS_OK);
    return collect(&own, &batch, err);
}

cs_status cs_fit(cs_context *context, void *arg, cs_error *err) {
    const cs_fit_job *job = arg;
    const int64_t n = job->m.cols, k = job->b.cols;
    fit own = {.context = context, .job = job, .n = n, .k = k};
    own.cut = cs_cut_job(context, &job->m, n + k,
                         cs_size_add(cs_size_mul(2 * n, n + 2 * k + CS_PROBES), norms_each(&own)));
    CS_CHECK(cs_context_queue(context, 0, &own.queue, err));
    CS_CHECK(cs_furnish(context, lay_out, &own, err));
    CS_CHECK(upload_probes(&own, err));
    for (int64_t first = 0; first < job->m.count; first += own.cut.items)
        CS_CHECK(fit_batch(own, first, err));
    return CS_OK;
}
