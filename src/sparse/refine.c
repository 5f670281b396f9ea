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
/* But the factor is read once for each group, so one has this many if they fit in a share of the memory. */
enum { LEAST_DEVICE_GROUP = 64, LEAST_HOST_GROUP = 32, MEMORY_SHARE = 16 };
/* A solution up to this size comes down with the first verdict, in the hope of saving a wait. */
#define HOPEFUL_BYTES (256 * CS_KIB)

typedef struct {
    cs_pass pass;
    const cs_factors *factors;
    cs_solve_job *job;
    cs_trial trial;
    cs_half given;
    bool probing;   /* then both halves have a right-hand side */
    bool quiet;     /* no gauge is raised */
    bool delivered; /* the caller has the unknowns as they now are */

    /* By half. In double precision the inverse works on the residuals where they are. */
    cs_stack b[2], unknowns[2], residual[2], working[2];
    char *workspace;
    cs_gauges *gauges;

    /* On the host, by vector. */
    cs_gauges *read;
    cs_case *cases, *probes;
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
                           .quiet = self->quiet,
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
                                   .gauges = self->quiet ? NULL : self->gauges};
    CS_CHECK(pass->context->backend->vectors->residual(pass->queue, &args, pass->err));
    return cs_pass_pace_entries(pass, args.lines.entries);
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

static cs_status send_gauges(solver *self) {
    return cs_pass_upload(&self->pass, self->gauges, self->read, gauge_bytes(self));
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
    return send_gauges(self);
}

