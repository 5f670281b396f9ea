/* Where everything goes in each front: its columns, its rows sorted into a staircase, the entries of the
 * matrix and the blocks of its children. The fronts of a level are independent. */
#include <string.h>

#include "backend/sparse_math.h"
#include "base/alloc.h"
#include "base/ranges.h"
#include "base/sort.h"
#include "sparse/qr/plan.h"

/* What one thread needs. `local` is by position, and is believed only where `keys` points back. */
typedef struct {
    int32_t *local;
    int64_t *keys;
} desk;

typedef struct {
    cs_plan *plan;
    int32_t *stair;
    int64_t *first_entry, *first_inflow; /* by front */
    cs_pattern mentions; /* by position: where the singletons have it. Absent without singletons */
    cs_run fronts;
    int64_t grain;
    desk desks[CS_MAX_THREADS];
} mapping;

/* A singleton has no parent, so in a solve its columns flow straight to the fronts that own them. */
static int64_t first_mention(const mapping *job, int32_t position) {
    return job->mentions.start ? job->mentions.start[position] : 0;
}

static cs_status count_inputs(void *arg, int64_t first, int64_t last, cs_error *err) {
    const mapping *job = arg;
    const cs_analysis *analysis = job->plan->analysis;
    for (int64_t f = first; f < last; f++) {
        const cs_node *node = &analysis->nodes[f];
        const int64_t *starters = analysis->starters.start + node->first_pivot;
        int64_t entries = job->plan->damped ? node->pivots : 0;
        int64_t inflow =
            first_mention(job, node->first_pivot + node->pivots) - first_mention(job, node->first_pivot);
        for (int64_t k = starters[0]; k < starters[node->pivots]; k++)
            entries += cs_pattern_length(&analysis->pattern.by_row, analysis->starters.index[k]);
        for (int32_t c = node->first_child; c < node->first_child + node->children; c++)
            inflow += analysis->nodes[c].cols - analysis->nodes[c].pivots;
        job->first_entry[f] = entries;
        job->first_inflow[f] = inflow;
    }
    return CS_OK;
}

static inline int32_t note_column(const desk *own, int32_t found, int32_t position) {
    const int32_t seen = own->local[position];
    if (seen < found && own->keys[seen] == position)
        return found;
    own->local[position] = found;
    own->keys[found] = position;
    return found + 1;
}

/* Fills `column`, and leaves its inverse on the desk. The analysis has counted the columns exactly. */
static void find_columns(const cs_plan *plan, const cs_node *node, const cs_front *front, const desk *own) {
    const cs_analysis *analysis = plan->analysis;
    const cs_pattern *matrix = &analysis->pattern.by_row;
    int32_t found = 0;
    for (int32_t k = 0; k < front->pivots; k++)
        found = note_column(own, found, front->first_pivot + k);
    for (int32_t c = node->first_child; c < node->first_child + node->children; c++) {
        const cs_front *child = &plan->fronts[c];
        for (int32_t k = child->pivots; k < child->cols && found < front->cols; k++)
            found = note_column(own, found, plan->column[child->first_col + k]);
    }
    const int64_t *starters = analysis->starters.start + front->first_pivot;
    for (int64_t k = starters[0]; k < starters[front->pivots] && found < front->cols; k++) {
        const int32_t row = analysis->starters.index[k];
        for (int64_t entry = matrix->start[row]; entry < matrix->start[row + 1]; entry++)
            found = note_column(own, found, analysis->position[matrix->index[entry]]);
    }
    cs_sort(own->keys + front->pivots, own->keys + found, found - front->pivots);
    for (int32_t k = 0; k < found; k++) {
        plan->column[front->first_col + k] = (int32_t)own->keys[k];
        own->local[own->keys[k]] = k;
    }
}

