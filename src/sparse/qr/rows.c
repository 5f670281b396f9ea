/* Sorts each front's rows by their leftmost column, into a staircase, and finds where the entries of the
 * matrix and the rows of its children go. */
#include "base/ranges.h"
#include "frontal/subtrees.h"
#include "sparse/qr/plan.h"

typedef struct {
    cs_plan *plan;
    const cs_staircases *stairs;
    int32_t *local[CS_MAX_THREADS]; /* by position: its column in the front at hand */
} sorter;

static cs_status count_entries(void *arg, int64_t first, int64_t last, cs_error *err) {
    const sorter *self = arg;
    const cs_analysis *analysis = self->plan->analysis;
    for (int64_t f = first; f < last; f++) {
        const cs_node *node = &analysis->nodes[f];
        const int64_t *starters = analysis->starters.start + node->first_pivot;
        int64_t entries = self->plan->damped ? node->pivots : 0;
        for (int64_t k = starters[0]; k < starters[node->pivots]; k++)
            entries += cs_pattern_length(&analysis->pattern.by_row, analysis->starters.index[k]);
        self->stairs->first_entry[f] = entries;
    }
    return CS_OK;
}

/* Leaves in `stair` the first row of each column that the children do not fill. */
static void place_children(const cs_plan *plan, const cs_front *front, int32_t *stair) {
    const int64_t *starters = plan->analysis->starters.start + front->first_pivot;
    memset(stair, 0, (size_t)front->cols * sizeof *stair);
    for (int32_t c = front->first_child; c >= 0; c = plan->fronts[c].sibling) {
        const cs_front *child = &plan->fronts[c];
        for (int32_t k = 0; k < cs_front_diagonal(child) - child->pivots; k++)
            stair[plan->columns.parent_col[child->first_passed + k]]++;
    }
    int32_t row = plan->damped ? front->pivots : 0;
    for (int32_t col = 0; col < front->cols; col++) {
        const int32_t inherited = stair[col];
        stair[col] = row;
        row += inherited + (col < front->pivots ? (int32_t)(starters[col + 1] - starters[col]) : 0);
    }
    for (int32_t c = front->first_child; c >= 0; c = plan->fronts[c].sibling) {
        const cs_front *child = &plan->fronts[c];
        for (int32_t k = 0; k < cs_front_diagonal(child) - child->pivots; k++) {
            const int32_t at = child->first_passed + k;
            plan->parent_row[at] = stair[plan->columns.parent_col[at]]++;
            plan->slot[front->first_row + plan->parent_row[at]] =
                plan->slot[child->first_row + child->pivots + k];
        }
    }
}

static void place_entries(const cs_plan *plan, const cs_front *front, int32_t *stair, int64_t first_entry,
                          const int32_t *local) {
    const cs_analysis *analysis = plan->analysis;
    const cs_pattern *matrix = &analysis->pattern.by_row;
    const int64_t *starters = analysis->starters.start + front->first_pivot;
    int32_t *slot = plan->slot + front->first_row;
    int64_t *source = plan->entry_source + first_entry, *target = plan->entry_target + first_entry;
    for (int32_t col = 0; plan->damped && col < front->pivots; col++) {
        const int32_t original = analysis->order[front->first_pivot + col];
        slot[col] = matrix->rows + original;
        *source++ = cs_pattern_entries(matrix) + original;
        *target++ = (int64_t)col * front->pitch + col;
    }
    for (int32_t col = 0; col < front->pivots; col++)
        for (int64_t k = starters[col]; k < starters[col + 1]; k++) {
            const int32_t row = analysis->starters.index[k];
            const int64_t line = (int64_t)stair[col] * front->pitch;
            slot[stair[col]++] = row;
            for (int64_t entry = matrix->start[row]; entry < matrix->start[row + 1]; entry++) {
                *source++ = entry;
                *target++ = line + local[analysis->position[matrix->index[entry]]];
            }
        }
    memcpy(plan->pivot_slot + front->first_pivot, slot, (size_t)front->pivots * sizeof *slot);
}

static cs_status sort_front(void *arg, int32_t f, int thread, cs_error *err) {
    sorter *self = arg;
    const cs_plan *plan = self->plan;
    const cs_front *front = &plan->fronts[f];
    if (!self->local[thread])
        CS_CHECK(CS_NEW(self->local[thread], plan->pattern->by_row.cols, err));
    int32_t *local = self->local[thread], *stair = cs_stair_of(self->stairs, front);
    for (int32_t col = 0; col < front->pivots; col++)
        local[front->first_pivot + col] = col;
    for (int32_t col = front->pivots; col < front->cols; col++)
        local[plan->columns.position[front->first_passed + col - front->pivots]] = col;
    place_children(plan, front, stair);
    place_entries(plan, front, stair, self->stairs->first_entry[f], local);
    return CS_OK;
}

cs_status cs_plan_rows(cs_plan *plan, const cs_staircases *stairs, cs_workers *workers, cs_error *err) {
    const cs_pattern *matrix = &plan->pattern->by_row;
    const int32_t count = plan->analysis->node_count;
    sorter self = {.plan = plan, .stairs = stairs};
    cs_status status;
    CS_TRY(CS_NEW(plan->slot, plan->front_rows, err));
    CS_TRY(CS_NEW_ZEROED(plan->parent_row, plan->columns.passed, err));
    CS_TRY(CS_NEW(plan->entry_source, cs_pattern_entries(matrix), err));
    CS_TRY(CS_NEW(plan->entry_target, cs_pattern_entries(matrix), err));
    CS_TRY(CS_NEW(plan->pivot_slot, matrix->cols, err));
    CS_TRY(cs_for_ranges(workers, count, cs_grain(count, plan->front_rows), count_entries, &self, err));
    cs_running_sum(stairs->first_entry, count + 1);
    status = cs_visit_fronts(plan->analysis, workers, sort_front, &self, err);
done:
    for (int thread = 0; thread < CS_MAX_THREADS; thread++)
        cs_free(self.local[thread]);
    return status;
}
