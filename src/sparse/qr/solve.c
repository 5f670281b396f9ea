/* Applying the inverse of the augmented system.
 *
 * With M = Q [R; 0], h = R⁻ᴴg and d = Qᴴf, it has x = R⁻¹(d₁ - h) and y = Q [h; d₂]. Without Q, the
 * semi-normal equations give x = R⁻¹R⁻ᴴ(Mᴴf - g) and y = f - M x (Björck, Linear Algebra Appl. 88, 1987).
 * With dense rows, either way has one more step between its sweeps: see border.h. */
#include "sparse/qr/border.h"

typedef struct {
    const cs_qr *qr;
    cs_pass *pass;
    cs_stack solutions[2]; /* of the sweeps down and up */
    cs_stack difference;   /* by position */
    int32_t *flags;
    /* With dense rows: what goes into the mixer and what comes out, and y with a row for each row of Q. */
    cs_stack unmixed, mixed, rows;
} solver;

static solver lay_out(const cs_factors *factors, cs_pass *pass, int64_t vectors, cs_arena *arena) {
    solver self = {(const cs_qr *)factors, pass, .flags = NULL};
    const cs_plan *plan = factors->plan;
    const int64_t n = factors->lines[CS_BY_COLUMN].count;
    self.solutions[false] = cs_arena_stack(arena, factors->dtype, vectors, n);
    self.solutions[true] = cs_arena_stack(arena, factors->dtype, vectors, n + plan->columns.passed);
    if (plan->border) {
        self.unmixed = cs_arena_stack(arena, factors->dtype, vectors, cs_border_side(self.qr));
        self.mixed = cs_arena_stack(arena, factors->dtype, vectors, cs_border_side(self.qr));
    }
    if (factors->semi_normal)
        return self;
    if (plan->border)
        self.rows = cs_arena_stack(arena, factors->dtype, vectors, plan->analysis->pattern.by_row.rows + n);
    self.difference = cs_arena_stack(arena, factors->dtype, vectors, n);
    const int64_t longest = cs_max(plan->reflecting[false].longest_wave, plan->reflecting[true].longest_wave);
    self.flags = cs_arena_stack(arena, CS_INT32, vectors, longest).data;
    return self;
}

static void reserve(const cs_factors *factors, int64_t vectors, cs_arena *arena) {
    lay_out(factors, NULL, vectors, arena);
}

static bool is_bordered(const solver *self) {
    return ((const cs_plan *)self->qr->base.plan)->border != NULL;
}

/* On the way up this zeroes the dead columns, and so solves with the live part. With dense rows, mixing does.
 */
