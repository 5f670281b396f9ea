/* Each piece of a loop gathers its vertices' lists in memory of its own, and a second loop joins the pieces.
 */
#include "pattern/adjacency.h"

#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/ranges.h"
#include "base/sort.h"

typedef struct gathering gathering;

/* Writes the neighbours of a vertex in any order, with repeats, and returns their number. With no `keys` it
 * returns a bound on that. */
typedef int64_t (*lister)(const gathering *job, int32_t vertex, int64_t *keys);

struct gathering {
    lister list;
    const cs_pattern *by_row, *by_column;
    const int32_t *matched, *diagonal;
    const cs_groups *groups;
    cs_pattern *out;
    int64_t grain;
    int32_t **lists; /* by piece */
    int64_t *before; /* by piece: the entries of those before it */
};

/* Appends a row, renamed by `names` if there are any, less the negative names and immediate repeats. */
static inline int64_t append_row(const cs_pattern *pattern, int32_t row, const int32_t *names, int64_t *keys,
                                 int64_t count) {
    if (!keys)
        return count + cs_pattern_length(pattern, row);
    int32_t previous = -1;
    for (int64_t k = pattern->start[row], end = pattern->start[row + 1]; k < end; k++) {
        const int32_t name = names ? names[pattern->index[k]] : pattern->index[k];
        keys[count] = name;
        count += (name >= 0) & (name != previous);
        previous = name;
    }
    return count;
}

static int64_t list_both_ways(const gathering *job, int32_t vertex, int64_t *keys) {
    const int64_t count =
        append_row(job->by_row, job->matched ? job->matched[vertex] : vertex, NULL, keys, 0);
    return append_row(job->by_column, vertex, job->diagonal, keys, count);
}

static int64_t list_members(const gathering *job, int32_t vertex, int64_t *keys) {
    const cs_groups *groups = job->groups;
    const int32_t *members = groups->members + groups->start[vertex];
    int64_t count = 0;
    for (int32_t k = 0; k < (groups->alike ? 1 : groups->weight[vertex]); k++)
        count = append_row(job->by_row, members[k], groups->group, keys, count);
    return count;
}

static cs_status gather_piece(void *arg, int64_t first, int64_t last, cs_error *err) {
    const gathering *job = arg;
    int64_t longest = 0, room = 0, used = 0, *keys;
    for (int64_t v = first; v < last; v++) {
        const int64_t bound = job->list(job, (int32_t)v, NULL);
        longest = cs_max(longest, bound);
        room += bound;
    }
    CS_CHECK(CS_NEW(job->lists[first / job->grain], room, err));
    CS_CHECK(CS_NEW(keys, 2 * longest, err));
    int32_t *lists = job->lists[first / job->grain];
    for (int64_t v = first; v < last; v++) {
        const int64_t count = job->list(job, (int32_t)v, keys);
        cs_sort(keys, keys + longest, count);
        for (int64_t k = 0, previous = -1; k < count; previous = keys[k++]) {
            lists[used] = (int32_t)keys[k];
            used += (keys[k] != previous) & (keys[k] != v);
        }
        job->out->start[v + 1] = used;
    }
    job->before[first / job->grain] = used;
    cs_free(keys);
    return CS_OK;
}

static cs_status join_piece(void *arg, int64_t first, int64_t last, cs_error *err) {
    const gathering *job = arg;
    const int64_t piece = first / job->grain;
    memcpy(job->out->index + job->before[piece], job->lists[piece],
           (size_t)job->out->start[last] * sizeof *job->out->index);
    for (int64_t v = first; v < last; v++)
        job->out->start[v + 1] += job->before[piece];
    return CS_OK;
}

static cs_status gather(gathering *job, int32_t vertices, cs_workers *workers, cs_error *err) {
    cs_pattern *out = job->out;
    job->grain = cs_grain(job->by_row->rows, 2 * cs_pattern_entries(job->by_row));
    const int64_t pieces = cs_ceil_div(vertices, job->grain);
    cs_status status;
    *out = (cs_pattern){.rows = vertices, .cols = vertices};
    CS_TRY(CS_NEW_ZEROED(job->lists, pieces, err));
    CS_TRY(CS_NEW(job->before, pieces, err));
    CS_TRY(CS_NEW(out->start, (int64_t)vertices + 1, err));
    out->start[0] = 0;
    CS_TRY(cs_for_ranges(workers, vertices, job->grain, gather_piece, job, err));
    CS_TRY(CS_NEW(out->index, cs_running_sum(job->before, pieces), err));
    CS_TRY(cs_for_ranges(workers, vertices, job->grain, join_piece, job, err));
done:
    for (int64_t piece = 0; job->lists && piece < pieces; piece++)
        cs_free(job->lists[piece]);
    cs_free(job->lists);
    cs_free(job->before);
    if (status != CS_OK)
        cs_pattern_free(out);
    return status;
}

typedef struct {
    const cs_pattern *a, *b;
    atomic_bool differ;
} comparison;

static cs_status compare_rows(void *arg, int64_t first, int64_t last, cs_error *err) {
    comparison *job = arg;
    const int64_t *start = job->a->start;
    if (memcmp(start + first, job->b->start + first, (size_t)(last - first + 1) * sizeof *start) != 0 ||
        memcmp(job->a->index + start[first], job->b->index + start[first],
               (size_t)(start[last] - start[first]) * sizeof *job->a->index) != 0)
        atomic_store(&job->differ, true);
    return CS_OK;
}

cs_status cs_adjacency_create(const cs_two_way *matrix, const int32_t *matched, const int32_t *diagonal,
                              cs_workers *workers, cs_pattern *out, cs_error *err) {
    const int32_t n = matrix->by_row.rows;
    gathering job = {list_both_ways, &matrix->by_row, &matrix->by_column, matched, diagonal, .out = out};
    if (!matched) {
        comparison sides = {job.by_row, job.by_column, false};
        const int64_t grain = 4 * cs_grain(n, cs_pattern_entries(job.by_row));
        CS_CHECK(cs_for_ranges(workers, n, grain, compare_rows, &sides, err));
        if (!atomic_load(&sides.differ))
            return CS_OK;
    }
    return gather(&job, n, workers, err);
}

cs_status cs_adjacency_contract(const cs_pattern *graph, const cs_groups *groups, cs_workers *workers,
                                cs_pattern *out, cs_error *err) {
    return gather(&(gathering){list_members, graph, .groups = groups, .out = out}, groups->count, workers,
                  err);
}
