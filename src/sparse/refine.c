/* The rounds of a solve. Each applies the inverse, corrects, finds the residual and brings the gauges to the
 * judge. The unknowns and residuals are wide and scaled; only the inverse works in the factors' dtype. */
#include "sparse/refine.h"

#include "backend/vector_math.h"
#include "base/alloc.h"
#include "device/staging.h"
#include "sparse/judge.h"

/* Right-hand sides go through in groups that take about this much: on the host, what a large cache holds. */
#define DEVICE_GROUP_BYTES (512 * CS_MIB)
#define HOST_GROUP_BYTES (16 * CS_MIB)

typedef struct {
    cs_pass pass;
    const cs_factors *factors;
    const cs_solve_job *job;
    cs_trial trial;
    cs_half given;
    bool probing; /* then both halves have a right-hand side */

    /* By half. In double precision the inverse works on the residuals where they are. */
    cs_stack b[2], unknowns[2], residual[2], working[2];
    char *workspace;
    cs_gauges *gauges;
    double *norms;

    /* On the host, by vector. */
    cs_gauges *read;
    cs_case *cases, *probes;
    double *read_norms;
} solver;

static void lay_out(solver *self, cs_arena *arena) {
    const cs_factors *factors = self->factors;
    const int64_t vectors = cs_pass_vectors(&self->pass);
    const cs_dtype wide = cs_dtype_widened(factors->dtype);
    for (int half = 0; half < 2; half++) {
        const int64_t length = factors->lines[half].count;
        self->b[half] = cs_arena_stack(arena, wide, vectors, length);
        self->unknowns[half] = cs_arena_stack(arena, wide, vectors, length);
        self->residual[half] = cs_arena_stack(arena, wide, vectors, length);
        self->working[half] = factors->dtype == wide ? self->residual[half]
                                                     : cs_arena_stack(arena, factors->dtype, vectors, length);
    }
    self->gauges = cs_arena_take(arena, cs_size_mul(vectors, sizeof *self->gauges));
    self->norms = cs_arena_take(arena, cs_size_mul(vectors, sizeof *self->norms));
    self->workspace = cs_arena_take(arena, 0);
    factors->method->reserve(factors, vectors, arena);
}

int64_t cs_solve_bytes(const cs_factors *factors) {
    solver self = {.pass = {.items = factors->items, .each = 1}, .factors = factors};
    cs_arena arena = {0};
    lay_out(&self, &arena);
    return arena.used;
}

static cs_stage_args stage_of(const solver *self, cs_stage_task task, cs_half half, cs_stack wide) {
    const bool is_b = task == CS_SPAN || task == CS_LOAD;
    return (cs_stage_args){.dtype = self->pass.dtype,
                           .items = self->pass.items,
                           .each = self->pass.each,
                           .visible = is_b                         ? self->job->b.rows
                                      : half == self->trial.answer ? self->job->x.rows
                                                                   : 0,
                           .task = task,
                           .half = half,
                           .working = self->working[half],
                           .wide = wide,
                           .exponents = self->job->scaled ? (cs_stack){0} : self->factors->exponents[half],
                           .length = task == CS_SPAN ? self->job->b.rows : wide.stride,
                           .gauges = self->gauges};
}

static cs_status run_stage(solver *self, cs_stage_args args) {
    return self->pass.context->backend->vectors->stage(self->pass.queue, &args, self->pass.err);
}

static cs_status stage(solver *self, cs_stage_task task, cs_half half, cs_stack wide) {
    return run_stage(self, stage_of(self, task, half, wide));
}

static bool has_equations(const solver *self, int half) {
    return self->trial.joint || half == (int)self->given;
}

