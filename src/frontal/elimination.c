/* Chooses a column order and derives the tree and the counts. */
#include "frontal/elimination.h"

#include <string.h>

#include "base/alloc.h"
#include "frontal/forecast.h"
#include "ordering/dissection.h"
#include "ordering/minimum_degree.h"

/* The share of the factorization that one ordering may hope to save over the other. On large problems
 * dissection saves 10% to 75% of the work; minimum degree seldom saves any, and then about 20%. */
#define ND_SAVING 0.6
#define AMD_SAVING 0.1

typedef struct {
    cs_structure structure;
    const int32_t *given;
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
    const int32_t cols = p->structure.by_column->rows;
    if (plan->method == CS_ORDER_GIVEN)
        return cs_copy_permutation(p->given, cols, "ordering", plan->order, plan->step, err);
    if (plan->method == CS_ORDER_NATURAL) {
        for (int32_t k = 0; k < cols; k++)
            plan->order[k] = k;
        return CS_OK;
    }
    if (plan->method == CS_ORDER_ND)
        return cs_nested_dissection(p->structure, plan->order, p->workers, err);
    return cs_minimum_degree_all(p->structure, plan->order, p->workers, err);
}

/* The caller frees `plan` whatever the outcome. */
static cs_status plan_with(const problem *p, cs_order_method method, cs_elimination *plan, cs_error *err) {
    const int32_t cols = p->structure.by_column->rows;
    plan->method = method;
    CS_CHECK(CS_NEW(plan->order, cols, err));
    CS_CHECK(CS_NEW(plan->step, cols, err));
    CS_CHECK(CS_NEW(plan->parent, cols, err));
    CS_CHECK(CS_NEW(plan->count, cols, err));
    if (p->structure.by_row)
        CS_CHECK(CS_NEW(plan->leftmost, p->structure.by_row->rows, err));
    CS_CHECK(find_order(p, plan, err));
    CS_CHECK(cs_column_tree(p->structure.by_row, p->structure.by_column, plan, p->workers, err));
    return cs_row_counts(p->structure.by_column, p->structure.weight, plan, p->workers, err);
}

/* Runs the ordering that should be quicker, then the other if it may save more than it costs. */
static cs_status plan_best(const problem *p, cs_elimination *plan, cs_error *err) {
    const double amd = cs_minimum_degree_seconds(p->structure), nd = cs_dissection_seconds(p->structure);
    const bool dissect_first = nd < amd;
    cs_elimination rival = {0};
    double seconds, rival_seconds;
    cs_status status;

    CS_CHECK(plan_with(p, dissect_first ? CS_ORDER_ND : CS_ORDER_AMD, plan, err));
    CS_CHECK(cs_factor_seconds(p->structure, plan, &seconds, err));
    if (dissect_first ? AMD_SAVING * seconds < amd : ND_SAVING * seconds < nd)
        return CS_OK;
    CS_TRY(plan_with(p, dissect_first ? CS_ORDER_AMD : CS_ORDER_ND, &rival, err));
    CS_TRY(cs_factor_seconds(p->structure, &rival, &rival_seconds, err));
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
    const problem p = {{by_row, by_column ? by_column : &transposed, NULL}, given, workers};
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
    const problem p = {{NULL, graph, weight}, given, workers};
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
