/* Multilevel search for a vertex separator: coarsen, cut the smallest graph, and refine on the way back
 * (Karypis and Kumar, SIAM J. Sci. Comput. 20(1), 1998). */
#include "ordering/separator.h"

#include <string.h>

#include "ordering/coarsen.h"

/* Coarsening stops at this many vertices. On meshes, 30 to 200 give the same fill to within 3%. */
#define COARSEST 40
/* The cuts grown in the coarsest graph. A third gives no less fill. */
#define SEEDS 2
/* Attempts share the levels down to this fraction of the vertices, where little of the work is left, or down
 * to FORK_VERTICES. Parting at an eighth gives no less fill. */
#define FORK_SHARE 20
#define FORK_VERTICES 1000

typedef struct {
    int attempts;
    int32_t fork_vertices; /* the attempts part ways at the first graph this small */
    uint32_t random;
} effort;

static cs_status search_levels(const cs_graph *graph, effort plan, cs_cut *cut, cs_hand *hand, cs_error *err);

static uint32_t next_random(uint32_t state) {
    state = (state ^ state >> 15) * 0x2C1B3C6DU + 0x9E3779B9U;
    return state ^ state >> 13;
}

static void copy_cut(cs_cut *to, const cs_cut *from, int32_t vertices) {
    memcpy(to->part, from->part, (size_t)vertices);
    memcpy(to->separator, from->separator, (size_t)from->length * sizeof *to->separator);
    memcpy(to->weight, from->weight, sizeof to->weight);
    to->length = from->length;
}

static cs_status cut_coarsest(const cs_graph *graph, uint32_t random, cs_cut *cut, cs_hand *hand,
                              cs_error *err) {
    cs_cut trial;
    CS_CHECK(cs_cut_take(&trial, graph->vertices, &hand->scratch, err));
    for (int i = 0; i < SEEDS; i++) {
        random = next_random(random);
        CS_CHECK(cs_cut_grow(graph, (int32_t)(random % (uint32_t)graph->vertices), &trial, hand, err));
        if (i == 0 || cs_cut_cost(trial.weight) < cs_cut_cost(cut->weight))
            copy_cut(cut, &trial, graph->vertices);
    }
    return CS_OK;
}

typedef struct {
    const cs_graph *graph;
    uint32_t random;
    cs_cut cuts[CS_MOST_ATTEMPTS];
} contest;

static cs_status attempt(void *arg, int64_t first, int64_t last, cs_hand *hand, cs_error *err) {
    (void)last;
    contest *job = arg;
    const effort alone = {1, 0, next_random(job->random + (uint32_t)first)};
    cs_cut cut = job->cuts[first]; /* a copy, so that threads share no cache line as they search */
    CS_CHECK(search_levels(job->graph, alone, &cut, hand, err));
    job->cuts[first] = cut;
    return CS_OK;
}

static cs_status best_attempt(const cs_graph *graph, effort plan, cs_cut *cut, cs_hand *hand, cs_error *err) {
    contest job = {.graph = graph, .random = plan.random};
    for (int i = 0; i < plan.attempts; i++)
        CS_CHECK(cs_cut_take(&job.cuts[i], graph->vertices, &hand->scratch, err));
    CS_CHECK(cs_crew_for(hand, plan.attempts, 1, attempt, &job, err));
    const cs_cut *best = job.cuts;
    for (int i = 1; i < plan.attempts; i++)
        if (cs_cut_cost(job.cuts[i].weight) < cs_cut_cost(best->weight))
            best = &job.cuts[i];
    copy_cut(cut, best, graph->vertices);
    return CS_OK;
}

typedef struct {
    const int32_t *cluster;
    const uint8_t *coarse;
    uint8_t *fine;
} projection;

static cs_status project_parts(void *arg, int64_t first, int64_t last, cs_hand *hand, cs_error *err) {
    (void)hand;
    (void)err;
    const projection job = *(const projection *)arg;
    for (int64_t v = first; v < last; v++)
        job.fine[v] = job.coarse[job.cluster[v]];
    return CS_OK;
}

static cs_status search_levels(const cs_graph *graph, effort plan, cs_cut *cut, cs_hand *hand,
                               cs_error *err) {
    if (graph->vertices <= COARSEST)
        return cut_coarsest(graph, plan.random, cut, hand, err);
    if (plan.attempts > 1 && graph->vertices <= plan.fork_vertices)
        return best_attempt(graph, plan, cut, hand, err);
    cs_coarsening level;
    const int32_t heaviest = (int32_t)cs_max(2, 3 * (int64_t)graph->total_weight / COARSEST);
    CS_CHECK(cs_coarsen(graph, heaviest, plan.random, &level, hand, err));
    if (level.graph.vertices > graph->vertices - graph->vertices / 8)
        return cut_coarsest(graph, plan.random, cut, hand, err);

    cs_cut coarse;
    CS_CHECK(cs_cut_take(&coarse, level.graph.vertices, &hand->scratch, err));
    plan.random = next_random(plan.random);
    CS_CHECK(search_levels(&level.graph, plan, &coarse, hand, err));
    projection job = {level.cluster, coarse.part, cut->part};
    CS_CHECK(cs_crew_for(hand, graph->vertices, 2 * CS_PIECE_ENTRIES, project_parts, &job, err));
    memcpy(cut->weight, coarse.weight, sizeof cut->weight);
    cut->length = 0;
    for (int32_t i = 0; i < coarse.length; i++)
        for (int32_t v = level.seed[coarse.separator[i]]; v >= 0; v = level.next[v])
            cut->separator[cut->length++] = v;
    return cs_cut_refine(graph, cut, hand, err);
}

cs_status cs_find_separator(const cs_graph *graph, int attempts, cs_cut *cut, cs_hand *hand, cs_error *err) {
    const cs_scratch_mark mark = hand->scratch.top;
    const effort plan = {attempts, (int32_t)cs_max(graph->vertices / FORK_SHARE, FORK_VERTICES), 0};
    const cs_status status = search_levels(graph, plan, cut, hand, err);
    cs_scratch_rewind(&hand->scratch, mark);
    return status;
}
