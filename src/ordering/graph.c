/* The graph of AᵀA, or a copy of a graph, on the columns that take part. */
#include "ordering/graph.h"

#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"

/* The bound on the edges counts two columns once for each row that they share. Above this many a vertex it is
 * usually many times too large, and the edges are counted before their memory is taken. */
#define TRUSTED_DEGREE 64

typedef struct {
    const cs_column_set *columns;
    cs_graph *graph;
    atomic_int_fast64_t used;
} graph_job;

/* Returns the degree. `list` has room for one entry more. */
static int32_t list_neighbours(const cs_column_set *columns, int32_t column, int32_t *list, int32_t *seen) {
    const cs_pattern by_row = *columns->structure.by_row, by_column = *columns->structure.by_column;
    int32_t found = 0, degree = 0;
    seen[column] = 1;
    for (int64_t i = by_column.start[column]; i < by_column.start[column + 1]; i++) {
        const int64_t first = by_row.start[by_column.index[i]], last = by_row.start[by_column.index[i] + 1];
        if (last - first > columns->longest_row)
            continue;
        for (int64_t k = first; k < last; k++) {
            const int32_t other = by_row.index[k];
            list[found] = other;
            found += 1 - seen[other];
            seen[other] = 1;
        }
    }
    seen[column] = 0;
    for (int32_t k = 0; k < found; k++) {
        seen[list[k]] = 0;
        list[degree] = columns->vertex[list[k]];
        degree += list[degree] >= 0;
    }
    return degree;
}

static int32_t copy_neighbours(const cs_column_set *columns, int32_t column, int32_t *list) {
    const cs_pattern graph = *columns->structure.by_column;
    int32_t degree = 0;
    for (int64_t k = graph.start[column], end = graph.start[column + 1]; k < end; k++) {
        list[degree] = columns->vertex[graph.index[k]];
        degree += (list[degree] >= 0) & (graph.index[k] != column);
    }
    return degree;
}

/* Gathers lists in a buffer and moves them to the graph, if it has room yet, whenever the buffer is full. */
static cs_status link_columns(void *arg, int64_t first, int64_t last, cs_hand *hand, cs_error *err) {
    graph_job *job = arg;
    const cs_graph *graph = job->graph;
    int32_t *buffer;
    CS_CHECK(CS_TAKE(buffer, CS_PIECE_ENTRIES + (int64_t)job->columns->structure.by_column->rows,
                     &hand->scratch, err));
    while (first < last) {
        int64_t filled = 0, v = first;
        for (; v < last && filled < CS_PIECE_ENTRIES; v++) {
            const int32_t column = job->columns->column[v];
            graph->degree[v] = job->columns->structure.by_row
                                   ? list_neighbours(job->columns, column, buffer + filled, hand->slots)
                                   : copy_neighbours(job->columns, column, buffer + filled);
            filled += graph->degree[v];
        }
        int64_t start = atomic_fetch_add(&job->used, filled);
        if (graph->adjacent)
            memcpy(graph->adjacent + start, buffer, (size_t)filled * sizeof *buffer);
        for (; first < v; start += graph->degree[first++])
            graph->start[first] = start;
        CS_CHECK(cs_workers_poll(hand->workers, err));
    }
    return CS_OK;
}

cs_status cs_column_graph(const cs_column_set *columns, cs_graph *graph, cs_hand *hand, cs_error *err) {
    graph_job job = {columns, graph, 0};
    const int64_t grain = cs_graph_grain(graph);
    if (columns->structure.by_row && graph->edges / TRUSTED_DEGREE > cs_max(graph->vertices, CS_MIB / 2)) {
        CS_CHECK(cs_crew_for(hand, graph->vertices, grain, link_columns, &job, err));
        graph->edges = atomic_exchange(&job.used, 0);
    }
    CS_CHECK(CS_NEW(graph->adjacent, graph->edges, err));
    CS_CHECK(cs_crew_for(hand, graph->vertices, grain, link_columns, &job, err));
    graph->edges = atomic_load(&job.used);
    graph->total_weight = graph->vertices;
    return CS_OK;
}
