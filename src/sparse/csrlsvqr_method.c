#include "sparse/csrlsvqr_method.h"

#include "base/alloc.h"
#include "device/tables.h"
#include "pattern/two_way.h"
#include "vendor/csrlsvqr.h"

typedef struct {
    cs_factors base;
    cs_vendor_csrlsvqr matrix[2]; /* M and Mᵀ, by the half that their rows are */
    bool *singular;               /* while it is being prepared: set if the routine says so */
} vendor_factors;

static void reserve(const cs_factors *factors, int64_t vectors, cs_arena *arena) {
    cs_arena_stack(arena, factors->dtype, vectors, factors->lines[CS_BY_ROW].count);
}

/* to = M⁻¹from, or M⁻ᵀfrom, for two vectors that differ. */
static cs_status solve(const cs_factors *factors, cs_pass *pass, cs_half given, cs_stack to, cs_stack from) {
    const vendor_factors *self = (const vendor_factors *)factors;
    const cs_vendor *vendor = pass->context->device->plugin->vendor;
    cs_vendor_csrlsvqr args = self->matrix[given];
    args.b = from.data;
    args.x = to.data;
    cs_handle *handle;
    int singularity = -1;
    CS_CHECK(cs_context_sparse_handle(pass->context, &handle, pass->err));
    CS_CHECK(pass->context->backend->drain(pass->queue, pass->err));
    CS_CHECK(cs_workers_poll(pass->context->workers, pass->err));
    CS_CHECK(vendor->create(CS_MATRIX_DESCRIPTOR, &args.descriptor, pass->err));
    const cs_status status = cs_csrlsvqr_run(pass->context, handle, &args, &singularity, pass->err);
    vendor->destroy(args.descriptor);
    if (self->singular && singularity >= 0)
        *self->singular = true;
    return status;
}

/* It is only ever given f: nothing solves with the adjoint. */
static cs_status apply(const cs_factors *factors, cs_pass *pass, const cs_application *what) {
    return solve(factors, pass, CS_BY_ROW, what->half[CS_BY_COLUMN], what->half[CS_BY_ROW]);
}

static cs_status stretch(const cs_factors *factors, cs_pass *pass, cs_stack z, bool adjoint,
                         char *workspace) {
    const cs_stack copy = {workspace, z.stride};
    if (*((const vendor_factors *)factors)->singular)
        return CS_OK;
    CS_CHECK(
        cs_pass_move(pass, (cs_move_args){.length = z.stride, .conjugate = adjoint, .to = copy, .from = z}));
    CS_CHECK(solve(factors, pass, adjoint ? CS_BY_COLUMN : CS_BY_ROW, z, copy));
    return cs_pass_move(pass, (cs_move_args){.length = z.stride, .conjugate = adjoint, .to = z, .from = z});
}

static void release(cs_factors *factors) {}

static const cs_method method = {reserve, apply, stretch, release, .one_at_a_time = true};

/* The routine wants 32-bit offsets: `narrow` has both halves' starts, and then the sources. */
static const int32_t *lay_out(vendor_factors *self, const cs_two_way *pattern, const int32_t *narrow,
                              cs_sender *out) {
    const int64_t n = pattern->by_row.rows, entries = cs_pattern_entries(&pattern->by_row);
    for (int half = 0; half < 2; half++) {
        const cs_pattern *own = half == CS_BY_ROW ? &pattern->by_row : &pattern->by_column;
        cs_lines *lines = &self->base.lines[half];
        *lines = (cs_lines){n, entries, .start = CS_SEND(out, own->start, n + 1)};
        lines->index = self->matrix[half].columns = CS_SEND(out, own->index, entries);
        self->matrix[half].row_starts = CS_SEND(out, narrow + half * (n + 1), n + 1);
    }
    self->base.lines[CS_BY_COLUMN].source = CS_SEND(out, pattern->source, entries);
    cs_factors_lay_out(&self->base, true, &out->arena);
    self->matrix[CS_BY_ROW].values = cs_factors_working_values(&self->base, &out->arena).data;
    self->matrix[CS_BY_COLUMN].values = cs_arena_stack(&out->arena, self->base.dtype, 1, entries).data;
    return CS_SEND(out, narrow + 2 * (n + 1), entries);
}

static cs_status fill(vendor_factors *self, cs_pass *pass, const cs_csrlsvqr_job *job,
                      const cs_two_way *pattern, const int32_t *narrow) {
    cs_sender measure = {0};
    lay_out(self, pattern, narrow, &measure);
    CS_CHECK(cs_context_buffer(pass->context, measure.arena.used, &self->base.buffer, pass->err));
    cs_sender out = {pass->context, pass->queue, {self->base.buffer->data, 0}, CS_OK, pass->err};
    const int32_t *source = lay_out(self, pattern, narrow, &out);
    CS_CHECK(out.status);

    const int64_t entries = self->base.values.stride;
    const cs_stack values = {self->matrix[CS_BY_ROW].values, entries};
    CS_CHECK(cs_factors_load(&self->base, pass, &job->given, CS_SCALE_ONCE, values));
    CS_CHECK(cs_pass_move(pass, (cs_move_args){.length = entries,
                                               .to = {self->matrix[CS_BY_COLUMN].values, entries},
                                               .from = values,
                                               .from_index = source}));
    void *memory;
    bool singular = false;
    CS_CHECK(cs_context_scratch(pass->context, cs_factors_estimate_bytes(&self->base), &memory, pass->err));
    self->singular = &singular;
    const cs_status status = cs_factors_estimate(&self->base, pass, job->given.critical, memory);
    self->singular = NULL;
    if (status == CS_OK && singular)
        self->base.known->smallest = 0;
    return status;
}

cs_status cs_csrlsvqr_prepare(cs_context *context, void *arg, cs_error *err) {
    cs_csrlsvqr_job *job = arg;
    const cs_dtype dtype = job->given.values.dtype;
    const int64_t n = job->pattern.rows, entries = cs_pattern_entries(&job->pattern);
    cs_pass pass = {context, NULL, dtype, 1, 1, .err = err};
    cs_two_way pattern = {.by_row = job->pattern};
    const cs_vendor *vendor;
    vendor_factors *self;
    int32_t *narrow = NULL;
    cs_status status;
    CS_TRY(cs_context_vendor(context, &vendor, err));
    CS_TRY(cs_context_queue(context, 0, &pass.queue, err));
    CS_TRY(cs_two_way_finish(&pattern, context->workers, err));
    CS_TRY(CS_NEW(narrow, 2 * (n + 1) + entries, err));
    for (int64_t k = 0; k <= n; k++) {
        narrow[k] = (int32_t)pattern.by_row.start[k];
        narrow[n + 1 + k] = (int32_t)pattern.by_column.start[k];
    }
    for (int64_t k = 0; k < entries; k++)
        narrow[2 * (n + 1) + k] = (int32_t)pattern.source[k];
    CS_TRY(CS_NEW(self, 1, err));
    /* The caller's `tol` speaks of M's own R. */
    const cs_vendor_csrlsvqr matrix = {dtype, (int)n, (int)entries, job->reorder, .tol = 0};
    *self = (vendor_factors){{&method, .dtype = dtype, .items = 1}, .matrix = {matrix, matrix}};
    self->matrix[CS_BY_ROW].tol = job->tol;
    job->factors = &self->base;
    status = fill(self, &pass, job, &pattern, narrow);
done:
    pattern.by_row = (cs_pattern){0}; /* the caller's */
    cs_two_way_free(&pattern);
    cs_free(narrow);
    return status;
}
