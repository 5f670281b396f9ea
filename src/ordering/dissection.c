/* Nested dissection (George, SIAM J. Numer. Anal. 10(2), 1973): a separator goes last,
 * and each side is ordered in the same way, down to leaves that go by minimum degree. A separator comes
 * from a multilevel search or, in a lattice, from level structures.
 *
 * A region is a range of the final order and a range of edges. It keeps its graph in those ranges of one of
 * two stores, and writes the graphs of its sides to the same ranges of the other. So regions share nothing,
 * and need no memory of their own. */
#include "ordering/dissection.h"

#include <string.h>

#include "base/alloc.h"
#include "ordering/density.h"
#include "ordering/leaf.h"
#include "ordering/levels.h"
#include "ordering/locality.h"
#include "ordering/minimum_degree.h"
#include "ordering/separator.h"

/* On meshes, leaves of 64 give 0.5% less fill than leaves of 128; leaves of 256 give 1% more, sooner. */
#define LEAF_VERTICES 160
/* A graph has fewer edges than AᵀA, and its leaves are cheaper. */
#define GRAPH_LEAF_VERTICES 320
/* A region gets this many attempts at a separator for the whole graph, in proportion to its size: the large
 * separators decide the work of the factorization, and are found while most threads are idle. */
#define ATTEMPTS_A_LEVEL 16
/* A graph with fewer edges gets fewer attempts, which would be up to half of its time. */
#define FULL_EFFORT_EDGES 400000
/* A cut with a side below this share of the region gains nothing, and the region becomes a leaf. */
#define LEAST_SIDE_SHARE 32
/* Below this size a region takes under a millisecond, and stays with the thread that made it. */
#define JOB_EDGES 8192
/* Levels are trusted if their cut costs at most this many times the multilevel one. */
#define LEVELS_TOLERANCE 1.05
/* They are tried on no smaller region than the first. One that trusts them needs no graph from the second
 * down. */
#define SURVEY_VERTICES 640
#define BARE_VERTICES 4096

typedef struct {
    cs_graph graph;
    int32_t *column; /* by vertex */
} store;

typedef struct {
    cs_column_set columns;
    store stores[2];
    uint8_t *row_taken;
    int32_t *order;
    int32_t leaf_vertices;
    int32_t *levels; /* room for those of all corners, for a graph */
} dissection;

typedef struct {
    const dissection *whole;
    int store;
    int32_t first, vertices;
    int64_t first_edge, edges;
    cs_levels levels; /* with no corners unless they are trusted */
    bool may_survey;  /* they have not lost a comparison above it */
} region;

static store view_of(const region *r) {
    const store *in = &r->whole->stores[r->store];
    const cs_graph graph = {.vertices = r->vertices,
                            .total_weight = r->vertices,
                            .edges = r->edges,
                            .start = in->graph.start + r->first,
                            .degree = in->graph.degree + r->first,
                            .adjacent = in->graph.adjacent};
    return (store){graph, in->column + r->first};
}

static cs_status order_leaf(const region *r, cs_hand *hand, cs_error *err) {
    const dissection *whole = r->whole;
    return cs_order_leaf(&whole->columns, view_of(r).column, r->vertices, whole->row_taken,
                         whole->order + r->first, hand, err);
}

typedef struct {
    int64_t vertices[CS_PARTS], edges[CS_PARTS];
} tally;

typedef struct {
    store from, sides[2];
    const uint8_t *part;
    int32_t *separator; /* its place in the order */
    int32_t *renamed;   /* by vertex: its number in its side, or -1 */
    tally *before;      /* by piece */
    int64_t grain, first_edge[2];
    int32_t bare; /* sides up to this size need no edges */
} split_job;

static cs_status tally_parts(void *arg, int64_t first, int64_t last, cs_hand *hand, cs_error *err) {
    (void)hand;
    (void)err;
    const split_job *job = arg;
    tally sum = {{0}, {0}};
    for (int64_t v = first; v < last; v++)
        for (int side = CS_LEFT; side <= CS_RIGHT; side++) {
            sum.vertices[side] += job->part[v] == side;
            sum.edges[side] += job->part[v] == side ? job->from.graph.degree[v] : 0;
        }
    sum.vertices[CS_SEPARATOR] = last - first - sum.vertices[CS_LEFT] - sum.vertices[CS_RIGHT];
    job->before[first / job->grain] = sum;
    return CS_OK;
}

