/* Chooses a column order and derives the tree and the counts. */
#include "frontal/elimination.h"

#include <string.h>

#include "base/alloc.h"
#include "ordering/density.h"
#include "ordering/dissection.h"
#include "ordering/minimum_degree.h"

/* The model behind CS_ORDER_AUTO, in seconds. It describes a machine of 16 cores and a data-centre GPU, not
 * the one at hand, so that a pattern gets the same order everywhere. The ordering times are fitted to meshes,
 * circuits and linear programs of 1e4 to 5e6 entries, for dissection from its work and its critical path, and
 * are mostly within a factor of two. */
#define AMD_SECONDS_AN_ENTRY 0.2e-6
#define ND_SECONDS 8e-3
#define ND_SECONDS_AN_ENTRY 0.07e-6
/* For each pair of entries in one row. Rows of even length, as in a mesh, mostly repeat one another's pairs.
 * The surplus that uneven rows bring is new edges. */
#define ND_SECONDS_A_PAIR 0.001e-6
#define ND_SECONDS_A_SURPLUS_PAIR 0.012e-6
/* Round figures for the factorization, which takes two flops or more for each unit of `squares`. A GPU also
 * waits for each column on the tree's longest path. */
#define CPU_SECONDS_A_SQUARE 2e-10
#define GPU_SECONDS_A_SQUARE 4e-12
#define GPU_SECONDS_A_COLUMN 5e-6
/* The share of the factorization that one ordering may hope to save over the other. On large problems
 * dissection saves 10% to 75% of the work; minimum degree seldom saves any, and then about 20%. */
#define ND_SAVING 0.6
#define AMD_SAVING 0.1

typedef struct {
    const cs_pattern *by_row, *by_column; /* a graph has only the second */
    const int32_t *weight, *given;
    cs_workers *workers;
} problem;

cs_status cs_copy_permutation(const int32_t *given, int32_t count, const char *name, int32_t *copy,
                              int32_t *inverse, cs_error *err) {
    memset(inverse, -1, (size_t)count * sizeof *inverse);
    for (int32_t k = 0; k < count; k++) {
        const int32_t value = copy[k] = given[k];
        if (value < 0 || value >= count)
            return CS_FAIL(err, CS_BAD_VALUE, "%s is not a permutation: entry %d is %d, outside 0 to %d",
                           name, k, value, count - 1);
        if (inverse[value] >= 0)
            return CS_FAIL(err, CS_BAD_VALUE, "%s is not a permutation: %d appears twice", name, value);
        inverse[value] = k;
    }
    return CS_OK;
}

static cs_status find_order(const problem *p, cs_elimination *plan, cs_error *err) {
    const int32_t cols = p->by_column->rows;
    if (plan->method == CS_ORDER_GIVEN)
        return cs_copy_permutation(p->given, cols, "ordering", plan->order, plan->step, err);
    if (plan->method == CS_ORDER_NATURAL) {
        for (int32_t k = 0; k < cols; k++)
            plan->order[k] = k;
        return CS_OK;
    }
    const cs_structure structure = {p->by_row, p->by_column, p->weight};
    if (plan->method == CS_ORDER_ND)
        return cs_nested_dissection(structure, plan->order, p->workers, err);
    return cs_minimum_degree_all(structure, plan->order, p->workers, err);
}

/* The caller frees `plan` whatever the outcome. */
static cs_status plan_with(const problem *p, cs_order_method method, cs_elimination *plan, cs_error *err) {
    const int32_t cols = p->by_column->rows;
    plan->method = method;
    CS_CHECK(CS_NEW(plan->order, cols, err));
    CS_CHECK(CS_NEW(plan->step, cols, err));
    CS_CHECK(CS_NEW(plan->parent, cols, err));
    CS_CHECK(CS_NEW(plan->count, cols, err));
    if (p->by_row)
        CS_CHECK(CS_NEW(plan->leftmost, p->by_row->rows, err));
    CS_CHECK(find_order(p, plan, err));
    CS_CHECK(cs_column_tree(p->by_row, p->by_column, plan, p->workers, err));
    return cs_row_counts(p->by_column, p->weight, plan, p->workers, err);
}