static cs_status sweep(const solver *self, cs_sweep_args args) {
    args.factor = self->qr->r;
    args.solution = self->solutions[args.upward];
    args.live = args.upward && !is_bordered(self) ? self->qr->live : (cs_stack){0};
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

/* The dense rows' elements of `y` go into the mixer as f, or with no `y` zeros do. */
static cs_status take_dense_rows(const solver *self, const cs_stack *y) {
    const int64_t count = cs_border_count(self->qr);
    if (!y)
        return cs_pass_zero(self->pass, self->unmixed);
    return cs_pass_move(self->pass, (cs_move_args){.length = count,
                                                   .to = self->unmixed,
                                                   .to_first = self->unmixed.stride - count,
                                                   .from = *y,
                                                   .from_index = self->qr->resident.dense_rows});
}

/* Sets those elements to their part of what went into the mixer or came out, or subtracts that. */
static cs_status put_dense_rows(const solver *self, cs_stack y, cs_stack from, bool subtract) {
    const int64_t count = cs_border_count(self->qr);
    return cs_pass_move(self->pass, (cs_move_args){.length = count,
                                                   .subtract = subtract,
                                                   .to = y,
                                                   .to_index = self->qr->resident.dense_rows,
                                                   .from = from,
                                                   .from_first = from.stride - count});
}

/* In place, from d₁ - h to R x. */
static cs_status mix(const solver *self, cs_stack z) {
    cs_pass *pass = self->pass;
    const cs_vector_ops *ops = pass->context->backend->vectors;
    const cs_border *border = &self->qr->border;
    const int64_t width = cs_border_width(self->qr), side = cs_border_side(self->qr);
    const cs_stack in = self->unmixed, out = self->mixed;
    cs_product_args product = cs_border_product(self->qr, pass, z, in);
    CS_CHECK(ops->project(pass->queue, &product, pass->err));
    if (border->revivals > 0)
        CS_CHECK(cs_pass_move(pass, (cs_move_args){.length = border->revivals,
                                                   .to = in,
                                                   .to_first = width,
                                                   .from = z,
                                                   .from_index = border->revived}));

    const cs_product_args mixing = {pass->dtype,    pass->items, pass->each,
                                    side,           side,        .panel = border->mixer,
                                    .vectors = out, .small = in};
    CS_CHECK(ops->combine(pass->queue, &mixing, pass->err));

    product.small = out;
    product.adds = true;
    CS_CHECK(ops->combine(pass->queue, &product, pass->err));
    if (border->revivals > 0)
        CS_CHECK(cs_pass_move(pass, (cs_move_args){.length = border->revivals,
                                                   .subtract = true,
                                                   .to = z,
                                                   .to_index = border->revived,
                                                   .from = out,
                                                   .from_first = width}));
    return cs_pass_pace_entries(pass, 2 * width * product.length);
}

/* M's own damping rows, where a lift has taken their place, count as rows of zeros: their y is their f. */
static cs_status move_lifted_rows(const solver *self, cs_stack y, bool subtract) {
    const cs_border *border = &self->qr->border;
    const int64_t first = self->rows.stride - border->panel.stride;
    if (border->lifts == 0 || y.stride < self->rows.stride)
        return CS_OK;
    return cs_pass_move(self->pass, (cs_move_args){.length = border->lifts,
                                                   .subtract = subtract,
                                                   .to = self->rows,
                                                   .to_index = border->lifted,
                                                   .to_first = first,
                                                   .from = y,
                                                   .from_index = border->lifted,
                                                   .from_first = first});
}

static cs_status apply_with_q_and_border(const solver *self, const cs_application *what) {
    cs_pass *pass = self->pass;
    const cs_stack y = what->half[CS_BY_ROW], g = what->half[CS_BY_COLUMN], z = self->difference,
                   rows = self->rows;
    const cs_stack live = self->qr->live;
    const int32_t *order = self->qr->resident.order, *slot = self->qr->resident.pivot_slot;
    const int64_t n = g.stride;
    CS_CHECK(cs_pass_zero(pass, rows));
    if (what->given[CS_BY_ROW]) {
        CS_CHECK(cs_pass_move(pass, (cs_move_args){.length = y.stride, .to = rows, .from = y}));
        CS_CHECK(move_lifted_rows(self, y, true));
        CS_CHECK(reflect(self, rows, true));
    } else {
        CS_CHECK(cs_pass_zero(pass, y));
    }
    CS_CHECK(cs_pass_move(
        pass, (cs_move_args){.length = n, .to = z, .from = rows, .from_index = slot, .scale = live}));
    if (what->given[CS_BY_COLUMN]) {
        CS_CHECK(sweep(self, (cs_sweep_args){.upward = true, .b = g, .b_index = order}));
        CS_CHECK(cs_pass_move(
            pass, (cs_move_args){.length = n, .subtract = true, .to = z, .from = self->solutions[true]}));
    }
    CS_CHECK(take_dense_rows(self, &rows));
    CS_CHECK(mix(self, z));
    if (what->wanted[CS_BY_COLUMN])
        CS_CHECK(sweep(self, (cs_sweep_args){.b = z, .x = g, .x_index = order}));
    if (!what->wanted[CS_BY_ROW])
        return CS_OK;
    CS_CHECK(cs_pass_move(
        pass, (cs_move_args){
                  .length = n, .subtract = true, .to = rows, .to_index = slot, .from = z, .scale = live}));
    CS_CHECK(put_dense_rows(self, rows, self->mixed, false));
    CS_CHECK(reflect(self, rows, false));
    CS_CHECK(move_lifted_rows(self, y, false));
    return cs_pass_move(pass, (cs_move_args){.length = y.stride, .to = y, .from = rows});
}

/* Dense rows would swamp the rounding of the products, so the mixer has their f and y. But a correction of x
 * alone needs all of Mᴴf in one sum, which cancels to zero at the solution. */
static cs_status apply_without_q(const solver *self, const cs_application *what) {
    const cs_stack y = what->half[CS_BY_ROW], g = what->half[CS_BY_COLUMN];
    const int32_t *order = self->qr->resident.order;
    const bool bordered = is_bordered(self);
    const bool mixes_f = bordered && what->given[CS_BY_ROW] && (what->first || what->wanted[CS_BY_ROW]);
    if (bordered)
        CS_CHECK(take_dense_rows(self, mixes_f ? &y : NULL));
    if (mixes_f)
        CS_CHECK(put_dense_rows(self, y, self->unmixed, true));
    if (what->given[CS_BY_ROW])
        CS_CHECK(cs_factors_subtract_product(&self->qr->base, self->pass, what, CS_BY_COLUMN));
    CS_CHECK(sweep(self, (cs_sweep_args){.upward = true, .negated = true, .b = g, .b_index = order}));
    if (bordered)
        CS_CHECK(mix(self, self->solutions[true]));
    CS_CHECK(sweep(self, (cs_sweep_args){.b = self->solutions[true], .x = g, .x_index = order}));
    if (!what->wanted[CS_BY_ROW])
        return CS_OK;
    CS_CHECK(cs_factors_subtract_product(&self->qr->base, self->pass, what, CS_BY_ROW));
    return bordered ? put_dense_rows(self, y, self->mixed, false) : CS_OK;
}

static cs_status apply(const cs_factors *factors, cs_pass *pass, const cs_application *what) {
    const solver self = lay_out(factors, pass, cs_pass_vectors(pass), &(cs_arena){what->workspace, 0});
    const bool has_rows = what->given[CS_BY_ROW] || what->wanted[CS_BY_ROW];
    if (!has_rows || factors->semi_normal)
        return apply_without_q(&self, what);
    return (is_bordered(&self) ? apply_with_q_and_border : apply_with_q)(&self, what);
}

static cs_status stretch(const cs_factors *factors, cs_pass *pass, cs_stack z, bool adjoint,
                         char *workspace) {
    const solver self = lay_out(factors, pass, cs_pass_vectors(pass), &(cs_arena){workspace, 0});
    return sweep(&self, (cs_sweep_args){.upward = adjoint, .b = z, .x = z});
}

static void release(cs_factors *factors) {
    cs_buffer_release(((cs_qr *)factors)->q_buffer);
    cs_buffer_release(((cs_qr *)factors)->border.buffer);
}

const cs_method cs_qr_method = {reserve, apply, stretch, release, .one_at_a_time = false};
const cs_method cs_bordered_method = {reserve, apply, NULL, release, .may_be_unstable = true};
