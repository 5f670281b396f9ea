/* Numeric sparse QR of a stack of matrices with one pattern, on a device.
 *
 * The matrix M has no more columns than rows, counting a damped plan's. What is factored is M with its rows
 * and columns scaled by powers of two. Nothing here changes once made, so threads may share it. */
#ifndef CS_SPARSE_QR_H
#define CS_SPARSE_QR_H

#include "device/context.h"
#include "sparse/plan.h"

/* A plan's tables on a device. */
typedef struct {
    const cs_plan *plan; /* borrowed */
    cs_buffer *buffer;
    cs_front_tables tables;
    cs_lines rows, columns;
    const int32_t *position, *pivot_slot;
} cs_resident;

typedef struct {
    cs_resident resident;
    cs_dtype dtype;
    int64_t items;
    cs_buffer *buffer;
    cs_stack values, r, q;
    cs_stack row_scale, col_scale, live, left; /* doubles. Those that do not apply have no data */
} cs_qr;

typedef struct {
    const cs_plan *plan;
    const cs_resident *resident; /* that plan on this device, or NULL */
    cs_view values;              /* the caller's: one column for each item */
    cs_view damp;                /* likewise, for a damped plan */
    int sweeps;                  /* of row and column scaling; 0 scales columns only */
    double tol;                  /* for dead columns, in a damped plan; negative to keep all */
    double critical;             /* singular values near this are estimated with more care */
    /* Results, on the host. */
    double *smallest; /* by item: an estimate from above of the least singular value of the live columns */
    cs_view left;     /* for a damped plan, by position: the norm that was left of each column */
    cs_qr *qr;
} cs_qr_job;

typedef enum {
    CS_QR_LEAST_SQUARES, /* minimizes ‖b - M x‖ */
    CS_QR_SHORTEST,      /* the shortest x with Mᴴx = b */
    CS_QR_UPPER, /* R⁻¹b, with x in the caller's units: a dead column's unit vector gives a null vector */
    CS_QR_GRAM,  /* (RᴴR)⁻¹b over the live columns, in the scaled variables */
} cs_qr_mode;

typedef struct {
    const cs_qr *qr;
    cs_qr_mode mode;
    cs_view b, x; /* the caller's, without the damping rows */
    /* Results for the first two modes, on the host, by item and then by column of b. */
    double *backward_error, *residual_norm;
} cs_qr_solve_job;

/* The most device memory that a factorization and a solve with one vector hold at once. */
int64_t cs_qr_memory(const cs_plan *plan, cs_dtype dtype, int64_t items);

/* These two are cs_work, for a cs_qr_job and a cs_qr_solve_job. Destroy `qr` also where the first fails. */
cs_status cs_qr_factor(cs_context *context, void *job, cs_error *err);
cs_status cs_qr_solve(cs_context *context, void *job, cs_error *err);
/* Accepts NULL. */
void cs_qr_destroy(cs_qr *qr);

int64_t cs_resident_bytes(const cs_plan *plan);
/* `out->buffer` is the caller's to release, also on failure. */
cs_status cs_resident_create(cs_context *context, cs_queue *queue, const cs_plan *plan, cs_resident *out,
                             cs_error *err);

#endif
