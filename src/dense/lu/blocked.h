/* Our own LU of one large matrix: blocked, with true partial pivoting and look-ahead. */
#ifndef CS_DENSE_LU_BLOCKED_H
#define CS_DENSE_LU_BLOCKED_H

#include "device/context.h"

/* Widths in columns. A slab is a whole number of tiles, and a leaf is what one triangular solve takes. */
typedef struct {
    int64_t leaf, tile, slab;
} cs_blocking;

typedef struct {
    cs_view a;      /* on the device */
    cs_view source; /* the caller's, to be uploaded as the work goes on. With no data, `a` is ready */
    int32_t *pivots;
    cs_report *report; /* gets CS_NORM */
    void *workspace;
    cs_blocking blocking;
} cs_blocked_job;

/* The blocking for a stack of this shape, with a tile of 0 where the vendor's getrf is faster or ours cannot
 * run. A positive `forced_tile` is for tests. */
cs_status cs_choose_blocking(cs_context *context, cs_dtype dtype, const cs_view *shape, int64_t forced_tile,
                             cs_blocking *out, cs_error *err);
int64_t cs_blocked_workspace(const cs_view *a);

/* Acts as an operation on `queue`, which must be the context's first. It uses the others too. */
cs_status cs_blocked_lu(cs_context *context, cs_queue *queue, const cs_blocked_job *job, cs_error *err);

#endif
