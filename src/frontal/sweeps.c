/* On the way up, a band waits for the band before it, and a front's first band for what its children pass on.
 * A singleton has no children, but earlier singletons pass columns straight to it. The way down is the same
 * backwards. */
#include "frontal/sweeps.h"

#include <math.h>

#include "base/tune.h"
#include "frontal/subtrees.h"

/* On a GPU: for a band, which is a tick, and for each square of the factor. */
#define BAND_MICROSECONDS 2.0
#define SQUARE_MICROSECONDS 1.0
/* Subtrees become single tasks only while that leaves several for each warp of a large GPU. */
#define TASKS_WANTED ((double)CS_TUNE("SWEEP_TASKS", 16384))
#define LONGEST_TASK_MICROSECONDS 200.0

typedef struct {
    int32_t first, end; /* the tasks that pass its columns on */
    int32_t depth;      /* the bands of pivots above it */
} front_tasks;

typedef struct {
    const cs_analysis *analysis;
    cs_sweep_plan *plan;
    cs_task_list *list;
    double *cost;
    front_tasks *fronts;
    int32_t ticks;    /* in all */
    int32_t boundary; /* the task that follows all singletons, or -1 */
    int32_t *maker;   /* by column that a singleton passes on: the task that does so */
    int32_t *waiter;  /* by task of singletons: the last task that waited for it */
    int64_t factor;
    cs_error *err;
} planner;

static int32_t bands_of(int32_t cols) {
    return (int32_t)cs_ceil_div(cols, CS_BAND);
}

static cs_status add_bands(planner *self, int32_t front) {
    const cs_node *node = &self->analysis->nodes[front];
    cs_band band = {self->factor, node->first_pivot, node->pivots, node->cols,
                    .first_passed = self->plan->columns->first_passed[front]};
    for (int32_t k = 0; k < bands_of(node->cols); k++) {
        band.left = k * CS_BAND;
        CS_CHECK(CS_PUSH(self->plan->bands, band, self->err));
    }
    self->factor += cs_band_rows(node->cols, node->pivots);
    return CS_OK;
}

/* Makes the newest task wait for the singletons that add to the pivots of fronts `first` to `end` - 1. */
static cs_status await_singletons(const planner *self, int32_t first, int32_t end) {
    if (first >= self->analysis->singletons)
        return self->boundary < 0 ? CS_OK : cs_tasks_await(self->list, self->boundary, self->err);
    const cs_columns *columns = self->plan->columns;
    const int32_t own = cs_newest_task(self->list);
    for (int32_t k = columns->inflow_start[first]; k < columns->inflow_start[end]; k++) {
        const int32_t task = self->maker[columns->inflow[k] - self->plan->positions];
        if (task == own || self->waiter[task] == own)
            continue;
        self->waiter[task] = own;
        CS_CHECK(cs_tasks_await(self->list, task, self->err));
    }
    return CS_OK;
}

/* `task` has all the front's bands or, with `banded`, the first. */
static void note_maker(const planner *self, int32_t front, int32_t task, bool banded) {
    const int32_t *first_passed = self->plan->columns->first_passed + front;
    for (int32_t k = first_passed[0]; front < self->analysis->singletons && k < first_passed[1]; k++)
        self->maker[k] = task + (banded ? (1 + k - first_passed[0]) / CS_BAND : 0);
}

static cs_status add_subtrees(planner *self, int32_t first, int32_t end, double cost) {
    const int64_t first_band = self->plan->bands.count;
    const int32_t task = cs_newest_task(self->list) + 1;
    for (int32_t front = first; front < end; front++) {
        CS_CHECK(add_bands(self, front));
        self->fronts[front] = (front_tasks){task, .end = task + 1};
        note_maker(self, front, task, false);
    }
    /* Such tasks of singletons can form a long chain, which waves must cut. */
    const int32_t ticks = first < self->analysis->singletons ? end - first : 1;
    CS_CHECK(cs_tasks_add(self->list, first_band, self->plan->bands.count - first_band,
                          (cs_task_timing){.ticks = ticks, .microseconds = (float)cost}, self->err));
    return await_singletons(self, first, end);
}

/* Each band starts as late as the root allows, which on the way down is as early. */
static cs_status add_front(planner *self, int32_t front) {
    const cs_node *nodes = self->analysis->nodes, *node = &nodes[front];
    const int64_t first_band = self->plan->bands.count;
    const int32_t first = cs_newest_task(self->list) + 1, solved = bands_of(node->pivots);
    const int32_t start =
        front < self->analysis->singletons ? 0 : self->ticks - self->fronts[front].depth - solved;
    CS_CHECK(add_bands(self, front));
    note_maker(self, front, first, true);
    for (int32_t k = 0; k < bands_of(node->cols); k++) {
        const double cost = BAND_MICROSECONDS + SQUARE_MICROSECONDS * (double)cs_min(k, solved);
        const cs_task_timing timing = {start, k < solved, .microseconds = (float)cost};
        CS_CHECK(cs_tasks_add(self->list, first_band + k, 1, timing, self->err));
        CS_CHECK(k > 0 ? cs_tasks_await(self->list, first + (int32_t)cs_clamp(solved, 1, k) - 1, self->err)
                       : await_singletons(self, front, front + 1));
        for (int32_t child = k == 0 ? node->first_child : -1; child >= 0; child = nodes[child].sibling)
            for (int32_t task = self->fronts[child].first; task < self->fronts[child].end; task++)
                CS_CHECK(cs_tasks_await(self->list, task, self->err));
    }
    self->fronts[front] = (front_tasks){first + node->pivots / CS_BAND, .end = first + bands_of(node->cols)};
    return CS_OK;
}

