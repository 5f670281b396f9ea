/* The tasks of a factorization, and where its contribution blocks lie.
 *
 * A front of one tile is one task, and a small subtree of such fronts is too. A larger front has a task for
 * each job, between one that waits for its children and one that waits for its contribution block.
 *
 * Within a subtree the blocks lie on two stacks, which its levels take in turn. So a front pushes its own
 * while those of its children are still on top of the other. */
#include <math.h>

#include "base/alloc.h"
#include "base/tune.h"
#include "frontal/subtrees.h"
#include "frontal/workspace.h"
#include "sparse/square/plan.h"

#define TASKS_WANTED ((double)CS_TUNE("SQUARE_TASKS", 8192))
#define LONGEST_TASK_MICROSECONDS 200.0
/* Rough times on a GPU, which only order the tasks and size them. */
#define TICK_MICROSECONDS 10.0
#define JOB_MICROSECONDS 4.0
#define PIVOT_MICROSECONDS 0.2
#define PRODUCT_MICROSECONDS 0.15 /* for each row above the tile */

typedef struct {
    int32_t ending; /* the task after which its contribution block is whole */
    bool stacked;   /* its parent is in the same task */
    bool odd;       /* which stack it takes */
    int64_t below;  /* what lies on that stack beneath its block */
    int64_t stack;  /* the region of that stack */
} front_state;

/* Each front has these regions. The last front of a subtree has no product, and so has the stacks there. */
enum { BLOCK, PRODUCT, EVEN_STACK = PRODUCT, ODD_STACK, REGIONS };

typedef struct {
    cs_square_plan *plan;
    const cs_node *nodes;
    cs_task_list *list;
    front_state *fronts;
    double *cost;
    cs_region *regions;
    int32_t *front_of; /* by job */
    cs_error *err;
} scheduler;

static int64_t block_size(const cs_square_plan *plan, const cs_node *node) {
    return cs_square_sides(plan) * cs_triangle(cs_handed_on(node));
}

static double job_microseconds(const cs_square_job *job) {
    return JOB_MICROSECONDS + job->pieces + PRODUCT_MICROSECONDS * (double)cs_min(job->top, job->pivots) +
           PIVOT_MICROSECONDS * (double)cs_clamp(job->pivots - job->top, 0, CS_TILE);
}

static cs_status await(const scheduler *self, int64_t task) {
    return cs_tasks_await(self->list, (int32_t)task, self->err);
}

static cs_status await_children(const scheduler *self, int32_t f) {
    for (int32_t c = self->nodes[f].first_child; c >= 0; c = self->nodes[c].sibling)
        if (!self->fronts[c].stacked)
            CS_CHECK(await(self, self->fronts[c].ending));
    return CS_OK;
}

static void stack_blocks(scheduler *self, int32_t first, int32_t end) {
    cs_region *stacks = self->regions + (int64_t)(end - 1) * REGIONS + EVEN_STACK;
    int64_t tops[2] = {0};
    for (int32_t f = end - 1; f >= first; f--) {
        const int32_t parent = self->nodes[f].parent;
        self->fronts[f].stacked = parent >= 0 && parent < end;
        self->fronts[f].odd = self->fronts[f].stacked && !self->fronts[parent].odd;
    }
    for (int32_t f = first; f < end; f++) {
        front_state *own = &self->fronts[f];
        for (int32_t c = self->nodes[f].first_child; c >= first; c = self->nodes[c].sibling)
            tops[!own->odd] -= block_size(self->plan, &self->nodes[c]);
        if (!own->stacked)
            continue;
        own->below = tops[own->odd];
        own->stack = stacks + own->odd - self->regions;
        tops[own->odd] += block_size(self->plan, &self->nodes[f]);
        stacks[own->odd].size = cs_max(stacks[own->odd].size, tops[own->odd]);
    }
}