static cs_status find_residual(solver *self, cs_half half, bool perturb) {
    cs_pass *pass = &self->pass;
    const cs_stack none = {0};
    const cs_residual_args args = {.dtype = pass->dtype,
                                   .items = pass->items,
                                   .each = pass->each,
                                   .half = half,
                                   .perturb = perturb,
                                   .lines = self->factors->lines[half],
                                   .values = self->factors->values,
                                   .b = self->probing || half == self->given ? self->b[half] : none,
                                   .own =
                                       self->trial.joint && half == CS_BY_ROW ? self->unknowns[half] : none,
                                   .across = self->unknowns[!half],
                                   .out = perturb ? self->b[half] : self->residual[half],
                                   .live = half == CS_BY_COLUMN ? self->factors->live : none,
                                   .gauges = self->gauges};
    CS_CHECK(pass->context->backend->vectors->residual(pass->queue, &args, pass->err));
    return cs_pass_pace(pass, 4.0 * (double)args.lines.entries);
}

static int64_t gauge_bytes(const solver *self) {
    return cs_pass_vectors(&self->pass) * (int64_t)sizeof(cs_gauges);
}

static cs_status read_residuals(solver *self) {
    for (int half = 0; half < 2; half++)
        if (has_equations(self, half))
            CS_CHECK(find_residual(self, half, false));
    return cs_pass_download(&self->pass, self->read, self->gauges, gauge_bytes(self));
}

/* Tells the device what the cases ask, and clears the gauges that are about to be read again. */
static cs_status instruct(solver *self, const cs_case *cases, bool correcting) {
    for (int64_t k = 0; k < cs_pass_vectors(&self->pass); k++) {
        cs_gauges *own = &self->read[k];
        const double peak = cs_worse(own->residual[CS_BY_ROW], own->residual[CS_BY_COLUMN]);
        own->correcting = cases[k].next;
        own->shift =
            correcting && cs_dtype_is_single(self->pass.dtype) && peak > 0 ? cs_exponent_of(peak) : 0;
        own->residual[0] = own->residual[1] = own->backward_error = 0;
        if (correcting)
            own->step[0] = own->step[1] = own->size[0] = own->size[1] = own->answer = own->answer_exponent =
                0;
    }
    return cs_pass_upload(&self->pass, self->gauges, self->read, gauge_bytes(self));
}

/* Applies the inverse to what `working` holds, and starts the unknowns with the result or adds it to them. */
static cs_status apply(solver *self, cs_stage_task task) {
    cs_application what = {.half = {self->working[0], self->working[1]}, .workspace = self->workspace};
    for (int half = 0; half < 2; half++) {
        what.given[half] = has_equations(self, half);
        what.wanted[half] = self->trial.joint || half == (int)self->trial.answer;
    }
    CS_CHECK(self->factors->method->apply(self->factors, &self->pass, &what));
    for (int half = 0; half < 2; half++)
        if (what.wanted[half])
            CS_CHECK(stage(self, task, half, self->unknowns[half]));
    return CS_OK;
}

static cs_status correct(solver *self, const cs_case *cases) {
    CS_CHECK(instruct(self, cases, true));
    for (int half = 0; half < 2; half++)
        if (has_equations(self, half) && cs_dtype_is_single(self->pass.dtype))
            CS_CHECK(stage(self, CS_NARROW, half, self->residual[half]));
    return apply(self, CS_CORRECT);
}

/* Sets wide vectors to others, or with no `from` to zero. */
static cs_status assign(const solver *self, cs_stack to, const cs_stack *from) {
    cs_pass wide = self->pass;
    wide.dtype = cs_dtype_widened(wide.dtype);
    return from ? cs_pass_move(&wide, (cs_move_args){.length = to.stride, .to = to, .from = *from})
                : cs_pass_zero(&wide, to);
}

/* The other half starts as the residual in least squares, and otherwise as zero. */
static cs_status start_other_half(solver *self) {
    self->trial.joint = true;
    return assign(self, self->unknowns[self->given],
                  self->given == CS_BY_ROW ? &self->residual[CS_BY_ROW] : NULL);
}

