/* Numeric Cholesky, LDL or LU of a stack of matrices with one pattern, on a device: a method of factors.h. */
#ifndef CS_SPARSE_SQUARE_SQUARE_H
#define CS_SPARSE_SQUARE_SQUARE_H

#include "sparse/factors.h"
#include "sparse/square/plan.h"

/* A plan's tables on a device. */
typedef struct {
    cs_sweeps sweeps;
    cs_square_tables tables;
    cs_wave factoring;
    const int32_t *order[2]; /* by half */
} cs_square_resident;

typedef struct {
    cs_factors base;
    cs_square_resident resident;
    bool transposes;
    cs_stack factors[2], exchange, pivots, inverse; /* as in cs_square_args */
} cs_square;

extern const cs_method cs_square_method;

/* What became of one item. */
typedef struct {
    double lifted; /* the number of such pivots */
    double failed; /* for Cholesky: a column whose pivot was not positive, or -1 */
    /* For Cholesky and LDL: about the most by which a scaled row differs from its column. They factor one
     * triangle, and the judge holds the answers to the whole matrix. */
    double asymmetry;
    double contraction; /* as in cs_item */
} cs_square_outcome;

/* Cholesky and LDL need a symmetric pattern. Any `exponents` of `given` are only where scaling starts, so the
 * values come unscaled. Those of Cholesky and LDL are the same for rows and columns. If every item has
 * `failed`, the estimates are left out, and are 0. */
typedef struct {
    const cs_square_plan *plan;
    cs_buffer *tables; /* that plan's on this device, or NULL */
    cs_values given;
    bool transposes; /* as in cs_square_args, and so is `lift` */
    double lift;
    cs_square_outcome *outcomes; /* on the host */
    cs_square *square;
} cs_square_request;

/* The most device memory that a factorization and a solve with one vector hold at once. */
int64_t cs_square_memory(const cs_square_plan *plan, cs_dtype dtype, int64_t items);

/* A cs_work, for a cs_square_request. Destroy `square` also where it fails. */
cs_status cs_square_factor(cs_context *context, void *request, cs_error *err);

/* Packed views on the host, with one column for each item. `pivots` is as in cs_square_args, and `exchange`
 * gets the position that pivoting has brought to each. The exponents go by row and by column. */
typedef struct {
    const cs_square *square;
    cs_view pivots, exchange, exponents[2];
} cs_pivots_request;

/* A cs_work, for a cs_pivots_request. */
cs_status cs_square_read_pivots(cs_context *context, void *request, cs_error *err);

#endif
