/* Making the panel of a QR with dense rows, and taking its mixer. */
#include "sparse/qr/border.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "sparse/judge.h"

/* The panel is swept in parts of so many columns, since a sweep needs several times their memory. */
enum { SWEPT_COLUMNS = 32 };

static cs_view interleaved(cs_stack stack, const cs_pass *pass, int64_t rows, int64_t each) {
    const int64_t size = cs_dtype_size(pass->dtype), line = each * size;
    return (cs_view){stack.data, pass->dtype,         false, pass->items, rows,
                     each,       stack.stride * line, line,  size};
}

static cs_view panel_view(const cs_qr *qr, const cs_pass *pass) {
    return interleaved(qr->border.panel, pass, qr->border.panel.stride, cs_border_width(qr));
}

static cs_status copy(cs_pass *pass, cs_view to, cs_view from) {
    return pass->context->backend->copy(pass->queue, &to, &from, pass->err);
}

static cs_status upload(cs_pass *pass, cs_view device, cs_view host) {
    return cs_view_elements(&host) == 0 ? CS_OK
                                        : cs_upload(pass->context, pass->queue, device, host, pass->err);
}

void cs_border_lay_out(cs_qr *qr, cs_arena *arena) {
    qr->border.panel = cs_arena_stack(arena, qr->base.dtype, qr->base.items * cs_border_width(qr),
                                      qr->base.lines[CS_BY_COLUMN].count);
    qr->border.lifted = cs_arena_stack(arena, CS_INT32, 1, qr->border.lifts).data;
}

/* The first of the damping rows' values, among those of the rest. */
static int64_t first_damping(const cs_plan *plan) {
    return cs_pattern_entries(&plan->analysis->pattern.by_row);
}

cs_status cs_border_gather_rest(const cs_qr_request *job, cs_pass *pass, cs_stack scaled, cs_stack rest,
                                char *memory) {
    const cs_border_plan *border = job->plan->border;
    const int64_t *start = border->pattern.by_row.start;
    if (!border->damped)
        CS_CHECK(cs_pass_zero(pass, rest));
    cs_move_args run = {.to = rest, .from = scaled};
    for (int32_t k = 0; k <= border->count; k++) {
        const bool last = k == border->count;
        run.length = (last ? scaled.stride : start[border->rows[k]]) - run.from_first;
        if (run.length > 0)
            CS_CHECK(cs_pass_move(pass, run));
        run.to_first += run.length;
        run.from_first = last ? 0 : start[border->rows[k] + 1];
    }
    const cs_border *own = &job->qr->border;
    if (own->lifts == 0)
        return CS_OK;
    const cs_stack weights = {memory, own->lifts};
    CS_CHECK(upload(pass, cs_view_vector(own->lifted, CS_INT32, own->lifts), job->lifted));
    CS_CHECK(upload(pass, interleaved(weights, pass, own->lifts, 1), job->weights));
    return cs_pass_move(pass, (cs_move_args){.length = own->lifts,
                                             .to = rest,
                                             .to_index = own->lifted,
                                             .to_first = first_damping(job->plan),
                                             .from = weights});
}

typedef struct {
    cs_stack sides, solution;
} sweeper;

static sweeper lay_out_sweep(const cs_qr *qr, int64_t each, bool upward, cs_arena *arena) {
    const cs_plan *plan = qr->base.plan;
    const int64_t vectors = qr->base.items * each, n = qr->base.lines[CS_BY_COLUMN].count;
    sweeper self = {.sides = cs_arena_stack(arena, qr->base.dtype, vectors, n)};
    self.solution = cs_arena_stack(arena, qr->base.dtype, vectors, n + (upward ? plan->columns.passed : 0));
    return self;
}

int64_t cs_border_sweep_bytes(const cs_qr *qr) {
    cs_arena arena = {0};
    lay_out_sweep(qr, cs_min(cs_border_width(qr), SWEPT_COLUMNS), true, &arena);
    return arena.used;
}

/* Where a column of Dᴴ, or of the lifts, comes from. */
static cs_move_args source_of(const cs_qr *qr, int64_t column, cs_stack scaled, cs_stack rest) {
    const cs_plan *plan = qr->base.plan;
    if (column >= plan->border->count) {
        const int32_t *lifted = qr->border.lifted + (column - plan->border->count);
        return (cs_move_args){.length = 1,
                              .to_index = lifted,
                              .from = rest,
                              .from_index = lifted,
                              .from_first = first_damping(plan)};
    }
    const int64_t *start = plan->border->pattern.by_row.start + plan->border->rows[column];
    return (cs_move_args){.length = start[1] - start[0],
                          .conjugate = true,
                          .to_index = qr->base.lines[CS_BY_ROW].index + start[0],
                          .from = scaled,
                          .from_first = start[0]};
}

