/* The tasks of a factorization.
 *
 * A small front is one job, and a small subtree one task. A large front is split, with waits by block of
 * rows:
 *
 *     clear, hand on -> assembled -> tile -> updates -> ... -> finished -> store, hand on to the parent
 *
 * A child finishes its rows in the order in which the parent's staircase needs them, so the two overlap. The
 * update of the next panel is a task of its own and comes first, which is the look-ahead. */
#include <math.h>

#include "base/sort.h"
#include "base/tune.h"
#include "frontal/subtrees.h"
#include "sparse/qr/plan.h"

/* The largest front that is one job. */
#define WHOLE_COLS CS_TUNE("WHOLE_COLS", 96)
#define WHOLE_ROWS CS_TUNE("WHOLE_ROWS", 256)
/* One with only low tiles may be wider, since there are many of those to fill the device. */
#define LOW_ELEMENTS CS_TUNE("LOW_ELEMENTS", 10000)
#define TASKS_WANTED ((double)CS_TUNE("FACTOR_TASKS", 32768))
#define LONGEST_TASK_MICROSECONDS 500.0
/* The elements that one task copies, and the fewest columns that one updates. */
#define COPY_ELEMENTS CS_TUNE("COPY_ELEMENTS", 16384)
#define UPDATE_COLS CS_TUNE("UPDATE_COLS", 64)
/* Updates widen rather than make more tasks than this for one panel. */
enum { MOST_PANEL_TASKS = 2048 };

/* Rough times on a GPU, which only order the tasks and size them. */
#define TICK_MICROSECONDS 6.0
#define COLUMN_MICROSECONDS 0.5
#define ELEMENTS_A_MICROSECOND 3000.0

typedef struct {
    int32_t task;     /* of a whole front */
    int32_t finished; /* of a split one: where its tasks start in `finished`. Otherwise -1 */
    /* Of a split one: the ticks by which it is assembled, and by which its children are. */
    int32_t assembled, children_assembled;
    bool low; /* it and all below it are whole, with only low tiles */
} front_state;

/* Of the split front at hand. */
typedef struct {
    int32_t cleared, assembled; /* tasks */
    int32_t tile, reduced;      /* its last so far, or -1, and that one's task, which its updates follow */
} block_state;

typedef struct {
    cs_plan *plan;
    const cs_staircases *stairs;
    cs_task_list *list;
    int32_t *first_tile;
    front_state *fronts;
    double *cost;
    CS_LIST(int32_t) finished;   /* by block with a diagonal: the task after which it changes no more */
    CS_LIST(int64_t) deliveries; /* a block in the high half, and a task that hands rows on to it */
    block_state *blocks;
    int32_t *ready;
    int64_t *scratch;
    cs_error *err;
} scheduler;

static double whole_microseconds(const cs_front *front) {
    return 2 * TICK_MICROSECONDS + COLUMN_MICROSECONDS * cs_front_diagonal(front) +
           2.0 * front->rows * front->cols / ELEMENTS_A_MICROSECOND;
}

static cs_status add_task(scheduler *self, cs_qr_job job, int32_t start, int32_t ticks, double microseconds) {
    const cs_task_timing timing = {start, ticks, .microseconds = (float)microseconds};
    CS_CHECK(cs_tasks_add(self->list, self->plan->jobs.count, job.parts != 0, timing, self->err));
    return job.parts ? CS_PUSH(self->plan->jobs, job, self->err) : CS_OK;
}

/* One that only waits. */
static cs_status add_join(scheduler *self) {
    return add_task(self, (cs_qr_job){0}, 0, 0, 1);
}

static cs_status add_copy(scheduler *self, cs_qr_job job, int32_t start) {
    const double elements = (double)(job.bottom - job.top) * (job.right - job.left) + (double)job.entries;
    return add_task(self, job, start, 1, 3 + elements / ELEMENTS_A_MICROSECOND);
}

static cs_status await(const scheduler *self, int32_t task) {
    return cs_tasks_await(self->list, task, self->err);
}

static int32_t finisher_of(const scheduler *self, int32_t front, int32_t row) {
    const front_state *state = &self->fronts[front];
    return state->finished < 0 ? state->task : self->finished.at[state->finished + row / CS_PANEL];
}

static cs_status cut_front(scheduler *self, int32_t f) {
    CS_CHECK(cs_plan_tiles(self->plan, self->stairs, &self->plan->fronts[f], self->ready, self->scratch,
                           self->err));
    self->first_tile[f + 1] = (int32_t)self->plan->tiles.count;
    return CS_OK;
}