/* From a first solution, until every case is finished. */
static cs_status refine(solver *self, cs_case *cases) {
    const int64_t vectors = cs_pass_vectors(&self->pass);
    for (;;) {
        CS_CHECK(read_residuals(self));
        bool open = false, joint = false, changed = false;
        for (int64_t k = 0; k < vectors; k++) {
            if (cases[k].next == CS_CORRECT_NONE)
                continue;
            cs_judge_weigh(&self->trial, &self->read[k], &cases[k]);
            open |= cases[k].next != CS_CORRECT_NONE;
            joint |= cases[k].wants_joint;
            changed |= cases[k].next == CS_CORRECT_UNMET && self->read[k].correcting != CS_CORRECT_UNMET;
        }
        if (!open)
            return CS_OK;
        for (int64_t k = 0; joint && k < vectors; k++)
            if (cases[k].next != CS_CORRECT_NONE)
                cs_judge_reopen(&cases[k]);
        if (joint)
            CS_CHECK(start_other_half(self));
        if (joint || changed) {
            CS_CHECK(instruct(self, cases, false));
            CS_CHECK(read_residuals(self));
        }
        CS_CHECK(cs_workers_poll(self->pass.context->workers, self->pass.err));
        CS_CHECK(correct(self, cases));
    }
}

static cs_status open_cases(solver *self, cs_case *cases) {
    for (int64_t k = 0; k < cs_pass_vectors(&self->pass); k++) {
        const cs_item known = self->factors->known[k / self->pass.each];
        cs_judge_open(&self->trial, self->job->scaled ? (cs_item){.smallest = known.smallest} : known,
                      &cases[k], &self->read[k]);
    }
    return cs_pass_upload(&self->pass, self->gauges, self->read, gauge_bytes(self));
}

static bool wants_probe(const solver *self) {
    for (int64_t k = 0; k < cs_pass_vectors(&self->pass); k++)
        if (cs_judge_wants_probe(&self->trial, &self->cases[k]))
            return true;
    return false;
}

/* Solves for a right-hand side that stands for a relative change in every datum. It replaces the unknowns. */
static cs_status probe(solver *self) {
    for (int64_t k = 0; k < cs_pass_vectors(&self->pass); k++)
        self->probes[k].next = CS_CORRECT_ALL;
    CS_CHECK(instruct(self, self->probes, false));
    for (int half = 0; half < 2; half++)
        if (has_equations(self, half))
            CS_CHECK(find_residual(self, half, true));
    self->probing = true;
    for (int half = 0; half < 2; half++)
        CS_CHECK(assign(self, self->unknowns[half], NULL));
    CS_CHECK(open_cases(self, self->probes));
    CS_CHECK(read_residuals(self));
    CS_CHECK(correct(self, self->probes));
    CS_CHECK(refine(self, self->probes));
    for (int64_t k = 0; k < cs_pass_vectors(&self->pass); k++)
        cs_judge_hear_probe(&self->trial, &self->probes[k], &self->cases[k]);
    return CS_OK;
}

/* Of the equations that b has, for the unknowns as they were stored. */
static cs_status measure_residuals(solver *self) {
    cs_pass *pass = &self->pass;
    const cs_half half = self->given;
    const bool joint = self->trial.joint;
    bool stale = joint || cs_dtype_is_single(pass->dtype) || self->job->x.rows < self->unknowns[!half].stride;
    for (int64_t k = 0; k < cs_pass_vectors(pass); k++)
        stale |= self->read[k].correcting == CS_CORRECT_UNMET;
    if (stale) {
        self->trial.joint = false;
        CS_CHECK(instruct(self, self->cases, false));
        CS_CHECK(find_residual(self, half, false));
        self->trial.joint = joint;
    }
    CS_CHECK(stage(self, CS_UNSCALE, half, self->residual[half]));
    const cs_norms_args args = {cs_dtype_widened(pass->dtype), cs_pass_vectors(pass), self->job->b.rows,
                                self->residual[half], self->norms};
    CS_CHECK(pass->context->backend->vectors->norms(pass->queue, &args, pass->err));
    return cs_pass_download(pass, self->read_norms, self->norms, args.count * (int64_t)sizeof(double));
}

