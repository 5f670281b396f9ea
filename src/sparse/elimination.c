/* Chooses a column order and derives the tree and the counts. */
#include "sparse/elimination.h"

#include <string.h>

#include "base/alloc.h"
#include "ordering/minimum_degree.h"
#include "sparse/etree.h"

typedef struct {
    const cs_pattern *by_row, *by_column;
    const int32_t *given;
    cs_workers *workers;
} problem;

/* `seen` is working space. */
static cs_status copy_permutation(const int32_t *given, int32_t count, int32_t *order, int32_t *seen,
                                  cs_error *err) {
    memset(seen, 0, (size_t)count * sizeof *seen);
    for (int32_t k = 0; k < count; k++) {
        const int32_t column = order[k] = given[k];
        if (column < 0 || column >= count)
            return CS_FAIL(err, CS_BAD_VALUE,
                           "ordering is not a permutation: entry %d is %d, outside 0 to %d", k, column,
                           count - 1);
        if (seen[column]++)
            return CS_FAIL(err, CS_BAD_VALUE, "ordering is not a permutation: %d appears twice", column);
    }
    return CS_OK;
}

static cs_status find_order(const problem *p, cs_elimination *plan, cs_error *err) {
    const int32_t cols = p->by_row->cols;
    if (plan->method == CS_ORDER_GIVEN)
        return copy_permutation(p->given, cols, plan->order, plan->step, err);
    if (plan->method == CS_ORDER_NATURAL) {
        for (int32_t k = 0; k < cols; k++)
            plan->order[k] = k;
        return CS_OK;
    }
    cs_scratch scratch = {0};
    const cs_status status = cs_minimum_degree(p->by_row, cols, plan->order, &scratch, p->workers, err);
    cs_scratch_free(&scratch);
    return status;
}

/* The caller frees `plan` whatever the outcome. */
static cs_status plan_with(const problem *p, cs_order_method method, cs_elimination *plan, cs_error *err) {
    const int32_t cols = p->by_row->cols;
    plan->method = method;
    CS_CHECK(CS_NEW(plan->order, cols, err));
    CS_CHECK(CS_NEW(plan->step, cols, err));
    CS_CHECK(CS_NEW(plan->parent, cols, err));
    CS_CHECK(CS_NEW(plan->count, cols, err));
    CS_CHECK(CS_NEW(plan->leftmost, p->by_row->rows, err));
    CS_CHECK(find_order(p, plan, err));
    CS_CHECK(cs_column_tree(p->by_row, p->by_column, plan, p->workers, err));
    return cs_row_counts(p->by_column, plan, p->workers, err);
}

cs_status cs_elimination_create(const cs_pattern *by_row, const cs_pattern *by_column, cs_order_method method,
                                const int32_t *given, cs_workers *workers, cs_elimination *out,
                                cs_error *err) {
    cs_pattern transposed = {0};
    const problem p = {by_row, by_column ? by_column : &transposed, given, workers};
    cs_status status;

    *out = (cs_elimination){0};
    if (!by_column)
        CS_TRY(cs_pattern_transpose(by_row, &transposed, NULL, workers, err));
    CS_TRY(plan_with(&p, method == CS_ORDER_AUTO || method == CS_ORDER_ND ? CS_ORDER_AMD : method, out, err));
done:
    cs_pattern_free(&transposed);
    if (status != CS_OK)
        cs_elimination_free(out);
    return status;
}

void cs_elimination_free(cs_elimination *elimination) {
    cs_free(elimination->order);
    cs_free(elimination->step);
    cs_free(elimination->parent);
    cs_free(elimination->count);
    cs_free(elimination->leftmost);
    *elimination = (cs_elimination){0};
}