/* Fronts `first` to `end` - 1, each of one tile: one front, or whole subtrees. */
static cs_status add_whole(scheduler *self, int32_t first, int32_t end) {
    const int64_t *first_job = self->plan->first_job;
    double microseconds = 0;
    for (int64_t job = first_job[first]; job < first_job[end]; job++)
        microseconds += job_microseconds(&self->plan->jobs[job]);
    const cs_task_timing timing = {.ticks = (int32_t)ceil(microseconds / TICK_MICROSECONDS),
                                   .microseconds = (float)microseconds};
    CS_CHECK(
        cs_tasks_add(self->list, first_job[first], first_job[end] - first_job[first], timing, self->err));
    stack_blocks(self, first, end);
    for (int32_t f = first; f < end; f++) {
        self->fronts[f].ending = cs_newest_task(self->list);
        CS_CHECK(await_children(self, f));
    }
    return CS_OK;
}

static cs_status add_join(scheduler *self) {
    return cs_tasks_add(self->list, 0, 0, (cs_task_timing){0}, self->err);
}

static cs_status add_tiles(scheduler *self, int32_t f) {
    const cs_square_plan *plan = self->plan;
    const cs_node *node = &self->nodes[f];
    const int sides = cs_square_sides(plan);
    const int64_t tiles = cs_tiles_of(node->cols), pivot_rows = cs_tiles_of(node->pivots);
    CS_CHECK(add_join(self));
    CS_CHECK(await_children(self, f));
    const int64_t first = cs_newest_task(self->list) + 1, count = plan->first_job[f + 1] - plan->first_job[f];
    for (int64_t k = plan->first_job[f]; k < plan->first_job[f + 1]; k++) {
        const cs_square_job *job = &plan->jobs[k];
        const int64_t row = job->top / CS_TILE, col = job->left / CS_TILE,
                      above = cs_min(row, pivot_rows) - 1;
        const cs_task_timing timing = {.ticks = 1, .microseconds = (float)job_microseconds(job)};
        CS_CHECK(cs_tasks_add(self->list, k, 1, timing, self->err));
        if (above >= 0)
            CS_CHECK(await(self, first + cs_tile_job(tiles, sides, above, col, job->side)));
        if (row < pivot_rows && col > row)
            CS_CHECK(await(self, first + cs_tile_job(tiles, sides, row, row, 0)));
        else if (above >= 0)
            CS_CHECK(await(self, first + cs_tile_job(tiles, sides, above, row, sides - 1 - job->side)));
        else
            CS_CHECK(await(self, first - 1));
    }
    CS_CHECK(add_join(self));
    self->fronts[f].ending = cs_newest_task(self->list);
    const int64_t shared_row = node->pivots / CS_TILE;
    for (int64_t k = cs_tile_job(tiles, sides, shared_row, shared_row, 0); k < count; k++)
        CS_CHECK(await(self, first + k));
    if (plan->kind == CS_LDL)
        self->regions[(int64_t)f * REGIONS + PRODUCT].size = cs_band_rows(node->cols, node->pivots);
    return CS_OK;
}

static cs_status add_fronts(scheduler *self, cs_workers *workers) {
    enum { FRONTS_A_POLL = 1024 };
    const cs_square_plan *plan = self->plan;
    const int32_t count = plan->analysis->node_count;
    for (int32_t f = 0; f < count; f++)
        self->cost[f] =
            self->nodes[f].cols > CS_TILE ? INFINITY : job_microseconds(&plan->jobs[plan->first_job[f]]);
    const double limit =
        fmin(cs_sum_subtrees(plan->analysis, self->cost) / TASKS_WANTED, LONGEST_TASK_MICROSECONDS);
    for (int32_t f = 0, end; f < count; f = end) {
        const bool whole = self->nodes[f].cols <= CS_TILE;
        end = (int32_t)cs_max(cs_subtrees_end(plan->analysis, self->cost, limit, f, count), f + 1);
        CS_CHECK(whole ? add_whole(self, f, end) : add_tiles(self, f));
        if (!whole || f / FRONTS_A_POLL != end / FRONTS_A_POLL)
            CS_CHECK(cs_workers_poll(workers, self->err));
    }
    return CS_OK;
}

