/* Approximate minimum degree on the columns, after Davis, Gilbert, Larimore and Ng (ACM TOMS 30(3), 2004) and
 * Amestoy, Davis and Duff (SIAM J. Matrix Anal. Appl. 17(4), 1996).
 *
 * The graph of AᵀA is a union of cliques, one for each row of A. Eliminating a column replaces the cliques
 * that hold it by their union, so the lists never outgrow A. Columns that come to lie in the same cliques
 * merge into one node, whose weight is their number.
 *
 * A graph starts with no cliques. A node lists its neighbours instead, until a clique holds both. */
#include "ordering/minimum_degree.h"

#include <stdlib.h>
#include <string.h>

#include "ordering/density.h"

/* List entries visited between two polls: about a millisecond. */
#define POLL_WORK 262144
/* Steps over more nodes than this share an allowance of visits, in proportion to the matrix but about 0.2 s
 * in any case. Meshes, circuits and linear programs stay within it. */
#define LONG_STEP 1024
#define LONG_WORK_AN_ENTRY 32
#define LONG_WORK_FLOOR 20000000

enum { NONE = -1 };

typedef struct {
    int64_t start; /* of its cliques, in `memberships` */
    int32_t length;
    int32_t direct; /* the neighbours that it lists, just before its cliques */
    int32_t weight; /* 0 once merged, eliminated or set aside; negated while in the newest clique */
    int32_t degree; /* a bound on the weight of its neighbours */
    int32_t key;    /* its list in `queue`, or in `twins` while in the newest clique */
    int32_t next, previous;
} node;

typedef struct {
    int64_t start; /* of its nodes, in `members` */
    int32_t length;
    int32_t weight;  /* of its nodes; 0 once absorbed */
    int32_t outside; /* the part of that weight that is not in clique `seen_by` */
    int32_t seen_by;
} clique;

typedef struct {
    int32_t columns, count;
    node *nodes;
    clique *cliques;
    int32_t *memberships, *members;
    int64_t members_used, members_room;
    int32_t cliques_made;
    int32_t *ring;     /* by column: the next in the circle of those that merged with it */
    int32_t *queue;    /* by key: a doubly linked list of nodes */
    int32_t lowest;    /* no list below this key holds a node */
    int32_t *twins;    /* by hash: a list of the nodes of the newest clique */
    int32_t remaining; /* the weight of all nodes */
    int32_t *order;
    int32_t ordered, wanted;
    cs_workers *workers;
    int64_t work, next_poll; /* in list entries visited */
} quotient_graph;

static inline cs_status poll_if_due(quotient_graph *g, cs_error *err) {
    if (g->work < g->next_poll)
        return CS_OK;
    g->next_poll = g->work + POLL_WORK;
    return cs_workers_poll(g->workers, err);
}

static inline void enqueue(quotient_graph *g, int32_t v, int32_t key) {
    node *self = &g->nodes[v];
    self->key = key;
    self->previous = NONE;
    self->next = g->queue[key];
    if (self->next != NONE)
        g->nodes[self->next].previous = v;
    g->queue[key] = v;
    if (key < g->lowest)
        g->lowest = key;
}

static inline void dequeue(quotient_graph *g, const node *self) {
    if (self->next != NONE)
        g->nodes[self->next].previous = self->previous;
    if (self->previous != NONE)
        g->nodes[self->previous].next = self->next;
    else
        g->queue[self->key] = self->next;
}

static int32_t dequeue_lowest(quotient_graph *g) {
    while (g->queue[g->lowest] == NONE)
        g->lowest++;
    const int32_t v = g->queue[g->lowest];
    dequeue(g, &g->nodes[v]);
    return v;
}

/* Appends the columns of a node to the order. */
static void retire(quotient_graph *g, int32_t v) {
    int32_t column = v;
    do {
        g->order[g->ordered++] = column;
        column = g->ring[column];
    } while (column != v);
    g->remaining -= abs(g->nodes[v].weight);
    g->nodes[v].weight = 0;
}

/* Gives each column its room, and sets the dense ones aside at the end of the order: a step would have to
 * read their long lists, and they would come late in any case. */
