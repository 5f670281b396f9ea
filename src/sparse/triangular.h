/* The triangular factors of QR, Cholesky, LDL and LU as things in themselves. */
#ifndef CS_SPARSE_TRIANGULAR_H
#define CS_SPARSE_TRIANGULAR_H

#include "backend/inverse_ops.h"
#include "frontal/sweeps.h"
#include "sparse/factors.h"

/* R counts as the Cholesky factor of MᴴM. */
typedef struct {
    const cs_factors *factors;
    const cs_analysis *analysis;
    cs_triangles triangles;
    /* On the device. */
    const cs_sweeps *sweeps;
    const int32_t *order, *parent_col;
} cs_triangular;

cs_triangular cs_triangular_of_qr(const cs_factors *factors);
cs_triangular cs_triangular_of_square(const cs_factors *factors);

/* For the three below, which are each a cs_work for U or R, by position. The first two write packed views on
 * the host, with one column for each item. */
typedef struct {
    cs_triangular source;
    cs_view views[3];
    bool adjoint;
} cs_triangular_request;

/* Gives the diagonal, and each column's exponent. */
cs_status cs_triangular_diagonal(cs_context *context, void *request, cs_error *err);
/* Gives the starts of the rows, their columns and their values. The first two have one item. */
cs_status cs_triangular_rows(cs_context *context, void *request, cs_error *err);
/* Reads b and writes x, which may lie anywhere. It solves with the factor of the unscaled matrix, or with its
 * adjoint, and refuses a b that is not finite. */
cs_status cs_triangular_solve(cs_context *context, void *request, cs_error *err);

#endif
