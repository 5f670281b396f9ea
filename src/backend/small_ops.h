/* The backend's fused operation on a stack of small square matrices. It reads each matrix once, and then
 * scans, factors, solves and judges it. Pivots and measures are those of dense_ops.h. */
#ifndef CS_BACKEND_SMALL_OPS_H
#define CS_BACKEND_SMALL_OPS_H

#include "backend/dense_verdict.h"

enum { CS_MOST_SMALL_ORDER = 1024, CS_FEW_SMALL_COLUMNS = 8 };

/* How the host hears of trouble. The stack is cut into parts of cs_alarm_items, and those with an item in
 * trouble become true. */
enum { CS_ALARM_PARTS = 512 };

CS_INLINE int64_t cs_alarm_items(int64_t count) {
    return (count + CS_ALARM_PARTS - 1) / CS_ALARM_PARTS;
}

/* The views have one dtype and any strides. A stage runs if its output is not NULL. */
typedef struct {
    cs_view a;
    bool factored; /* `a` holds packed factors, whose pivots are in `pivots` */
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
    bool *alarm;        /* in pinned memory */
    void *workspace;
} cs_small_args;

/* Pivots only hint at mixed units. The operation has A at hand, unless it overwrites it, and clears the
 * CS_PIVOT of a suspect item if the largest entries of all its rows and columns are within this factor. */
#define CS_EVEN_LINES 64

CS_INLINE bool cs_may_acquit(const cs_small_args *args, const double *relative) {
    return cs_is_suspect(&args->standard, relative) && relative[CS_PIVOT] * 0 == 0 && !args->factored &&
           args->lu.data != args->a.data;
}

typedef struct cs_small_ops {
    /* Answers at once: the workspace that a stack of this shape and dtype takes to be factored, or -1 where
     * the device cannot serve it at all. A solve with more than CS_FEW_SMALL_COLUMNS takes as much again. */
    cs_status (*workspace)(cs_queue *queue, const cs_view *a, int64_t *bytes, cs_error *err);
    cs_status (*serve)(cs_queue *queue, const cs_small_args *args, cs_error *err);
} cs_small_ops;

#endif