static cs_view view_of(const solver *self, cs_half half, int64_t rows) {
    const cs_stack working = self->working[half];
    return cs_view_rows(
        cs_view_packed(working.data, self->pass.dtype, self->pass.items, working.stride, self->pass.each), 0,
        rows);
}

static cs_status first_solution(solver *self, cs_view b) {
    cs_pass *pass = &self->pass;
    self->trial.joint = self->probing = false;
    CS_CHECK(cs_upload(pass->context, pass->queue, view_of(self, self->given, b.rows), b, pass->err));
    CS_CHECK(open_cases(self, self->cases));
    CS_CHECK(stage(self, CS_SPAN, self->given, self->b[self->given]));
    CS_CHECK(stage(self, CS_LOAD, self->given, self->b[self->given]));
    return apply(self, CS_START);
}

static cs_status solve_group(solver *self, int64_t first) {
    cs_pass *pass = &self->pass;
    const cs_solve_job *job = self->job;
    const cs_half answer = self->trial.answer;
    const cs_stack unknowns = self->unknowns[answer], spare = self->b[answer];
    CS_CHECK(first_solution(self, cs_view_cols(job->b, first, pass->each)));
    if (job->mode != CS_GRAM)
        CS_CHECK(refine(self, self->cases));
    const bool probes = wants_probe(self);
    if (probes && !self->trial.square && !self->trial.joint)
        CS_CHECK(start_other_half(self));
    if (probes) /* storing drops what the caller does not see */
        CS_CHECK(assign(self, spare, &unknowns));
    CS_CHECK(stage(self, CS_STORE, answer, unknowns));
    CS_CHECK(cs_download(pass->context, pass->queue, cs_view_cols(job->x, first, pass->each),
                         view_of(self, answer, job->x.rows), pass->err));
    if (job->wants_norms)
        CS_CHECK(measure_residuals(self));
    if (probes) {
        CS_CHECK(assign(self, unknowns, &spare));
        CS_CHECK(probe(self));
    }
    for (int64_t k = 0; k < cs_pass_vectors(pass); k++)
        job->verdicts[k / pass->each * job->b.cols + first + k % pass->each] =
            (cs_verdict){self->cases[k].backward_error, self->cases[k].error, self->read_norms[k]};
    return CS_OK;
}

cs_status cs_solve(cs_context *context, void *arg, cs_error *err) {
    const cs_solve_job *job = arg;
    const cs_factors *factors = job->factors;
    const int64_t budget = context->backend->on_host ? HOST_GROUP_BYTES : DEVICE_GROUP_BYTES;
    const int64_t group =
        factors->method->one_at_a_time ? 1 : cs_clamp(budget / cs_solve_bytes(factors), 1, job->b.cols);
    solver self = {.pass = {context, NULL, factors->dtype, factors->items, group, .err = err},
                   .factors = factors,
                   .job = job,
                   .trial = {factors->dtype, cs_factors_are_square(factors),
                             job->mode == CS_SHORTEST ? CS_BY_ROW : CS_BY_COLUMN, .rounded = job->rounded},
                   .given = job->mode == CS_LEAST_SQUARES ? CS_BY_ROW : CS_BY_COLUMN};
    const int64_t vectors = cs_pass_vectors(&self.pass);
    cs_arena arena = {0};
    lay_out(&self, &arena);
    void *scratch;
    cs_status status;
    CS_TRY(cs_context_queue(context, 0, &self.pass.queue, err));
    CS_TRY(cs_context_scratch(context, arena.used, &scratch, err));
    lay_out(&self, &(cs_arena){scratch, 0});
    CS_TRY(CS_NEW(self.read, vectors, err));
    CS_TRY(CS_NEW(self.cases, 2 * vectors, err));
    CS_TRY(CS_NEW_ZEROED(self.read_norms, vectors, err));
    self.probes = self.cases + vectors;
    for (int64_t first = 0; first < job->b.cols; first += group) {
        self.pass.each = cs_min(group, job->b.cols - first);
        CS_TRY(solve_group(&self, first));
    }
done:
    cs_free(self.read);
    cs_free(self.cases);
    cs_free(self.read_norms);
    return status;
}