static double dissection_seconds(const cs_pattern *by_row) {
    const int64_t dense = cs_dense_length(by_row->cols);
    int64_t pairs = 0;
    for (int32_t row = 0; row < by_row->rows; row++) {
        const int64_t length = cs_pattern_length(by_row, row);
        pairs += length <= dense ? length * length : 0;
    }
    const double entries = (double)cs_pattern_entries(by_row);
    const double even_pairs = fmin((double)pairs, entries * entries / (double)cs_max(by_row->rows, 1));
    return ND_SECONDS + ND_SECONDS_AN_ENTRY * entries + ND_SECONDS_A_PAIR * even_pairs +
           ND_SECONDS_A_SURPLUS_PAIR * ((double)pairs - even_pairs);
}

static cs_status factor_seconds(const cs_elimination *plan, int32_t steps, double *seconds, cs_error *err) {
    int32_t *depth, height = 0;
    CS_CHECK(CS_NEW(depth, steps, err));
    for (int32_t k = steps - 1; k >= 0; k--) {
        depth[k] = plan->parent[k] < 0 ? 1 : depth[plan->parent[k]] + 1;
        height = depth[k] > height ? depth[k] : height;
    }
    cs_free(depth);
    *seconds = fmin(CPU_SECONDS_A_SQUARE * plan->squares,
                    GPU_SECONDS_A_SQUARE * plan->squares + GPU_SECONDS_A_COLUMN * height);
    return CS_OK;
}

/* Runs the ordering that should be quicker, then the other if it may save more than it costs. */
static cs_status plan_best(const problem *p, cs_elimination *plan, cs_error *err) {
    const double amd = AMD_SECONDS_AN_ENTRY * (double)cs_pattern_entries(p->by_column);
    const double nd = p->by_row ? dissection_seconds(p->by_row) : 2e-3 + amd / 4;
    const bool dissect_first = nd < amd;
    cs_elimination rival = {0};
    double seconds, rival_seconds;
    cs_status status;

    CS_CHECK(plan_with(p, dissect_first ? CS_ORDER_ND : CS_ORDER_AMD, plan, err));
    CS_CHECK(factor_seconds(plan, p->by_column->rows, &seconds, err));
    if (dissect_first ? AMD_SAVING * seconds < amd : ND_SAVING * seconds < nd)
        return CS_OK;
    CS_TRY(plan_with(p, dissect_first ? CS_ORDER_AMD : CS_ORDER_ND, &rival, err));
    CS_TRY(factor_seconds(&rival, p->by_column->rows, &rival_seconds, err));
    if (rival_seconds < seconds) {
        const cs_elimination loser = *plan;
        *plan = rival;
        rival = loser;
    }
done:
    cs_elimination_free(&rival);
    return status;
}

cs_status cs_elimination_create(const cs_pattern *by_row, const cs_pattern *by_column, cs_order_method method,
                                const int32_t *given, cs_workers *workers, cs_elimination *out,
                                cs_error *err) {
    cs_pattern transposed = {0};
    const problem p = {by_row, by_column ? by_column : &transposed, NULL, given, workers};
    cs_status status;

    *out = (cs_elimination){0};
    if (!by_column)
        CS_TRY(cs_pattern_transpose(by_row, &transposed, NULL, workers, err));
    CS_TRY(method == CS_ORDER_AUTO ? plan_best(&p, out, err) : plan_with(&p, method, out, err));
done:
    cs_pattern_free(&transposed);
    if (status != CS_OK)
        cs_elimination_free(out);
    return status;
}

cs_status cs_eliminate_graph(const cs_pattern *graph, const int32_t *weight, cs_order_method method,
                             const int32_t *given, cs_workers *workers, cs_elimination *out, cs_error *err) {
    const problem p = {NULL, graph, weight, given, workers};
    return method == CS_ORDER_AUTO ? plan_best(&p, out, err) : plan_with(&p, method, out, err);
}

void cs_elimination_free(cs_elimination *elimination) {
    cs_free(elimination->order);
    cs_free(elimination->step);
    cs_free(elimination->parent);
    cs_free(elimination->count);
    cs_free(elimination->leftmost);
    *elimination = (cs_elimination){0};
}