static void find_lives(scheduler *self) {
    const cs_square_plan *plan = self->plan;
    const int32_t count = plan->analysis->node_count;
    for (int32_t f = 0; f < count; f++)
        for (int64_t job = plan->first_job[f]; job < plan->first_job[f + 1]; job++)
            self->front_of[job] = f;
    for (int32_t task = cs_newest_task(self->list); task >= 0; task--) {
        const cs_task *own = &self->list->tasks.at[task];
        for (int32_t job = own->first_job; job < own->first_job + own->jobs; job++) {
            cs_region *regions = self->regions + (int64_t)self->front_of[job] * REGIONS;
            regions[PRODUCT].first_task = task;
            regions[PRODUCT].last_task = (int32_t)cs_max(regions[PRODUCT].last_task, task);
            if (plan->jobs[job].top + CS_TILE > plan->jobs[job].pivots)
                regions[BLOCK].first_task = task;
        }
    }
    for (int32_t f = 0; f < count; f++) {
        cs_region *regions = self->regions + (int64_t)f * REGIONS;
        regions[ODD_STACK].first_task = regions[ODD_STACK].last_task = regions[EVEN_STACK].first_task;
        if (self->nodes[f].parent < 0 || self->fronts[f].stacked)
            continue;
        regions[BLOCK].size = block_size(plan, &self->nodes[f]);
        regions[BLOCK].last_task =
            self->regions[(int64_t)self->nodes[f].parent * REGIONS + PRODUCT].last_task;
    }
}

static int64_t block_of(const scheduler *self, int64_t f) {
    const front_state *own = &self->fronts[f];
    if (cs_handed_on(&self->nodes[f]) == 0)
        return -1;
    return own->stacked ? self->regions[own->stack].offset + own->below : self->regions[f * REGIONS].offset;
}

static void tell_jobs(const scheduler *self) {
    cs_square_plan *plan = self->plan;
    for (int64_t f = 0; f < plan->analysis->node_count; f++)
        for (cs_square_job *job = plan->jobs + plan->first_job[f]; job < plan->jobs + plan->first_job[f + 1];
             job++) {
            job->block = block_of(self, f);
            job->product = self->regions[f * REGIONS + PRODUCT].offset;
            job->counted = job->block >= 0 && !self->fronts[f].stacked;
        }
    for (cs_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++) {
        const int64_t child = piece->block, first = plan->first_job[child];
        const cs_square_job *job = &plan->jobs[first];
        const int64_t row = job->pivots / CS_TILE;
        const int64_t silent = cs_tile_job(cs_tiles_of(job->cols), cs_square_sides(plan), row, row, 0);
        piece->block = job->block;
        piece->counter = job->counters;
        piece->needed = job->counted ? (int32_t)(plan->first_job[child + 1] - first - silent) : 0;
    }
}

cs_status cs_square_plan_tasks(cs_square_plan *plan, cs_workers *workers, cs_error *err) {
    enum { FLOPS_AN_ELEMENT = 12, ELEMENTS_A_FRONT = 100 }; /* that take a CPU as long */
    const int64_t count = plan->analysis->node_count;
    cs_task_list *list = &plan->factoring;
    scheduler self = {plan, plan->analysis->nodes, list, .err = err};
    cs_status status;
    CS_TRY(CS_NEW_ZEROED(self.fronts, count, err));
    CS_TRY(CS_NEW(self.cost, count, err));
    CS_TRY(CS_NEW_ZEROED(self.regions, REGIONS * count, err));
    CS_TRY(CS_NEW(self.front_of, plan->first_job[count], err));
    CS_TRY(add_fronts(&self, workers));
    CS_TRY(cs_tasks_sort(list, err));
    if (list->tasks.count > 0)
        plan->ticks = cs_task_end(list, cs_newest_task(list));
    find_lives(&self);
    CS_TRY(cs_place_regions(list, self.regions, REGIONS * count, &plan->work, err));
    tell_jobs(&self);
    const double moved = 4.0 * cs_square_sides(plan) * (double)plan->analysis->r_entries;
    status = cs_tasks_cut(list, TICK_MICROSECONDS,
                          plan->flops / FLOPS_AN_ELEMENT + moved + ELEMENTS_A_FRONT * (double)count, err);
done:
    cs_free(self.fronts);
    cs_free(self.cost);
    cs_free(self.regions);
    cs_free(self.front_of);
    return status;
}
