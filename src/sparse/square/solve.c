/* Applying the inverse: a sweep up, for LDL a division by D, and a sweep down. */
#include "sparse/square/square.h"

typedef struct {
    cs_stack solutions[2]; /* of the sweeps down and up */
    cs_stack divided;
} workspace;

static workspace lay_out(const cs_factors *factors, int64_t vectors, cs_arena *arena) {
    const cs_square_plan *plan = factors->plan;
    const int64_t n = factors->lines[CS_BY_COLUMN].count;
    workspace space;
    space.solutions[false] = cs_arena_stack(arena, factors->dtype, vectors, n);
    space.solutions[true] = cs_arena_stack(arena, factors->dtype, vectors, n + plan->columns.passed);
    space.divided = cs_arena_stack(arena, factors->dtype, vectors, plan->kind == CS_LDL ? n : 0);
    return space;
}

static void reserve(const cs_factors *factors, int64_t vectors, cs_arena *arena) {
    lay_out(factors, vectors, arena);
}

static cs_status conjugate(cs_pass *pass, cs_stack vectors) {
    return cs_pass_move(
        pass, (cs_move_args){.length = vectors.stride, .conjugate = true, .to = vectors, .from = vectors});
}

/* x = M⁻¹b or M⁻ᴴb. They may be one, and b may be spoiled. */
static cs_status solve(const cs_square *self, cs_pass *pass, cs_stack b, cs_stack x, bool adjoint,
                       char *memory) {
    const workspace space = lay_out(&self->base, cs_pass_vectors(pass), &(cs_arena){memory, 0});
    const cs_square_kind kind = ((const cs_square_plan *)self->base.plan)->kind;
    cs_sweep_args sweeps[2] = {
        {.b = space.solutions[true], .x = x, .x_index = self->resident.order[!adjoint]},
        {.upward = true, .b = b, .b_index = self->resident.order[adjoint]}};
    for (int upward = 0; upward < 2; upward++) {
        const bool takes_w = kind == CS_LU && upward != adjoint;
        sweeps[upward].solution = space.solutions[upward];
        sweeps[upward].factor = self->factors[takes_w];
        sweeps[upward].exchange = takes_w || kind == CS_LDL ? self->exchange : (cs_stack){0};
    }
    /* The sweep up knows only Uᴴ, so for Uᵀ its b and its result are conjugated. The adjoint of a complex
     * symmetric matrix is its conjugate, which moves the first of those to the end. */
    if (self->transposes && !adjoint)
        CS_CHECK(conjugate(pass, b));
    CS_CHECK(cs_sweep(&self->resident.sweeps, pass, sweeps[true]));
    if (kind == CS_LDL) {
        const cs_divide_args division = {pass->dtype,   pass->items,          pass->each,
                                         x.stride,      self->transposes,     self->inverse,
                                         space.divided, space.solutions[true]};
        CS_CHECK(pass->context->backend->square->divide(pass->queue, &division, pass->err));
        sweeps[false].b = space.divided;
    }
    CS_CHECK(cs_sweep(&self->resident.sweeps, pass, sweeps[false]));
    return self->transposes && adjoint ? conjugate(pass, x) : CS_OK;
}

static cs_status apply(const cs_factors *factors, cs_pass *pass, const cs_application *what) {
    const bool adjoint = what->given[CS_BY_COLUMN];
    return solve((const cs_square *)factors, pass, what->half[adjoint], what->half[!adjoint], adjoint,
                 what->workspace);
}

static cs_status stretch(const cs_factors *factors, cs_pass *pass, cs_stack z, bool adjoint, char *memory) {
    return solve((const cs_square *)factors, pass, z, z, adjoint, memory);
}

const cs_method cs_square_method = {reserve, apply, stretch, NULL, .may_be_unstable = true};