cs_status cs_border_sweep(const cs_qr *qr, cs_pass *pass, cs_stack scaled, cs_stack rest, char *memory) {
    const int64_t n = qr->border.panel.stride, width = cs_border_width(qr);
    for (int64_t left = 0; left < width; left += SWEPT_COLUMNS) {
        const int64_t each = cs_min(SWEPT_COLUMNS, width - left);
        const sweeper self = lay_out_sweep(qr, each, true, &(cs_arena){memory, 0});
        const cs_stack columns = {self.solution.data, each * n};
        CS_CHECK(cs_pass_zero(pass, columns));
        for (int64_t k = 0; k < each; k++) {
            cs_move_args scatter = source_of(qr, left + k, scaled, rest);
            scatter.to = columns;
            scatter.to_first = k * n;
            CS_CHECK(cs_pass_move(pass, scatter));
        }
        CS_CHECK(copy(pass, interleaved(self.sides, pass, n, each),
                      cs_view_packed(columns.data, pass->dtype, pass->items, n, each)));
        pass->each = each;
        CS_CHECK(cs_sweep(&qr->resident.sweeps, pass,
                          (cs_sweep_args){.upward = true,
                                          .factor = qr->r,
                                          .b = self.sides,
                                          .b_index = qr->resident.order,
                                          .solution = self.solution}));
        pass->each = 1;
        CS_CHECK(copy(pass, cs_view_cols(panel_view(qr, pass), left, each),
                      interleaved(self.solution, pass, n, each)));
    }
    return CS_OK;
}

cs_status cs_border_has_dead(const cs_qr *qr, cs_pass *pass, char *memory, bool *out) {
    const int64_t count = pass->items * qr->live.stride;
    const cs_norms_args all = {CS_FLOAT64, 1, 1, count, {qr->live.data, count}, .out = (double *)memory};
    double norm;
    CS_CHECK(pass->context->backend->vectors->norms(pass->queue, &all, pass->err));
    CS_CHECK(cs_pass_download(pass, &norm, memory, sizeof norm));
    *out = norm * norm < (double)count - 0.5;
    return CS_OK;
}

static cs_status open_pass(cs_context *context, const cs_qr *qr, int64_t each, cs_pass *out, cs_error *err) {
    *out = (cs_pass){context, NULL, qr->base.dtype, qr->base.items, each, .err = err};
    return cs_context_queue(context, 0, &out->queue, err);
}

static cs_status take_vectors(cs_pass *pass, int64_t length, cs_stack *out) {
    cs_arena arena = {0};
    *out = cs_arena_stack(&arena, pass->dtype, cs_pass_vectors(pass), length);
    return cs_context_scratch(pass->context, arena.used, &out->data, pass->err);
}

static cs_status download(cs_pass *pass, cs_view host, cs_stack vectors) {
    return cs_download(pass->context, pass->queue, host,
                       interleaved(vectors, pass, vectors.stride, pass->each), pass->err);
}

cs_status cs_border_turn(cs_context *context, void *request, cs_error *err) {
    const cs_border_request *job = request;
    const cs_qr *qr = job->qr;
    const cs_vector_ops *ops = context->backend->vectors;
    const int64_t n = qr->border.panel.stride, width = cs_border_width(qr);
    cs_pass pass;
    cs_stack small, turned;
    CS_CHECK(open_pass(context, qr, width, &pass, err));
    CS_CHECK(take_vectors(&pass, width, &small));
    if (job->small.data) {
        CS_CHECK(take_vectors(&pass, n, &turned));
        CS_CHECK(upload(&pass, interleaved(small, &pass, width, width), job->small));
        const cs_product_args turn = cs_border_product(qr, &pass, turned, small);
        CS_CHECK(ops->combine(pass.queue, &turn, err));
        CS_CHECK(copy(&pass, panel_view(qr, &pass), interleaved(turned, &pass, n, width)));
    }
    const cs_product_args gram = cs_border_product(qr, &pass, qr->border.panel, small);
    CS_CHECK(ops->project(pass.queue, &gram, err));
    return download(&pass, job->out, small);
}

cs_status cs_border_read_rows(cs_context *context, void *request, cs_error *err) {
    const cs_border_request *job = request;
    const int64_t count = job->positions.rows;
    cs_pass pass;
    cs_stack rows;
    void *positions;
    CS_CHECK(open_pass(context, job->qr, cs_border_width(job->qr), &pass, err));
    CS_CHECK(take_vectors(&pass, count, &rows));
    CS_CHECK(cs_context_scratch(context, cs_view_bytes(&job->positions), &positions, err));
    CS_CHECK(upload(&pass, cs_view_vector(positions, CS_INT32, count), job->positions));
    CS_CHECK(cs_pass_move(
        &pass,
        (cs_move_args){.length = count, .to = rows, .from = job->qr->border.panel, .from_index = positions}));
    return download(&pass, job->out, rows);
}

static void lay_out_mixer(cs_qr *qr, cs_arena *arena) {
    const int64_t side = cs_border_side(qr);
    qr->border.mixer = cs_arena_stack(arena, qr->base.dtype, qr->base.items * side, side);
    qr->border.revived = cs_arena_stack(arena, CS_INT32, 1, qr->border.revivals).data;
}

