/* Applying the inverse with Q and R. With M = Q [R; 0], h = R⁻ᴴg and d = Qᴴf, the augmented system has
 * x = R⁻¹(d₁ - h) and y = Q [h; d₂]. */
#include "sparse/qr/qr.h"

typedef struct {
    const cs_qr *qr;
    cs_pass *pass;
    cs_stack h, x;  /* by position */
    cs_stack local; /* by front column */
} sweeps;

static sweeps lay_out(const cs_factors *factors, cs_pass *pass, int64_t vectors, cs_arena *arena) {
    sweeps self = {(const cs_qr *)factors, pass, .h.data = NULL};
    self.h = cs_arena_stack(arena, factors->dtype, vectors, factors->lines[CS_BY_COLUMN].count);
    self.x = cs_arena_stack(arena, factors->dtype, vectors, self.h.stride);
    self.local = cs_arena_stack(arena, factors->dtype, vectors, self.qr->resident.plan->front_cols);
    return self;
}

static void reserve(const cs_factors *factors, int64_t vectors, cs_arena *arena) {
    lay_out(factors, NULL, vectors, arena);
}

/* In place: z = R⁻¹z, or R⁻ᴴz. The latter then zeroes the dead columns, and so solves with the live part. */
static cs_status substitute(const sweeps *self, cs_stack z, bool adjoint) {
    const cs_qr *qr = self->qr;
    cs_pass *pass = self->pass;
    const cs_plan *plan = qr->resident.plan;
    cs_substitute_args args = {.dtype = pass->dtype,
                               .items = pass->items,
                               .each = pass->each,
                               .tables = qr->resident.tables,
                               .adjoint = adjoint,
                               .r = qr->r,
                               .vectors = z,
                               .local = self->local};
    const int32_t levels = plan->analysis->levels;
    for (int32_t k = 0; k < levels; k++) {
        const cs_level *level = &plan->levels[adjoint ? k : levels - 1 - k];
        args.fronts = level->fronts;
        args.elements = level->r_entries;
        args.widest = level->widest;
        CS_CHECK(pass->context->backend->sparse->substitute(pass->queue, &args, pass->err));
        CS_CHECK(cs_pass_pace(pass, (double)args.elements));
    }
    if (!adjoint || !qr->live.data)
        return CS_OK;
    return cs_pass_move(pass, (cs_move_args){.length = z.stride, .to = z, .from = z, .scale = qr->live});
}

/* In place: y = Q y, or Qᴴy. */
static cs_status reflect(const sweeps *self, cs_stack y, bool adjoint) {
    const cs_qr *qr = self->qr;
    cs_pass *pass = self->pass;
    const cs_plan *plan = qr->resident.plan;
    cs_reflect_args args = {.dtype = pass->dtype,
                            .items = pass->items,
                            .each = pass->each,
                            .tables = qr->resident.tables,
                            .adjoint = adjoint,
                            .q = qr->q,
                            .vectors = y};
    for (int64_t k = 0; k < plan->step_count; k++) {
        const cs_step *step = &plan->steps[adjoint ? k : plan->step_count - 1 - k];
        args.tiles = step->tiles;
        args.elements = step->elements;
        CS_CHECK(pass->context->backend->sparse->reflect(pass->queue, &args, pass->err));
        CS_CHECK(cs_pass_pace(pass, (double)args.elements));
    }
    return CS_OK;
}

static cs_status apply(const cs_factors *factors, cs_pass *pass, const cs_application *what) {
    const sweeps self = lay_out(factors, pass, cs_pass_vectors(pass), &(cs_arena){what->workspace, 0});
    const cs_stack y = what->half[CS_BY_ROW], g = what->half[CS_BY_COLUMN], h = self.h, x = self.x;
    const int32_t *position = self.qr->resident.position, *slot = self.qr->resident.pivot_slot;
    const int64_t n = h.stride;
    if (what->given[CS_BY_ROW])
        CS_CHECK(reflect(&self, y, true));
    else
        CS_CHECK(cs_pass_zero(pass, y));
    if (what->given[CS_BY_COLUMN]) {
        CS_CHECK(cs_pass_move(pass, (cs_move_args){.length = n, .to = h, .to_index = position, .from = g}));
        CS_CHECK(substitute(&self, h, true));
    }
    if (what->wanted[CS_BY_COLUMN]) {
        CS_CHECK(cs_pass_move(pass, (cs_move_args){.length = n, .to = x, .from = y, .from_index = slot}));
        if (what->given[CS_BY_COLUMN])
            CS_CHECK(cs_pass_move(pass, (cs_move_args){.length = n, .subtract = true, .to = x, .from = h}));
        CS_CHECK(substitute(&self, x, false));
        CS_CHECK(cs_pass_move(pass, (cs_move_args){.length = n, .to = g, .from = x, .from_index = position}));
    }
    if (!what->wanted[CS_BY_ROW])
        return CS_OK;
    CS_CHECK(cs_pass_move(pass, (cs_move_args){.length = n, .to = y, .to_index = slot, .from = h}));
    return reflect(&self, y, false);
}

static cs_status stretch(const cs_factors *factors, cs_pass *pass, cs_stack z, bool adjoint,
                         char *workspace) {
    const sweeps self = lay_out(factors, pass, cs_pass_vectors(pass), &(cs_arena){workspace, 0});
    return substitute(&self, z, adjoint);
}

static void release(cs_factors *factors) {
    cs_buffer_release(((cs_qr *)factors)->resident.buffer);
}

const cs_method cs_qr_method = {reserve, apply, stretch, release, .one_at_a_time = false};
