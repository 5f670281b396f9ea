/* The tasks that multiply by Qᴴ: tiles in the order of the factorization, with small subtrees as one task.
 * The list for Q is the same backwards. */
#include <math.h>

#include "frontal/subtrees.h"
#include "sparse/qr/plan.h"

#define TILE_MICROSECONDS 3.0
#define TASKS_WANTED 4096
#define LONGEST_TASK_MICROSECONDS 200.0
/* A front with no more tiles than this has them one after another anyway. */
enum { FEW_TILES = 4 };

typedef struct {
    const cs_plan *plan;
    const int32_t *first_tile;
    cs_task_list *list;
    int32_t *ending; /* by front: the task after which its rows are ready for the parent */
    int32_t *last;   /* by block of the front at hand: the task that had it last */
    cs_error *err;
} planner;

static cs_status add_tiles(planner *self, int32_t first, int32_t count) {
    const cs_task_timing timing = {.ticks = count, .microseconds = (float)(1 + TILE_MICROSECONDS * count)};
    return cs_tasks_add(self->list, first, count, timing, self->err);
}

static cs_status await_children(planner *self, int32_t f) {
    for (int32_t c = self->plan->fronts[f].first_child; c >= 0; c = self->plan->fronts[c].sibling)
        CS_CHECK(cs_tasks_await(self->list, self->ending[c], self->err));
    return CS_OK;
}

/* A task fetches its tile while it waits, so each tile has its own. */
static cs_status add_in_turn(planner *self, int32_t f) {
    const int32_t first = self->first_tile[f], end = self->first_tile[f + 1];
    CS_CHECK(add_tiles(self, first, first < end));
    CS_CHECK(await_children(self, f));
    for (int32_t index = first + 1; index < end; index++) {
        CS_CHECK(add_tiles(self, index, 1));
        CS_CHECK(cs_tasks_await(self->list, cs_newest_task(self->list) - 1, self->err));
    }
    return CS_OK;
}

static cs_status add_split(planner *self, int32_t f) {
    const int64_t blocks = cs_ceil_div(self->plan->fronts[f].rows, CS_PANEL);
    CS_CHECK(add_tiles(self, 0, 0));
    CS_CHECK(await_children(self, f));
    for (int64_t block = 0; block < blocks; block++)
        self->last[block] = cs_newest_task(self->list);
    for (int32_t index = self->first_tile[f]; index < self->first_tile[f + 1]; index++) {
        const cs_tile *tile = &self->plan->tiles.at[index];
        CS_CHECK(add_tiles(self, index, 1));
        for (int64_t k = 0; k < cs_ceil_div(tile->rows, CS_PANEL); k++) {
            CS_CHECK(cs_tasks_await(self->list, self->last[tile->top[k] / CS_PANEL], self->err));
            self->last[tile->top[k] / CS_PANEL] = cs_newest_task(self->list);
        }
    }
    CS_CHECK(add_tiles(self, 0, 0));
    for (int64_t block = 0; block < blocks; block++)
        CS_CHECK(cs_tasks_await(self->list, self->last[block], self->err));
    return CS_OK;
}

static cs_status add_fronts(planner *self, double *cost) {
    const cs_analysis *analysis = self->plan->analysis;
    const int32_t *first_tile = self->first_tile;
    for (int32_t f = 0; f < analysis->node_count; f++)
        cost[f] = TILE_MICROSECONDS * (first_tile[f + 1] - first_tile[f]);
    const double limit = fmin(cs_sum_subtrees(analysis, cost) / TASKS_WANTED, LONGEST_TASK_MICROSECONDS);
    for (int32_t f = 0; f < analysis->node_count;) {
        int32_t end = cs_subtrees_end(analysis, cost, limit, f, analysis->node_count);
        if (end > f) {
            CS_CHECK(add_tiles(self, first_tile[f], first_tile[end] - first_tile[f]));
        } else if (first_tile[++end] - first_tile[f] > FEW_TILES) {
            CS_CHECK(add_split(self, f));
        } else {
            CS_CHECK(add_in_turn(self, f));
        }
        for (; f < end; f++)
            self->ending[f] = cs_newest_task(self->list);
    }
    return CS_OK;
}

cs_status cs_plan_reflecting(cs_plan *plan, const int32_t *first_tile, cs_error *err) {
    planner self = {plan, first_tile, &plan->reflecting[true], .err = err};
    double *cost = NULL;
    cs_status status;
    CS_TRY(CS_NEW(cost, plan->analysis->node_count, err));
    CS_TRY(CS_NEW(self.ending, plan->analysis->node_count, err));
    CS_TRY(CS_NEW(self.last, cs_ceil_div(plan->tallest, CS_PANEL), err));
    CS_TRY(add_fronts(&self, cost));
    CS_TRY(cs_tasks_sort(self.list, err));
    CS_TRY(cs_tasks_reverse(self.list, &plan->reflecting[false], err));
    for (int adjoint = 0; adjoint < 2; adjoint++)
        CS_TRY(cs_tasks_cut(&plan->reflecting[adjoint], TILE_MICROSECONDS, (double)plan->q_entries, err));
done:
    cs_free(cost);
    cs_free(self.ending);
    cs_free(self.last);
    return status;
}
