/* Breadth-first renumbering. */
#include "ordering/locality.h"

#include <stdlib.h>
#include <string.h>

/* A smaller graph fits in the cache however it is numbered. */
#define SCATTERED_VERTICES 8192
#define SAMPLES 512
/* An edge is long if it spans more than this share of the vertices, as 88% do under a random numbering. */
#define LONG_EDGE_SHARE 16
/* How far along the queue the lists are fetched ahead of use. */
#define LOOK_AHEAD 8

bool cs_graph_is_scattered(const cs_graph *graph) {
    if (graph->vertices < SCATTERED_VERTICES)
        return false;
    int64_t edges = 0, long_edges = 0;
    for (int64_t sample = 0; sample < SAMPLES; sample++) {
        const int32_t v = (int32_t)(sample * graph->vertices / SAMPLES);
        for (int32_t k = 0; k < graph->degree[v]; k++)
            long_edges += abs(cs_neighbours(graph, v)[k] - v) > graph->vertices / LONG_EDGE_SHARE;
        edges += graph->degree[v];
    }
    return 2 * long_edges > edges;
}

typedef struct {
    const cs_graph *from, *to;
    int32_t *queue, *renamed;
} renumbering;

/* Also gives each vertex its place among the edges. */
static cs_status search(const renumbering *job, cs_hand *hand, cs_error *err) {
    const cs_graph from = *job->from;
    int32_t *queue = job->queue, end = 0, unreached = 0;
    uint8_t *seen;
    CS_CHECK(CS_TAKE(seen, from.vertices, &hand->scratch, err));
    memset(seen, 0, (size_t)from.vertices);
    for (int64_t next = 0, start = 0; next < from.vertices; next++) {
        if (next % CS_PIECE_ENTRIES == 0)
            CS_CHECK(cs_workers_poll(hand->workers, err));
        if (next == end) {
            while (seen[unreached])
                unreached++;
            seen[unreached] = 1;
            queue[end++] = unreached;
        }
        if (next + LOOK_AHEAD + LOOK_AHEAD < end) {
            __builtin_prefetch(&from.start[queue[next + LOOK_AHEAD + LOOK_AHEAD]]);
            __builtin_prefetch(&from.degree[queue[next + LOOK_AHEAD + LOOK_AHEAD]]);
            __builtin_prefetch(cs_neighbours(&from, queue[next + LOOK_AHEAD]));
            __builtin_prefetch(cs_neighbours(&from, queue[next + LOOK_AHEAD]) +
                               from.degree[queue[next + LOOK_AHEAD]]);
        }
        const int32_t *list = cs_neighbours(&from, queue[next]), degree = from.degree[queue[next]];
        for (int32_t k = 0; k < degree && end < from.vertices; k++) {
            queue[end] = list[k];
            end += 1 - seen[list[k]];
            seen[list[k]] = 1;
        }
        job->to->start[next] = start;
        job->to->degree[next] = degree;
        start += degree;
    }
    return CS_OK;
}

static cs_status invert(void *arg, int64_t first, int64_t last, cs_hand *hand, cs_error *err) {
    (void)hand;
    (void)err;
    const renumbering *job = arg;
    for (int64_t v = first; v < last; v++)
        job->renamed[job->queue[v]] = (int32_t)v;
    return CS_OK;
}

static cs_status rename_edges(void *arg, int64_t first, int64_t last, cs_hand *hand, cs_error *err) {
    (void)hand;
    (void)err;
    const renumbering *job = arg;
    for (int64_t v = first; v < last; v++) {
        const int32_t *list = cs_neighbours(job->from, job->queue[v]);
        int32_t *copy = job->to->adjacent + job->to->start[v];
        for (int32_t k = 0, degree = job->to->degree[v]; k < degree; k++)
            copy[k] = job->renamed[list[k]];
    }
    return CS_OK;
}

cs_status cs_graph_renumber(const cs_graph *from, const cs_graph *to, int32_t *original, cs_hand *hand,
                            cs_error *err) {
    const cs_scratch_mark mark = hand->scratch.top;
    renumbering job = {from, to, original, NULL};
    CS_CHECK(CS_TAKE(job.renamed, from->vertices, &hand->scratch, err));
    CS_CHECK(search(&job, hand, err));
    CS_CHECK(cs_crew_for(hand, from->vertices, CS_PIECE_ENTRIES, invert, &job, err));
    CS_CHECK(cs_crew_for(hand, from->vertices, cs_graph_grain(from), rename_edges, &job, err));
    cs_scratch_rewind(&hand->scratch, mark);
    return CS_OK;
}