static cs_status place_nodes(quotient_graph *g, cs_structure structure, cs_error *err) {
    const cs_pattern *by_row = structure.by_row;
    memset(g->nodes, 0, (size_t)g->columns * sizeof *g->nodes);
    for (int32_t v = 0; !by_row && v < g->columns; v++)
        g->nodes[v].length = cs_pattern_length(structure.by_column, v);
    for (int32_t row = 0; by_row && row < by_row->rows; row++) {
        g->work += cs_pattern_length(by_row, row);
        CS_CHECK(poll_if_due(g, err));
        if (cs_pattern_length(by_row, row) > 1)
            for (int64_t k = by_row->start[row]; k < by_row->start[row + 1]; k++)
                g->nodes[by_row->index[k]].length++;
    }
    int64_t start = 0;
    cs_census census = {0};
    for (int32_t v = 0; v < g->columns; v++)
        cs_census_add(&census, g->nodes[v].length);
    const int64_t dense =
        cs_max(cs_census_limit(&census, by_row ? cs_min(by_row->rows, g->columns) : g->columns),
               cs_unusual_length(census.entries, g->columns));
    for (int32_t v = g->columns - 1; v >= 0; v--) {
        node *self = &g->nodes[v];
        g->ring[v] = v;
        g->twins[v] = NONE;
        if (self->length <= dense) {
            self->start = start;
            self->weight = structure.weight ? structure.weight[v] : 1;
            start += self->length;
            g->remaining += self->weight;
        } else if (v < g->count) {
            g->order[--g->wanted] = v;
        }
        self->length = 0;
    }
    return CS_OK;
}

static cs_status load_cliques(quotient_graph *g, const cs_pattern *by_row, cs_error *err) {
    for (int32_t row = 0; row < by_row->rows; row++) {
        g->work += cs_pattern_length(by_row, row);
        CS_CHECK(poll_if_due(g, err));
        int32_t *list = g->members + g->members_used, length = 0;
        for (int64_t k = by_row->start[row]; k < by_row->start[row + 1]; k++)
            if (g->nodes[by_row->index[k]].weight)
                list[length++] = by_row->index[k];
        if (length < 2)
            continue;
        for (int32_t k = 0; k < length; k++) {
            node *member = &g->nodes[list[k]];
            g->memberships[member->start + member->length++] = g->cliques_made;
            member->degree = (int32_t)cs_min((int64_t)member->degree + length - 1, g->remaining - 1);
        }
        g->cliques[g->cliques_made++] = (clique){g->members_used, length, length, 0, NONE};
        g->members_used += length;
    }
    return CS_OK;
}

static cs_status load_neighbours(quotient_graph *g, const cs_pattern *graph, cs_error *err) {
    for (int32_t v = 0; v < g->columns; v++) {
        node *self = &g->nodes[v];
        g->work += cs_pattern_length(graph, v);
        CS_CHECK(poll_if_due(g, err));
        for (int64_t k = graph->start[v]; self->weight && k < graph->start[v + 1]; k++) {
            const int32_t other = graph->index[k];
            if (other == v || !g->nodes[other].weight)
                continue;
            g->memberships[self->start++] = other;
            self->direct++;
            self->degree += g->nodes[other].weight;
        }
    }
    return CS_OK;
}

/* Closes the gaps in `members`, where the cliques lie in the order of their numbers. */
static void compact(quotient_graph *g) {
    int64_t used = 0;
    for (clique *self = g->cliques; self < g->cliques + g->cliques_made; self++) {
        if (self->weight == 0)
            continue;
        const int32_t *list = g->members + self->start;
        self->start = used;
        for (int32_t k = 0; k < self->length; k++)
            if (g->nodes[list[k]].weight)
                g->members[used++] = list[k];
        self->length = (int32_t)(used - self->start);
    }
    g->members_used = used;
}

/* Adds nodes to the new clique, and takes them out of the queue. */
static inline void recruit(quotient_graph *g, const int32_t *list, int32_t length, clique *made) {
    for (int32_t k = 0; k < length; k++) {
        const int32_t v = list[k];
        node *member = &g->nodes[v];
        if (member->weight <= 0)
            continue;
        made->weight += member->weight;
        member->weight = -member->weight;
        g->members[made->start + made->length++] = v;
        if (v < g->count)
            dequeue(g, member);
    }
}

