/* A small subtree is one task, and so is a small front. A larger front has a task for each job.
 *
 * A front's Z is kept until its children have copied their parts. Fronts whose parents are done wait on a
 * stack, and are taken from it in batches of a bounded size, within which their tasks interleave. That gives
 * a GPU enough to do, and keeps less memory in use than going level by level would. */
#include "frontal/inversion.h"

#include <math.h>

#include "base/tune.h"
#include "frontal/subtrees.h"
#include "frontal/workspace.h"

#define TASKS_WANTED ((double)CS_TUNE("INVERSE_TASKS", 8192))
#define LONGEST_TASK_MICROSECONDS 200.0
/* A batch has this share of a factor's elements, or at least so many. */
#define BATCHES_A_FACTOR CS_TUNE("INVERSE_BATCHES", 4)
#define LEAST_BATCH CS_TUNE("INVERSE_BATCH", 1 << 22)
/* Rough times on a GPU, which only order the tasks and size them. */
#define TICK_MICROSECONDS 15.0
#define JOB_MICROSECONDS 4.0
#define PIVOT_MICROSECONDS 0.15
#define PRODUCT_MICROSECONDS 0.15 /* for each row beneath the tile */

typedef struct {
    int32_t ending; /* the task after which its Z is whole */
    int32_t owner;  /* the first front of its task, whose region it shares */
} front_state;

typedef struct {
    cs_inversion *plan;
    const cs_node *nodes;
    front_state *states;
    double *cost, limit; /* of subtrees, and the most for one task */
    cs_region *regions;
    int32_t *pending, waiting; /* the stack, and its height */
    int32_t start, end;        /* the batch's ticks */
    cs_error *err;
} scheduler;

static int64_t jobs_of(const cs_inversion *plan, int32_t f) {
    return cs_inverse_job_of(cs_inverse_tiles(&plan->fronts[f]), plan->sides, 0, 0, 0) + 1;
}

static int64_t block_size(const cs_inversion *plan, int32_t f) {
    return plan->sides * cs_triangle(plan->fronts[f].cols);
}

static double job_microseconds(const cs_inverse_front *front, int32_t row) {
    const int32_t top = cs_inverse_start(front, row), height = cs_inverse_width(front, top);
    if (top >= front->pivots)
        return JOB_MICROSECONDS;
    return JOB_MICROSECONDS + PIVOT_MICROSECONDS * height +
           PRODUCT_MICROSECONDS * (front->cols - top - height);
}

static double front_microseconds(const cs_inversion *plan, int32_t f) {
    double total = 0;
    for (int32_t row = 0, tiles = cs_inverse_tiles(&plan->fronts[f]); row < tiles; row++)
        total += job_microseconds(&plan->fronts[f], row) * (1 + plan->sides * (tiles - 1.0 - row));
    return total;
}

/* A singleton leaves the rest of the matrix as it is, so its pivot is a front by itself. */
static cs_status shape_fronts(scheduler *self, int64_t *jobs) {
    cs_inversion *plan = self->plan;
    int64_t factor = 0;
    for (int32_t f = 0; f < plan->analysis->node_count; f++) {
        const cs_node *node = &self->nodes[f];
        plan->fronts[f] = (cs_inverse_front){.factor = factor,
                                             .first_pivot = node->first_pivot,
                                             .pivots = node->pivots,
                                             .cols = node->parent < 0 ? node->pivots : node->cols,
                                             .first_passed = plan->columns->first_passed[f],
                                             .parent = node->parent,
                                             .first_job = -1};
        factor += cs_band_rows(node->cols, node->pivots);
        if ((*jobs += jobs_of(plan, f)) >= INT32_MAX / 2)
            return CS_FAIL(self->err, CS_NO_HOST_MEMORY, "the inversion would have more than 2^30 tiles");
        self->cost[f] = front_microseconds(plan, f);
    }
    self->limit = fmin(cs_sum_subtrees(plan->analysis, self->cost) / TASKS_WANTED, LONGEST_TASK_MICROSECONDS);
    return CS_OK;
}

static void add_jobs(cs_inversion *plan, int32_t f) {
    const int32_t tiles = cs_inverse_tiles(&plan->fronts[f]);
    plan->first_job[f] = (int32_t)plan->job_count;
    for (int32_t row = tiles - 1; row >= 0; row--)
        for (int32_t col = tiles - 1; col >= row; col--)
            for (int side = 0; side < (col == row ? 1 : plan->sides); side++)
                plan->jobs[plan->job_count++] = (cs_inverse_job){0, f, side, row, col};
}

