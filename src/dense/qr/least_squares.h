/* Dense least squares by Householder QR, for a tall matrix M or a stack of them.
 *
 * The rows of M stream through the device and are folded into the triangle R, so M need not fit there. Q is
 * never kept. Arithmetic is in double precision, to which M and b may be widened. Views are the caller's (see
 * staging.h), are not empty, and have one count. Each function here is a cs_work. */
#ifndef CS_DENSE_QR_LEAST_SQUARES_H
#define CS_DENSE_QR_LEAST_SQUARES_H

#include "backend/householder_ops.h"
#include "device/context.h"

/* Finds the x that minimizes ‖b - M x‖ or, with `shortest`, the shortest x for which Mᴴx = b. */
typedef struct {
    cs_view m, b, x;
    bool shortest;
    /* Gets R and, on its right, the first rows of Qᴴb, or with `shortest` b. On the host it must hold zeros.
     */
    cs_view reduced;
    cs_view gauges;    /* a cs_fit_gauges for each item, as a column of doubles */
    cs_view residuals; /* a column of doubles for each item: the norms of the columns of b - M x */
} cs_fit_job;

cs_status cs_fit(cs_context *context, void *job, cs_error *err);

/* One pass over M, which gives `sum` = b + M x and then `defect` = c - Mᴴ `sum`. Any view but `m` may have no
 * data, and then stands for zeros or is not wanted. `sum` may be b itself. */
typedef struct {
    cs_view m, x, b, c, sum, defect;
    int64_t columns;
    bool doubled; /* sums are made in twice the precision */
} cs_pass_job;

cs_status cs_pass(cs_context *context, void *job, cs_error *err);

/* Overwrites x with (RᴴR)⁻¹x. */
typedef struct {
    cs_view triangle, x;
} cs_gram_job;

cs_status cs_solve_gram(cs_context *context, void *job, cs_error *err);

#endif
