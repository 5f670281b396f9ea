/* Singletons are set aside, and the other columns are gathered in groups. The graph of the groups is ordered
 * and counted, and only then do its steps become those of columns. */
#include "frontal/square.h"

#include <string.h>

#include "base/alloc.h"
#include "base/ranges.h"
#include "frontal/amalgamation.h"
#include "frontal/crowds.h"
#include "pattern/adjacency.h"
#include "pattern/triangular.h"

/* Twins repay a graph of their own if they remove this share of the vertices. */
enum { TWIN_SHARE = 16 };
/* The leader of a singleton once it has its step. */
enum { PLACED = -2 };

typedef struct {
    cs_analysis *analysis;
    cs_square_choices choices;
    cs_workers *workers;
    int32_t n;
    /* Copies of the choices, which the caller's other threads cannot change. */
    int32_t *given, *matched;
    int32_t *diagonal; /* the inverse of `matched`. Working space where rows do not move */
    bool moves_rows;
    int32_t *peeled, *leader;
    int32_t pairs;
    cs_groups groups; /* zeroed if each column is its own */
    cs_elimination steps;
} analyst;

static cs_status copy_choices(analyst *self, cs_error *err) {
    CS_CHECK(CS_NEW(self->leader, self->n, err));
    if (self->choices.method == CS_ORDER_GIVEN) {
        CS_CHECK(CS_NEW(self->given, self->n, err));
        CS_CHECK(
            cs_copy_permutation(self->choices.given, self->n, "ordering", self->given, self->leader, err));
    }
    if (!self->choices.matched)
        return CS_OK;
    CS_CHECK(CS_NEW(self->matched, self->n, err));
    CS_CHECK(CS_NEW(self->diagonal, self->n, err));
    CS_CHECK(
        cs_copy_permutation(self->choices.matched, self->n, "matched", self->matched, self->diagonal, err));
    for (int32_t column = 0; column < self->n && !self->choices.symmetric; column++)
        self->moves_rows |= self->matched[column] != column;
    return CS_OK;
}

static cs_status find_graph(analyst *self, cs_error *err) {
    cs_analysis *analysis = self->analysis;
    const int32_t *matched = self->moves_rows ? self->matched : NULL;
    const int32_t *diagonal = self->moves_rows ? self->diagonal : NULL;
    CS_CHECK(
        cs_adjacency_create(&analysis->pattern, matched, diagonal, self->workers, &analysis->graph, err));
    if (self->choices.symmetric)
        return CS_OK;
    CS_CHECK(CS_NEW(self->peeled, self->n, err));
    return cs_peel_triangular(&analysis->pattern, matched, diagonal, self->workers, self->peeled,
                              &analysis->singletons, err);
}

static bool chooses_order(const analyst *self) {
    return self->choices.method != CS_ORDER_GIVEN && self->choices.method != CS_ORDER_NATURAL;
}

static cs_status find_groups(analyst *self, cs_error *err) {
    const cs_analysis *analysis = self->analysis;
    int32_t twins = 0;
    for (int32_t column = 0; column < self->n; column++)
        self->leader[column] = column;
    for (int32_t k = 0; self->peeled && k < analysis->singletons; k++)
        self->leader[self->peeled[k]] = -1;
    if (self->choices.symmetric && self->matched)
        self->pairs = cs_lead_pairs(&analysis->pattern.by_row, self->matched, self->leader);
    if (!self->pairs && chooses_order(self))
        CS_CHECK(cs_lead_twins(cs_front_lists(analysis), self->workers, self->leader, &twins, err));
    if (!self->pairs && !analysis->singletons && twins <= self->n / TWIN_SHARE)
        return CS_OK;
    return cs_groups_create(self->leader, self->n, !self->pairs, &self->groups, err);
}

/* A singleton's row of the factors has its later neighbours, and nothing more. */
static void place_singletons(const analyst *self) {
    const cs_pattern *graph = cs_front_lists(self->analysis);
    const cs_elimination *steps = &self->steps;
    for (int32_t k = 0; k < self->analysis->singletons; k++) {
        const int32_t column = steps->order[k] = self->peeled[k];
        steps->parent[k] = -1;
        steps->count[k] = 1;
        self->leader[column] = PLACED;
        for (int64_t entry = graph->start[column]; entry < graph->start[column + 1]; entry++)
            steps->count[k] += self->leader[graph->index[entry]] != PLACED;
    }
}

/* A group becomes a chain of steps. */
static void place_groups(const analyst *self, const cs_elimination *coarse) {
    const cs_groups *groups = &self->groups;
    const cs_elimination *steps = &self->steps;
    int32_t *first_step = coarse->step, end = self->n;
    for (int32_t k = groups->count - 1; k >= 0; k--) {
        const int32_t group = coarse->order[k], first = first_step[k] = end - groups->weight[group];
        for (int32_t step = first; step < end; step++) {
            steps->order[step] = groups->members[groups->start[group] + step - first];
            steps->parent[step] = step + 1;
            steps->count[step] = coarse->count[k] - (step - first);
        }
        steps->parent[end - 1] = coarse->parent[k] < 0 ? -1 : first_step[coarse->parent[k]];
        end = first;
    }
}

/* Lists the groups in the given or the natural order of their leaders. */
static void follow_leaders(const analyst *self, int32_t *order) {
    for (int32_t k = 0, placed = 0; k < self->n; k++) {
        const int32_t column = self->given ? self->given[k] : k;
        if (self->leader[column] == column)
            order[placed++] = self->groups.group[column];
    }
}

