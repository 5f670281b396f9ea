/* The backend's fused operation on a stack of small square matrices. It reads each matrix once, and then
 * scans, factors, solves and judges it. Pivots and measures are those of dense_ops.h. */
#ifndef CS_BACKEND_SMALL_OPS_H
#define CS_BACKEND_SMALL_OPS_H

#include "backend/dense_verdict.h"

enum { CS_MOST_SMALL_ORDER = 1024 };

/* The views have one dtype and any strides. A stage runs if its output is not NULL. */
typedef struct {
    cs_view a;
    bool factored; /* `a` holds factors, whose pivots are in `pivots` */
    bool inspects; /* measure the factors, as cs_inspect_args says */
    const double *given_norms;

    cs_view lu; /* may be the memory of `a`, item for item */
    int32_t *pivots;
    double *norms;

    cs_view b, x; /* with `x` and no `b`, B is the identity. They may be the same view */
    cs_trans trans;
    cs_view determinants; /* as in cs_determinant_args */

    cs_standard standard;
    cs_report *reports; /* are overwritten. CS_RHS_NORM and CS_SOLUTION become 0 or NaN */
    cs_report *alarm;   /* in pinned memory: its CS_NORM becomes NaN if an item is in trouble */
    void *workspace;
} cs_small_args;

typedef struct cs_small_ops {
    /* Answers at once: the workspace for factoring a stack of this shape and dtype, or -1 where the device
     * cannot serve such a stack at all. */
    cs_status (*workspace)(cs_queue *queue, const cs_view *a, int64_t *bytes, cs_error *err);
    cs_status (*serve)(cs_queue *queue, const cs_small_args *args, cs_error *err);
} cs_small_ops;

#endif