static cs_status rename_vertices(void *arg, int64_t first, int64_t last, cs_hand *hand, cs_error *err) {
    (void)hand;
    (void)err;
    const split_job *job = arg;
    tally next = job->before[first / job->grain];
    int32_t *columns[CS_PARTS] = {job->sides[CS_LEFT].column, job->sides[CS_RIGHT].column, job->separator};
    for (int64_t v = first; v < last; v++) {
        const int part = job->part[v];
        const int32_t number = (int32_t)next.vertices[part]++;
        columns[part][number] = job->from.column[v];
        job->renamed[v] = part == CS_SEPARATOR ? -1 : number;
    }
    return CS_OK;
}

static cs_status copy_edges(void *arg, int64_t first, int64_t last, cs_hand *hand, cs_error *err) {
    (void)hand;
    (void)err;
    const split_job *job = arg;
    const int32_t *renamed = job->renamed;
    tally next = job->before[first / job->grain];
    for (int64_t v = first; v < last; v++) {
        const int side = job->part[v];
        if (side == CS_SEPARATOR || job->sides[side].graph.vertices <= job->bare)
            continue;
        const cs_graph *to = &job->sides[side].graph;
        const int64_t start = job->first_edge[side] + next.edges[side];
        const int32_t *list = cs_neighbours(&job->from.graph, (int32_t)v);
        int32_t *copy = to->adjacent + start, kept = 0;
        for (int32_t k = 0, degree = job->from.graph.degree[v]; k < degree; k++) {
            const int32_t other = renamed[list[k]];
            copy[kept] = other;
            kept += other >= 0;
        }
        to->start[renamed[v]] = start;
        to->degree[renamed[v]] = kept;
        next.edges[side] += kept;
    }
    return CS_OK;
}

/* Orders the separator, and makes regions of the sides. */
static cs_status split(const region *r, const cs_cut *cut, region sides[2], cs_hand *hand, cs_error *err) {
    split_job job = {.from = view_of(r),
                     .part = cut->part,
                     .bare = r->levels.corners ? BARE_VERTICES : r->whole->leaf_vertices};
    job.grain = 2 * cs_graph_grain(&job.from.graph);
    job.separator = r->whole->order + r->first + r->vertices - cut->length;
    const int64_t pieces = cs_ceil_div(r->vertices, job.grain);
    CS_CHECK(CS_TAKE(job.renamed, r->vertices, &hand->scratch, err));
    CS_CHECK(CS_TAKE(job.before, pieces, &hand->scratch, err));
    CS_CHECK(cs_crew_for(hand, r->vertices, job.grain, tally_parts, &job, err));
    tally sum = {{0}, {0}};
    for (int64_t i = 0; i < pieces; i++) {
        const tally own = job.before[i];
        job.before[i] = sum;
        for (int part = 0; part < CS_PARTS; part++) {
            sum.vertices[part] += own.vertices[part];
            sum.edges[part] += own.edges[part];
        }
    }
    for (int side = CS_LEFT; side <= CS_RIGHT; side++) {
        job.first_edge[side] = r->first_edge + side * sum.edges[CS_LEFT];
        sides[side] = (region){.whole = r->whole,
                               .store = 1 - r->store,
                               .first = r->first + side * (int32_t)sum.vertices[CS_LEFT],
                               .vertices = (int32_t)sum.vertices[side],
                               .first_edge = job.first_edge[side],
                               .edges = sum.edges[side],
                               .levels = cs_levels_below(&r->levels, cut),
                               .may_survey = r->may_survey};
        job.sides[side] = view_of(&sides[side]);
    }
    CS_CHECK(cs_crew_for(hand, r->vertices, job.grain, rename_vertices, &job, err));
    return cs_crew_for(hand, r->vertices, job.grain, copy_edges, &job, err);
}

static int attempts_for(const region *r) {
    const cs_graph *all = &r->whole->stores[0].graph;
    int64_t share = (int64_t)r->vertices * ATTEMPTS_A_LEVEL / all->vertices;
    if (!r->whole->columns.structure.by_row)
        share = share * cs_min(all->edges, FULL_EFFORT_EDGES) / FULL_EFFORT_EDGES;
    return (int)cs_clamp(share, 1, CS_MOST_ATTEMPTS);
}

typedef struct {
    region *region;
    cs_cut cuts[2]; /* multilevel, and by levels */
} rivalry;

