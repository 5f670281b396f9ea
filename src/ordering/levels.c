#include "ordering/levels.h"

#include <math.h>
#include <string.h>

/* A corner is where the outward paths from at least this share of the vertices end. */
#define LEAST_BASIN_SHARE 4096
/* Vertices at which two corners' levels are compared. */
#define SAMPLES 64
/* Each side has more than this share. In a cube, less costs up to 8% more arithmetic and a longer path. */
#define LEAST_SIDE_TENTHS 3
/* A credible cut is at most this many times longer than those above it, and than its region's size suggests.
 */
#define MOST_GROWTH 1.25F
#define MOST_EXCESS 1.5F

enum { UNSEEN = INT32_MAX };

/* Breadth first. Each further component starts after an empty level. */
static cs_status search(const cs_graph *from, int32_t start, int32_t *level, int32_t *queue,
                        cs_workers *workers, cs_error *err) {
    const cs_graph graph = *from;
    for (int32_t v = 0; v < graph.vertices; v++)
        level[v] = UNSEEN;
    level[queue[0] = start] = 0;
    for (int32_t next = 0, end = 1, unreached = 0; next < graph.vertices; next++) {
        if (next % CS_PIECE_ENTRIES == CS_PIECE_ENTRIES - 1)
            CS_CHECK(cs_workers_poll(workers, err));
        if (next == end) {
            while (level[unreached] != UNSEEN)
                unreached++;
            level[queue[end++] = unreached] = (level[queue[next - 1]] + 5) & ~1;
        }
        if (next + 16 < end) {
            __builtin_prefetch(&graph.start[queue[next + 16]]);
            __builtin_prefetch(&graph.degree[queue[next + 16]]);
            __builtin_prefetch(cs_neighbours(&graph, queue[next + 8]));
        }
        const int32_t v = queue[next], own = level[v], *list = cs_neighbours(&graph, v);
        bool leads_on = false;
        for (int32_t k = 0, degree = graph.degree[v]; k < degree; k++) {
            const int32_t other = list[k];
            leads_on |= level[other] > own;
            if (level[other] == UNSEEN)
                level[queue[end++] = other] = own + 2;
        }
        level[v] -= !leads_on;
    }
    return CS_OK;
}

/* Of a few vertices, the one with the most neighbours, which is unlikely to lie on a boundary. */
static int32_t inner_vertex(const cs_graph *graph) {
    int32_t best = 0;
    for (uint32_t k = 1; k <= 8; k++) {
        const int32_t v = (int32_t)((uint64_t)(k * 0x9E3779B1U) * (uint64_t)graph->vertices >> 32);
        best = k == 1 || graph->degree[v] > graph->degree[best] ? v : best;
    }
    return best;
}

typedef struct {
    const cs_graph *graph;
    const int32_t *column;
    cs_levels *levels;
    int32_t corner[CS_MOST_CORNERS];
} survey;

/* Seen from inside, each vertex lies in the basin of the farthest vertex that an outward path from it
 * reaches. The corners are those with the largest basins. */
static cs_status find_corners(survey *job, cs_hand *hand, cs_error *err) {
    const cs_graph graph = *job->graph;
    int32_t *level, *queue, *peak, *basin = hand->slots, sizes[CS_MOST_CORNERS + 1],
                                   found[CS_MOST_CORNERS + 1];
    int count = 0;
    CS_CHECK(CS_TAKE(level, graph.vertices, &hand->scratch, err));
    CS_CHECK(CS_TAKE(queue, graph.vertices, &hand->scratch, err));
    CS_CHECK(CS_TAKE(peak, graph.vertices, &hand->scratch, err));
    CS_CHECK(search(&graph, inner_vertex(&graph), level, queue, hand->workers, err));
    for (int32_t k = graph.vertices - 1; k >= 0; k--) {
        const int32_t v = queue[k], *list = cs_neighbours(&graph, v), own = (level[v] + 1) & ~1;
        int32_t latest = k; /* in the queue */
        for (int32_t i = 0, degree = graph.degree[v]; i < degree; i++)
            if (level[list[i]] > own)
                latest = (int32_t)cs_max(latest, peak[list[i]]);
        basin[peak[v] = latest]++;
    }
    for (int32_t k = graph.vertices - 1; k >= 0; k--) {
        if (basin[k] == 0)
            continue;
        int place = count;
        for (; place > 0 && sizes[place - 1] < basin[k]; place--) {
            sizes[place] = sizes[place - 1];
            found[place] = found[place - 1];
        }
        sizes[place] = basin[k];
        found[place] = queue[k];
        count += count < CS_MOST_CORNERS;
        basin[k] = 0;
    }
    while (count > 1 && sizes[count - 1] < graph.vertices / LEAST_BASIN_SHARE)
        count--;
    memcpy(job->corner, found, (size_t)count * sizeof *found);
    job->levels->corners = count;
    return CS_OK;
}

static cs_status measure_corner(void *arg, int64_t corner, int64_t last, cs_hand *hand, cs_error *err) {
    const survey *job = arg;
    const int32_t vertices = job->graph->vertices;
    int32_t *level, *queue, *out = job->levels->by_column[corner];
    CS_CHECK(CS_TAKE(level, vertices, &hand->scratch, err));
    CS_CHECK(CS_TAKE(queue, vertices, &hand->scratch, err));
    CS_CHECK(search(job->graph, job->corner[corner], level, queue, hand->workers, err));
    for (int32_t v = 0; v < vertices; v++)
        out[job->column[v]] = level[v];
    return CS_OK;
}

