/* Pairs follow Duff and Pralet (SIMAX 27(2), 2005), and twins Ashcraft (SIAM J. Sci. Comput. 16(6), 1995). */
#include "pattern/groups.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/ranges.h"

static bool has_entry(const cs_pattern *matrix, int32_t row, int32_t column) {
    for (int64_t k = matrix->start[row]; k < matrix->start[row + 1]; k++)
        if (matrix->index[k] == column)
            return true;
    return false;
}

/* The column that an odd cycle leaves single: one with a diagonal entry, if there is any. */
static int32_t odd_one_out(const cs_pattern *matrix, const int32_t *matched, int32_t first) {
    int32_t column = matched[first];
    while (column != first && !has_entry(matrix, column, column))
        column = matched[column];
    return column;
}

/* A column that has been seen has its leader's complement, until the outer loop reaches it. */
int32_t cs_lead_pairs(const cs_pattern *matrix, const int32_t *matched, int32_t *leader) {
    int32_t pairs = 0;
    for (int32_t first = 0; first < matrix->cols; first++) {
        if (leader[first] == first && matched[first] != first) {
            int32_t length = 1, column = first;
            for (int32_t other = matched[first]; other != first; other = matched[other])
                length++;
            if (length % 2) {
                const int32_t single = odd_one_out(matrix, matched, first);
                leader[single] = ~single;
                column = matched[single];
            }
            for (; length > 1; length -= 2, column = matched[matched[column]]) {
                const int32_t low = (int32_t)cs_min(column, matched[column]);
                const int32_t high = (int32_t)cs_max(column, matched[column]);
                const bool joined = has_entry(matrix, low, high) || has_entry(matrix, high, low);
                leader[low] = ~low;
                leader[high] = joined ? ~low : ~high;
                pairs += joined;
            }
        }
        if (leader[first] < 0)
            leader[first] = ~leader[first];
    }
    return pairs;
}

typedef struct {
    const cs_pattern *graph;
    int32_t *leader;
    uint32_t *hash; /* by vertex, of itself and its neighbours. Odd unless the vertex is in no group */
    atomic_int joined;
} twin_search;

static inline uint32_t scatter(int32_t vertex) {
    const uint32_t product = (uint32_t)vertex * 0x9E3779B1U;
    return product ^ product >> 15;
}

static cs_status hash_lists(void *arg, int64_t first, int64_t last, cs_error *err) {
    const twin_search *job = arg;
    const cs_pattern graph = *job->graph;
    for (int32_t v = (int32_t)first; v < last; v++) {
        uint32_t sum = scatter(v);
        for (int64_t k = graph.start[v]; k < graph.start[v + 1]; k++)
            sum += graph.index[k] == v ? 0 : scatter(graph.index[k]);
        job->hash[v] = job->leader[v] < 0 ? 0 : sum | 1;
    }
    return CS_OK;
}

/* Of two neighbours. */
static bool are_twins(const cs_pattern *graph, int32_t u, int32_t v) {
    const int32_t *a = graph->index + graph->start[u], *a_end = graph->index + graph->start[u + 1];
    const int32_t *b = graph->index + graph->start[v], *b_end = graph->index + graph->start[v + 1];
    for (;;)
        if (a < a_end && b < b_end && *a == *b)
            a++, b++;
        else if (a < a_end && (*a == u || *a == v))
            a++;
        else if (b < b_end && (*b == u || *b == v))
            b++;
        else
            return a == a_end && b == b_end;
}

static cs_status find_twins(void *arg, int64_t first, int64_t last, cs_error *err) {
    twin_search *job = arg;
    const cs_pattern graph = *job->graph;
    int joined = 0;
    for (int32_t v = (int32_t)first; v < last; v++) {
        const uint32_t hash = job->hash[v];
        for (int64_t k = graph.start[v]; hash && k < graph.start[v + 1] && graph.index[k] < v; k++) {
            if (job->hash[graph.index[k]] != hash)
                continue;
            /* One comparison is all that a vertex gets, which bounds the time. */
            if (are_twins(&graph, graph.index[k], v)) {
                job->leader[v] = graph.index[k];
                joined++;
            }
            break;
        }
    }
    atomic_fetch_add(&job->joined, joined);
    return CS_OK;
}

cs_status cs_lead_twins(const cs_pattern *graph, cs_workers *workers, int32_t *leader, int32_t *joined,
                        cs_error *err) {
    const int64_t grain = cs_grain(graph->rows, cs_pattern_entries(graph));
    twin_search job = {graph, leader, NULL, 0};
    cs_status status;
    CS_CHECK(CS_NEW(job.hash, graph->rows, err));
    CS_TRY(cs_for_ranges(workers, graph->rows, grain, hash_lists, &job, err));
    CS_TRY(cs_for_ranges(workers, graph->rows, grain, find_twins, &job, err));
    *joined = atomic_load(&job.joined);
done:
    cs_free(job.hash);
    return status;
}

cs_status cs_groups_create(const int32_t *leader, int32_t columns, bool alike, cs_groups *out,
                           cs_error *err) {
    *out = (cs_groups){.alike = alike};
    CS_CHECK(CS_NEW(out->group, columns, err));
    CS_CHECK(CS_NEW(out->members, columns, err));
    CS_CHECK(CS_NEW(out->start, columns, err));
    CS_CHECK(CS_NEW_ZEROED(out->weight, columns, err));
    for (int32_t column = 0; column < columns; column++) {
        const int32_t first = leader[column];
        out->group[column] = first < 0 ? -1 : first == column ? out->count++ : out->group[first];
        if (first >= 0)
            out->weight[out->group[column]]++;
    }
    for (int32_t group = 0, end = 0; group < out->count; group++)
        out->start[group] = end += out->weight[group];
    for (int32_t column = columns - 1; column >= 0; column--)
        if (out->group[column] >= 0)
            out->members[--out->start[out->group[column]]] = column;
    return CS_OK;
}

void cs_groups_free(cs_groups *groups) {
    cs_free(groups->group);
    cs_free(groups->start);
    cs_free(groups->weight);
    cs_free(groups->members);
}