/* Fronts `first` to `end` - 1, as one task. */
static cs_status add_whole(scheduler *self, int32_t first, int32_t end) {
    cs_plan *plan = self->plan;
    cs_task_timing timing = {.early = self->fronts[first].low};
    for (int32_t f = first; f < end; f++) {
        const cs_front *front = &plan->fronts[f];
        const int64_t *entries = self->stairs->first_entry + f;
        memset(self->ready, 0, (size_t)cs_ceil_div(front->rows, CS_PANEL) * sizeof *self->ready);
        CS_CHECK(cut_front(self, f));
        const cs_qr_job job = {CS_CLEAR | CS_TAKE_CHILDREN | CS_FACTOR | CS_UPDATE | CS_KEEP_R,
                               f,
                               0,
                               front->rows,
                               0,
                               front->cols,
                               self->first_tile[f],
                               self->first_tile[f + 1] - self->first_tile[f],
                               entries[0],
                               entries[1] - entries[0]};
        CS_CHECK(CS_PUSH(plan->jobs, job, self->err));
        timing.microseconds += (float)whole_microseconds(front);
        self->fronts[f].task = cs_newest_task(self->list) + 1;
    }
    timing.ticks = (int32_t)(timing.microseconds / TICK_MICROSECONDS);
    CS_CHECK(cs_tasks_add(self->list, plan->jobs.count - (end - first), end - first, timing, self->err));
    plan->low_tasks += timing.early;
    for (int32_t c = end > first + 1 ? -1 : plan->fronts[first].first_child; c >= 0;
         c = plan->fronts[c].sibling)
        for (int32_t row = plan->fronts[c].pivots; row < cs_front_diagonal(&plan->fronts[c]);
             row = (row | (CS_PANEL - 1)) + 1)
            CS_CHECK(await(self, finisher_of(self, c, row)));
    return CS_OK;
}

/* Left of the first panel that takes a block in, nothing ever reads it. */
static cs_status add_clearing(scheduler *self, int32_t f, int32_t start) {
    const cs_plan *plan = self->plan;
    const cs_front *front = &plan->fronts[f];
    cs_qr_job job = {CS_CLEAR, f, .right = front->cols, .first_entry = self->stairs->first_entry[f]};
    for (; job.top < front->rows; job.top = job.bottom, job.first_entry += job.entries) {
        while (!plan->damped && cs_panel_bottom(self->stairs, front, job.left) <= job.top)
            job.left += CS_PANEL;
        const int64_t rows = cs_round_up(cs_ceil_div(2 * COPY_ELEMENTS, job.right - job.left), CS_PANEL);
        job.bottom = (int32_t)cs_min(job.top + rows, front->rows);
        for (job.entries = 0;
             job.first_entry + job.entries < self->stairs->first_entry[f + 1] &&
             plan->entry_target[job.first_entry + job.entries] < (int64_t)job.bottom * front->pitch;)
            job.entries++;
        CS_CHECK(add_copy(self, job, start));
        const int32_t task = cs_newest_task(self->list);
        for (int32_t row = job.top; row < job.bottom; row += CS_PANEL)
            self->blocks[row / CS_PANEL] = (block_state){task, task, .tile = -1};
    }
    return CS_OK;
}

static cs_status add_handing_on(scheduler *self, int32_t c) {
    const cs_front *child = &self->plan->fronts[c];
    const int32_t *parent_row = self->plan->parent_row + child->first_passed;
    cs_qr_job job = {CS_HAND_ON, c, .top = child->pivots, .right = child->cols};
    for (; job.top < cs_front_diagonal(child); job.top = job.bottom) {
        job.left = job.top;
        const int64_t end =
            cs_min(job.top + cs_ceil_div(COPY_ELEMENTS, job.right - job.left), cs_front_diagonal(child));
        /* A split child's blocks are finished one by one. */
        job.bottom =
            (int32_t)(self->fronts[c].finished < 0 ? end : cs_min(end, (job.top | (CS_PANEL - 1)) + 1));
        CS_CHECK(add_copy(self, job, 0));
        CS_CHECK(await(self, finisher_of(self, c, job.top)));
        for (int32_t row = job.top, last = -1; row < job.bottom; row++) {
            const int32_t block = parent_row[row - child->pivots] / CS_PANEL;
            if (block == last)
                continue;
            CS_CHECK(await(self, self->blocks[last = block].cleared));
            CS_CHECK(CS_PUSH(self->deliveries, (int64_t)block << 32 | cs_newest_task(self->list), self->err));
        }
    }
    return CS_OK;
}

/* The front takes its memory no sooner than every child has begun to pass rows on, and every grandchild is
 * assembled. Without the second rule, all fronts of a chain would be at work and in memory together. */