/* The caller frees `out` whatever the outcome. */
static cs_status eliminate_groups(const analyst *self, cs_elimination *out, cs_error *err) {
    cs_pattern graph;
    if (self->given)
        follow_leaders(self, self->given);
    CS_CHECK(
        cs_adjacency_contract(cs_front_lists(self->analysis), &self->groups, self->workers, &graph, err));
    const cs_status status = cs_eliminate_graph(&graph, self->groups.weight, self->choices.method,
                                                self->given, self->workers, out, err);
    cs_pattern_free(&graph);
    return status;
}

static cs_status eliminate_twins(analyst *self, cs_error *err) {
    cs_elimination coarse = {0};
    cs_status status;
    CS_TRY(eliminate_groups(self, &coarse, err));
    CS_TRY(CS_NEW(self->steps.order, self->n, err));
    CS_TRY(CS_NEW(self->steps.parent, self->n, err));
    CS_TRY(CS_NEW(self->steps.count, self->n, err));
    place_singletons(self);
    place_groups(self, &coarse);
done:
    cs_elimination_free(&coarse);
    return status;
}

/* A column may be next to one half of a pair only, so the columns are counted anew. The first of a pair is
 * the last child of the second, and a postorder keeps them together. */
static cs_status eliminate_pairs(analyst *self, cs_error *err) {
    const cs_groups *groups = &self->groups;
    cs_elimination coarse = {0};
    int32_t *order = self->diagonal;
    cs_status status;
    if (chooses_order(self)) {
        CS_TRY(eliminate_groups(self, &coarse, err));
    } else {
        CS_TRY(CS_NEW(coarse.order, groups->count, err));
        follow_leaders(self, coarse.order);
    }
    for (int32_t k = 0, placed = 0; k < groups->count; k++)
        for (int32_t member = 0; member < groups->weight[coarse.order[k]]; member++)
            order[placed++] = groups->members[groups->start[coarse.order[k]] + member];
    status = cs_eliminate_graph(cs_front_lists(self->analysis), NULL, CS_ORDER_GIVEN, order, self->workers,
                                &self->steps, err);
done:
    cs_elimination_free(&coarse);
    return status;
}

static cs_status eliminate(analyst *self, cs_error *err) {
    if (self->groups.group)
        return self->pairs ? eliminate_pairs(self, err) : eliminate_twins(self, err);
    return cs_eliminate_graph(cs_front_lists(self->analysis), NULL, self->choices.method, self->given,
                              self->workers, &self->steps, err);
}

/* Within a front any order has the same entries. With its pairs first, no band of even length splits one. */
static void move_pairs_first(const analyst *self) {
    const cs_analysis *analysis = self->analysis;
    int32_t *singles = self->diagonal;
    for (const cs_node *node = analysis->nodes; node < analysis->nodes + analysis->node_count; node++) {
        int32_t *order = analysis->order + node->first_pivot, paired = 0, single = 0;
        for (int32_t k = 0; k < node->pivots; k++)
            if (self->groups.weight[self->groups.group[order[k]]] == 2)
                order[paired++] = order[k];
            else
                singles[single++] = order[k];
        memcpy(order + paired, singles, (size_t)single * sizeof *order);
    }
}

static cs_status number_range(void *arg, int64_t first, int64_t last, cs_error *err) {
    const analyst *self = arg;
    const cs_analysis *analysis = self->analysis;
    for (int32_t k = (int32_t)first; k < last; k++) {
        const int32_t column = analysis->order[k], row = self->moves_rows ? self->matched[column] : column;
        analysis->position[column] = analysis->row_position[row] = k;
        analysis->row_order[k] = row;
    }
    return CS_OK;
}

static cs_status make_fronts(analyst *self, cs_error *err) {
    cs_analysis *analysis = self->analysis;
    CS_CHECK(
        cs_amalgamate_square(analysis, &self->steps, self->pairs ? self->leader : NULL, self->workers, err));
    if (self->pairs)
        move_pairs_first(self);
    CS_CHECK(CS_NEW(analysis->row_order, self->n, err));
    CS_CHECK(CS_NEW(analysis->row_position, self->n, err));
    return cs_for_ranges(self->workers, self->n, CS_PIECE_ENTRIES, number_range, self, err);
}

cs_status cs_square_analysis_create(const cs_pattern *pattern, cs_square_choices choices, cs_workers *workers,
                                    cs_analysis **out, cs_error *err) {
    analyst self = {.choices = choices, .workers = workers, .n = pattern->cols};
    cs_status status;
    CS_TRY(copy_choices(&self, err));
    CS_TRY(CS_NEW_ZEROED(self.analysis, 1, err));
    CS_TRY(cs_two_way_copy(pattern, &self.analysis->pattern, workers, err));
    CS_TRY(find_graph(&self, err));
    CS_TRY(find_groups(&self, err));
    CS_TRY(eliminate(&self, err));
    CS_TRY(make_fronts(&self, err));
    CS_TRY(cs_thin_crowds(self.analysis, workers, err));
    *out = self.analysis;
    self.analysis = NULL;
done:
    cs_free(self.given);
    cs_free(self.matched);
    cs_free(self.diagonal);
    cs_free(self.peeled);
    cs_free(self.leader);
    cs_groups_free(&self.groups);
    cs_elimination_free(&self.steps);
    cs_analysis_destroy(self.analysis);
    return status;
}
