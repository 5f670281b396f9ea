/* What the judge must know of each item: its least singular value, by inverse iteration, and how far its
 * scales spread.
 *
 * Factors F that may be unstable are tested on the way, by the residuals of the iteration's solves. That of
 * the first, whose right-hand side is random, is about the Frobenius norm of I - F⁻¹M. That of the last is
 * relative, for a right-hand side near the least singular vector. A singular M leaves both near 1. */
#include <math.h>

#include "backend/element.h"
#include "base/alloc.h"
#include "sparse/factors.h"

/* One round from a random start overestimates by about the fourth root of n at worst, so only an estimate
 * within MARGIN of the critical value earns more. Those stop once a round gains little. */
enum { MARGIN = 1000, MOST_ROUNDS = 6 };
#define SLOW_PROGRESS 0.8
/* One over the standard deviation of cs_probe. */
#define PROBE_SCALE 1.7320508075688772

typedef struct {
    cs_stack z[2];    /* by half, as is `before`. A method that can stretch has one for both */
    cs_stack weights; /* where the rows are not scaled: the exponents that would scale them */
    cs_gauges *spans; /* by half and then by item. The norms follow at once, so that one download gets both */
    double *norms;
    double *residuals;  /* by item, for the first solve and then for the last. They follow too */
    cs_stack before[2]; /* z, and then the residual */
    char *workspace;
} estimator;

static int64_t result_bytes(int64_t items) {
    return cs_size_mul(items, 2 * sizeof(cs_gauges) + 3 * sizeof(double));
}

static void lay_out_halves(const cs_factors *factors, cs_stack *halves, cs_arena *arena) {
    for (int half = CS_BY_COLUMN; half >= CS_BY_ROW; half--)
        halves[half] =
            half == CS_BY_ROW && factors->method->stretch
                ? halves[CS_BY_COLUMN]
                : cs_arena_stack(arena, factors->dtype, factors->items, factors->lines[half].count);
}

static estimator lay_out(const cs_factors *factors, cs_arena *arena) {
    estimator self = {0};
    lay_out_halves(factors, self.z, arena);
    if (!cs_factors_are_square(factors))
        self.weights = cs_arena_stack(arena, CS_INT32, factors->items, factors->lines[CS_BY_ROW].count);
    self.spans = cs_arena_take(arena, result_bytes(factors->items));
    self.norms = self.spans ? (double *)(self.spans + 2 * factors->items) : NULL;
    self.residuals = self.spans ? self.norms + factors->items : NULL;
    if (factors->method->may_be_unstable)
        lay_out_halves(factors, self.before, arena);
    self.workspace = cs_arena_take(arena, 0);
    factors->method->reserve(factors, factors->items, arena);
    return self;
}

int64_t cs_factors_estimate_bytes(const cs_factors *factors) {
    cs_arena arena = {0};
    lay_out(factors, &arena);
    return arena.used;
}

/* They are left empty if an earlier estimate has noted them. */
static cs_status measure_spans(const cs_factors *factors, cs_pass *pass, const estimator *self) {
    const cs_backend *backend = pass->context->backend;
    CS_CHECK(backend->zero(pass->queue, self->spans, result_bytes(factors->items), pass->err));
    for (int half = 0; half < 2 && !factors->known; half++) {
        cs_stage_args span = {factors->dtype,
                              factors->items,
                              1,
                              .task = CS_SPAN,
                              .exponents = factors->exponents[half],
                              .length = factors->lines[half].count,
                              .gauges = self->spans + half * factors->items};
        if (!span.exponents.data && self->weights.data) {
            const cs_scale_args weigh = {cs_dtype_widened(factors->dtype),
                                         factors->items,
                                         CS_FIND_EXPONENTS,
                                         factors->lines[half],
                                         factors->values,
                                         .along = self->weights};
            CS_CHECK(backend->vectors->scale(pass->queue, &weigh, pass->err));
            span.exponents = self->weights;
        }
        CS_CHECK(backend->vectors->stage(pass->queue, &span, pass->err));
    }
    return CS_OK;
}

