/* The shapes of the fronts and their places in memory. A front lives for two levels: its own, and its
 * parent's, which copies what it needs. So two workspaces serve in turn. */
#include "sparse/qr/plan.h"

#include <string.h>

#include "backend/sparse_math.h"
#include "base/alloc.h"

/* Elements of R and workspace: 256 GiB in single precision. Past this even the tables take long to make. */
#define MOST_ELEMENTS ((int64_t)1 << 36)

static int32_t front_height(cs_plan *plan, const cs_node *node) {
    const int64_t *starters = plan->analysis->starters.start + node->first_pivot;
    int64_t rows = starters[node->pivots] - starters[0] + (plan->damped ? node->pivots : 0);
    for (int32_t c = node->first_child; c < node->first_child + node->children; c++)
        rows += cs_max(cs_front_rank(&plan->fronts[c]) - plan->fronts[c].pivots, 0);
    if (rows < node->pivots)
        plan->state = CS_PLAN_DEFICIENT;
    return (int32_t)rows;
}

static void lay_out_fronts(cs_plan *plan) {
    const cs_analysis *analysis = plan->analysis;
    int64_t r = 0;
    for (int32_t depth = 0; depth < analysis->levels; depth++) {
        cs_level *level = &plan->levels[depth];
        const int32_t first = analysis->level_start[depth], last = analysis->level_start[depth + 1];
        level->fronts = (cs_run){first, last - first};
        for (int32_t f = first; f < last; f++) {
            const cs_node *node = &analysis->nodes[f];
            cs_front *front = &plan->fronts[f];
            *front = (cs_front){.work = level->work,
                                .r = r + level->r_entries,
                                .first_band = level->bands,
                                .first_col = (int32_t)plan->front_cols,
                                .first_row = (int32_t)plan->front_rows,
                                .rows = front_height(plan, node),
                                .cols = node->cols,
                                .first_pivot = node->first_pivot,
                                .pivots = node->pivots,
                                .parent = node->parent};
            level->work = cs_size_add(level->work, (int64_t)front->rows * front->cols);
            level->r_entries = cs_front_r_row(front, front->pivots) + front->pivots - r;
            level->bands += cs_ceil_div(cs_front_rank(front), CS_BAND);
            level->widest = cs_max(level->widest, front->cols);
            plan->front_cols += front->cols;
            plan->front_rows += front->rows;
        }
        r += level->r_entries;
        plan->work[depth % 2] = cs_max(plan->work[depth % 2], level->work);
        plan->widest = cs_max(plan->widest, level->widest);
    }
    const int64_t elements = cs_size_add(r, cs_size_add(plan->work[0], plan->work[1]));
    if (plan->state == CS_PLAN_READY &&
        (elements > MOST_ELEMENTS || cs_max(plan->front_cols, plan->front_rows) >= INT32_MAX))
        plan->state = CS_PLAN_OVERSIZED;
}

static cs_status add_damping_rows(cs_plan *plan, cs_workers *workers, cs_error *err) {
    const cs_pattern *plain = &plan->analysis->pattern.by_row;
    const int64_t entries = cs_pattern_entries(plain);
    cs_pattern *both = &plan->damped_pattern.by_row;
    CS_CHECK(cs_pattern_create(both, plain->rows + plain->cols, plain->cols, entries + plain->cols, err));
    memcpy(both->start, plain->start, ((size_t)plain->rows + 1) * sizeof *plain->start);
    memcpy(both->index, plain->index, (size_t)entries * sizeof *plain->index);
    for (int32_t col = 0; col < plain->cols; col++) {
        both->index[entries + col] = col;
        both->start[plain->rows + col + 1] = entries + col + 1;
    }
    plan->pattern = &plan->damped_pattern;
    return cs_two_way_finish(&plan->damped_pattern, workers, err);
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
    int32_t *stair = NULL;
    cs_status status;
    CS_TRY(CS_NEW_ZEROED(plan, 1, err));
    *plan = (cs_plan){.analysis = analysis, .damped = damped, .pattern = &analysis->pattern};
    CS_TRY(CS_NEW_ZEROED(plan->levels, analysis->levels, err));
    CS_TRY(CS_NEW_ZEROED(plan->fronts, analysis->node_count, err));
    lay_out_fronts(plan);
    if (plan->state == CS_PLAN_READY) {
        if (damped)
            CS_TRY(add_damping_rows(plan, workers, err));
        CS_TRY(CS_NEW(stair, plan->front_cols, err));
        CS_TRY(cs_plan_maps(plan, stair, workers, err));
        CS_TRY(cs_plan_schedule(plan, stair, workers, err));
    } else {
        plan->flops = analysis->squares;
    }
    *out = plan;
    plan = NULL;
done:
    cs_free(stair);
    cs_plan_destroy(plan);
    return status;
}

void cs_plan_destroy(cs_plan *plan) {
    if (!plan)
        return;
    void *const arrays[] = {plan->levels,    plan->steps,        plan->fronts,       plan->tiles,
                            plan->slot,      plan->column,       plan->parent_col,   plan->parent_row,
                            plan->inflow,    plan->inflow_start, plan->entry_source, plan->entry_target,
                            plan->pivot_slot};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        cs_free(arrays[i]);
    cs_two_way_free(&plan->damped_pattern);
    cs_free(plan);
}
