/* The shapes of the fronts, and the stages of a plan in turn. */
#include "sparse/qr/plan.h"

#include <string.h>

#include "base/alloc.h"

/* Elements of R and workspace: 256 GiB in single precision. Past this even the tables take long to make. */
#define MOST_ELEMENTS ((int64_t)1 << 36)

/* Wide rows start on whole sectors of a GPU's memory. */
static int32_t pitch_of(int32_t cols) {
    return cols < 2 * CS_PANEL || cols > INT32_MAX - 4 ? cols : (int32_t)cs_round_up(cols, 4);
}

static void shape_fronts(cs_plan *plan) {
    const cs_analysis *analysis = plan->analysis;
    int64_t r = 0, cols = 0;
    for (int32_t f = 0; f < analysis->node_count; f++) {
        const cs_node *node = &analysis->nodes[f];
        const int64_t *starters = analysis->starters.start + node->first_pivot;
        cs_front *front = &plan->fronts[f];
        *front = (cs_front){.r = r,
                            .rows = (int32_t)(starters[node->pivots] - starters[0]) +
                                    (plan->damped ? node->pivots : 0),
                            .cols = node->cols,
                            .pitch = pitch_of(node->cols),
                            .pivots = node->pivots,
                            .first_passed = (int32_t)(cols - node->first_pivot),
                            .first_row = (int32_t)plan->front_rows,
                            .parent = node->parent,
                            .first_child = -1,
                            .sibling = -1,
                            .first_pivot = node->first_pivot};
        for (int32_t c = node->first_child; c >= 0; c = analysis->nodes[c].sibling) {
            cs_front *child = &plan->fronts[c];
            if (cs_front_diagonal(child) <= child->pivots)
                continue;
            front->rows += cs_front_diagonal(child) - child->pivots;
            child->sibling = front->first_child;
            front->first_child = c;
        }
        if (front->rows < front->pivots)
            plan->state = CS_PLAN_DEFICIENT;
        plan->work = cs_max(plan->work, (int64_t)front->rows * front->pitch);
        plan->tallest = cs_max(plan->tallest, front->rows);
        plan->front_rows += front->rows;
        r += cs_band_rows(front->cols, front->pivots);
        cols += front->cols;
    }
    if (plan->state == CS_PLAN_READY && (cs_size_add(r, plan->work) > MOST_ELEMENTS ||
                                         cs_max(cols, plan->front_rows) >= INT32_MAX - CS_TILE_ROWS))
        plan->state = CS_PLAN_OVERSIZED;
}

static cs_status add_damping_rows(const cs_pattern *plain, cs_two_way *out, cs_workers *workers,
                                  cs_error *err) {
    const int64_t entries = cs_pattern_entries(plain);
    cs_pattern *both = &out->by_row;
    CS_CHECK(cs_pattern_create(both, plain->rows + plain->cols, plain->cols, entries + plain->cols, err));
    memcpy(both->start, plain->start, ((size_t)plain->rows + 1) * sizeof *plain->start);
    memcpy(both->index, plain->index, (size_t)entries * sizeof *plain->index);
    for (int32_t col = 0; col < plain->cols; col++) {
        both->index[entries + col] = col;
        both->start[plain->rows + col + 1] = entries + col + 1;
    }
    return cs_two_way_finish(out, workers, err);
}

