/* Numeric sparse QR of a stack of matrices with one pattern, on a device: a method of factors.h. */
#ifndef CS_SPARSE_QR_QR_H
#define CS_SPARSE_QR_QR_H

#include "sparse/factors.h"
#include "sparse/qr/plan.h"

/* A plan's tables on a device. */
typedef struct {
    cs_sweeps sweeps;
    cs_qr_tables tables;
    cs_wave factoring, reflecting[2];
    const int32_t *order, *pivot_slot, *dense_rows;
} cs_resident;

/* What brings dense rows back: see border.h. */
typedef struct {
    int64_t lifts, revivals;
    int32_t *lifted, *revived; /* on the device: columns, and positions */
    cs_stack panel, mixer;
    cs_buffer *buffer; /* holds `revived` and `mixer` */
} cs_border;

typedef struct {
    cs_factors base;
    cs_resident resident;
    cs_buffer *q_buffer; /* NULL where R alone serves */
    cs_stack r, q;
    cs_stack live, left; /* doubles by position, for a damped plan */
    cs_border border;
} cs_qr;

extern const cs_method cs_qr_method, cs_bordered_method;

typedef struct {
    const cs_plan *plan;
    cs_buffer *tables; /* that plan's on this device, or NULL */
    cs_values given;   /* with `damp`, for a damped plan */
    double tol;        /* for dead columns, in a damped plan; negative to keep all */
    /* On the host, for a damped plan, by position: gets the norm that was left of each column. With a
     * border it is left alone unless some column is dead. */
    cs_view left;
    /* For a plan with a border: int32 columns, and for each item the weights of their lifts. */
    cs_view lifted, weights;
    cs_qr *qr;
} cs_qr_request;

/* The most device memory that a factorization and a solve with one vector hold at once. */
int64_t cs_qr_memory(const cs_plan *plan, cs_dtype dtype, int64_t items);

/* Once nothing queued uses Q: drops it if the factors are semi-normal. */
void cs_qr_settle_q(cs_qr *qr);

/* A cs_work, for a cs_qr_request. Destroy `qr` also where it fails. With a border, it is only the first step.
 */
cs_status cs_qr_factor(cs_context *context, void *request, cs_error *err);

#endif
