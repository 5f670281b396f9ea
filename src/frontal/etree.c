/* The column elimination tree by Liu's algorithm, and its postorder.
 *
 * A run of steps with no neighbour before it builds its part of the tree alone. Dissection makes such runs of
 * nearly all steps, and they go to separate threads. */
#include "frontal/etree.h"

#include <string.h>

#include "base/alloc.h"
#include "base/ranges.h"

/* A run holds at most this share of the steps, which balances the load on any number of threads. */
#define RUNS_WANTED 64

enum { NONE = -1 };

typedef struct {
    int32_t first, last;
} run;

typedef struct {
    const cs_pattern *by_row, *by_column;
    cs_elimination *plan;
    cs_workers *workers;
    int64_t grain; /* in steps */
    /* By step, before the steps are renumbered. */
    int32_t *order, *parent, *ancestor, *renumbered;
    int32_t *reach; /* the start of the shortest run that ends here and has no neighbour before it */
    run *runs;
} tree_job;

static cs_status number_columns(void *arg, int64_t first, int64_t last, cs_error *err) {
    (void)err;
    const tree_job *job = arg;
    for (int64_t k = first; k < last; k++) {
        job->order[k] = job->plan->order[k];
        job->plan->step[job->order[k]] = (int32_t)k;
    }
    return CS_OK;
}

static cs_status find_leftmost(void *arg, int64_t first, int64_t last, cs_error *err) {
    (void)err;
    const tree_job *job = arg;
    const cs_pattern *by_row = job->by_row;
    for (int64_t row = first; row < last; row++) {
        int64_t least = INT32_MAX;
        for (int64_t k = by_row->start[row]; k < by_row->start[row + 1]; k++)
            least = cs_min(least, job->plan->step[by_row->index[k]]);
        job->plan->leftmost[row] = least == INT32_MAX ? NONE : (int32_t)least;
    }
    return CS_OK;
}

static cs_status find_first_neighbours(void *arg, int64_t first, int64_t last, cs_error *err) {
    (void)err;
    const tree_job *job = arg;
    const cs_pattern *by_column = job->by_column;
    for (int64_t column = first; column < last; column++) {
        const int32_t step = job->plan->step[column];
        int64_t least = step;
        for (int64_t k = by_column->start[column]; k < by_column->start[column + 1]; k++)
            least = cs_min(least, cs_neighbour_steps(job->plan)[by_column->index[k]]);
        job->reach[step] = (int32_t)least;
    }
    return CS_OK;
}

/* Lists independent runs from the last to the first, and returns their number. */
static int32_t find_runs(const tree_job *job, int32_t steps) {
    int32_t *reach = job->reach, count = 0;
    for (int32_t k = 0; k < steps; k++)
        for (int32_t j = k - 1; j >= reach[k]; j = reach[j] - 1)
            reach[k] = (int32_t)cs_min(reach[k], reach[j]);
    const int64_t longest = cs_max(steps / RUNS_WANTED, job->grain);
    for (int32_t k = steps - 1; k >= 0; k--) {
        if (k - reach[k] >= longest)
            continue;
        if (count > 0 && job->runs[count - 1].first == k + 1 &&
            job->runs[count - 1].last - reach[k] <= longest)
            job->runs[count - 1].first = reach[k];
        else
            job->runs[count++] = (run){reach[k], k + 1};
        k = reach[k];
    }
    return count;
}

/* Makes each step the parent of the roots of its earlier neighbours. */
static cs_status link_steps(const tree_job *job, int32_t first, int32_t last, cs_error *err) {
    const cs_pattern *by_column = job->by_column;
    const int32_t *neighbour = cs_neighbour_steps(job->plan);
    int32_t *ancestor = job->ancestor;
    for (int32_t step = first; step < last; step++) {
        if ((step - first + 1) % CS_PIECE_ENTRIES == 0)
            CS_CHECK(cs_workers_poll(job->workers, err));
        const int32_t column = job->order[step];
        job->parent[step] = ancestor[step] = NONE;
        for (int64_t k = by_column->start[column]; k < by_column->start[column + 1]; k++)
            for (int32_t j = neighbour[by_column->index[k]]; j < step;) {
                const int32_t above = ancestor[j];
                ancestor[j] = step;
                if (above == NONE) {
                    job->parent[j] = step;
                    break;
                }
                j = above;
            }
    }
    return CS_OK;
}