/* Sorts the rows by their leftmost column, and the children's columns by their column here. */
static void place_children(const mapping *job, int64_t f, const desk *own) {
    const cs_plan *plan = job->plan;
    const cs_node *node = &plan->analysis->nodes[f];
    const cs_front *front = &plan->fronts[f], *children = &plan->fronts[node->first_child];
    const int64_t *starters = plan->analysis->starters.start + front->first_pivot;
    int32_t *stair = job->stair + front->first_col, *inflow = plan->inflow_start + front->first_col;
    memset(stair, 0, (size_t)front->cols * sizeof *stair);
    memset(inflow, 0, (size_t)front->cols * sizeof *inflow);
    for (const cs_front *child = children; child < children + node->children; child++)
        for (int32_t k = child->pivots; k < child->cols; k++) {
            const int32_t col = own->local[plan->column[child->first_col + k]];
            plan->parent_col[child->first_col + k] = col;
            stair[col] += k < child->rows;
            inflow[col]++;
        }

    /* `stair` counts up from each column's first row to its end, and `inflow` down from its end to its start.
     */
    int32_t row = plan->damped ? front->pivots : 0, end = (int32_t)job->first_inflow[f];
    for (int32_t col = 0; col < front->cols; col++) {
        const int32_t inherited = stair[col];
        stair[col] = row;
        row += inherited + (col < front->pivots ? (int32_t)(starters[col + 1] - starters[col]) : 0);
        inflow[col] = end += inflow[col];
        const int32_t position = front->first_pivot + col;
        if (col < front->pivots)
            for (int64_t k = first_mention(job, position); k < first_mention(job, position + 1); k++)
                plan->inflow[end++] = job->mentions.index[k];
    }
    for (const cs_front *child = children; child < children + node->children; child++)
        for (int32_t k = child->pivots; k < child->cols; k++) {
            const int32_t at = child->first_col + k, col = plan->parent_col[at];
            plan->inflow[--inflow[col]] = at;
            if (k < child->rows) {
                plan->parent_row[at] = stair[col]++;
                plan->slot[front->first_row + plan->parent_row[at]] = plan->slot[child->first_row + k];
            }
        }
}

static void place_entries(const mapping *job, int64_t f, const desk *own) {
    const cs_plan *plan = job->plan;
    const cs_analysis *analysis = plan->analysis;
    const cs_pattern *matrix = &analysis->pattern.by_row;
    const cs_front *front = &plan->fronts[f];
    const int64_t *starters = analysis->starters.start + front->first_pivot;
    int32_t *stair = job->stair + front->first_col, *slot = plan->slot + front->first_row;
    int64_t *source = plan->entry_source + job->first_entry[f],
            *target = plan->entry_target + job->first_entry[f];
    for (int32_t col = 0; col < front->pivots; col++) {
        if (plan->damped) {
            const int32_t original = analysis->order[front->first_pivot + col];
            slot[col] = matrix->rows + original;
            *source++ = cs_pattern_entries(matrix) + original;
            *target++ = front->work + (int64_t)col * front->cols + col;
        }
        for (int64_t k = starters[col]; k < starters[col + 1]; k++) {
            const int32_t row = analysis->starters.index[k];
            const int64_t line = front->work + (int64_t)stair[col] * front->cols;
            slot[stair[col]++] = row;
            for (int64_t entry = matrix->start[row]; entry < matrix->start[row + 1]; entry++) {
                *source++ = entry;
                *target++ = line + own->local[analysis->position[matrix->index[entry]]];
            }
        }
    }
    memcpy(plan->pivot_slot + front->first_pivot, slot, (size_t)front->pivots * sizeof *slot);
}

static cs_status prepare_desk(const cs_plan *plan, desk *own, cs_error *err) {
    if (own->local)
        return CS_OK;
    CS_CHECK(CS_NEW(own->keys, 2 * plan->widest, err));
    return CS_NEW_ZEROED(own->local, plan->pattern->by_row.cols, err);
}

/* Sorts the singletons' front columns by position, with their own pivots in a last bucket. */
static cs_status find_mentions(mapping *job, cs_workers *workers, cs_error *err) {
    const cs_plan *plan = job->plan;
    const cs_front *last = &plan->fronts[plan->analysis->singletons - 1];
    const int32_t count = last->first_col + last->cols, n = plan->pattern->by_row.cols;
    cs_pattern places = {0};
    cs_status status;
    CS_TRY(prepare_desk(plan, job->desks, err));
    CS_TRY(cs_pattern_create(&places, count, n + 1, count, err));
    for (const cs_front *front = plan->fronts; front <= last; front++) {
        find_columns(plan, &plan->analysis->nodes[front - plan->fronts], front, job->desks);
        for (int32_t k = 0; k < front->cols; k++)
            places.index[front->first_col + k] = k == 0 ? n : plan->column[front->first_col + k];
    }
    for (int64_t k = 0; k <= count; k++)
        places.start[k] = k;
    status = cs_pattern_transpose(&places, &job->mentions, NULL, workers, err);
done:
    cs_pattern_free(&places);
    return status;
}