static cs_status take_mixer(const cs_border_request *job, cs_pass *pass) {
    cs_qr *qr = job->qr;
    cs_border *border = &qr->border;
    cs_arena arena = {0};
    border->revivals = job->positions.rows;
    lay_out_mixer(qr, &arena);
    CS_CHECK(cs_context_buffer(pass->context, arena.used, &border->buffer, pass->err));
    lay_out_mixer(qr, &(cs_arena){border->buffer->data, 0});
    CS_CHECK(upload(pass, interleaved(border->mixer, pass, job->small.rows, job->small.cols), job->small));
    CS_CHECK(upload(pass, cs_view_vector(border->revived, CS_INT32, border->revivals), job->positions));
    return upload(pass, cs_view_packed(qr->base.live.data, CS_FLOAT64, pass->items, qr->base.live.stride, 1),
                  job->live);
}

/* Of R alone. The mixing cancels what R⁻ᴴ has magnified, and R⁻¹ magnifies the rounding of that. A test can
 * miss it, since one large term often cancels exactly. */
static cs_status estimate_rest(cs_factors *factors, cs_pass *pass, char *memory, double *smallest) {
    factors->method = &cs_qr_method;
    const cs_status status = cs_factors_estimate(factors, pass, 0, memory);
    factors->method = &cs_bordered_method;
    for (int64_t item = 0; status == CS_OK && item < factors->items; item++)
        smallest[item] = factors->known[item].smallest;
    return status;
}

/* Sets the contractions as the judge takes them: it squares the magnification of the semi-normal equations.
 */
static cs_status estimate_whole(const cs_border_request *job, cs_pass *pass, char *memory,
                                const double *rest) {
    cs_factors *factors = &job->qr->base;
    const double eps = cs_dtype_eps(factors->dtype);
    CS_CHECK(cs_factors_estimate(factors, pass, job->critical, memory));
    for (int64_t item = 0; item < factors->items; item++) {
        double *own = &factors->known[item].contraction;
        *own = fmax(factors->semi_normal ? sqrt(*own * eps) : *own, eps / rest[item]);
        memcpy(cs_view_at(&job->out, item, 0, 0), own, sizeof *own);
    }
    return CS_OK;
}

static bool does_without_q(const cs_factors *factors) {
    const double eps = cs_dtype_eps(factors->dtype);
    for (const cs_item *item = factors->known; item < factors->known + factors->items; item++)
        if (!cs_judge_allows_semi_normal(factors->dtype, fmin(item->smallest, eps / item->contraction)))
            return false;
    return true;
}

cs_status cs_border_finish(cs_context *context, void *request, cs_error *err) {
    const cs_border_request *job = request;
    cs_factors *factors = &job->qr->base;
    cs_pass pass;
    void *memory;
    double *rest = NULL;
    cs_status status;
    CS_TRY(open_pass(context, job->qr, 1, &pass, err));
    CS_TRY(take_mixer(job, &pass));
    CS_TRY(cs_context_scratch(context, cs_factors_estimate_bytes(factors), &memory, err));
    CS_TRY(CS_NEW(rest, factors->items, err));
    CS_TRY(estimate_rest(factors, &pass, memory, rest));
    factors->semi_normal = does_without_q(factors);
    if (factors->semi_normal)
        CS_TRY(estimate_whole(job, &pass, memory, rest));
    factors->semi_normal = does_without_q(factors);
    if (!factors->semi_normal)
        CS_TRY(estimate_whole(job, &pass, memory, rest));
    cs_qr_settle_q(job->qr);
    factors->other_bytes += job->qr->border.buffer->bytes;
done:
    cs_free(rest);
    return status;
}

cs_status cs_border_spread(cs_context *context, void *request, cs_error *err) {
    const cs_border_request *job = request;
    const cs_qr *qr = job->qr;
    const int64_t n = qr->border.panel.stride, width = cs_border_width(qr), revivals = qr->border.revivals;
    cs_pass pass;
    cs_stack small, sides, solution, x;
    CS_CHECK(open_pass(context, qr, job->small.cols, &pass, err));
    CS_CHECK(take_vectors(&pass, width + revivals, &small));
    CS_CHECK(take_vectors(&pass, n, &sides));
    CS_CHECK(take_vectors(&pass, n, &solution));
    CS_CHECK(take_vectors(&pass, n, &x));
    CS_CHECK(upload(&pass, interleaved(small, &pass, small.stride, pass.each), job->small));
    const cs_product_args product = cs_border_product(qr, &pass, sides, small);
    CS_CHECK(context->backend->vectors->combine(pass.queue, &product, err));
    CS_CHECK(cs_pass_move(&pass, (cs_move_args){.length = revivals,
                                                .subtract = true,
                                                .to = sides,
                                                .to_index = qr->border.revived,
                                                .from = small,
                                                .from_first = width}));
    CS_CHECK(cs_sweep(
        &qr->resident.sweeps, &pass,
        (cs_sweep_args){
            .factor = qr->r, .b = sides, .solution = solution, .x = x, .x_index = qr->resident.order}));
    return download(&pass, job->out, x);
}
