/* Refinement of a vertex separator in the manner of Fiduccia and Mattheyses, after Ashcraft and Liu (1994)
 * and Hendrickson and Rothberg (SIAM J. Sci. Comput. 20(2), 1998).
 *
 * A move gives a vertex of the separator to one side, and pulls its neighbours on the other side into the
 * separator. A pass moves towards one side only, always by the cheapest move even if that makes things worse,
 * and then goes back to the best cut that it saw. */
#include "ordering/refine.h"

#include <string.h>

/* The price of skew, which is (left - right)² / (4 left right): sides of 2 : 1 must have a separator 3%
 * lighter than even ones, and sides of 3 : 1 one 14% lighter. On three-dimensional grids this gives a tenth
 * less fill than a price of 1 for both terms. Beyond MOST_SKEW, about 7 : 1, a cut is only a step towards a
 * better balanced one. */
#define SKEW_PRICE 0.15
#define SKEW_SQUARED_PRICE 0.8
#define MOST_SKEW 1.3
#define UNBALANCED_COST 1e10
/* On meshes, four passes and ten give the same fill to within 1%. */
#define MOST_PASSES 6
/* A pass goes on without gain for this many moves plus the length of the separator, which lets it shift the
 * whole separator by a layer: half as many give 3% more fill. It stops early if the separator grows by half.
 */
#define LEAST_PATIENCE 20
#define MOVES_A_POLL 4096

/* A move that leaves the separator's weight as it is has EVEN_KEY, and an average vertex spans at most
 * KEYS_A_VERTEX keys. */
enum { NONE = -1, KEYS = 128, EVEN_KEY = 32, KEYS_A_VERTEX = 8 };

typedef struct {
    int32_t growth; /* of the separator's weight, if this vertex moves */
    int32_t key, next, previous;
} candidate;

typedef struct {
    cs_graph graph;
    cs_cut *cut;
    cs_workers *workers;
    candidate *candidates;     /* by vertex, valid in the separator */
    int32_t *moved;            /* the moves of this pass; the vertices they pulled extend the cut's list */
    int32_t *cheaper, *pulled; /* working space, so that loops over neighbours need not branch */
    int32_t queue[KEYS], lowest;
    int shift; /* turns weights into keys */
} search;

cs_status cs_cut_take(cs_cut *cut, int32_t vertices, cs_scratch *scratch, cs_error *err) {
    CS_CHECK(CS_TAKE(cut->part, vertices, scratch, err));
    return CS_TAKE(cut->separator, vertices, scratch, err);
}

/* The small terms keep the cost finite for an empty side, and sensitive to balance for an empty separator. */
double cs_cut_cost(const int32_t weight[CS_PARTS]) {
    const double left = weight[CS_LEFT] + 1e-3, right = weight[CS_RIGHT] + 1e-3, sides = left + right;
    const double skew = (left - right) * (left - right) / (4 * left * right);
    if (skew > MOST_SKEW)
        return UNBALANCED_COST + skew;
    return (weight[CS_SEPARATOR] + 0.5) / sides * (1 + SKEW_PRICE * skew + SKEW_SQUARED_PRICE * skew * skew);
}

/* The latest vertex of a key goes first, which keeps a run of moves in one place. */
static inline void enqueue(search *s, int32_t v) {
    candidate *self = &s->candidates[v];
    self->key = (int32_t)cs_clamp(EVEN_KEY + (int64_t)(self->growth >> s->shift), 0, KEYS - 1);
    self->previous = NONE;
    self->next = s->queue[self->key];
    if (self->next != NONE)
        s->candidates[self->next].previous = v;
    s->queue[self->key] = v;
    s->lowest = self->key < s->lowest ? self->key : s->lowest;
}

static inline void dequeue(search *s, const candidate *self) {
    if (self->next != NONE)
        s->candidates[self->next].previous = self->previous;
    if (self->previous != NONE)
        s->candidates[self->previous].next = self->next;
    else
        s->queue[self->key] = self->next;
}

static inline int32_t dequeue_lowest(search *s) {
    while (s->lowest < KEYS && s->queue[s->lowest] == NONE)
        s->lowest++;
    if (s->lowest == KEYS)
        return NONE;
    const int32_t v = s->queue[s->lowest];
    dequeue(s, &s->candidates[v]);
    return v;
}

static void fill_queue(search *s, int losing) {
    const cs_graph *graph = &s->graph;
    const uint8_t *part = s->cut->part;
    memset(s->queue, NONE, sizeof s->queue);
    s->lowest = KEYS;
    for (int32_t i = 0; i < s->cut->length; i++) {
        const int32_t v = s->cut->separator[i], *list = cs_neighbours(graph, v);
        int32_t growth = -cs_weight(graph, v);
        for (int32_t k = 0, degree = graph->degree[v]; k < degree; k++)
            growth += (part[list[k]] == losing) * cs_weight(graph, list[k]);
        s->candidates[v].growth = growth;
        enqueue(s, v);
    }
}

/* Takes a vertex from the losing side into the separator, which makes its neighbours there cheaper to move.
 */
