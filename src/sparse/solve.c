/* Solves with the factors, refined against the unscaled matrix (Higham, IMA J. Numer. Anal. 17(4), 1997). */
#include <math.h>

#include "base/alloc.h"
#include "device/staging.h"
#include "sparse/pass.h"

/* Right-hand sides go through in groups that take about this much: on the host, what a large cache holds. */
#define DEVICE_GROUP_BYTES (512 * CS_MIB)
#define HOST_GROUP_BYTES (16 * CS_MIB)

/* One correction is always made. More follow while a backward error is above GOOD_ENOUGH eps and halving: the
 * normwise one, or the componentwise one, which alone notices the small equations of a badly scaled system.
 */
enum { MOST_CORRECTIONS = 8, GOOD_ENOUGH = 4 };
enum { NORMWISE, COMPONENTWISE, ERRORS };

enum { NORM_A, NORM_B, NORM_X, NORM_R, NORM_RELATIVE, NORMS };

typedef struct {
    cs_pass pass;
    cs_qr_mode mode;
    cs_lines equations; /* the rows of M, or of Mᴴ */
    cs_stack b, x, residual;
    cs_stack y;        /* by row of M */
    cs_stack relative; /* doubles, by equation: as in cs_line_args */
    cs_norm *norms, *host_norms;
    int64_t room; /* the vectors that each kind of norm has room for */
} solver;

static void lay_out(solver *self, cs_arena *arena) {
    const cs_qr *qr = self->pass.qr;
    const cs_pattern *matrix = &qr->resident.plan->pattern->by_row;
    const int64_t given = self->mode == CS_QR_LEAST_SQUARES ? matrix->rows : matrix->cols;
    self->room = qr->items * self->pass.each;
    self->b = cs_arena_stack(arena, qr->dtype, self->room, given);
    self->residual = cs_arena_stack(arena, qr->dtype, self->room, given);
    self->x = cs_arena_stack(arena, qr->dtype, self->room,
                             self->mode == CS_QR_SHORTEST ? matrix->rows : matrix->cols);
    self->y = cs_arena_stack(arena, qr->dtype, self->room, matrix->rows);
    self->relative = cs_arena_stack(arena, CS_FLOAT64, self->room, given);
    self->norms = cs_arena_take(arena, cs_size_mul(self->room, NORMS * sizeof *self->norms));
    cs_pass_lay_out(&self->pass, arena);
}

int64_t cs_qr_solve_bytes(const cs_qr *qr) {
    solver self = {.pass = {.qr = qr, .each = 1}, .mode = CS_QR_LEAST_SQUARES};
    cs_arena arena = {0};
    lay_out(&self, &arena);
    return arena.used;
}

/* Adds to x the solution for the right-hand sides in `b`. */
static cs_status add_solution(solver *self, cs_stack b) {
    cs_pass *pass = &self->pass;
    const cs_qr *qr = pass->qr;
    const cs_stack x = self->x, y = self->y, z = pass->z;
    const int32_t *slot = qr->resident.pivot_slot;
    cs_move_args in = {.length = z.stride, .to = z, .to_index = qr->resident.position, .from = b};
    cs_move_args out = {
        .length = z.stride, .add = true, .to = x, .from = z, .from_index = qr->resident.position};
    switch (self->mode) {
    case CS_QR_SHORTEST:
        in.scale = qr->col_scale;
        CS_CHECK(cs_pass_move(pass, in));
        CS_CHECK(cs_pass_substitute_live(pass));
        CS_CHECK(cs_pass_zero(pass, y));
        CS_CHECK(
            cs_pass_move(pass, (cs_move_args){.length = z.stride, .to = y, .to_index = slot, .from = z}));
        CS_CHECK(cs_pass_reflect(pass, y, false));
        return cs_pass_move(
            pass,
            (cs_move_args){.length = y.stride, .add = true, .to = x, .from = y, .scale = qr->row_scale});
    case CS_QR_LEAST_SQUARES:
        CS_CHECK(cs_pass_move(
            pass, (cs_move_args){.length = y.stride, .to = y, .from = b, .scale = qr->row_scale}));
        CS_CHECK(cs_pass_reflect(pass, y, true));
        in = (cs_move_args){.length = z.stride, .to = z, .from = y, .from_index = slot};
        break;
    default: break;
    }
    CS_CHECK(cs_pass_move(pass, in));
    if (self->mode == CS_QR_GRAM)
        CS_CHECK(cs_pass_substitute_live(pass));
    else
        out.scale = qr->col_scale;
    CS_CHECK(cs_pass_substitute(pass, false));
    return cs_pass_move(pass, out);
}

static cs_status find_residual(solver *self) {
    return cs_pass_lines(&self->pass, (cs_line_args){.task = CS_LINE_RESIDUAL,
                                                     .conjugate = self->mode == CS_QR_SHORTEST,
                                                     .lines = self->equations,
                                                     .along = self->b,
                                                     .across = self->x,
                                                     .out = self->residual,
                                                     .relative = self->relative});
}

static cs_status measure_doubles(solver *self, int64_t count, int kind) {
    const cs_norms_args args = {CS_FLOAT64, count, self->relative.stride, self->relative,
                                self->norms + kind * self->room};
    return self->pass.context->backend->sparse->norms(self->pass.queue, &args, self->pass.err);
}

/* The sums of the equations borrow the room of `relative`. */
static cs_status measure_matrix(solver *self) {
    cs_pass *pass = &self->pass;
    CS_CHECK(cs_pass_lines(
        pass, (cs_line_args){.task = CS_LINE_SUM, .lines = self->equations, .out = self->relative}));
    return measure_doubles(self, pass->qr->items, NORM_A);
}