static cs_status add_task(scheduler *self, int64_t first_job, int64_t jobs, double microseconds, int ticks) {
    const cs_task_timing timing = {self->start, ticks, .microseconds = (float)microseconds};
    return cs_tasks_add(&self->plan->list, first_job, jobs, timing, self->err);
}

static cs_status await(scheduler *self, int64_t task) {
    return cs_tasks_await(&self->plan->list, (int32_t)task, self->err);
}

static cs_status await_parent(scheduler *self, int32_t f) {
    return self->nodes[f].parent < 0 ? CS_OK : await(self, self->states[self->nodes[f].parent].ending);
}

/* Fronts `root` down to `last`. Each one's Z lies after its parent's. */
static cs_status add_whole(scheduler *self, int32_t root, int32_t last) {
    cs_inversion *plan = self->plan;
    double microseconds = 0;
    for (int32_t f = root; f >= last; f--) {
        const int32_t parent = self->nodes[f].parent;
        add_jobs(plan, f);
        self->states[f] = (front_state){cs_newest_task(&plan->list) + 1, root};
        plan->fronts[f].block = f == root ? 0 : plan->fronts[parent].block + block_size(plan, parent);
        self->regions[root].size =
            cs_max(self->regions[root].size, plan->fronts[f].block + block_size(plan, f));
        microseconds += front_microseconds(plan, f);
    }
    CS_CHECK(add_task(self, plan->first_job[root], plan->job_count - plan->first_job[root], microseconds,
                      (int)ceil(microseconds / TICK_MICROSECONDS)));
    return await_parent(self, root);
}

/* The tasks of jobs that copy come first, and one that waits for them all. */
static cs_status add_tiles(scheduler *self, int32_t f) {
    cs_inversion *plan = self->plan;
    cs_inverse_front *front = &plan->fronts[f];
    const int32_t tiles = cs_inverse_tiles(front), solved = cs_inverse_tile(front, front->pivots);
    const int64_t copies = cs_inverse_job_of(tiles, plan->sides, solved, solved, 0) + 1;
    const int64_t first = cs_newest_task(&plan->list) + 1;
    add_jobs(plan, f);
    front->first_job = plan->first_job[f];
    for (int64_t k = 0; k < copies; k++) {
        CS_CHECK(add_task(self, front->first_job + k, 1, JOB_MICROSECONDS, 1));
        CS_CHECK(await_parent(self, f));
    }
    CS_CHECK(add_task(self, 0, 0, 0, 0));
    for (int64_t k = 0; k < copies; k++)
        CS_CHECK(await(self, first + k));
    for (int64_t k = copies; front->first_job + k < plan->job_count; k++) {
        const cs_inverse_job job = plan->jobs[front->first_job + k];
        CS_CHECK(add_task(self, front->first_job + k, 1, job_microseconds(front, job.row), 1));
        if (job.row + 1 == solved)
            CS_CHECK(await(self, first + copies));
        else
            CS_CHECK(await(self, first + 1 +
                                     cs_inverse_job_of(tiles, plan->sides, job.row + 1, job.col, job.side)));
        for (int64_t beside = plan->sides * (tiles - 1 - job.row); job.col == job.row && beside > 0; beside--)
            CS_CHECK(await(self, first + 1 + k - beside));
    }
    self->states[f] = (front_state){cs_newest_task(&plan->list), f};
    self->regions[f].size = block_size(plan, f);
    return CS_OK;
}

static cs_status add_unit(scheduler *self, int32_t f) {
    int32_t last = f;
    while (self->cost[f] <= self->limit && self->nodes[last].first_child >= 0)
        last = self->nodes[last].first_child;
    /* With one tile each of pivots and of other columns, no two jobs could run at once. */
    const bool whole = self->cost[f] <= self->limit || cs_inverse_tiles(&self->plan->fronts[f]) <= 2;
    CS_CHECK(whole ? add_whole(self, f, last) : add_tiles(self, f));
    self->end = (int32_t)cs_max(self->end, cs_task_end(&self->plan->list, self->states[f].ending));
    return CS_OK;
}