static inline void pull(search *s, int32_t v, int losing) {
    const cs_graph *graph = &s->graph;
    cs_cut *cut = s->cut;
    const uint8_t *part = cut->part;
    const int32_t *list = cs_neighbours(graph, v), weight = cs_weight(graph, v);
    int32_t growth = -weight, *cheaper = s->cheaper, count = 0;
    for (int32_t k = 0, degree = graph->degree[v]; k < degree; k++) {
        const int32_t other = list[k], where = part[other];
        growth += (where == losing) * cs_weight(graph, other);
        cheaper[count] = other;
        count += where == CS_SEPARATOR;
    }
    for (int32_t k = 0; k < count; k++) {
        candidate *other = &s->candidates[cheaper[k]];
        other->growth -= weight;
        dequeue(s, other);
        enqueue(s, cheaper[k]);
    }
    cut->part[v] = CS_SEPARATOR;
    cut->weight[losing] -= weight;
    cut->weight[CS_SEPARATOR] += weight;
    cut->separator[cut->length++] = v;
    s->candidates[v].growth = growth;
    enqueue(s, v);
}

static inline void move(search *s, int32_t v, int gaining) {
    cs_cut *cut = s->cut;
    const int32_t *list = cs_neighbours(&s->graph, v), weight = cs_weight(&s->graph, v);
    cut->part[v] = (uint8_t)gaining;
    cut->weight[gaining] += weight;
    cut->weight[CS_SEPARATOR] -= weight;
    if (s->candidates[v].growth == -weight)
        return;
    const uint8_t *part = cut->part;
    int32_t *pulled = s->pulled, count = 0;
    for (int32_t k = 0, degree = s->graph.degree[v]; k < degree; k++) {
        pulled[count] = list[k];
        count += part[list[k]] == 1 - gaining;
    }
    for (int32_t k = 0; k < count; k++)
        pull(s, pulled[k], 1 - gaining);
}

/* Returns whether it found a better cut. With `leap` it crosses the whole graph, and a side that has
 * swallowed its component goes on in another. */
static bool pass(search *s, int gaining, bool leap) {
    cs_cut *cut = s->cut, best = *cut;
    const int losing = 1 - gaining;
    const int64_t patience = leap ? INT32_MAX : LEAST_PATIENCE + (int64_t)cut->length;
    double best_cost = cs_cut_cost(cut->weight);
    int32_t moves = 0, best_moves = 0, unreached = 0;
    fill_queue(s, losing);
    while (moves - best_moves < patience && cut->weight[losing] > cut->weight[gaining] / 4) {
        const int32_t v = dequeue_lowest(s);
        if (v == NONE && !leap)
            break;
        if (v == NONE) {
            while (cut->part[unreached] != losing)
                unreached++;
            pull(s, unreached, losing);
            continue;
        }
        move(s, v, gaining);
        s->moved[moves++] = v;
        const double cost = cs_cut_cost(cut->weight);
        if (cost < best_cost) {
            best_cost = cost;
            best = *cut;
            best_moves = moves;
        } else if (!leap &&
                   cut->weight[CS_SEPARATOR] - best.weight[CS_SEPARATOR] > best.weight[CS_SEPARATOR] / 2) {
            break;
        }
        if (moves % MOVES_A_POLL == 0 && cs_workers_poll(s->workers, &(cs_error){0}) != CS_OK)
            break; /* the next poll reports it */
    }
    while (moves > best_moves)
        cut->part[s->moved[--moves]] = CS_SEPARATOR;
    while (cut->length > best.length)
        cut->part[cut->separator[--cut->length]] = (uint8_t)losing;
    *cut = best;
    cut->length = 0;
    for (int32_t i = 0; i < best.length; i++) {
        cut->separator[cut->length] = cut->separator[i];
        cut->length += cut->part[cut->separator[i]] == CS_SEPARATOR;
    }
    return best_moves > 0;
}

static cs_status improve(const cs_graph *graph, cs_cut *cut, bool grow, cs_hand *hand, cs_error *err) {
    const cs_scratch_mark mark = hand->scratch.top;
    search s = {.graph = *graph, .cut = cut, .workers = hand->workers};
    CS_CHECK(CS_TAKE(s.candidates, graph->vertices, &hand->scratch, err));
    CS_CHECK(CS_TAKE(s.moved, graph->vertices, &hand->scratch, err));
    CS_CHECK(CS_TAKE(s.cheaper, graph->vertices, &hand->scratch, err));
    CS_CHECK(CS_TAKE(s.pulled, graph->vertices, &hand->scratch, err));
    while ((graph->total_weight / graph->vertices) >> s.shift > KEYS_A_VERTEX)
        s.shift++;
    if (grow)
        pass(&s, CS_LEFT, true);
    int gaining = cut->weight[CS_LEFT] < cut->weight[CS_RIGHT] ? CS_LEFT : CS_RIGHT;
    for (int passes = 0, failures = 0; passes < MOST_PASSES && failures < 2;
         passes++, gaining = 1 - gaining) {
        if (graph->edges > CS_PIECE_ENTRIES)
            CS_CHECK(cs_workers_poll(hand->workers, err));
        failures = pass(&s, gaining, false) ? 0 : failures + 1;
    }
    cs_scratch_rewind(&hand->scratch, mark);
    return CS_OK;
}

cs_status cs_cut_grow(const cs_graph *graph, int32_t seed, cs_cut *cut, cs_hand *hand, cs_error *err) {
    memset(cut->part, CS_RIGHT, (size_t)graph->vertices);
    cut->part[seed] = CS_SEPARATOR;
    cut->separator[0] = seed;
    cut->length = 1;
    cut->weight[CS_LEFT] = 0;
    cut->weight[CS_SEPARATOR] = cs_weight(graph, seed);
    cut->weight[CS_RIGHT] = graph->total_weight - cut->weight[CS_SEPARATOR];
    return improve(graph, cut, true, hand, err);
}

cs_status cs_cut_refine(const cs_graph *graph, cs_cut *cut, cs_hand *hand, cs_error *err) {
    return improve(graph, cut, false, hand, err);
}
