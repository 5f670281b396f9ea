/* The backend's operations for dense least squares.
 *
 * Views are as in dense_ops.h, have one count, and are of float64 or complex128. Rows are folded into a
 * triangle R by the QR of R stacked on them. Its reflectors are I - tau u uᴴ, where u is a unit vector in the
 * rows of R and a column v in the others. */
#ifndef CS_BACKEND_HOUSEHOLDER_OPS_H
#define CS_BACKEND_HOUSEHOLDER_OPS_H

#include "backend/dense_ops.h"

enum { CS_MOST_FOLDED = 32, CS_MOST_SUBSTITUTED = 128 };

/* `head` is some rows of R from their diagonal on, and `body` has the same columns, at most CS_MOST_FOLDED.
 * Each row of the head makes a reflector, whose v replaces its column of the body and which is applied to the
 * later columns. Entries below 2^-450 may count as zero. */
typedef struct {
    cs_view head, body, tau;
} cs_fold_args;

/* The middle step of applying up to CS_MOST_SUBSTITUTED reflectors V at once to `head` stacked on C (Joffrain
 * and others, TOMS 32(2), 2006). `gram` is VᴴV, of which only what is below the diagonal is read, and that
 * may be overwritten. `x` goes from VᴴC to the W for which C - V W is the result. `head` loses W. */
typedef struct {
    cs_view gram, tau, head, x;
} cs_weigh_args;

/* Solves with an upper triangle of order at most CS_MOST_SUBSTITUTED, or with its adjoint. */
typedef struct {
    cs_view triangle, x;
    bool adjoint;
} cs_substitute_args;

/* Adds `sign` times a b, or with `adjoint` aᴴ b, to c. A sign of 0 sets c to the product. */
typedef struct {
    cs_view a, b, c;
    bool adjoint;
    int sign;
    cs_view shed; /* for `multiply_doubled`, and optional: what rounding took from c, before and after */
} cs_multiply_args;

/* Takes the columns of x into `norms`, doubles with a row for each, as if they were further entries of
 * columns that had those norms. The optional doubles `weights` multiply the rows of x. */
typedef struct {
    cs_view x, weights, norms;
} cs_column_norms_args;

/* Solutions for so many Gaussian vectors estimate ‖R⁻¹‖: a hundred times too low by a chance of 2e-8 at most.
 */
enum { CS_PROBES = 4 };
/* Norms between 2^-CS_FIT_RANGE and 2^CS_FIT_RANGE lose nothing to overflow or underflow. */
enum { CS_FIT_RANGE = 200 };

/* What is known of the fit of M x to b. All are NaN if a column of M or b is not finite, or is out of range
 * but not 0. Otherwise they may be infinite. */
typedef struct {
    double condition,
        scaled_condition; /* about ‖M‖‖M⁺‖ in the Frobenius norm: as M is, and with unit columns */
    double
        error; /* an estimated bound on that of x, relative and over eps, in the worse of those two units */
} cs_fit_gauges;

/* Works out the gauges from columns of doubles, which hold the norms of: */
typedef struct {
    cs_view columns;           /* those of M */
    cs_view fitted, residuals; /* the two parts of each column of Qᴴb */
    cs_view solutions,
        scaled;    /* x and then the probes' solutions; the same, times the norms of M's columns */
    bool shortest; /* the error is that of a shortest solution with Mᴴ */
    cs_fit_gauges *gauges;
} cs_gauge_args;

typedef struct cs_householder_ops {
    /* Answers at once: the most rows in the body of a `fold`, for a stack of so many items. */
    int64_t (*fold_rows)(cs_queue *queue, cs_dtype dtype, int64_t count);
    cs_status (*fold)(cs_queue *queue, const cs_fold_args *args, cs_error *err);
    cs_status (*weigh)(cs_queue *queue, const cs_weigh_args *args, cs_error *err);
    cs_status (*substitute)(cs_queue *queue, const cs_substitute_args *args, cs_error *err);
    cs_status (*multiply)(cs_queue *queue, const cs_multiply_args *args, cs_error *err);
    /* The same in twice the precision, with a sign of 1 or -1. */
    cs_status (*multiply_doubled)(cs_queue *queue, const cs_multiply_args *args, cs_error *err);
    cs_status (*column_norms)(cs_queue *queue, const cs_column_norms_args *args, cs_error *err);
    cs_status (*gauge)(cs_queue *queue, const cs_gauge_args *args, cs_error *err);
} cs_householder_ops;

#endif
