/* The operations on lower triangles, deferred. */
#include "backend/cholesky_ops.h"

#include "strict.h"

static void reach_columns(cs_view *view, int64_t rows, int64_t count) {
    if (view->rows != rows || view->count != count || view->cols < 1 ||
        view->row_stride != cs_dtype_size(view->dtype))
        strict_breach("an operand of a triangle has the wrong shape, or is not column-major");
    *view = strict_reach_view(*view);
}

static void reach_take(cs_take_args *args) {
    if (args->left % CS_TAKEN_COLUMNS != 0 || args->from.dtype != args->to.dtype)
        strict_breach("take got columns that are not aligned, or two dtypes");
    reach_columns(&args->to, args->from.rows, args->from.count);
    args->from = strict_reach_view(args->from);
    REACH_ARRAY(args->sums, args->to.count * cs_column_sums(args->to.rows));
}

static void reach_potrf(cs_potrf_args *args) {
    reach_columns(&args->a, cs_max(args->a.rows, args->a.cols), args->a.count);
}

static void reach_downdate(cs_downdate_args *args) {
    reach_columns(&args->a, args->c.rows, 1);
    reach_columns(&args->b, args->c.cols, 1);
    reach_columns(&args->c, args->c.rows, 1);
}

static void reach_trsm(cs_trsm_args *args) {
    const cs_view b = args->b;
    reach_columns(&args->l, args->l.cols, args->workspace ? 1 : b.count);
    reach_columns(&args->b, args->l.cols, args->l.count);
    args->workspace = strict_reach(args->workspace, cs_narrow_solve_bytes(b.dtype, b.rows, b.cols));
}

static void reach_inspect(cs_inspect_cholesky_args *args) {
    reach_columns(&args->l, args->l.cols, args->l.count);
    REACH_ARRAY(args->pivots, args->l.count * args->l.cols);
    REACH_ARRAY(args->sums, args->l.count * cs_column_sums(args->l.rows));
    REACH_ARRAY(args->reports, args->l.count);
}

STRICT_DEFERRED(cholesky, take, reach_take, cs_take_args)
STRICT_DEFERRED(cholesky, potrf, reach_potrf, cs_potrf_args)
STRICT_DEFERRED(cholesky, downdate, reach_downdate, cs_downdate_args)
STRICT_DEFERRED(cholesky, trsm, reach_trsm, cs_trsm_args)
STRICT_DEFERRED(cholesky, inspect, reach_inspect, cs_inspect_cholesky_args)

const cs_cholesky_ops strict_cholesky_ops = {take, potrf, downdate, trsm, inspect};
