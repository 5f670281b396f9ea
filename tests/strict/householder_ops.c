/* The operations of dense least squares, deferred. */
#include "backend/householder_ops.h"

#include "strict.h"

/* Few, so that small matrices take several folds. */
enum { FOLD_ROWS = 512 };

static void reach(cs_view *view) {
    if (view->data)
        *view = strict_reach_view(*view);
}

static int64_t fold_rows(cs_queue *queue, cs_dtype dtype, int64_t count) {
    return FOLD_ROWS;
}

static void reach_fold(cs_fold_args *args) {
    reach(&args->head);
    reach(&args->body);
    reach(&args->tau);
    if (args->body.rows > FOLD_ROWS || args->body.cols > CS_MOST_FOLDED)
        strict_breach("fold got too large a body");
}

static void reach_solutions(cs_view *x) {
    reach(x);
    if (x->rows > CS_MOST_SUBSTITUTED)
        strict_breach("a substitution got too many rows");
}

static void reach_weigh(cs_weigh_args *args) {
    reach(&args->gram);
    reach(&args->tau);
    reach(&args->head);
    reach_solutions(&args->x);
}

static void reach_substitute(cs_substitute_args *args) {
    reach(&args->triangle);
    reach_solutions(&args->x);
}

static void reach_multiply(cs_multiply_args *args) {
    reach(&args->a);
    reach(&args->b);
    reach(&args->c);
    reach(&args->shed);
}

static void reach_column_norms(cs_column_norms_args *args) {
    reach(&args->x);
    reach(&args->weights);
    reach(&args->norms);
}

static void reach_gauge(cs_gauge_args *args) {
    reach(&args->columns);
    reach(&args->fitted);
    reach(&args->residuals);
    reach(&args->solutions);
    reach(&args->scaled);
    REACH_ARRAY(args->gauges, args->columns.count);
}

STRICT_DEFERRED(householder, fold, reach_fold, cs_fold_args)
STRICT_DEFERRED(householder, weigh, reach_weigh, cs_weigh_args)
STRICT_DEFERRED(householder, substitute, reach_substitute, cs_substitute_args)
STRICT_DEFERRED(householder, multiply, reach_multiply, cs_multiply_args)
STRICT_DEFERRED(householder, multiply_doubled, reach_multiply, cs_multiply_args)
STRICT_DEFERRED(householder, column_norms, reach_column_norms, cs_column_norms_args)
STRICT_DEFERRED(householder, gauge, reach_gauge, cs_gauge_args)

const cs_householder_ops strict_householder_ops = {
    .fold_rows = fold_rows,
    .fold = fold,
    .weigh = weigh,
    .substitute = substitute,
    .multiply = multiply,
    .multiply_doubled = multiply_doubled,
    .column_norms = column_norms,
    .gauge = gauge,
};