static cs_status add_assembly(scheduler *self, int32_t f) {
    const cs_front *fronts = self->plan->fronts;
    front_state *own = &self->fronts[f];
    int32_t start = 0;
    for (int32_t c = fronts[f].first_child; c >= 0; c = fronts[c].sibling) {
        const int32_t passing = cs_task_end(self->list, finisher_of(self, c, fronts[c].pivots)) - 1;
        start = (int32_t)cs_max(start, cs_max(passing, self->fronts[c].children_assembled));
        own->children_assembled = (int32_t)cs_max(own->children_assembled, self->fronts[c].assembled);
    }
    CS_CHECK(add_clearing(self, f, start));
    self->deliveries.count = 0;
    for (int32_t c = fronts[f].first_child; c >= 0; c = fronts[c].sibling)
        CS_CHECK(add_handing_on(self, c));
    const int64_t count = self->deliveries.count, *keys = self->deliveries.at;
    cs_sort(self->deliveries.at, self->scratch, count);
    for (int64_t k = 0; k < count; k++) {
        if (k == 0 || keys[k] >> 32 != keys[k - 1] >> 32)
            CS_CHECK(add_join(self));
        self->blocks[keys[k] >> 32].assembled = cs_newest_task(self->list);
        CS_CHECK(await(self, (int32_t)keys[k]));
    }
    for (int64_t block = 0; block < cs_ceil_div(fronts[f].rows, CS_PANEL); block++) {
        self->ready[block] = cs_task_end(self->list, self->blocks[block].assembled);
        own->assembled = (int32_t)cs_max(own->assembled, self->ready[block]);
    }
    return CS_OK;
}

/* A tile's first update is of the next panel. The others end at multiples of `span`. */
static int32_t update_at(const cs_tile *tile, int32_t span, int32_t col) {
    const int32_t far = tile->left + tile->width + CS_PANEL;
    return col < far ? 0 : 1 + col / span - far / span;
}

/* Waits for the last writers of some columns of a block. */
static cs_status await_block(const scheduler *self, int32_t top, int32_t span, int32_t left, int32_t right) {
    const block_state *block = &self->blocks[top / CS_PANEL];
    if (block->tile < 0)
        return await(self, block->assembled);
    const cs_tile *last = &self->plan->tiles.at[block->tile];
    if (left < last->left + last->width) {
        CS_CHECK(await(self, block->reduced));
        left = last->left + last->width;
    }
    for (int32_t k = update_at(last, span, left); left < right && k <= update_at(last, span, right - 1); k++)
        CS_CHECK(await(self, block->reduced + 1 + k));
    return CS_OK;
}

static cs_status add_tile(scheduler *self, int32_t f, int32_t index, int32_t span) {
    const cs_tile *tile = &self->plan->tiles.at[index];
    const int32_t cols = self->plan->fronts[f].cols, blocks = (int32_t)cs_ceil_div(tile->rows, CS_PANEL);
    cs_qr_job job = {CS_FACTOR,           f,         .left = tile->left, .right = tile->left + tile->width,
                     .first_tile = index, .tiles = 1};
    CS_CHECK(
        add_task(self, job, 0, CS_TILE_TICKS - 1, TICK_MICROSECONDS + COLUMN_MICROSECONDS * tile->width));
    for (int32_t k = 0; k < blocks; k++)
        CS_CHECK(await_block(self, tile->top[k], span, job.left, job.right));
    const int32_t reduced = cs_newest_task(self->list), end = cs_task_end(self->list, reduced);
    for (job.parts = CS_UPDATE; job.right < cols;) {
        const bool near = job.left == tile->left;
        job.left = job.right;
        job.right = (int32_t)cs_min(near ? job.left + CS_PANEL : (job.left / span + 1) * (int64_t)span, cols);
        const double elements = (double)tile->rows * (job.right - job.left);
        CS_CHECK(add_task(self, job, near ? end : end + 2, 1, 4 + elements / ELEMENTS_A_MICROSECOND));
        CS_CHECK(await(self, reduced));
        for (int32_t k = 0; k < blocks; k++)
            if (self->blocks[tile->top[k] / CS_PANEL].tile >= 0)
                CS_CHECK(await_block(self, tile->top[k], span, job.left, job.right));
    }
    for (int32_t k = 0; k < blocks; k++) {
        self->blocks[tile->top[k] / CS_PANEL].tile = index;
        self->blocks[tile->top[k] / CS_PANEL].reduced = reduced;
    }
    return CS_OK;
}

static cs_status add_ending(scheduler *self, int32_t f, int32_t top, int32_t span) {
    const cs_front *front = &self->plan->fronts[f];
    CS_CHECK(add_join(self));
    CS_CHECK(await_block(self, top, span, top, front->cols));
    const int32_t finished = cs_newest_task(self->list), height = cs_band_height(front->pivots, top);
    CS_CHECK(CS_PUSH(self->finished, finished, self->err));
    cs_qr_job job = {CS_KEEP_R, f, top, top + height, .left = top};
    for (; height > 0 && job.left < front->cols; job.left = job.right) {
        job.right = (int32_t)cs_min(job.left + 2 * COPY_ELEMENTS / height, front->cols);
        CS_CHECK(add_copy(self, job, 0));
        CS_CHECK(await(self, finished));
    }
    return CS_OK;
}

