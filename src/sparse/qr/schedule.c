/* Cuts every front into tiles under its staircase, and gathers the tiles of a level into steps.
 *
 * The rows beneath a panel's diagonal block are reduced to triangles a tile at a time, and those are merged
 * in further steps until they fit in one tile with that block. So the diagonal rows take part only in the
 * last tile, which sees the whole of what is left of each column. */
#include "backend/sparse_math.h"
#include "base/alloc.h"
#include "sparse/qr/plan.h"

/* The fronts are walked twice: to size the steps, and then to fill them. */
typedef struct {
    cs_plan *plan;
    bool filling;
    int64_t step, room;
    cs_error *err;
} walk;

static cs_status enter_step(walk *self) {
    cs_plan *plan = self->plan;
    if (self->step < plan->step_count)
        return CS_OK;
    if (plan->step_count == self->room) {
        self->room = 2 * self->room + 64;
        cs_step *more = cs_realloc(plan->steps, self->room, sizeof *more, self->err);
        if (!more)
            return CS_NO_HOST_MEMORY;
        plan->steps = more;
    }
    plan->steps[plan->step_count++] = (cs_step){0};
    return CS_OK;
}

/* Adds a tile whose body covers the groups that start before `end`, as many as fit. */
static void add_tile(const walk *self, cs_tile tile, int64_t body, int64_t stride, int64_t end) {
    cs_plan *plan = self->plan;
    cs_step *step = &plan->steps[self->step];
    const int64_t span = cs_max(end - body, 0);
    const int64_t rows = tile.width + span / stride * CS_PANEL + cs_min(span % stride, CS_PANEL);
    if (self->filling) {
        tile.body = (int32_t)cs_min(body, end);
        tile.stride = (int32_t)stride;
        tile.rows = (int32_t)rows;
        tile.q = plan->q_entries;
        tile.first_strip = step->strips;
        plan->tiles[step->tiles.first + step->tiles.count] = tile;
        plan->q_entries += (rows + tile.width) * tile.width;
        step->elements += (rows + tile.width) * tile.width;
        step->strips += cs_ceil_div(tile.trailing, CS_STRIP);
        step->products += 2 * rows * tile.width * (tile.width + tile.trailing);
    }
    step->tiles.count++;
}

static cs_status add_panel(walk *self, const cs_front *front, int32_t col, int32_t width, int64_t end) {
    enum { FAN_IN = CS_TILE_ROWS / CS_PANEL };
    const bool damping = self->plan->damped && col < front->pivots;
    const int64_t top = damping ? cs_max(col + width, front->pivots) : col + width;
    cs_tile tile = {.work = front->work + col,
                    .first_row = front->first_row,
                    .pitch = front->cols,
                    .width = width,
                    .trailing = front->cols - col - width};
    int64_t stride = CS_PANEL;
    for (; end - top > (FAN_IN - 1) * stride; stride *= FAN_IN, self->step++) {
        CS_CHECK(enter_step(self));
        /* A lone last group is small enough as it is. */
        for (int64_t head = top; head + stride < end; head += FAN_IN * stride) {
            tile.head = (int32_t)head;
            add_tile(self, tile, head + (stride == CS_PANEL ? width : stride), stride,
                     cs_min(head + FAN_IN * stride, end));
        }
    }
    CS_CHECK(enter_step(self));
    tile.head = col;
    tile.first_pivot = damping ? front->first_pivot + col : 0;
    tile.guarded = damping ? (int32_t)cs_min(width, front->pivots - col) : 0;
    add_tile(self, tile, top, stride, end);
    self->step++;
    return CS_OK;
}

static cs_status add_front(walk *self, const cs_front *front, const int32_t *stair) {
    cs_plan *plan = self->plan;
    for (int32_t col = 0; col < cs_front_rank(front); col += CS_PANEL) {
        const int32_t width = (int32_t)cs_min(CS_PANEL, cs_front_rank(front) - col);
        bool triangular = !plan->damped || col >= front->pivots;
        for (int32_t k = col; k < col + width && (triangular || !self->filling); k++) {
            if (stair[k] > k + 1) {
                triangular = false;
                plan->flops += self->filling ? 0 : 4.0 * (stair[k] - k) * (front->cols - k);
            }
        }
        if (!triangular)
            CS_CHECK(add_panel(self, front, col, width, stair[col + width - 1]));
    }
    return CS_OK;
}

static cs_status add_levels(walk *self, const int32_t *stair, cs_workers *workers) {
    cs_plan *plan = self->plan;
    int64_t first = 0;
    for (cs_level *level = plan->levels; level < plan->levels + plan->analysis->levels; level++) {
        int64_t last = first;
        for (int64_t k = 0; k < level->fronts.count; k++) {
            const cs_front *front = &plan->fronts[level->fronts.first + k];
            self->step = first;
            CS_CHECK(add_front(self, front, stair + front->first_col));
            last = cs_max(last, self->step);
        }
        level->steps = (cs_run){first, last - first};
        first = last;
        CS_CHECK(cs_workers_poll(workers, self->err));
    }
    return CS_OK;
}

cs_status cs_plan_schedule(cs_plan *plan, const int32_t *stair, cs_workers *workers, cs_error *err) {
    walk self = {.plan = plan, .err = err};
    CS_CHECK(add_levels(&self, stair, workers));
    for (int64_t k = 0; k < plan->step_count; k++) {
        const int64_t count = plan->steps[k].tiles.count;
        plan->steps[k].tiles = (cs_run){plan->tile_count, 0};
        plan->tile_count += count;
    }
    CS_CHECK(CS_NEW(plan->tiles, plan->tile_count, err));
    self.filling = true;
    return add_levels(&self, stair, workers);
}
