/* Coarsening by aggregation.
 *
 * A seed takes its most strongly joined free neighbours, several at once: the column graph is too dense for
 * the pairs of Karypis and Kumar (SIAM J. Sci. Comput. 20(1), 1998) to shrink its edges quickly. Clusters
 * form within fixed blocks of vertices, so that blocks can go to different threads. */
#include "ordering/coarsen.h"

#include <stdatomic.h>
#include <string.h>

/* Blocks are this long at least, so that few clusters are cramped by their ends. */
#define BLOCK_VERTICES 16384
#define MOST_BLOCKS 32
/* The vertices of a cluster in the finest graph, and in the others. Over two- and three-dimensional meshes,
 * pairs take 1.4 times as long for the same fill on average. */
#define FINEST_CLUSTER 8
#define COARSE_CLUSTER 4
/* A seed passes over neighbours that are rated below this share of its best. */
#define WEAKEST_PARTNER 0.4F

enum { NONE = -1 };

typedef struct {
    const cs_graph *fine;
    cs_coarsening *out;
    int32_t heaviest;
    uint32_t random;
    int64_t block;
    int32_t *load; /* by seed: the weight of its cluster. 0 for any other vertex in a cluster */
    int64_t clusters_before[MOST_BLOCKS];
    atomic_int_fast64_t edges;
} coarsening_job;

/* Until the clusters are numbered, `cluster` holds each vertex's seed. */
static inline void join(const coarsening_job *job, int32_t v, int32_t seed) {
    const cs_coarsening *out = job->out;
    out->cluster[v] = seed;
    out->next[v] = out->next[seed];
    out->next[seed] = v;
    job->load[seed] += cs_weight(job->fine, v);
    job->load[v] = 0;
}

static inline bool is_free(const coarsening_job *job, int32_t v, int64_t first, int64_t last) {
    return (uint64_t)(v - first) < (uint64_t)(last - first) && job->out->cluster[v] == NONE;
}

/* In the finest graph all edges are alike. Starting anywhere in the list keeps a regular mesh from giving all
 * its clusters one shape, which would favour cuts in one direction. */
static void grow_evenly(const coarsening_job *job, int32_t seed, int64_t first, int64_t last) {
    const int32_t *list = cs_neighbours(job->fine, seed), degree = job->fine->degree[seed];
    const int32_t full = (int32_t)cs_min(FINEST_CLUSTER * (int64_t)job->load[seed], job->heaviest);
    int32_t k = (int32_t)((uint64_t)(((uint32_t)seed + job->random) * 0x9E3779B1U) * (uint64_t)degree >> 32);
    for (int32_t left = degree; left > 0 && job->load[seed] < full; left--, k = k + 1 < degree ? k + 1 : 0)
        if (is_free(job, list[k], first, last))
            join(job, list[k], seed);
}

/* Takes the neighbours that are joined most strongly for their weight. */
static void grow_by_strength(const coarsening_job *job, int32_t seed, int64_t first, int64_t last) {
    const cs_graph *fine = job->fine;
    const int32_t *list = cs_neighbours(fine, seed), *strength = fine->strength + fine->start[seed];
    int32_t chosen[COARSE_CLUSTER], count = 0;
    float rating[COARSE_CLUSTER];
    for (int32_t k = 0; k < fine->degree[seed]; k++) {
        if (!is_free(job, list[k], first, last))
            continue;
        const float value = (float)strength[k] / (float)fine->weight[list[k]];
        int32_t place = count;
        for (; place > 0 && rating[place - 1] < value; place--) {
            rating[place] = rating[place - 1];
            chosen[place] = chosen[place - 1];
        }
        rating[place] = value;
        chosen[place] = list[k];
        count += count < COARSE_CLUSTER - 1;
    }
    for (int32_t k = 0; k < count && rating[k] >= WEAKEST_PARTNER * rating[0]; k++)
        if (job->load[seed] <= job->heaviest - fine->weight[chosen[k]])
            join(job, chosen[k], seed);
}

/* A vertex that found no free neighbour joins the neighbouring cluster that suits it best. Returns whether
 * there was one with room. */