static void note_spans(cs_factors *factors, const cs_gauges *spans) {
    for (int half = 0; half < 2; half++)
        for (cs_item *item = factors->known; item < factors->known + factors->items; item++, spans++) {
            if (spans->top == 0)
                continue;
            const int most = (int)spans->top - CS_EXPONENT_BIAS,
                      least = CS_EXPONENT_BIAS - (int)spans->bottom;
            if (factors->exponents[half].data) {
                item->most[half] = most;
                item->least[half] = least;
            } else {
                item->weights = most - least;
            }
        }
}

static cs_status measure(cs_pass *pass, cs_stack vectors, double *out) {
    const cs_norms_args norms = {pass->dtype, pass->items, 1, vectors.stride, vectors, .out = out};
    return pass->context->backend->vectors->norms(pass->queue, &norms, pass->err);
}

/* From z by column to z by row for the adjoint, and otherwise back. */
static cs_status stretch(const cs_factors *factors, cs_pass *pass, const estimator *self, bool adjoint) {
    if (factors->method->stretch)
        return factors->method->stretch(factors, pass, self->z[adjoint], adjoint, self->workspace);
    const cs_application what = {
        {self->z[0], self->z[1]}, {!adjoint, adjoint}, {adjoint, !adjoint}, .workspace = self->workspace};
    return factors->method->apply(factors, pass, &what);
}

/* Stretches z, and measures what M or its adjoint then leaves of the old one. */
static cs_status stretch_and_test(const cs_factors *factors, cs_pass *pass, const estimator *self,
                                  bool adjoint) {
    const cs_stack z = self->z[adjoint], before = self->before[adjoint];
    cs_application both = {.given = {true, true}};
    both.half[adjoint] = before;
    both.half[!adjoint] = self->z[!adjoint];
    CS_CHECK(cs_pass_move(pass, (cs_move_args){.length = z.stride, .to = before, .from = z}));
    CS_CHECK(stretch(factors, pass, self, adjoint));
    CS_CHECK(cs_factors_subtract_product(factors, pass, &both, adjoint ? CS_BY_COLUMN : CS_BY_ROW));
    return measure(pass, before, self->residuals + (adjoint ? 0 : pass->items));
}

static cs_status run_round(const cs_factors *factors, cs_pass *pass, const estimator *self, bool first) {
    for (int adjoint = 1; adjoint >= 0; adjoint--) {
        const cs_stack z = self->z[adjoint];
        const cs_move_args start = {.length = z.stride, .to = z};
        const cs_move_args normalize = {.length = z.stride, .to = z, .from = z, .norm = self->norms};
        CS_CHECK(cs_pass_move(pass, first && adjoint ? start : normalize));
        const bool tests = factors->method->may_be_unstable && (first || !adjoint);
        CS_CHECK((tests ? stretch_and_test : stretch)(factors, pass, self, adjoint));
        CS_CHECK(measure(pass, self->z[!adjoint], self->norms));
    }
    return CS_OK;
}

cs_status cs_factors_estimate(cs_factors *factors, cs_pass *pass, double critical, char *memory) {
    const int64_t items = factors->items;
    const estimator self = lay_out(factors, &(cs_arena){memory, 0});
    cs_status status = CS_NO_HOST_MEMORY;
    cs_gauges *spans = cs_alloc(result_bytes(items), 1, pass->err);
    if (!spans)
        goto done;
    const double *grown = (const double *)(spans + 2 * items);
    CS_TRY(measure_spans(factors, pass, &self));
    if (!factors->known)
        CS_TRY(CS_NEW_ZEROED(factors->known, items, pass->err));
    bool unsettled = true;
    for (int round = 0; unsettled && round < MOST_ROUNDS; round++) {
        CS_TRY(run_round(factors, pass, &self, round == 0));
        CS_TRY(cs_pass_download(pass, spans, self.spans, result_bytes(items)));
        unsettled = false;
        for (int64_t item = 0; item < items; item++) {
            const double now = isnan(grown[item]) ? 0 : 1 / grown[item];
            const bool gaining = round == 0 || now < SLOW_PROGRESS * factors->known[item].smallest;
            unsettled |= gaining && now < MARGIN * critical && now * MARGIN > critical;
            factors->known[item].smallest = now;
            const double left = cs_worse(PROBE_SCALE * grown[items + item], grown[2 * items + item]);
            factors->known[item].contraction = isnan(left) ? INFINITY : left;
        }
    }
    note_spans(factors, spans);
done:
    cs_free(spans);
    return status;
}
