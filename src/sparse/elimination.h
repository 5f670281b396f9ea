/* From the pattern of A to the shape of R: a column order, the column elimination tree and the row counts.
 * All of it describes the Cholesky factor of AᵀA, which is never formed. */
#ifndef CS_SPARSE_ELIMINATION_H
#define CS_SPARSE_ELIMINATION_H

#include "ordering/pattern.h"

typedef enum {
    CS_ORDER_AUTO, /* whichever of the next two should give the shorter time to a first solution */
    CS_ORDER_AMD,
    CS_ORDER_ND,
    CS_ORDER_NATURAL,
    CS_ORDER_GIVEN,
} cs_order_method;

/* Step k eliminates column order[k] of A. The steps are a postorder of the tree: a subtree is a run of steps
 * that ends at its root. The natural and a given order are rearranged to that end, which changes no count,
 * and are kept where they are a postorder already. */
typedef struct {
    cs_order_method method; /* the one used: never CS_ORDER_AUTO */
    int32_t *order;         /* by step: its column */
    int32_t *step;          /* by column: its step */
    int32_t *parent;        /* by step: a later step, or -1 at a root */
    int32_t *count;         /* by step: the entries in that row of R, the diagonal included */
    int32_t *leftmost;      /* by row of A: the first step among its columns, or -1 for an empty row */
    int64_t entries;        /* the sum of the counts */
    double squares;         /* the sum of their squares */
} cs_elimination;

/* `by_column` is the transpose of `by_row`, or NULL to have it made where it is needed. `given` is read for
 * CS_ORDER_GIVEN only, and is CS_BAD_VALUE unless it is a permutation of the columns. The result does not
 * depend on the number of threads. Runs loops on `workers`, so a task may not call it. On failure `out` holds
 * nothing. */
cs_status cs_elimination_create(const cs_pattern *by_row, const cs_pattern *by_column, cs_order_method method,
                                const int32_t *given, cs_workers *workers, cs_elimination *out,
                                cs_error *err);

/* Accepts a zeroed record, and leaves one. */
void cs_elimination_free(cs_elimination *elimination);

#endif