/* Opposite corners of a box have the same levels, backwards. */
static bool are_opposite(const survey *job, const int32_t *a, const int32_t *b) {
    int64_t least = INT64_MAX, most = 0;
    for (uint32_t k = 0; k < SAMPLES; k++) {
        const int32_t column =
            job->column[(uint64_t)(k * 0x9E3779B1U) * (uint64_t)job->graph->vertices >> 32];
        least = cs_min(least, (int64_t)a[column] + b[column]);
        most = cs_max(most, (int64_t)a[column] + b[column]);
    }
    return most - least <= 2;
}

cs_status cs_levels_survey(const cs_graph *graph, const int32_t *column, cs_levels *levels, cs_cut *cut,
                           cs_hand *hand, cs_error *err) {
    const cs_scratch_mark mark = hand->scratch.top;
    survey job = {graph, column, .levels = levels};
    CS_CHECK(find_corners(&job, hand, err));
    cs_scratch_rewind(&hand->scratch, mark);
    CS_CHECK(cs_crew_for(hand, levels->corners, 1, measure_corner, &job, err));
    int kept = 0;
    for (int corner = 0; corner < levels->corners; corner++) {
        int other = 0;
        while (other < kept && !are_opposite(&job, levels->by_column[other], levels->by_column[corner]))
            other++;
        if (other == kept)
            levels->by_column[kept++] = levels->by_column[corner];
    }
    levels->corners = kept;
    CS_CHECK(cs_levels_cut(levels, column, graph->vertices, cut, hand, err));
    levels->exponent = (float)fmax(log(cut->length + 1.0) / log(graph->vertices), 0.5);
    return CS_OK;
}

typedef struct {
    double cost;
    int32_t level, weight[CS_PARTS];
} level_cut;

typedef struct {
    const cs_levels *levels;
    const int32_t *column;
    int32_t count, total; /* of the columns, and of their weights */
    level_cut best[CS_MOST_CORNERS];
} contest;

static cs_status weigh_levels(void *arg, int64_t first, int64_t last, cs_hand *hand, cs_error *err) {
    contest *job = arg;
    const int32_t count = job->count, *column = job->column, *heavy = job->levels->weight;
    const int32_t total = job->total;
    for (int64_t corner = first; corner < last; corner++) {
        const int32_t *level = job->levels->by_column[corner];
        int32_t low = INT32_MAX, high = 0, *sizes, before = 0;
        for (int32_t v = 0; v < count; v++) {
            low = level[column[v]] < low ? level[column[v]] : low;
            high = level[column[v]] > high ? level[column[v]] : high;
        }
        low &= ~1;
        level_cut best = {INFINITY, INT32_MAX, {[CS_LEFT] = total}};
        /* Only columns in pieces far apart span more levels than this. */
        const int64_t span = high - low < 8 * (int64_t)count ? high - low + 2 : 0;
        CS_CHECK(CS_TAKE(sizes, span, &hand->scratch, err));
        memset(sizes, 0, (size_t)span * sizeof *sizes);
        for (int32_t v = 0; span && v < count; v++)
            sizes[level[column[v]] - low] += heavy ? heavy[column[v]] : 1;
        for (int32_t at = 0; at + 1 < span; before += sizes[at] + sizes[at + 1], at += 2) {
            const int32_t weight[CS_PARTS] = {before, total - before - sizes[at], sizes[at]};
            if (cs_min(weight[CS_LEFT], weight[CS_RIGHT]) <= LEAST_SIDE_TENTHS * (int64_t)total / 10)
                continue;
            const double cost = cs_cut_cost(weight);
            if (cost < best.cost)
                best = (level_cut){cost, low + at, {weight[0], weight[1], weight[2]}};
        }
        job->best[corner] = best;
    }
    return CS_OK;
}

cs_status cs_levels_cut(const cs_levels *levels, const int32_t *column, int32_t count, cs_cut *cut,
                        cs_hand *hand, cs_error *err) {
    contest job = {levels, column, .count = count, .total = levels->weight ? 0 : count};
    for (int32_t v = 0; levels->weight && v < count; v++)
        job.total += levels->weight[column[v]];
    CS_CHECK(cs_crew_for(hand, levels->corners, count > CS_PIECE_ENTRIES ? 1 : CS_MOST_CORNERS, weigh_levels,
                         &job, err));
    int winner = 0;
    for (int corner = 1; corner < levels->corners; corner++)
        winner = job.best[corner].cost < job.best[winner].cost ? corner : winner;
    const int32_t *level = levels->by_column[winner], middle = job.best[winner].level;
    uint8_t *part = cut->part;
    int32_t length = 0;
    for (int32_t v = 0; v < count; v++) {
        const int32_t own = level[column[v]];
        part[v] = (uint8_t)((own > middle) * CS_RIGHT + (own == middle) * CS_SEPARATOR);
        length += own == middle;
    }
    memcpy(cut->weight, job.best[winner].weight, sizeof cut->weight);
    cut->length = length;
    return CS_OK;
}

bool cs_levels_credit(const cs_levels *levels, const cs_cut *cut, int32_t count) {
    const float above = (float)cs_max(levels->above[0], levels->above[1]);
    return cut->weight[CS_RIGHT] > 0 &&
           (float)cut->length <=
               2 + fminf(MOST_GROWTH * above, MOST_EXCESS * powf((float)count, levels->exponent));
}
