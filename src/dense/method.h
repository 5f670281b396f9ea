/* What a way of factoring gives the pipeline. Loading, the conditioning check, verdicts and transfers are
 * the pipeline's, and see a method only through this table. */
#ifndef CS_DENSE_METHOD_H
#define CS_DENSE_METHOD_H

#include "dense/dense.h"
#include "dense/lu/blocked.h"
#include "device/staging.h"

typedef struct cs_batch cs_batch;

/* What the fused operation of small_ops.h does, if it is `on`. It stands in for the method's other entries.
 */
typedef struct {
    bool on;
    int workspaces;                              /* how many times it takes the size that it names */
    bool solves;                                 /* or else leaves that to `solve` */
    bool keeps;                                  /* writes out the factors */
    bool reads_b, writes_x, writes_determinants; /* in the caller's own memory */
} cs_fusing;

/* How a job's items are to be worked on. */
typedef struct {
    bool batched;   /* a call serves many items at once */
    bool exclusive; /* one item at a time, whose factoring takes every queue */
    bool loads;     /* `factor` fetches the item from the job's `a` itself, as it goes */
    cs_blocking blocking;
    cs_fusing fusing;
} cs_route;

typedef struct {
    /* `route` comes zeroed. `shape` is the job's `a` or its resident factors. */
    cs_status (*choose)(cs_context *context, const cs_dense_job *job, const cs_view *shape, cs_route *route,
                        cs_error *err);
    /* The size of the batch's `workspace`, for a job that factors. */
    cs_status (*workspace)(const cs_batch *batch, int64_t *bytes, cs_error *err);
    /* Turns the batch's matrices into factors, and measures CS_NORM. Reading only the job's band is its part.
     */
    cs_status (*factor)(const cs_batch *batch, const cs_dense_job *job, cs_error *err);
    /* Measures new or given factors, as cs_inspect_args says. */
    cs_status (*inspect)(const cs_batch *batch, cs_error *err);
    /* Overwrites `b`, on the device, with the solutions. `workspace`, if any, is that of a narrow solve. */
    cs_status (*solve)(const cs_batch *batch, cs_queue *queue, cs_view b, cs_trans trans, void *workspace,
                       cs_error *err);
    /* `out` is as in cs_determinant_args. */
    cs_status (*determinant)(const cs_batch *batch, cs_view out, cs_error *err);
    /* Lists the parts of some matrices that must be loaded. NULL for the whole. */
    void (*list)(const cs_dense_job *job, cs_view host, cs_view device, cs_cargo *cargo);
} cs_dense_method;

extern const cs_dense_method cs_lu_method;

/* The method for a job's `kind` other than CS_LU_KIND, or NULL if there is none. */
const cs_dense_method *cs_unpivoted_method(int kind);

#endif