/* Absorbs the cliques and the neighbours of the pivot into a new clique. */
static clique unite(quotient_graph *g, const node *pivot) {
    if (g->members_room - g->members_used < g->remaining)
        compact(g);
    clique made = {.start = g->members_used, .seen_by = NONE};
    for (int32_t i = 0; i < pivot->length; i++) {
        clique *old = &g->cliques[g->memberships[pivot->start + i]];
        recruit(g, g->members + old->start, old->length, &made);
        old->weight = 0;
    }
    recruit(g, g->memberships + pivot->start - pivot->direct, pivot->direct, &made);
    return made;
}

/* Finds how much of each clique that meets the new one lies outside it, and drops the absorbed ones. */
static void measure_overlaps(quotient_graph *g, const clique *made) {
    const int32_t id = g->cliques_made;
    clique *cliques = g->cliques;
    for (int32_t k = 0; k < made->length; k++) {
        node *member = &g->nodes[g->members[made->start + k]];
        int32_t *list = g->memberships + member->start, kept = 0;
        const int32_t length = member->length, weight = -member->weight;
        for (int32_t i = 0; i < length; i++) {
            clique *other = &cliques[list[i]];
            list[kept] = list[i];
            kept += other->weight != 0;
            other->outside = (other->seen_by == id ? other->outside : other->weight) - weight;
            other->seen_by = id;
        }
        member->length = kept;
        g->work += length + member->direct;
    }
}

/* Bounds the degree of each node outside the new clique, and files the node under a hash of its cliques. A
 * clique with nothing outside is absorbed, and a node with nothing outside is eliminated with the pivot. */
static void bound_degrees(quotient_graph *g, clique *made) {
    clique *cliques = g->cliques;
    for (int32_t k = 0; k < made->length; k++) {
        const int32_t v = g->members[made->start + k];
        node *member = &g->nodes[v];
        const int32_t *old = g->memberships + member->start;
        int32_t *list = g->memberships + member->start - member->direct, direct = 0, kept = 0;
        int64_t outside = 0;
        uint32_t hash = 0;
        for (int32_t i = 0, listed = member->direct; i < listed; i++) {
            const int32_t other = list[direct] = list[i], weight = g->nodes[other].weight;
            outside += weight > 0 ? weight : 0;
            hash += weight > 0 ? (uint32_t)other : 0;
            direct += weight > 0;
        }
        list += direct;
        member->start -= member->direct - direct;
        member->direct = direct;
        for (int32_t i = 0, length = member->length; i < length; i++) {
            clique *other = &cliques[old[i]];
            if (other->outside == 0) {
                other->weight = 0;
                continue;
            }
            outside += other->outside;
            hash += (uint32_t)old[i];
            list[kept++] = old[i];
        }
        if (kept + direct == 0 && v < g->count) {
            made->weight += member->weight;
            retire(g, v);
            continue;
        }
        /* There is room: the node has lost the pivot, or a clique of the pivot. */
        list[kept] = g->cliques_made;
        member->length = kept + 1;
        member->degree = (int32_t)cs_min(member->degree, outside);
        const uint64_t slots = (uint64_t)cs_min(4 * (int64_t)made->length, g->columns);
        member->key = (int32_t)((uint64_t)(hash * 0x9E3779B1U) * slots >> 32);
        member->next = g->twins[member->key];
        g->twins[member->key] = v;
    }
}

/* Lists of cliques are always in ascending order, and neighbours in one order too, so equal sets are equal
 * lists. */
static bool are_twins(const quotient_graph *g, int32_t u, int32_t v) {
    const node *a = &g->nodes[u], *b = &g->nodes[v];
    if (a->length != b->length || a->direct != b->direct || (u < g->count) != (v < g->count))
        return false;
    int32_t i = -a->direct;
    while (i < a->length && g->memberships[a->start + i] == g->memberships[b->start + i])
        i++;
    return i == a->length;
}

static void merge_twins(quotient_graph *g, const clique *made) {
    for (int32_t k = 0; k < made->length; k++) {
        const node *member = &g->nodes[g->members[made->start + k]];
        if (member->weight == 0)
            continue;
        for (int32_t u = g->twins[member->key]; u != NONE; u = g->nodes[u].next)
            for (int32_t *link = &g->nodes[u].next; *link != NONE;) {
                const int32_t v = *link, after = g->ring[u];
                if (!are_twins(g, u, v)) {
                    link = &g->nodes[v].next;
                    continue;
                }
                g->nodes[u].weight += g->nodes[v].weight;
                g->nodes[v].weight = 0;
                g->ring[u] = g->ring[v];
                g->ring[v] = after;
                *link = g->nodes[v].next;
            }
        g->twins[member->key] = NONE;
    }
}