static cs_status add_batches(scheduler *self, int32_t *batch, cs_workers *workers) {
    const cs_analysis *analysis = self->plan->analysis;
    const int64_t most = cs_max(self->plan->sides * analysis->r_entries / BATCHES_A_FACTOR, LEAST_BATCH);
    for (int32_t f = 0; f < analysis->node_count; f++)
        if (self->nodes[f].parent < 0)
            self->pending[self->waiting++] = f;
    while (self->waiting > 0) {
        int32_t count = 0;
        for (int64_t size = 0; self->waiting > 0 && size < most; size += self->regions[batch[count++]].size)
            CS_CHECK(add_unit(self, batch[count] = self->pending[--self->waiting]));
        while (count-- > 0)
            for (int32_t child = self->nodes[batch[count]].first_child;
                 child >= 0 && self->cost[batch[count]] > self->limit; child = self->nodes[child].sibling)
                self->pending[self->waiting++] = child;
        self->start = self->end;
        CS_CHECK(cs_workers_poll(workers, self->err));
    }
    return CS_OK;
}

static cs_status place_blocks(scheduler *self) {
    cs_inversion *plan = self->plan;
    for (int32_t task = cs_newest_task(&plan->list); task >= 0; task--) {
        if (plan->list.tasks.at[task].jobs == 0)
            continue;
        const cs_inverse_job *job = &plan->jobs[plan->list.tasks.at[task].first_job];
        const cs_inverse_front *front = &plan->fronts[job->front];
        cs_region *own = &self->regions[job->front];
        own->first_task = task;
        own->last_task = (int32_t)cs_max(own->last_task, task);
        if (front->parent >= 0 && cs_inverse_start(front, job->row) >= front->pivots)
            self->regions[front->parent].last_task =
                (int32_t)cs_max(self->regions[front->parent].last_task, task);
    }
    CS_CHECK(
        cs_place_regions(&plan->list, self->regions, plan->analysis->node_count, &plan->work, self->err));
    for (int32_t f = plan->analysis->node_count - 1; f >= 0; f--) {
        cs_inverse_front *front = &plan->fronts[f];
        front->block += self->regions[self->states[f].owner].offset;
        if (front->parent < 0)
            continue;
        front->parent_block = plan->fronts[front->parent].block;
        front->parent_cols = plan->fronts[front->parent].cols;
        front->parent_jobs = self->states[f].owner == f ? (int32_t)jobs_of(plan, front->parent) : 0;
    }
    return CS_OK;
}

cs_status cs_inversion_schedule(cs_inversion *plan, cs_workers *workers, cs_error *err) {
    enum { FLOPS_AN_ELEMENT = 12, ELEMENTS_A_JOB = 100 }; /* that take a CPU as long */
    const cs_analysis *analysis = plan->analysis;
    const int64_t count = analysis->node_count;
    scheduler self = {plan, analysis->nodes, .err = err};
    int64_t jobs = 0;
    cs_status status;
    CS_TRY(CS_NEW(plan->fronts, count, err));
    CS_TRY(CS_NEW(plan->first_job, count, err));
    CS_TRY(CS_NEW(self.states, count, err));
    CS_TRY(CS_NEW(self.cost, count, err));
    CS_TRY(CS_NEW_ZEROED(self.regions, count, err));
    CS_TRY(CS_NEW(self.pending, 2 * count, err));
    CS_TRY(shape_fronts(&self, &jobs));
    CS_TRY(CS_NEW_ZEROED(plan->jobs, jobs + 1, err));
    CS_TRY(add_batches(&self, self.pending + count, workers));
    CS_TRY(cs_tasks_sort(&plan->list, err));
    CS_TRY(place_blocks(&self));
    const double work = 2 * analysis->squares / FLOPS_AN_ELEMENT + 8 * (double)analysis->r_entries;
    status =
        cs_tasks_cut(&plan->list, TICK_MICROSECONDS, plan->sides * work + ELEMENTS_A_JOB * (double)jobs, err);
done:
    cs_free(self.states);
    cs_free(self.cost);
    cs_free(self.regions);
    cs_free(self.pending);
    return status;
}

void cs_inversion_free(cs_inversion *plan) {
    cs_free(plan->fronts);
    cs_free(plan->first_job);
    cs_free(plan->jobs);
    cs_free(plan->entries);
    cs_tasks_free(&plan->list);
}
