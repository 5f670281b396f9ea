/* Cuts a front into tiles under its staircase.
 *
 * A tile leaves a triangle in its first block, which stays with the panel, and sends its other blocks on to
 * the next panel at once. Each panel merges the blocks that are ready first, as in a Huffman tree. So panels
 * overlap, and a tall one adds about one tile to the critical path (Bouwmeester, Jacquelin, Langou and
 * Robert, SC 2011). A block with damping rows waits for the last tile, which sees all that is left of each
 * column. */
#include "base/sort.h"
#include "sparse/qr/plan.h"

/* A block with the tick at which it is ready, so that they sort by that. */
static int64_t key_of(int64_t tick, int32_t block) {
    return tick << 32 | block;
}

typedef struct {
    int64_t *at;
    int64_t first, end;
} key_queue;

typedef struct {
    cs_plan *plan;
    const cs_front *front;
    cs_tile panel; /* what its tiles share */
    int32_t bottom;
    key_queue arrived, triangles, leaving;
    cs_error *err;
} cutter;

static int64_t take_earliest(cutter *self) {
    key_queue *a = &self->arrived, *b = &self->triangles;
    key_queue *from = b->first == b->end || (a->first < a->end && a->at[a->first] < b->at[b->first]) ? a : b;
    return from->at[from->first++];
}

/* Of the `held` keys at the start of `keys`, and as many of the earliest as make `count`. */
static cs_status add_tile(cutter *self, int64_t *keys, int held, int count) {
    cs_tile tile = self->panel;
    int64_t start = 0;
    for (int k = 0; k < count; k++) {
        const int64_t key = k < held ? keys[k] : take_earliest(self);
        start = cs_max(start, key >> 32);
        keys[k] = (int32_t)key;
    }
    cs_sort_run(keys, count);
    for (int k = 0; k < count; k++) {
        key_queue *next = k == 0 ? &self->triangles : &self->leaving;
        next->at[next->end++] = key_of(start + CS_TILE_TICKS, (int32_t)keys[k]);
        tile.top[k] = (int32_t)keys[k] * CS_PANEL;
        tile.rows += (int32_t)cs_min(self->bottom - tile.top[k], CS_PANEL);
    }
    tile.guarded = held > 0 ? (int32_t)cs_clamp(self->front->pivots - tile.left, 0, tile.width) : 0;
    tile.q = self->plan->q_entries;
    self->plan->q_entries += (int64_t)(tile.rows + tile.width) * tile.width;
    return CS_PUSH(self->plan->tiles, tile, self->err);
}

static cs_status reduce_panel(cutter *self) {
    int64_t last[CS_TILE_BLOCKS], keys[CS_TILE_BLOCKS];
    key_queue *arrived = &self->arrived;
    const int64_t count = arrived->end;
    int held = 0;
    arrived->end = 0;
    for (int64_t k = 0; k < count; k++) {
        const int64_t key = arrived->at[k];
        if (self->plan->damped && (int32_t)key * (int64_t)CS_PANEL < self->front->pivots)
            last[held++] = key;
        else
            arrived->at[arrived->end++] = key;
    }
    cs_sort(arrived->at, self->triangles.at, arrived->end);
    int64_t left = count;
    for (int group; left > CS_TILE_BLOCKS; left -= group - 1) {
        group = (int)((left - 2) % (CS_TILE_BLOCKS - 1)) + 2;
        CS_CHECK(add_tile(self, keys, 0, group));
    }
    return add_tile(self, last, held, (int)left);
}

/* Also counts the panel's arithmetic. */
static bool needs_reducing(const cutter *self, const int32_t *stair) {
    const cs_front *front = self->front;
    int64_t products = 0;
    for (int64_t col = self->panel.left; col < self->panel.left + self->panel.width; col++)
        products += stair[col] > col + 1 ? (stair[col] - col) * (front->cols - col) : 0;
    self->plan->flops += 4 * (double)products;
    return products > 0 || (self->plan->damped && self->panel.left < front->pivots);
}

cs_status cs_plan_tiles(cs_plan *plan, const cs_staircases *stairs, const cs_front *front,
                        const int32_t *ready, int64_t *scratch, cs_error *err) {
    const int64_t blocks = cs_ceil_div(front->rows, CS_PANEL);
    const int32_t all_damping = plan->damped ? front->pivots / CS_PANEL : 0;
    cutter self = {plan,
                   front,
                   .arrived.at = scratch,
                   .leaving.at = scratch + blocks,
                   .triangles.at = scratch + 2 * blocks,
                   .err = err};
    int32_t next = all_damping;
    for (int32_t left = 0, own = 0; left < cs_front_diagonal(front); left += CS_PANEL, own++) {
        self.panel = (cs_tile){.left = left,
                               .width = (int32_t)cs_min(CS_PANEL, cs_front_diagonal(front) - left),
                               .first_row = front->first_row};
        self.bottom = cs_panel_bottom(stairs, front, left);
        if (own < all_damping)
            self.arrived.at[self.arrived.end++] = key_of(ready[own], own);
        for (; next * CS_PANEL < self.bottom; next++)
            self.arrived.at[self.arrived.end++] = key_of(ready[next], next);
        if (needs_reducing(&self, cs_stair_of(stairs, front)))
            CS_CHECK(reduce_panel(&self));
        const key_queue spent = {self.arrived.at, 0, 0};
        self.arrived = self.leaving;
        self.leaving = spent;
        self.triangles.first = self.triangles.end = 0;
    }
    return CS_OK;
}