static cs_status make_tables(cs_plan *plan, cs_workers *workers, cs_error *err) {
    const cs_analysis *analysis = plan->analysis;
    cs_staircases stairs = {0};
    int32_t *first_tile = NULL;
    cs_status status;
    if (plan->damped) {
        plan->pattern = &plan->damped_pattern;
        CS_TRY(add_damping_rows(&analysis->pattern.by_row, &plan->damped_pattern, workers, err));
    }
    CS_TRY(cs_columns_create(analysis, workers, &plan->columns, err));
    CS_TRY(cs_sweep_plan_create(analysis, &plan->columns, &plan->sweeps, err));
    CS_TRY(CS_NEW(stairs.stair, cs_sweep_rows(&plan->sweeps, true), err));
    CS_TRY(CS_NEW_ZEROED(stairs.first_entry, analysis->node_count + 1, err));
    CS_TRY(CS_NEW(first_tile, analysis->node_count + 1, err));
    CS_TRY(cs_plan_rows(plan, &stairs, workers, err));
    CS_TRY(cs_plan_factoring(plan, &stairs, first_tile, workers, err));
    status = cs_plan_reflecting(plan, first_tile, err);
done:
    cs_free(stairs.stair);
    cs_free(stairs.first_entry);
    cs_free(first_tile);
    return status;
}

cs_status cs_plan_create(const cs_analysis *analysis, bool damped, cs_workers *workers, cs_plan **out,
                         cs_error *err) {
    const cs_pattern *matrix = &analysis->pattern.by_row;
    if (damped && (int64_t)matrix->rows + matrix->cols > CS_PATTERN_MAX_SIDE)
        return CS_FAIL(err, CS_BAD_VALUE,
                       "a damped or rank-deficient matrix may have %d rows and columns in all",
                       CS_PATTERN_MAX_SIDE);
    if (damped && analysis->singletons > 0)
        return CS_FAIL(err, CS_BAD_VALUE, "an analysis with singletons has no damped plan");
    cs_plan *plan = NULL;
    cs_status status;
    CS_TRY(CS_NEW_ZEROED(plan, 1, err));
    *plan = (cs_plan){.analysis = analysis, .damped = damped, .pattern = &analysis->pattern};
    CS_TRY(CS_NEW_ZEROED(plan->fronts, analysis->node_count, err));
    shape_fronts(plan);
    if (plan->state == CS_PLAN_READY)
        CS_TRY(make_tables(plan, workers, err));
    else
        plan->flops = analysis->squares;
    *out = plan;
    plan = NULL;
done:
    cs_plan_destroy(plan);
    return status;
}

cs_status cs_plan_add_border(cs_plan *plan, const cs_pattern *whole, bool damped, cs_workers *workers,
                             cs_error *err) {
    const cs_pattern *rest = &plan->analysis->pattern.by_row;
    CS_CHECK(CS_NEW_ZEROED(plan->border, 1, err));
    cs_border_plan *border = plan->border;
    border->damped = damped;
    for (int32_t row = 0; row < whole->rows; row++)
        border->count += cs_pattern_length(whole, row) != cs_pattern_length(rest, row);
    CS_CHECK(CS_NEW(border->rows, border->count, err));
    for (int32_t row = 0, found = 0; found < border->count; row++)
        if (cs_pattern_length(whole, row) != cs_pattern_length(rest, row))
            border->rows[found++] = row;
    plan->flops +=
        2.0 * border->count * ((double)plan->analysis->r_entries + (double)border->count * whole->cols);
    return damped ? add_damping_rows(whole, &border->pattern, workers, err)
                  : cs_two_way_copy(whole, &border->pattern, workers, err);
}

void cs_plan_destroy(cs_plan *plan) {
    if (!plan)
        return;
    if (plan->border) {
        cs_two_way_free(&plan->border->pattern);
        cs_free(plan->border->rows);
    }
    cs_free(plan->border);
    void *const arrays[] = {plan->jobs.at,    plan->tiles.at,     plan->fronts,       plan->slot,
                            plan->parent_row, plan->entry_source, plan->entry_target, plan->pivot_slot};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        cs_free(arrays[i]);
    cs_tasks_free(&plan->factoring);
    for (int adjoint = 0; adjoint < 2; adjoint++)
        cs_tasks_free(&plan->reflecting[adjoint]);
    cs_sweep_plan_free(&plan->sweeps);
    cs_columns_free(&plan->columns);
    cs_two_way_free(&plan->damped_pattern);
    cs_free(plan);
}
