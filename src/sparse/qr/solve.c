/* Applying the inverse of the augmented system.
 *
 * With M = Q [R; 0], h = R⁻ᴴg and d = Qᴴf, it has x = R⁻¹(d₁ - h) and y = Q [h; d₂]. Without Q, the
 * semi-normal equations give x = R⁻¹R⁻ᴴ(Mᴴf - g) and y = f - M x (Björck, Linear Algebra Appl. 88, 1987). */
#include "sparse/qr/qr.h"

typedef struct {
    const cs_qr *qr;
    cs_pass *pass;
    cs_stack solutions[2]; /* of the sweeps down and up */
    cs_stack difference;   /* by position */
    int32_t *flags;
} solver;

static solver lay_out(const cs_factors *factors, cs_pass *pass, int64_t vectors, cs_arena *arena) {
    solver self = {(const cs_qr *)factors, pass, .flags = NULL};
    const cs_plan *plan = factors->plan;
    const int64_t n = factors->lines[CS_BY_COLUMN].count;
    self.solutions[false] = cs_arena_stack(arena, factors->dtype, vectors, n);
    self.solutions[true] = cs_arena_stack(arena, factors->dtype, vectors, n + plan->columns.passed);
    if (factors->semi_normal)
        return self;
    self.difference = cs_arena_stack(arena, factors->dtype, vectors, n);
    const int64_t longest = cs_max(plan->reflecting[false].longest_wave, plan->reflecting[true].longest_wave);
    self.flags = cs_arena_stack(arena, CS_INT32, vectors, longest).data;
    return self;
}

static void reserve(const cs_factors *factors, int64_t vectors, cs_arena *arena) {
    lay_out(factors, NULL, vectors, arena);
}

/* On the way up this zeroes the dead columns, and so solves with the live part. */
static cs_status sweep(const solver *self, cs_sweep_args args) {
    args.factor = self->qr->r;
    args.solution = self->solutions[args.upward];
    args.live = args.upward ? self->qr->live : (cs_stack){0};
    return cs_sweep(&self->qr->resident.sweeps, self->pass, args);
}

static cs_status launch_reflect(cs_pass *pass, const void *args) {
    return pass->context->backend->qr->reflect(pass->queue, args, pass->err);
}

/* In place: y = Q y, or Qᴴy. */
static cs_status reflect(const solver *self, cs_stack y, bool adjoint) {
    const cs_resident *resident = &self->qr->resident;
    const cs_plan *plan = self->qr->base.plan;
    cs_pass *pass = self->pass;
    cs_reflect_args args = {
        pass->dtype,      pass->items, pass->each, resident->reflecting[adjoint], self->flags, adjoint,
        resident->tables, self->qr->q, y};
    return cs_tasks_run(&plan->reflecting[adjoint], pass, cs_pass_copies(pass), &args.wave, launch_reflect,
                        &args);
}

static cs_status apply_with_q(const solver *self, const cs_application *what) {
    cs_pass *pass = self->pass;
    const cs_stack y = what->half[CS_BY_ROW], g = what->half[CS_BY_COLUMN], h = self->solutions[true];
    const int32_t *order = self->qr->resident.order, *slot = self->qr->resident.pivot_slot;
    const int64_t n = g.stride;
    CS_CHECK(what->given[CS_BY_ROW] ? reflect(self, y, true) : cs_pass_zero(pass, y));
    cs_sweep_args down = {.b = y, .b_index = slot, .x = g, .x_index = order};
    if (what->given[CS_BY_COLUMN])
        CS_CHECK(sweep(self, (cs_sweep_args){.upward = true, .b = g, .b_index = order}));
    if (what->given[CS_BY_COLUMN] && what->wanted[CS_BY_COLUMN]) {
        down.b = self->difference;
        down.b_index = NULL;
        CS_CHECK(
            cs_pass_move(pass, (cs_move_args){.length = n, .to = down.b, .from = y, .from_index = slot}));
        CS_CHECK(cs_pass_move(pass, (cs_move_args){.length = n, .subtract = true, .to = down.b, .from = h}));
    }
    if (what->wanted[CS_BY_COLUMN])
        CS_CHECK(sweep(self, down));
    if (!what->wanted[CS_BY_ROW])
        return CS_OK;
    CS_CHECK(cs_pass_move(pass, (cs_move_args){.length = n, .to = y, .to_index = slot, .from = h}));
    return reflect(self, y, false);
}

static cs_status apply_without_q(const solver *self, const cs_application *what) {
    const cs_stack g = what->half[CS_BY_COLUMN];
    const int32_t *order = self->qr->resident.order;
    if (what->given[CS_BY_ROW])
        CS_CHECK(cs_factors_subtract_product(&self->qr->base, self->pass, what, CS_BY_COLUMN));
    CS_CHECK(sweep(self, (cs_sweep_args){.upward = true, .negated = true, .b = g, .b_index = order}));
    CS_CHECK(sweep(self, (cs_sweep_args){.b = self->solutions[true], .x = g, .x_index = order}));
    return what->wanted[CS_BY_ROW] ? cs_factors_subtract_product(&self->qr->base, self->pass, what, CS_BY_ROW)
                                   : CS_OK;
}

static cs_status apply(const cs_factors *factors, cs_pass *pass, const cs_application *what) {
    const solver self = lay_out(factors, pass, cs_pass_vectors(pass), &(cs_arena){what->workspace, 0});
    const bool has_rows = what->given[CS_BY_ROW] || what->wanted[CS_BY_ROW];
    return (has_rows && !factors->semi_normal ? apply_with_q : apply_without_q)(&self, what);
}

static cs_status stretch(const cs_factors *factors, cs_pass *pass, cs_stack z, bool adjoint,
                         char *workspace) {
    const solver self = lay_out(factors, pass, cs_pass_vectors(pass), &(cs_arena){workspace, 0});
    return sweep(&self, (cs_sweep_args){.upward = adjoint, .b = z, .x = z});
}

static void release(cs_factors *factors) {
    cs_buffer_release(((cs_qr *)factors)->q_buffer);
}

const cs_method cs_qr_method = {reserve, apply, stretch, release, .one_at_a_time = false};