/* Fills the job's results for the group that starts at column `first`, and gives the worst backward errors.
 */
static cs_status judge(solver *self, const cs_qr_solve_job *job, int64_t first, double worst[ERRORS]) {
    cs_pass *pass = &self->pass;
    const int64_t room = self->room, doubles = 2 * room * NORMS;
    CS_CHECK(cs_pass_norms(pass, self->x, self->x.stride, self->norms + NORM_X * room));
    CS_CHECK(cs_pass_norms(pass, self->residual, job->b.rows, self->norms + NORM_R * room));
    CS_CHECK(measure_doubles(self, pass->qr->items * pass->each, NORM_RELATIVE));
    CS_CHECK(cs_download(pass->context, pass->queue, cs_view_vector(self->host_norms, CS_FLOAT64, doubles),
                         cs_view_vector(self->norms, CS_FLOAT64, doubles), pass->err));
    worst[NORMWISE] = worst[COMPONENTWISE] = 0;
    for (int64_t k = 0; k < pass->qr->items * pass->each; k++) {
        const int64_t item = k / pass->each, at = item * job->b.cols + first + k % pass->each;
        const cs_norm *own = self->host_norms + k, r = own[NORM_R * room];
        const double size = self->host_norms[item].peak * own[NORM_X * room].peak + own[NORM_B * room].peak;
        job->backward_error[at] = r.peak == 0 && !isnan(size) ? 0 : r.peak / size;
        job->residual_norm[at] = r.two;
        worst[NORMWISE] = fmax(worst[NORMWISE], job->backward_error[at]);
        worst[COMPONENTWISE] = fmax(worst[COMPONENTWISE], own[NORM_RELATIVE * room].peak);
    }
    return CS_OK;
}

static cs_status refine(solver *self, const cs_qr_solve_job *job, int64_t first) {
    cs_pass *pass = &self->pass;
    /* With more equations than unknowns, the residual does not say how good x is. */
    const int most = self->b.stride > self->x.stride ? 1 : MOST_CORRECTIONS;
    CS_CHECK(cs_pass_norms(pass, self->b, self->b.stride, self->norms + NORM_B * self->room));
    CS_CHECK(find_residual(self));
    double best[ERRORS] = {INFINITY, INFINITY}, worst[ERRORS];
    bool gaining = true;
    for (int k = 0; k < most && gaining; k++) {
        CS_CHECK(add_solution(self, self->residual));
        CS_CHECK(find_residual(self));
        CS_CHECK(judge(self, job, first, worst));
        gaining = false;
        for (int kind = 0; kind < ERRORS; kind++) {
            gaining |=
                worst[kind] > GOOD_ENOUGH * cs_dtype_eps(pass->qr->dtype) && 2 * worst[kind] <= best[kind];
            best[kind] = fmin(best[kind], worst[kind]);
        }
    }
    return CS_OK;
}

static cs_status solve_group(solver *self, const cs_qr_solve_job *job, int64_t first) {
    cs_pass *pass = &self->pass;
    const cs_qr *qr = pass->qr;
    const cs_view b = cs_view_packed(self->b.data, qr->dtype, qr->items, self->b.stride, pass->each);
    const cs_view x = cs_view_packed(self->x.data, qr->dtype, qr->items, self->x.stride, pass->each);
    if (job->b.rows < b.rows)
        CS_CHECK(cs_pass_zero(pass, self->b));
    CS_CHECK(cs_upload(pass->context, pass->queue, cs_view_rows(b, 0, job->b.rows),
                       cs_view_cols(job->b, first, pass->each), pass->err));
    CS_CHECK(cs_pass_zero(pass, self->x));
    CS_CHECK(add_solution(self, self->b));
    if (self->mode <= CS_QR_SHORTEST)
        CS_CHECK(refine(self, job, first));
    return cs_download(pass->context, pass->queue, cs_view_cols(job->x, first, pass->each),
                       cs_view_rows(x, 0, job->x.rows), pass->err);
}

cs_status cs_qr_solve(cs_context *context, void *arg, cs_error *err) {
    const cs_qr_solve_job *job = arg;
    const cs_qr *qr = job->qr;
    const int64_t budget = context->backend->on_host ? HOST_GROUP_BYTES : DEVICE_GROUP_BYTES;
    const int64_t group = cs_clamp(budget / cs_max(cs_qr_solve_bytes(qr), 1), 1, job->b.cols);
    solver self = {.pass = {.context = context, .qr = qr, .each = group, .err = err},
                   .mode = job->mode,
                   .equations = job->mode == CS_QR_LEAST_SQUARES ? qr->resident.rows : qr->resident.columns};
    cs_arena arena = {0};
    lay_out(&self, &arena);
    void *scratch;
    cs_status status;
    CS_TRY(cs_context_queue(context, 0, &self.pass.queue, err));
    CS_TRY(cs_context_scratch(context, arena.used, &scratch, err));
    lay_out(&self, &(cs_arena){scratch, 0});
    CS_TRY(CS_NEW(self.host_norms, NORMS * self.room, err));
    if (job->mode <= CS_QR_SHORTEST)
        CS_TRY(measure_matrix(&self));
    for (int64_t first = 0; first < job->b.cols; first += group) {
        self.pass.each = cs_min(group, job->b.cols - first);
        CS_TRY(solve_group(&self, job, first));
    }
done:
    cs_free(self.host_norms);
    return status;
}