static cs_status add_fronts(planner *self, int32_t first, int32_t stop, double limit) {
    while (first < stop) {
        const int32_t end = cs_subtrees_end(self->analysis, self->cost, limit, first, stop);
        CS_CHECK(end > first ? add_subtrees(self, first, end, limit) : add_front(self, first));
        first = (int32_t)cs_max(end, first + 1);
    }
    return CS_OK;
}

static cs_status add_tasks(planner *self) {
    const cs_analysis *analysis = self->analysis;
    for (int32_t front = analysis->node_count - 1; front >= 0; front--) {
        const cs_node *node = &analysis->nodes[front], *parent = &analysis->nodes[cs_max(node->parent, 0)];
        self->fronts[front].depth =
            node->parent < 0 ? 0 : self->fronts[node->parent].depth + bands_of(parent->pivots);
        self->ticks = (int32_t)cs_max(self->ticks, self->fronts[front].depth + bands_of(node->pivots) + 1);
        const double squares = (double)cs_band_rows(node->cols, node->pivots) / (CS_BAND * CS_BAND);
        self->cost[front] = BAND_MICROSECONDS * bands_of(node->cols) + SQUARE_MICROSECONDS * squares;
    }
    const double limit =
        fmin(cs_sum_subtrees(analysis, self->cost) / TASKS_WANTED, LONGEST_TASK_MICROSECONDS);

    /* A singleton's columns may belong to any later front, so all the others wait for all singletons. */
    CS_CHECK(add_fronts(self, 0, analysis->singletons, limit));
    if (analysis->singletons > 0 && analysis->singletons < analysis->node_count) {
        CS_CHECK(cs_tasks_add(self->list, 0, 0, (cs_task_timing){0}, self->err));
        self->boundary = cs_newest_task(self->list);
        for (int32_t task = 0; task < self->boundary; task++)
            CS_CHECK(cs_tasks_await(self->list, task, self->err));
    }
    return add_fronts(self, analysis->singletons, analysis->node_count, limit);
}

cs_status cs_sweep_plan_create(const cs_analysis *analysis, const cs_columns *columns, cs_sweep_plan *out,
                               cs_error *err) {
    planner self = {analysis, out, &out->lists[true], .boundary = -1, .err = err};
    cs_status status;
    out->positions = analysis->pattern.by_row.cols;
    out->columns = columns;
    CS_TRY(CS_NEW(self.cost, analysis->node_count, err));
    CS_TRY(CS_NEW(self.fronts, analysis->node_count, err));
    const int64_t from_singletons = columns->first_passed[analysis->singletons];
    CS_TRY(CS_NEW(self.maker, from_singletons, err));
    CS_TRY(CS_NEW_ZEROED(self.waiter, analysis->singletons + from_singletons / CS_BAND, err));
    CS_TRY(add_tasks(&self));
    CS_TRY(cs_tasks_sort(self.list, err));
    CS_TRY(cs_tasks_reverse(self.list, &out->lists[false], err));
    for (int upward = 0; upward < 2; upward++)
        CS_TRY(cs_tasks_cut(&out->lists[upward], BAND_MICROSECONDS,
                            (double)(self.factor + 2 * columns->passed), err));
done:
    cs_free(self.cost);
    cs_free(self.fronts);
    cs_free(self.maker);
    cs_free(self.waiter);
    return status;
}

void cs_sweep_plan_free(cs_sweep_plan *plan) {
    cs_free(plan->bands.at);
    for (int upward = 0; upward < 2; upward++)
        cs_tasks_free(&plan->lists[upward]);
}

cs_sweeps cs_sweeps_send(const cs_sweep_plan *plan, cs_sender *sender) {
    const cs_columns *columns = plan->columns;
    cs_sweeps self = {plan, .tables.positions = plan->positions};
    self.tables.bands = CS_SEND(sender, plan->bands.at, plan->bands.count);
    self.tables.position = CS_SEND(sender, columns->position, columns->passed);
    self.tables.inflow_start = CS_SEND(sender, columns->inflow_start, cs_sweep_rows(plan, true) + 1);
    self.tables.inflow = CS_SEND(sender, columns->inflow, columns->passed);
    for (int upward = 0; upward < 2; upward++)
        self.waves[upward] = cs_tasks_send(&plan->lists[upward], sender);
    return self;
}

static cs_status launch(cs_pass *pass, const void *args) {
    return pass->context->backend->sweeps->sweep(pass->queue, args, pass->err);
}

cs_status cs_sweep(const cs_sweeps *sweeps, cs_pass *pass, cs_sweep_args args) {
    args.dtype = pass->dtype;
    args.items = pass->items;
    args.each = pass->each;
    args.tables = sweeps->tables;
    args.wave = sweeps->waves[args.upward];
    return cs_tasks_run(&sweeps->plan->lists[args.upward], pass, cs_pass_copies(pass), &args.wave, launch,
                        &args);
}
