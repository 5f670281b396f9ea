/* The fused operation on small systems, deferred. */
#include "backend/small_ops.h"
#include "strict.h"

/* Unlike the CPU's, it wants a workspace for each item above this order, as a GPU's does. The second device
 * has too little shared memory for large orders. */
enum { MOST_ORDER_IN_A_WARP = 32, ITEM_BYTES = 100, MOST_ORDER_ON_SECOND_DEVICE = 40 };

static int64_t workspace_of(const cs_view *a) {
    return a->rows > MOST_ORDER_IN_A_WARP ? a->count * ITEM_BYTES : 0;
}

static void reach_operand(cs_view *view, cs_dtype dtype) {
    if (view->data && view->dtype != dtype)
        strict_breach("the views of a small system differ in dtype");
    *view = view->data ? strict_reach_view(*view) : *view;
}

static void reach_serve(cs_small_args *args) {
    const int64_t count = args->a.count,
                  bytes = (!args->factored + (args->x.cols > CS_FEW_SMALL_COLUMNS)) * workspace_of(&args->a);
    const cs_dtype dtype = args->a.dtype;
    if (args->a.rows != args->a.cols || args->a.rows > CS_MOST_SMALL_ORDER)
        strict_breach("a small system is not square, or not small");
    if (args->factored && !cs_view_is_packed(&args->a))
        strict_breach("small factors are not packed");
    if (bytes > 0 && !strict_reach(args->workspace, bytes))
        strict_breach("a small system got no workspace");
    reach_operand(&args->a, dtype);
    reach_operand(&args->lu, dtype);
    reach_operand(&args->b, dtype);
    reach_operand(&args->x, dtype);
    reach_operand(&args->determinants, cs_dtype_widened(dtype));
    REACH_ARRAY(args->pivots, count * args->a.rows);
    REACH_ARRAY(args->given_norms, count);
    REACH_ARRAY(args->norms, count);
    REACH_ARRAY(args->reports, count);
    strict_check_pinned(args->alarm, CS_ALARM_PARTS);
    strict.factored += args->factored ? 0 : count;
}

STRICT_DEFERRED(small, serve, reach_serve, cs_small_args)

static cs_status workspace(cs_queue *queue, const cs_view *a, int64_t *bytes, cs_error *err) {
    *bytes = strict_ordinal() == 1 && a->rows > MOST_ORDER_ON_SECOND_DEVICE ? -1 : workspace_of(a);
    return strict_call("small_workspace", err);
}

const cs_small_ops strict_small_ops = {workspace, serve};
