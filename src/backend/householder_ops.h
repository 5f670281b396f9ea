/* The backend's operations for dense least squares.
 *
 * Views are as in dense_ops.h, have one count, and are of float64 or complex128. Rows are folded into a
 * triangle R by the QR of R stacked on them. Its reflectors are I - tau u uᴴ, where u is a unit vector in the
 * rows of R and a column v in the others. */
#ifndef CS_BACKEND_HOUSEHOLDER_OPS_H
#define CS_BACKEND_HOUSEHOLDER_OPS_H

#include "backend/dense_ops.h"
#include "backend/sums.h"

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
} cs_householder_ops;

/* The arithmetic that the backends share. */

typedef struct {
    cs_doubled re, im;
} cs_doubled_entry;

/* Adds term number `k` of an entry of the product. */
CS_INLINE void cs_doubled_term(cs_dtype dtype, const cs_multiply_args *args, int64_t item, int64_t row,
                               int64_t col, int64_t k, cs_doubled_entry *total) {
    const cs_element a = cs_load(dtype, args->adjoint ? cs_view_at(&args->a, item, k, row)
                                                      : cs_view_at(&args->a, item, row, k));
    const cs_element b = cs_load(dtype, cs_view_at(&args->b, item, k, col));
    cs_doubled_add_product(&total->re, a.re, b.re);
    if (cs_dtype_is_complex(dtype)) {
        const double imaginary = args->adjoint ? -a.im : a.im;
        cs_doubled_add_product(&total->re, -imaginary, b.im);
        cs_doubled_add_product(&total->im, a.re, b.im);
        cs_doubled_add_product(&total->im, imaginary, b.re);
    }
}

/* The sum as one number, and what that leaves out. */
CS_INLINE cs_doubled cs_doubled_total(cs_doubled old, int sign, cs_doubled product) {
    cs_doubled_add(&old, sign * product.sum, sign * product.shed);
    cs_doubled rounded = {old.sum, 0};
    cs_doubled_add(&rounded, old.shed, 0);
    return rounded;
}

/* Brings a finished entry of the product into c. */
CS_INLINE void cs_doubled_store(cs_dtype dtype, const cs_multiply_args *args, int64_t item, int64_t row,
                                int64_t col, cs_doubled_entry product) {
    char *place = cs_view_at(&args->c, item, row, col);
    char *low = args->shed.data ? cs_view_at(&args->shed, item, row, col) : NULL;
    const cs_element c = cs_load(dtype, place), shed = low ? cs_load(dtype, low) : cs_make_element(0, 0);
    const cs_doubled_entry old = {{c.re, shed.re}, {c.im, shed.im}};
    const cs_doubled re = cs_doubled_total(old.re, args->sign, product.re);
    const cs_doubled im = cs_doubled_total(old.im, args->sign, product.im);
    cs_store(dtype, place, cs_make_element(re.sum, im.sum));
    if (low)
        cs_store(dtype, low, cs_make_element(re.shed, im.shed));
}

/* The squares of every `step`th entry of a column, from `first` on. */
CS_INLINE cs_squares cs_column_squares(const cs_column_norms_args *args, int64_t item, int64_t col,
                                       int64_t first, int64_t step) {
    const bool is_complex = cs_dtype_is_complex(args->x.dtype);
    cs_squares sum = {0, 0, 0};
    for (int64_t row = first; row < args->x.rows; row += step) {
        const double *entry = (const double *)cs_view_at(&args->x, item, row, col);
        const double weight =
            args->weights.data ? *(const double *)cs_view_at(&args->weights, item, row, 0) : 1;
        cs_squares_add(&sum, fabs(entry[0]) * weight);
        if (is_complex)
            cs_squares_add(&sum, fabs(entry[1]) * weight);
    }
    return sum;
}

CS_INLINE void cs_raise_column_norm(const cs_column_norms_args *args, int64_t item, int64_t col,
                                    cs_squares sum) {
    double *norm = (double *)cs_view_at(&args->norms, item, col, 0);
    cs_squares_add(&sum, *norm);
    *norm = cs_squares_root(sum);
}

#endif