static cs_status link_runs(void *arg, int64_t first, int64_t last, cs_error *err) {
    const tree_job *job = arg;
    for (int64_t i = first; i < last; i++)
        CS_CHECK(link_steps(job, job->runs[i].first, job->runs[i].last, err));
    return CS_OK;
}

static cs_status link_all(tree_job *job, int32_t steps, cs_error *err) {
    int32_t runs = 0, next = 0;
    if (steps > 4 * job->grain && cs_workers_count(job->workers) > 1) {
        CS_CHECK(CS_NEW(job->runs, steps, err));
        CS_CHECK(cs_for_ranges(job->workers, steps, job->grain, find_first_neighbours, job, err));
        runs = find_runs(job, steps);
        CS_CHECK(cs_for_ranges(job->workers, runs, 1 + runs / (4 * RUNS_WANTED), link_runs, job, err));
    }
    while (runs-- > 0) {
        CS_CHECK(link_steps(job, next, job->runs[runs].first, err));
        next = job->runs[runs].last;
    }
    return link_steps(job, next, steps, err);
}

/* Numbers the steps in postorder, with siblings in their old order. `room` first holds the size of each
 * subtree, and then the end of the numbers that its children have not yet claimed. */
static void number_in_postorder(const int32_t *parent, int32_t steps, int32_t *room, int32_t *renumbered) {
    memset(room, 0, (size_t)steps * sizeof *room);
    for (int32_t k = 0; k < steps; k++) {
        room[k]++;
        if (parent[k] != NONE)
            room[parent[k]] += room[k];
    }
    int32_t room_for_roots = steps;
    for (int32_t k = steps - 1; k >= 0; k--) {
        int32_t *end = parent[k] == NONE ? &room_for_roots : &room[parent[k]];
        renumbered[k] = *end - 1;
        *end -= room[k];
        room[k] = renumbered[k];
    }
}

static cs_status renumber_steps(void *arg, int64_t first, int64_t last, cs_error *err) {
    (void)err;
    const tree_job *job = arg;
    for (int64_t k = first; k < last; k++) {
        const int32_t step = job->renumbered[k];
        job->plan->order[step] = job->order[k];
        job->plan->step[job->order[k]] = step;
        job->plan->parent[step] = job->parent[k] == NONE ? NONE : job->renumbered[job->parent[k]];
    }
    return CS_OK;
}

/* The steps of a row lie on one path to the root, so the leftmost stays the leftmost. */
static cs_status renumber_rows(void *arg, int64_t first, int64_t last, cs_error *err) {
    (void)err;
    const tree_job *job = arg;
    int32_t *leftmost = job->plan->leftmost;
    for (int64_t row = first; row < last; row++)
        if (leftmost[row] != NONE)
            leftmost[row] = job->renumbered[leftmost[row]];
    return CS_OK;
}

cs_status cs_column_tree(const cs_pattern *by_row, const cs_pattern *by_column, cs_elimination *plan,
                         cs_workers *workers, cs_error *err) {
    const int32_t steps = by_column->rows, rows = by_row ? by_row->rows : 0;
    const int64_t entries = cs_pattern_entries(by_column);
    tree_job job = {by_row, by_column, plan, workers, .grain = cs_grain(steps, entries)};
    cs_status status;

    CS_TRY(CS_NEW(job.order, 4 * (int64_t)steps, err));
    job.parent = job.order + steps;
    job.ancestor = job.parent + steps;
    job.reach = job.renumbered = job.ancestor + steps;
    CS_TRY(cs_for_ranges(workers, steps, CS_PIECE_ENTRIES, number_columns, &job, err));
    CS_TRY(cs_for_ranges(workers, rows, cs_grain(rows, entries), find_leftmost, &job, err));
    CS_TRY(link_all(&job, steps, err));
    number_in_postorder(job.parent, steps, job.ancestor, job.renumbered);
    CS_TRY(cs_for_ranges(workers, steps, CS_PIECE_ENTRIES, renumber_steps, &job, err));
    CS_TRY(cs_for_ranges(workers, rows, CS_PIECE_ENTRIES, renumber_rows, &job, err));
done:
    cs_free(job.order);
    cs_free(job.runs);
    return status;
}