/* Keeps the new clique, and returns its nodes to the queue. */
static void requeue(quotient_graph *g, clique made) {
    int32_t *list = g->members + made.start, kept = 0;
    for (int32_t k = 0; k < made.length; k++) {
        const int32_t v = list[k];
        node *member = &g->nodes[v];
        if (member->weight == 0)
            continue;
        member->weight = -member->weight;
        list[kept++] = v;
        if (v >= g->count)
            continue;
        member->degree =
            (int32_t)cs_min((int64_t)member->degree + made.weight, g->remaining) - member->weight;
        enqueue(g, v, member->degree);
    }
    made.length = kept;
    g->members_used += kept;
    g->cliques[g->cliques_made++] = made;
}

/* Dense rows stay in the graph, so their columns come late. Where such rows overlap, the last steps are many
 * and as long as the rows. Once they have spent their allowance, the rest goes by its last degrees: its
 * factor is nearly dense in any order. */
static cs_status eliminate_all(quotient_graph *g, int64_t entries, cs_error *err) {
    int64_t allowance = cs_max(LONG_WORK_AN_ENTRY * entries, LONG_WORK_FLOOR);
    for (int32_t v = g->count - 1; v >= 0; v--)
        if (g->nodes[v].weight)
            enqueue(g, v, g->nodes[v].degree);
    while (g->ordered < g->wanted) {
        const int32_t pivot = dequeue_lowest(g);
        retire(g, pivot);
        if (g->nodes[pivot].length + g->nodes[pivot].direct == 0 || allowance < 0)
            continue;
        const int64_t work_before = g->work;
        clique made = unite(g, &g->nodes[pivot]);
        measure_overlaps(g, &made);
        bound_degrees(g, &made);
        merge_twins(g, &made);
        requeue(g, made);
        if (made.length > LONG_STEP)
            allowance -= g->work - work_before;
        CS_CHECK(poll_if_due(g, err));
    }
    return CS_OK;
}

cs_status cs_minimum_degree(cs_structure structure, int32_t count, int32_t *order, cs_scratch *scratch,
                            cs_workers *workers, cs_error *err) {
    const cs_pattern *lists = structure.by_row ? structure.by_row : structure.by_column;
    const int64_t entries = cs_pattern_entries(lists),
                  cliques = (int64_t)(structure.by_row ? lists->rows : 0) + count;
    if (cliques > INT32_MAX)
        return CS_FAIL(err, CS_BAD_VALUE,
                       "cannot order a matrix whose rows and columns number 2^31 or more together");
    const cs_scratch_mark mark = scratch->top;
    quotient_graph g = {.columns = lists->cols,
                        .count = count,
                        .order = order,
                        .wanted = count,
                        .workers = workers,
                        .next_poll = POLL_WORK};
    cs_status status;

    CS_TRY(CS_TAKE(g.cliques, cliques, scratch, err));
    CS_TRY(CS_TAKE(g.nodes, g.columns, scratch, err));
    CS_TRY(CS_TAKE(g.memberships, entries, scratch, err));
    CS_TRY(CS_TAKE(g.ring, g.columns, scratch, err));
    CS_TRY(CS_TAKE(g.twins, g.columns, scratch, err));
    CS_TRY(place_nodes(&g, structure, err));
    /* With this much slack, the steps between two compactions pay for them. */
    g.members_room = 2 * entries + 2 * (int64_t)g.remaining;
    CS_TRY(CS_TAKE(g.members, g.members_room, scratch, err));
    CS_TRY(CS_TAKE(g.queue, g.remaining, scratch, err));
    memset(g.queue, NONE, (size_t)g.remaining * sizeof *g.queue);
    CS_TRY(structure.by_row ? load_cliques(&g, lists, err) : load_neighbours(&g, lists, err));
    CS_TRY(eliminate_all(&g, entries, err));
done:
    cs_scratch_rewind(scratch, mark);
    return status;
}

cs_status cs_minimum_degree_all(cs_structure structure, int32_t *order, cs_workers *workers, cs_error *err) {
    cs_scratch scratch = {0};
    const cs_status status =
        cs_minimum_degree(structure, structure.by_column->rows, order, &scratch, workers, err);
    cs_scratch_free(&scratch);
    return status;
}