static cs_status find_cut(void *arg, int64_t by_levels, int64_t last, cs_hand *hand, cs_error *err) {
    rivalry *job = arg;
    region *r = job->region;
    const int32_t *weight = r->whole->columns.structure.weight;
    store own = view_of(r);
    cs_cut cut = job->cuts[by_levels];
    if (by_levels) {
        for (int corner = 0; corner < CS_MOST_CORNERS; corner++)
            r->levels.by_column[corner] =
                r->whole->levels + corner * (int64_t)r->whole->columns.structure.by_column->rows;
        r->levels.weight = weight;
        CS_CHECK(cs_levels_survey(&own.graph, own.column, &r->levels, &cut, hand, err));
    } else {
        if (weight) {
            CS_CHECK(CS_TAKE(own.graph.weight, r->vertices, &hand->scratch, err));
            for (int32_t v = 0; v < r->vertices; v++)
                own.graph.total_weight += (own.graph.weight[v] = weight[own.column[v]]) - 1;
        }
        CS_CHECK(cs_find_separator(&own.graph, attempts_for(r), &cut, hand, err));
    }
    job->cuts[by_levels] = cut;
    return CS_OK;
}

/* Levels must once stand comparison with a multilevel search, and again when their cut is not credible. */
static cs_status choose_cut(region *r, cs_cut *cut, cs_hand *hand, cs_error *err) {
    CS_CHECK(cs_cut_take(cut, r->vertices, &hand->scratch, err));
    if (r->levels.corners) {
        CS_CHECK(cs_levels_cut(&r->levels, view_of(r).column, r->vertices, cut, hand, err));
        if (cs_levels_credit(&r->levels, cut, r->vertices))
            return CS_OK;
    }
    rivalry job = {r, {*cut}};
    const bool surveys = r->may_survey && r->vertices >= SURVEY_VERTICES;
    if (surveys)
        CS_CHECK(CS_TAKE(job.cuts[1].part, r->vertices, &hand->scratch, err));
    CS_CHECK(cs_crew_for(hand, 1 + surveys, 1, find_cut, &job, err));
    const double searched = cs_cut_cost(job.cuts[0].weight), level = cs_cut_cost(job.cuts[1].weight);
    *cut = job.cuts[surveys && level <= searched];
    /* A region in pieces says nothing about the cuts within them. */
    if (!surveys || level > LEVELS_TOLERANCE * searched || cut->length == 0) {
        r->levels.corners = 0;
        r->may_survey &= cut->length == 0;
    }
    return CS_OK;
}

/* Leaves `sides` empty if it orders the whole region. */
static cs_status bisect(region *r, region sides[2], cs_hand *hand, cs_error *err) {
    if (r->levels.corners && r->vertices <= BARE_VERTICES) {
        int32_t *order = r->whole->order + r->first;
        memcpy(order, view_of(r).column, (size_t)r->vertices * sizeof *order);
        return cs_order_by_levels(&r->whole->columns, &r->levels, order, r->vertices, hand, err);
    }
    if (r->vertices <= r->whole->leaf_vertices || r->edges == 0)
        return order_leaf(r, hand, err);
    cs_cut cut;
    CS_CHECK(choose_cut(r, &cut, hand, err));
    const int32_t weight = cut.weight[CS_LEFT] + cut.weight[CS_RIGHT] + cut.weight[CS_SEPARATOR];
    if (cs_min(cut.weight[CS_LEFT], cut.weight[CS_RIGHT]) <= weight / LEAST_SIDE_SHARE)
        return order_leaf(r, hand, err);
    return split(r, &cut, sides, hand, err);
}

static cs_status dissect(void *arg, cs_hand *hand, cs_error *err) {
    const cs_scratch_mark mark = hand->scratch.top;
    region sides[2] = {{0}, {0}};
    CS_CHECK(cs_workers_poll(hand->workers, err));
    CS_CHECK(bisect(arg, sides, hand, err));
    cs_scratch_rewind(&hand->scratch, mark);
    if (sides[CS_LEFT].vertices == 0)
        return CS_OK;
    const int larger = sides[CS_RIGHT].edges > sides[CS_LEFT].edges;
    region *other = &sides[1 - larger];
    if (other->edges + other->vertices >= JOB_EDGES)
        CS_CHECK(cs_crew_spawn(hand, dissect, other, sizeof *other, other->edges, err));
    else
        CS_CHECK(dissect(other, hand, err));
    return dissect(&sides[larger], hand, err);
}

