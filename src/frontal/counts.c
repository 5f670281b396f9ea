/* The row counts of R.
 *
 * Column k of R has entries at the steps on the paths from k's earlier neighbours up to k. Put +1 at each
 * such neighbour, -1 at the common ancestor of each two that follow one another in postorder, and -1 at the
 * parent of k: the sum over the subtree of j is then 1 if j is on those paths, and 0 if not. Common ancestors
 * come from a division of the tree into heavy paths, not from the usual disjoint sets, so that the columns
 * can be taken in any order and on any thread. */
#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/ranges.h"
#include "base/sort.h"
#include "frontal/etree.h"

enum { NONE = -1 };

typedef struct {
    const cs_pattern *by_column;
    const int32_t *weight;
    const cs_elimination *plan;
    int32_t *top;        /* by step: the highest step of its heavy path */
    atomic_int *foreign; /* by step: the marks that it got from later pieces of the loop */
} count_job;

/* A step continues the path of its parent if it holds more than half of the parent's subtree, so the way to
 * the root crosses a logarithmic number of paths. */
static void find_heavy_paths(const int32_t *parent, int32_t steps, int32_t *size, int32_t *top) {
    memset(size, 0, (size_t)steps * sizeof *size);
    for (int32_t k = 0; k < steps; k++) {
        size[k]++;
        if (parent[k] != NONE)
            size[parent[k]] += size[k];
    }
    for (int32_t k = steps - 1; k >= 0; k--)
        top[k] = parent[k] != NONE && size[k] > size[parent[k]] / 2 ? top[parent[k]] : k;
}

/* Of two steps in one tree. */
static inline int32_t common_ancestor(const count_job *job, int32_t u, int32_t v) {
    while (job->top[u] != job->top[v])
        if (job->top[u] < job->top[v])
            u = job->plan->parent[job->top[u]];
        else
            v = job->plan->parent[job->top[v]];
    return u > v ? u : v;
}

/* Most marks fall within the piece that makes them, and need no atomic operation. */
static inline void mark(const count_job *job, int64_t first, int32_t step, int amount) {
    if (step >= first)
        job->plan->count[step] += amount;
    else
        atomic_fetch_add_explicit(&job->foreign[step], amount, memory_order_relaxed);
}

static cs_status mark_columns(void *arg, int64_t first, int64_t last, cs_error *err) {
    const count_job *job = arg;
    const cs_pattern *by_column = job->by_column;
    const cs_elimination *plan = job->plan;
    const int32_t *neighbour = cs_neighbour_steps(plan);
    int64_t longest = 0, *neighbours;
    for (int64_t step = first; step < last; step++)
        longest = cs_max(longest, cs_pattern_length(by_column, plan->order[step]));
    CS_CHECK(CS_NEW(neighbours, 2 * longest, err));
    for (int64_t step = first; step < last; step++) {
        const int32_t column = plan->order[step], weight = job->weight ? job->weight[column] : 1;
        int64_t found = 0;
        for (int64_t k = by_column->start[column]; k < by_column->start[column + 1]; k++) {
            const int32_t other = neighbour[by_column->index[k]];
            if (other < step && (found == 0 || other != neighbours[found - 1]))
                neighbours[found++] = other;
        }
        plan->count[step] = found == 0 ? weight : 0;
        cs_sort(neighbours, neighbours + longest, found);
        for (int64_t i = 0; i < found; i++) {
            const int32_t other = (int32_t)neighbours[i];
            const int32_t meeting = i ? common_ancestor(job, (int32_t)neighbours[i - 1], other) : NONE;
            if (meeting == other)
                continue;
            mark(job, first, other, weight);
            if (meeting != NONE)
                mark(job, first, meeting, -weight);
        }
    }
    cs_free(neighbours);
    return CS_OK;
}

cs_status cs_row_counts(const cs_pattern *by_column, const int32_t *weight, cs_elimination *plan,
                        cs_workers *workers, cs_error *err) {
    const int32_t steps = by_column->rows;
    const int64_t grain = cs_grain(steps, cs_pattern_entries(by_column));
    count_job job = {by_column, weight, plan, NULL, NULL};
    cs_status status;

    CS_TRY(CS_NEW(job.top, steps, err));
    CS_TRY(CS_NEW_ZEROED(job.foreign, steps, err));
    find_heavy_paths(plan->parent, steps, plan->count, job.top);
    CS_TRY(cs_for_ranges(workers, steps, grain, mark_columns, &job, err));
    int64_t entries = 0;
    double squares = 0;
    for (int32_t k = 0; k < steps; k++) {
        const int32_t count = plan->count[k] += atomic_load_explicit(&job.foreign[k], memory_order_relaxed);
        const int64_t own = weight ? weight[plan->order[k]] : 1;
        if (plan->parent[k] != NONE)
            plan->count[plan->parent[k]] += count - (int32_t)own;
        const double mean = count - (double)(own - 1) / 2;
        entries += own * count - own * (own - 1) / 2;
        squares += (double)own * mean * mean;
    }
    plan->entries = entries;
    plan->squares = squares;
done:
    cs_free(job.top);
    cs_free(job.foreign);
    return status;
}