static bool join_neighbour(const coarsening_job *job, int32_t v, int64_t first, int64_t last) {
    const cs_graph *fine = job->fine;
    const int32_t *list = cs_neighbours(fine, v), room = job->heaviest - job->load[v];
    int32_t best = NONE;
    float best_rating = 0;
    for (int32_t k = 0; k < fine->degree[v]; k++) {
        if (list[k] < first || list[k] >= last)
            continue;
        const int32_t seed = job->out->cluster[list[k]];
        const float rating =
            (float)(fine->strength ? fine->strength[fine->start[v] + k] : 1) / (float)job->load[seed];
        if (job->load[seed] <= room && rating > best_rating) {
            best = seed;
            best_rating = rating;
        }
    }
    if (best != NONE)
        join(job, v, best);
    return best != NONE;
}

/* The leaves of a star, once its centre is full, gather by their common neighbour; and so do vertices that
 * have none. `waiting` holds, by that neighbour, one more than the seed that is gathering. */
static void gather_strays(const coarsening_job *job, const int32_t *strays, int32_t count, int32_t *waiting) {
    const cs_graph *fine = job->fine;
    for (int clearing = 0; clearing < 2; clearing++)
        for (int32_t i = 0; i < count; i++) {
            const int32_t v = strays[i];
            int32_t *slot = &waiting[fine->degree[v] ? cs_neighbours(fine, v)[0] : fine->vertices];
            if (clearing)
                *slot = 0;
            else if (job->out->next[v] != NONE)
                continue;
            else if (*slot && job->load[*slot - 1] <= job->heaviest - job->load[v])
                join(job, v, *slot - 1);
            else
                *slot = v + 1;
        }
}

static cs_status cluster_block(void *arg, int64_t first, int64_t last, cs_hand *hand, cs_error *err) {
    coarsening_job *job = arg;
    const cs_coarsening *out = job->out;
    const int64_t length = last - first;
    int32_t *strays, lonely = 0, stray_count = 0;
    CS_CHECK(CS_TAKE(strays, length, &hand->scratch, err));
    memset(out->cluster + first, NONE, (size_t)length * sizeof *out->cluster);
    for (int64_t i = 0, at = job->random % length; i < length; i++, at++) {
        at -= at >= length ? length : 0;
        const int32_t v = (int32_t)(first + at);
        if (out->cluster[v] != NONE)
            continue;
        out->cluster[v] = v;
        out->next[v] = NONE;
        job->load[v] = cs_weight(job->fine, v);
        if (job->fine->strength)
            grow_by_strength(job, v, first, last);
        else
            grow_evenly(job, v, first, last);
        if (out->next[v] == NONE)
            strays[lonely++] = v;
    }
    for (int32_t i = 0; i < lonely; i++)
        if (out->next[strays[i]] == NONE && !join_neighbour(job, strays[i], first, last))
            strays[stray_count++] = strays[i];
    gather_strays(job, strays, stray_count, hand->slots);
    int64_t clusters = 0;
    for (int64_t v = first; v < last; v++)
        clusters += job->load[v] != 0;
    job->clusters_before[first / job->block] = clusters;
    return CS_OK;
}

static cs_status number_block(void *arg, int64_t first, int64_t last, cs_hand *hand, cs_error *err) {
    (void)hand;
    (void)err;
    const coarsening_job *job = arg;
    const cs_coarsening *out = job->out;
    int32_t number = (int32_t)job->clusters_before[first / job->block];
    for (int64_t seed = first; seed < last; seed++) {
        if (job->load[seed] == 0)
            continue;
        out->seed[number] = (int32_t)seed;
        out->graph.weight[number] = job->load[seed];
        for (int32_t v = (int32_t)seed; v != NONE; v = out->next[v])
            out->cluster[v] = number;
        number++;
    }
    return CS_OK;
}

/* Lists the clusters next to cluster `c`, and returns their number. `sums` is all zero before and after. */
static inline int32_t merge_lists(const coarsening_job *job, int32_t c, int32_t *list, int32_t *strength,
                                  int32_t *sums) {
    const cs_graph fine = *job->fine;
    const int32_t *cluster = job->out->cluster;
    int32_t degree = 0;
    sums[c] = 1;
    for (int32_t v = job->out->seed[c]; v != NONE; v = job->out->next[v])
        for (int64_t k = fine.start[v], end = k + fine.degree[v]; k < end; k++) {
            const int32_t other = cluster[fine.adjacent[k]], sum = sums[other];
            list[degree] = other;
            degree += sum == 0;
            sums[other] = (int32_t)cs_min((int64_t)sum + (fine.strength ? fine.strength[k] : 1), INT32_MAX);
        }
    sums[c] = 0;
    for (int32_t k = 0; k < degree; k++) {
        strength[k] = sums[list[k]];
        sums[list[k]] = 0;
    }
    return degree;
}