/* Applies the inverse to what `working` holds, and starts the unknowns with the result or adds it to them. */
static cs_status apply(solver *self, cs_stage_task task) {
    cs_application what = {.half = {self->working[0], self->working[1]},
                           .workspace = self->workspace,
                           .first = task == CS_START};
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

static cs_status correct(solver *self) {
    self->delivered = false;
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

/* From a first solution whose residuals have been read, until every case is finished. */
static cs_status refine(solver *self, cs_case *cases) {
    const int64_t vectors = cs_pass_vectors(&self->pass);
    for (;;) {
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
        CS_CHECK(instruct(self, cases, true));
        CS_CHECK(correct(self));
        CS_CHECK(read_residuals(self));
    }
}

static void open_cases(solver *self, cs_case *cases) {
    for (int64_t k = 0; k < cs_pass_vectors(&self->pass); k++) {
        const cs_item known = self->factors->known[k / self->pass.each];
        cs_judge_open(&self->trial,
                      self->job->scaled ? (cs_item){known.smallest, .contraction = known.contraction} : known,
                      &cases[k], &self->read[k]);
    }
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
    open_cases(self, self->probes);
    CS_CHECK(send_gauges(self));
    CS_CHECK(read_residuals(self));
    CS_CHECK(instruct(self, self->probes, true));
    CS_CHECK(correct(self));
    CS_CHECK(read_residuals(self));
    CS_CHECK(refine(self, self->probes));
    for (int64_t k = 0; k < cs_pass_vectors(&self->pass); k++)
        cs_judge_hear_probe(&self->trial, &self->probes[k], &self->cases[k]);
    return CS_OK;
}

static cs_view view_of(const solver *self, cs_half half, int64_t rows) {
    const cs_pass *pass = &self->pass;
    const int64_t size = cs_dtype_size(pass->dtype), line = pass->each * size;
    return (cs_view){self->working[half].data,          pass->dtype, false, pass->items, rows, pass->each,
                     self->working[half].stride * line, line,        size};
}

/* Whether the residual on the device may differ from that of the x that the caller gets. */
static bool is_stale(const solver *self) {
    bool stale = self->trial.joint || cs_dtype_is_single(self->pass.dtype) ||
                 self->job->x.rows < self->unknowns[self->trial.answer].stride;
    for (int64_t k = 0; k < cs_pass_vectors(&self->pass); k++)
        stale |= self->read[k].correcting == CS_CORRECT_UNMET;
    return stale;
}

static cs_status measure_residuals(solver *self) {
    const cs_pass *pass = &self->pass;
    const cs_norms_args args = {.dtype = cs_dtype_widened(pass->dtype),
                                .items = pass->items,
                                .each = pass->each,
                                .length = self->job->b.rows,
                                .vectors = self->residual[self->given],
                                .exponents =
                                    self->job->scaled ? (cs_stack){0} : self->factors->exponents[self->given],
                                .gauges = self->gauges,
                                .factors = pass->dtype};
    return pass->context->backend->vectors->norms(pass->queue, &args, pass->err);
}

/* Of the equations that b has, for the x that was stored. It replaces the unknowns by that. */
static cs_status renew_residuals(solver *self) {
    const bool joint = self->trial.joint;
    CS_CHECK(stage(self, CS_ROUND, self->trial.answer, self->unknowns[self->trial.answer]));
    self->trial.joint = false;
    self->quiet = true;
    const cs_status status = find_residual(self, self->given, false);
    self->trial.joint = joint;
    self->quiet = false;
    return status;
}

/* Brings down x, and the gauges with any norms, in one wait. */
static cs_status deliver(solver *self, cs_view x) {
    const cs_half answer = self->trial.answer;
    CS_CHECK(stage(self, CS_STORE, answer, self->unknowns[answer]));
    if (self->job->wants_norms && is_stale(self))
        CS_CHECK(renew_residuals(self));
    if (self->job->wants_norms)
        CS_CHECK(measure_residuals(self));
    self->delivered = true;
    return cs_pass_download_with(&self->pass, self->read, self->gauges, gauge_bytes(self), x,
                                 view_of(self, answer, x.rows));
}

static bool is_judged(const cs_solve_job *job) {
    return job->mode != CS_GRAM && !job->plain;
}

static bool expects_correction(const solver *self) {
    bool expects = false;
    for (int64_t k = 0; k < cs_pass_vectors(&self->pass); k += self->pass.each)
        expects |= cs_judge_expects_correction(&self->trial, &self->cases[k].item);
    return expects && is_judged(self->job);
}

static cs_status subtract(cs_pass *pass, cs_stack to, cs_stack from) {
    return cs_pass_move(pass, (cs_move_args){.length = to.stride, .subtract = true, .to = to, .from = from});
}

/* Adds to the residual for M the one for Mᴴ. The correction halves their sum, by its shift. */
static cs_status add_mirrored_residual(solver *self) {
    cs_pass *pass = &self->pass;
    const cs_half given = self->given, other = !given;
    const cs_stack mirrored = self->residual[other], negated = self->unknowns[given];
    const cs_residual_args args = {.dtype = pass->dtype,
                                   .items = pass->items,
                                   .each = pass->each,
                                   .half = other,
                                   .lines = self->factors->lines[other],
                                   .values = self->factors->values,
                                   .b = self->b[given],
                                   .across = self->unknowns[other],
                                   .out = mirrored};
    CS_CHECK(pass->context->backend->vectors->residual(pass->queue, &args, pass->err));
    CS_CHECK(cs_pass_pace_entries(pass, args.lines.entries));
    CS_CHECK(assign(self, negated, NULL));
    CS_CHECK(subtract(pass, negated, mirrored));
    return subtract(pass, self->residual[given], negated);
}

/* With the correction that the judge asks for in advance, if it does. */
static cs_status first_solution(solver *self, cs_view b) {
    cs_pass *pass = &self->pass;
    self->trial.joint = self->probing = self->delivered = false;
    CS_CHECK(cs_upload(pass->context, pass->queue, view_of(self, self->given, b.rows), b, pass->err));
    open_cases(self, self->cases);
    const bool corrects = expects_correction(self), evens_out = corrects && cs_judge_evens_out(self->factors);
    for (int64_t k = 0; evens_out && k < cs_pass_vectors(pass); k++)
        self->read[k].shift = -1;
    CS_CHECK(send_gauges(self));
    CS_CHECK(stage(self, CS_SPAN, self->given, self->b[self->given]));
    CS_CHECK(stage(self, CS_LOAD, self->given, self->b[self->given]));
    self->quiet = corrects;
    CS_CHECK(apply(self, CS_START));
    if (!corrects)
        return CS_OK;
    if (evens_out) /* the shift has halved the start too */
        CS_CHECK(stage(self, CS_CORRECT, self->trial.answer, self->unknowns[self->trial.answer]));
    CS_CHECK(find_residual(self, self->given, false));
    if (evens_out)
        CS_CHECK(add_mirrored_residual(self));
    self->quiet = false;
    for (int64_t k = 0; k < cs_pass_vectors(pass); k++)
        self->cases[k].corrections = 1;
    return correct(self);
}

static cs_status judge_first_solution(solver *self, cs_view x) {
    const bool hopeful = !self->pass.context->backend->on_host && cs_view_bytes(&x) <= HOPEFUL_BYTES &&
                         !(self->job->wants_norms && is_stale(self));
    if (hopeful)
        CS_CHECK(find_residual(self, self->given, false));
    CS_CHECK(hopeful ? deliver(self, x) : read_residuals(self));
    return refine(self, self->cases);
}

static cs_status solve_group(solver *self, int64_t first) {
    cs_pass *pass = &self->pass;
    cs_solve_job *job = self->job;
    const cs_stack unknowns = self->unknowns[self->trial.answer], spare = self->b[self->trial.answer];
    const cs_view x = cs_view_cols(job->x, first, pass->each);
    CS_CHECK(first_solution(self, cs_view_cols(job->b, first, pass->each)));
    if (is_judged(job))
        CS_CHECK(judge_first_solution(self, x));
    const bool probes = wants_probe(self);
    if (probes && !self->trial.square && !self->trial.joint)
        CS_CHECK(start_other_half(self));
    if (probes) /* delivering may drop what the caller does not see */
        CS_CHECK(assign(self, spare, &unknowns));
    if (!self->delivered)
        CS_CHECK(deliver(self, x));
    cs_verdict *verdicts = job->verdicts + first;
    for (int64_t k = 0; k < cs_pass_vectors(pass); k++)
        verdicts[k / pass->each * job->b.cols + k % pass->each].residual_norm = self->read[k].residual_norm;
    if (probes) {
        CS_CHECK(assign(self, unknowns, &spare));
        CS_CHECK(probe(self));
    }
    for (int64_t k = 0; k < cs_pass_vectors(pass); k++) {
        cs_verdict *own = &verdicts[k / pass->each * job->b.cols + k % pass->each];
        *own = (cs_verdict){self->cases[k].backward_error, self->cases[k].error, own->residual_norm,
                            self->cases[k].step};
        job->cleared &= cs_judge_clears(&self->trial, &self->cases[k]);
    }
    return CS_OK;
}

/* Lays the solver out for as many vectors as should go together, or as fit. */
static cs_status take_memory(solver *self) {
    cs_pass *pass = &self->pass;
    const int64_t each_bytes = cs_solve_bytes(self->factors), cols = self->job->b.cols;
    const bool on_host = pass->context->backend->on_host;
    const int64_t usual = (on_host ? HOST_GROUP_BYTES : DEVICE_GROUP_BYTES) / each_bytes;
    const int64_t roomy = cs_min(pass->context->device->info.memory / MEMORY_SHARE / each_bytes,
                                 on_host ? LEAST_HOST_GROUP : LEAST_DEVICE_GROUP);
    const int64_t most = self->factors->method->one_at_a_time ? 1 : cs_max(cs_max(usual, roomy), 1);
    /* Kernels serve vectors in powers of two. */
    pass->each = cols <= most ? cs_max(cols, 1) : (int64_t)1 << ilogb((double)most);
    for (;; pass->each = (pass->each + 1) / 2) {
        cs_arena arena = {0};
        void *scratch;
        lay_out(self, &arena);
        const cs_status status = cs_context_scratch(pass->context, arena.used, &scratch, pass->err);
        if (status == CS_OK)
            lay_out(self, &(cs_arena){scratch, 0});
        if (pass->each == 1 || (status != CS_NO_DEVICE_MEMORY && status != CS_NO_HOST_MEMORY))
            return status;
    }
}

cs_status cs_solve(cs_context *context, void *arg, cs_error *err) {
    cs_solve_job *job = arg;
    const cs_factors *factors = job->factors;
    solver self = {.pass = {context, NULL, factors->dtype, factors->items, .err = err},
                   .factors = factors,
                   .job = job,
                   .trial = {factors->dtype, cs_factors_are_square(factors), factors->semi_normal,
                             job->mode == CS_SHORTEST ? CS_BY_ROW : CS_BY_COLUMN, .rounded = job->rounded},
                   .given = job->mode == CS_LEAST_SQUARES ? CS_BY_ROW : CS_BY_COLUMN};
    cs_status status;
    CS_TRY(cs_context_queue(context, 0, &self.pass.queue, err));
    CS_TRY(take_memory(&self));
    const int64_t group = self.pass.each, vectors = cs_pass_vectors(&self.pass);
    CS_TRY(CS_NEW(self.read, vectors, err));
    CS_TRY(CS_NEW(self.cases, 2 * vectors, err));
    self.probes = self.cases + vectors;
    job->cleared = true;
    for (int64_t first = 0; first < job->b.cols; first += group) {
        self.pass.each = cs_min(group, job->b.cols - first);
        CS_TRY(solve_group(&self, first));
    }
done:
    cs_free(self.read);
    cs_free(self.cases);
    return status;
}