static cs_status begin(void *arg, cs_hand *hand, cs_error *err) {
    dissection *whole = arg;
    cs_graph *graph = &whole->stores[0].graph;
    CS_CHECK(cs_column_graph(&whole->columns, graph, hand, err));
    CS_CHECK(CS_NEW(whole->stores[1].graph.adjacent, graph->edges, err));
    region all = {
        .whole = whole, .vertices = graph->vertices, .edges = graph->edges, .may_survey = whole->levels};
    if (cs_graph_is_scattered(graph)) {
        const store *local = &whole->stores[all.store = 1];
        CS_CHECK(cs_graph_renumber(graph, &local->graph, local->column, hand, err));
        for (int32_t v = 0; v < all.vertices; v++)
            local->column[v] = whole->stores[0].column[local->column[v]];
    }
    return dissect(&all, hand, err);
}

/* Marks the columns of dense rows with -1, and bounds the edges that the other rows make. */
static int64_t mark_dense_rows(cs_column_set *columns) {
    const cs_pattern *by_row = columns->structure.by_row;
    cs_census census = {0};
    int64_t edges = 0;
    for (int32_t row = 0; row < by_row->rows; row++)
        cs_census_add(&census, cs_pattern_length(by_row, row));
    columns->longest_row = cs_census_limit(&census, by_row->cols);
    for (int32_t row = 0; row < by_row->rows; row++) {
        const int64_t length = cs_pattern_length(by_row, row);
        if (length <= columns->longest_row) {
            edges += length * (length - 1);
            continue;
        }
        for (int64_t k = by_row->start[row]; k < by_row->start[row + 1]; k++)
            columns->vertex[by_row->index[k]] = -1;
    }
    return edges;
}

/* Sets aside, at the end of the order, the dense columns and the columns of dense rows: no separator could do
 * without them. Bounds the edges among the rest. */
static void choose_columns(dissection *whole) {
    cs_column_set *columns = &whole->columns;
    const cs_pattern *by_column = columns->structure.by_column;
    const int32_t cols = by_column->rows;
    const int64_t entries = cs_pattern_entries(by_column);
    const int64_t dense = cs_max(cs_dense_length(cols), cs_unusual_length(entries, cols));
    cs_graph *graph = &whole->stores[0].graph;
    memset(columns->vertex, 0, (size_t)cols * sizeof *columns->vertex);
    graph->edges = columns->structure.by_row ? mark_dense_rows(columns) : entries;
    for (int32_t column = 0, end = cols; column < cols; column++) {
        if (columns->vertex[column] < 0 || cs_pattern_length(by_column, column) > dense) {
            columns->vertex[column] = -1;
            whole->order[--end] = column;
        } else {
            columns->column[graph->vertices] = column;
            columns->vertex[column] = graph->vertices++;
        }
    }
}

cs_status cs_nested_dissection(cs_structure structure, int32_t *order, cs_workers *workers, cs_error *err) {
    const int32_t cols = structure.by_column->rows;
    dissection whole = {.columns.structure = structure, .order = order};
    whole.leaf_vertices = structure.by_row ? LEAF_VERTICES : GRAPH_LEAF_VERTICES;
    cs_status status;

    for (int i = 0; i < 2; i++) {
        CS_TRY(CS_NEW(whole.stores[i].graph.start, cols, err));
        CS_TRY(CS_NEW(whole.stores[i].graph.degree, cols, err));
        CS_TRY(CS_NEW(whole.stores[i].column, cols, err));
    }
    CS_TRY(CS_NEW_ZEROED(whole.row_taken, structure.by_row ? structure.by_row->rows : 0, err));
    if (!structure.by_row && cols < INT32_MAX / 8)
        CS_TRY(CS_NEW(whole.levels, CS_MOST_CORNERS * (int64_t)cols, err));
    whole.columns.column = whole.stores[0].column;
    whole.columns.vertex = whole.stores[1].column;
    choose_columns(&whole);
    if (whole.stores[0].graph.vertices < cols / 2) {
        CS_TRY(cs_minimum_degree_all(structure, order, workers, err));
        goto done;
    }
    const int64_t threads =
        cs_clamp(whole.stores[0].graph.edges / (2 * JOB_EDGES), 1, cs_workers_count(workers));
    CS_TRY(cs_crew_run(workers, (int)threads, (int64_t)cols + 1, begin, &whole, err));
done:
    for (int i = 0; i < 2; i++) {
        cs_free(whole.stores[i].graph.start);
        cs_free(whole.stores[i].graph.degree);
        cs_free(whole.stores[i].graph.adjacent);
        cs_free(whole.stores[i].column);
    }
    cs_free(whole.row_taken);
    cs_free(whole.levels);
    return status;
}