static cs_status map_fronts(void *arg, int64_t index, int thread, cs_error *err) {
    mapping *job = arg;
    const cs_plan *plan = job->plan;
    desk *own = &job->desks[thread];
    CS_CHECK(prepare_desk(plan, own, err));
    const int64_t first = job->fronts.first + index * job->grain;
    for (int64_t f = first; f < cs_min(first + job->grain, job->fronts.first + job->fronts.count); f++) {
        find_columns(plan, &plan->analysis->nodes[f], &plan->fronts[f], own);
        place_children(job, f, own);
        place_entries(job, f, own);
    }
    return CS_OK;
}

static cs_status allocate_tables(cs_plan *plan, cs_error *err) {
    const cs_pattern *matrix = &plan->pattern->by_row;
    CS_CHECK(CS_NEW(plan->slot, plan->front_rows, err));
    CS_CHECK(CS_NEW(plan->column, plan->front_cols, err));
    CS_CHECK(CS_NEW(plan->parent_col, plan->front_cols, err));
    CS_CHECK(CS_NEW(plan->parent_row, plan->front_cols, err));
    CS_CHECK(CS_NEW(plan->inflow_start, plan->front_cols + 1, err));
    CS_CHECK(CS_NEW(plan->inflow, plan->front_cols - matrix->cols, err));
    CS_CHECK(CS_NEW(plan->entry_source, cs_pattern_entries(matrix), err));
    CS_CHECK(CS_NEW(plan->entry_target, cs_pattern_entries(matrix), err));
    return CS_NEW(plan->pivot_slot, matrix->cols, err);
}

/* A front column takes about as long as this many entries of a plain loop. */
enum { COLUMN_COST = 8 };

cs_status cs_plan_maps(cs_plan *plan, int32_t *stair, cs_workers *workers, cs_error *err) {
    const int32_t count = plan->analysis->node_count;
    mapping job = {.plan = plan, .stair = stair};
    cs_status status;
    CS_TRY(allocate_tables(plan, err));
    if (plan->analysis->singletons > 0)
        CS_TRY(find_mentions(&job, workers, err));
    CS_TRY(CS_NEW_ZEROED(job.first_entry, count + 1, err));
    CS_TRY(CS_NEW(job.first_inflow, count, err));
    CS_TRY(cs_for_ranges(workers, count, cs_grain(count, plan->front_rows), count_inputs, &job, err));
    cs_running_sum(job.first_entry, count + 1);
    plan->inflow_start[plan->front_cols] = (int32_t)cs_running_sum(job.first_inflow, count);

    for (cs_level *level = plan->levels; level < plan->levels + plan->analysis->levels; level++) {
        const int64_t first = level->fronts.first, last = first + level->fronts.count;
        const int64_t cols =
            (last < count ? plan->fronts[last].first_col : plan->front_cols) - plan->fronts[first].first_col;
        level->entries = (cs_run){job.first_entry[first], job.first_entry[last] - job.first_entry[first]};
        job.fronts = level->fronts;
        job.grain = cs_grain(last - first, COLUMN_COST * cols + level->entries.count);
        const int64_t pieces = cs_ceil_div(last - first, job.grain);
        CS_TRY(cs_workers_run(workers, (int)cs_clamp(pieces / 2, 1, CS_MAX_THREADS), pieces, map_fronts, &job,
                              err));
    }
done:
    for (int i = 0; i < CS_MAX_THREADS; i++) {
        cs_free(job.desks[i].local);
        cs_free(job.desks[i].keys);
    }
    cs_pattern_free(&job.mentions);
    cs_free(job.first_entry);
    cs_free(job.first_inflow);
    return status;
}