static cs_status add_split(scheduler *self, int32_t f) {
    const cs_front *front = &self->plan->fronts[f];
    const int64_t updates = cs_max((int64_t)MOST_PANEL_TASKS * CS_TILE_ROWS / front->rows, 1);
    const int32_t span = (int32_t)cs_round_up(cs_ceil_div(front->cols, updates), UPDATE_COLS);
    CS_CHECK(add_assembly(self, f));
    CS_CHECK(cut_front(self, f));
    for (int32_t index = self->first_tile[f]; index < self->first_tile[f + 1]; index++)
        CS_CHECK(add_tile(self, f, index, span));
    self->fronts[f].finished = (int32_t)self->finished.count;
    for (int32_t top = 0; top < cs_front_diagonal(front); top += CS_PANEL)
        CS_CHECK(add_ending(self, f, top, span));
    return CS_OK;
}

static bool is_low(const scheduler *self, const cs_front *front) {
    bool low = (int64_t)front->rows * front->cols <= LOW_ELEMENTS;
    for (int32_t c = front->first_child; c >= 0; c = self->plan->fronts[c].sibling)
        low &= self->fronts[c].low;
    /* Damping rows that lie further down count too, which errs on the safe side. */
    for (int32_t left = 0; low && left < cs_front_diagonal(front); left += CS_PANEL)
        low = cs_panel_bottom(self->stairs, front, left) - left <= CS_LOW_TILE_ROWS;
    return low;
}

static cs_status add_fronts(scheduler *self, cs_workers *workers) {
    enum { FRONTS_A_POLL = 256 };
    const cs_analysis *analysis = self->plan->analysis;
    const cs_front *fronts = self->plan->fronts;
    for (int32_t f = 0; f < analysis->node_count; f++) {
        self->fronts[f] = (front_state){.finished = -1, .low = is_low(self, &fronts[f])};
        self->cost[f] = self->fronts[f].low ? whole_microseconds(&fronts[f]) : INFINITY;
    }
    const double limit =
        fmin(cs_sum_subtrees(analysis, self->cost) / TASKS_WANTED, LONGEST_TASK_MICROSECONDS);
    for (int32_t f = 0, end; f < analysis->node_count; f = end) {
        const bool whole =
            self->fronts[f].low || (fronts[f].rows <= WHOLE_ROWS && fronts[f].cols <= WHOLE_COLS);
        end = (int32_t)cs_max(cs_subtrees_end(analysis, self->cost, limit, f, analysis->node_count), f + 1);
        CS_CHECK(whole ? add_whole(self, f, end) : add_split(self, f));
        if (!whole || f / FRONTS_A_POLL != end / FRONTS_A_POLL)
            CS_CHECK(cs_workers_poll(workers, self->err));
    }
    return CS_OK;
}

cs_status cs_plan_factoring(cs_plan *plan, const cs_staircases *stairs, int32_t *first_tile,
                            cs_workers *workers, cs_error *err) {
    enum { FLOPS_AN_ELEMENT = 12 }; /* that take a CPU as long */
    const int64_t blocks = cs_ceil_div(plan->tallest, CS_PANEL);
    cs_task_list *list = &plan->factoring;
    scheduler self = {plan, stairs, list, first_tile, .err = err};
    cs_status status;
    first_tile[0] = 0;
    CS_TRY(CS_NEW(self.fronts, plan->analysis->node_count, err));
    CS_TRY(CS_NEW(self.cost, plan->analysis->node_count, err));
    CS_TRY(CS_NEW(self.blocks, blocks, err));
    CS_TRY(CS_NEW(self.ready, blocks, err));
    CS_TRY(CS_NEW(self.scratch, blocks * CS_PANEL, err));
    CS_TRY(add_fronts(&self, workers));
    CS_TRY(cs_tasks_sort(list, err));
    if (plan->low_tasks < list->tasks.count)
        list->timings.at[plan->low_tasks].opens_wave = true;
    if (list->tasks.count > 0)
        plan->ticks =
            list->timings.at[cs_newest_task(list)].start + list->timings.at[cs_newest_task(list)].ticks;
    CS_TRY(cs_plan_workspace(plan, err));
    status = cs_tasks_cut(list, TICK_MICROSECONDS,
                          plan->flops / FLOPS_AN_ELEMENT + 4.0 * (double)plan->q_entries, err);
done:
    cs_free(self.fronts);
    cs_free(self.cost);
    cs_free(self.finished.at);
    cs_free(self.deliveries.at);
    cs_free(self.blocks);
    cs_free(self.ready);
    cs_free(self.scratch);
    return status;
}