static cs_status contract(void *arg, int64_t first, int64_t last, cs_hand *hand, cs_error *err) {
    coarsening_job *job = arg;
    const cs_graph *coarse = &job->out->graph;
    const int64_t room = cs_min(CS_PIECE_ENTRIES + (int64_t)coarse->vertices, job->fine->edges + 1);
    int32_t *lists, *strengths;
    CS_CHECK(CS_TAKE(lists, room, &hand->scratch, err));
    CS_CHECK(CS_TAKE(strengths, room, &hand->scratch, err));
    while (first < last) {
        int64_t filled = 0, c = first;
        for (; c < last && filled < CS_PIECE_ENTRIES; c++) {
            coarse->degree[c] = merge_lists(job, (int32_t)c, lists + filled, strengths + filled, hand->slots);
            filled += coarse->degree[c];
        }
        int64_t start = atomic_fetch_add(&job->edges, filled);
        memcpy(coarse->adjacent + start, lists, (size_t)filled * sizeof *lists);
        memcpy(coarse->strength + start, strengths, (size_t)filled * sizeof *strengths);
        for (; first < c; start += coarse->degree[first++])
            coarse->start[first] = start;
    }
    return CS_OK;
}

static cs_status find_clusters(coarsening_job *job, int64_t block, cs_hand *hand, cs_error *err) {
    const int32_t vertices = job->fine->vertices;
    job->block = block;
    CS_CHECK(cs_crew_for(hand, vertices, block, cluster_block, job, err));
    job->out->graph.vertices = (int32_t)cs_running_sum(job->clusters_before, cs_ceil_div(vertices, block));
    return CS_OK;
}

cs_status cs_coarsen(const cs_graph *fine, int32_t heaviest, uint32_t random, cs_coarsening *out,
                     cs_hand *hand, cs_error *err) {
    const int32_t vertices = fine->vertices;
    cs_scratch *scratch = &hand->scratch;
    cs_graph *coarse = &out->graph;
    coarsening_job job = {.fine = fine, .out = out, .heaviest = heaviest, .random = random};
    CS_CHECK(CS_TAKE(out->cluster, vertices, scratch, err));
    CS_CHECK(CS_TAKE(out->next, vertices, scratch, err));
    CS_CHECK(CS_TAKE(job.load, vertices, scratch, err));
    const int64_t blocks = cs_clamp(vertices / BLOCK_VERTICES, 1, MOST_BLOCKS);
    CS_CHECK(find_clusters(&job, cs_ceil_div(vertices, blocks), hand, err));
    /* In a graph with no locality, few neighbours share a block. */
    if (blocks > 1 && coarse->vertices > vertices / 2)
        CS_CHECK(find_clusters(&job, vertices, hand, err));

    coarse->total_weight = fine->total_weight;
    CS_CHECK(CS_TAKE(out->seed, coarse->vertices, scratch, err));
    CS_CHECK(CS_TAKE(coarse->weight, coarse->vertices, scratch, err));
    CS_CHECK(CS_TAKE(coarse->start, coarse->vertices, scratch, err));
    CS_CHECK(CS_TAKE(coarse->degree, coarse->vertices, scratch, err));
    const int64_t room = cs_min(fine->edges, (int64_t)coarse->vertices * coarse->vertices);
    CS_CHECK(CS_TAKE(coarse->adjacent, room, scratch, err));
    CS_CHECK(CS_TAKE(coarse->strength, room, scratch, err));
    CS_CHECK(cs_crew_for(hand, vertices, job.block, number_block, &job, err));
    CS_CHECK(
        cs_crew_for(hand, coarse->vertices, cs_grain(coarse->vertices, fine->edges), contract, &job, err));
    coarse->edges = atomic_load(&job.edges);
    return CS_OK;
}
