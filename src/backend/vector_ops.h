/* The backend's operations on a sparse matrix as it stands, and on vectors: all that scaling, refinement and
 * estimates need, whatever the factorization.
 *
 * Every operation covers a stack of `items` matrices with one pattern. An item has `each` vectors, which
 * lie interleaved, as the columns of a row-major matrix with `stride` rows. "Wide" is the double-precision
 * kin of the record's dtype. */
#ifndef CS_BACKEND_VECTOR_OPS_H
#define CS_BACKEND_VECTOR_OPS_H

#include "backend/backend.h"

/* Numbers that differ from item to item. */
typedef struct {
    void *data;
    int64_t stride;
} cs_stack;

/* The rows or the columns of the matrix. */
typedef struct {
    int64_t count, entries;
    const int64_t *start;
    const int32_t *index;
    const int64_t *source; /* by entry: its place among the values. NULL where that is its own */
    int64_t longest;       /* optional: the entries of the longest line, so that a GPU may share it out */
} cs_lines;

/* The two halves of the augmented system [I M; Mᴴ 0][y; x] = [f; g]. y and f go by row, x and g by column. */
typedef enum { CS_BY_ROW, CS_BY_COLUMN } cs_half;

typedef enum {
    CS_CORRECT_ALL,
    CS_CORRECT_UNMET, /* equations that are met to rounding count as having no residual */
    CS_CORRECT_NONE,
} cs_correcting;

/* Added to binary exponents, so that those in a gauge are positive and 0 can stand for none. */
enum { CS_EXPONENT_BIAS = 1 << 20 };

/* What the host and the device tell each other about one vector. Operations only raise a gauge, with NaN
 * ranking highest, so the outcome does not depend on the order of the threads. Sizes are largest magnitudes,
 * in the scaled variables. */
typedef struct {
    /* Set by the host. */
    int32_t correcting; /* a cs_correcting */
    int32_t shift;      /* the factors see residuals over 2^shift, which keeps them in range */
    double floor[2];    /* by half: this multiple of the answer's size is added to each equation's terms */

    /* Raised by the device. */
    double top, bottom; /* the bias plus the largest exponent of the scaled b, and minus the least */
    double b;
    double step[2], size[2]; /* by half: of the last correction, and of the unknowns */
    double answer;           /* of the unknowns that the caller gets */
    double answer_exponent;  /* the bias plus their largest exponent once their scales are undone */
    double residual[2];
    double backward_error; /* the largest residual over the terms of its equation */
    double residual_norm;  /* in the caller's units */
} cs_gauges;

typedef enum {
    CS_FIND_EXPONENTS,  /* along = what brings the line's 2-norm nearest to 1; 0 for a line of zeros */
    CS_APPLY_EXPONENTS, /* multiplies the values by 2^(along + across), and copies them to `wide` */
    /* The others are for a symmetric pattern. */
    CS_FIND_DIAGONAL, /* along = half of what brings the diagonal entry nearest to 1 */
    CS_BALANCE,       /* along = halfway from the line's own `across` to what the first task finds */
    /* For the lines by column: along = the exponent of the norm of their difference from the rows. */
    CS_COMPARE_ADJOINT,
    CS_COMPARE_TRANSPOSE,
} cs_scale_task;

/* `along` goes by line and `across` by index. They are int32, and no data stands for zeros. */
typedef struct {
    cs_dtype dtype;
    int64_t items;
    cs_scale_task task;
    cs_lines lines;
    cs_stack values, wide, along, across;
} cs_scale_args;

/* One half of the residual: out = b - own - the lines times `across`, summed in twice double precision. The
 * columns are conjugated. `b` and `own` may have no data, and `out` may be `b`. */
typedef struct {
    cs_dtype dtype;
    int64_t items, each;
    cs_half half;
    bool narrow;  /* the vectors have the dtype. Otherwise they are wide, as the values are */
    bool perturb; /* out = the sum of the magnitudes of those terms, times a fixed random number */
    cs_lines lines;
    cs_stack values, b, own, across, out;
    cs_stack live;     /* optional doubles, by item: a line with a 0 is no equation */
    cs_gauges *gauges; /* optional */
} cs_residual_args;

/* A vector's centre is the power of two by which its b is divided, to lie in the middle of the range. */
typedef enum {
    CS_SPAN,    /* raises `top` and `bottom` by working * 2^exponents. With no `working`, ones stand in */
    CS_LOAD,    /* working = wide = working * 2^(exponents - centre) */
    CS_NARROW,  /* working = wide / 2^shift */
    CS_START,   /* wide = working */
    CS_CORRECT, /* wide += working * 2^shift */
    CS_STORE,   /* working = wide * 2^(exponents + centre) */
    CS_ROUND,   /* wide = working * 2^-(exponents + centre) */
} cs_stage_task;

/* Passes between the caller's units and the scaled ones, and between the factors' dtype and the wide one.
 * The caller sees the first `visible` elements; loading, storing and rounding zero the rest. */
typedef struct {
    cs_dtype dtype;
    int64_t items, each, visible;
    cs_stage_task task;
    cs_half half;
    bool quiet;             /* it raises no gauge */
    cs_stack working, wide; /* they may be one */
    cs_stack exponents;     /* optional int32, by item */
    int64_t length;
    cs_gauges *gauges;
} cs_stage_args;

/* For k below `length`: to[to_index[k]] = from[from_index[k]] * scale[k] / norm, or -= that.
 * An absent index is k, and counts from `to_first` or `from_first`. An absent scale or norm is 1. With no
 * `from`, a fixed random number stands in. */
typedef struct {
    cs_dtype dtype;
    int64_t items, each, length;
    bool subtract, conjugate;
    const int32_t *to_index, *from_index;
    cs_stack to, from;
    cs_stack scale;     /* doubles, by item */
    const double *norm; /* by item */
    int64_t to_first, from_first;
} cs_move_args;

/* Products with a dense panel of `length` rows, which lies as `width` vectors do. Sums are in double
 * precision.
 *
 *     project: small = panelᴴ diag(scale) vectors
 *     combine: vectors = diag(scale) panel small, or with `adds` diag(scale) (vectors + panel small) */
typedef struct {
    cs_dtype dtype;
    int64_t items, each, length, width;
    bool adds;
    cs_stack panel, vectors, small;
    cs_stack scale; /* optional doubles, by item */
} cs_product_args;

/* 2-norms, which are NaN where an element is not finite. */
typedef struct {
    cs_dtype dtype;
    int64_t items, each, length;
    cs_stack vectors;
    double *out; /* by vector. Without it, a gauge gets the norm of the vector times 2^(centre - exponents) */
    cs_stack exponents;
    cs_gauges *gauges;
    cs_dtype factors; /* which decides the centre */
} cs_norms_args;

typedef struct cs_vector_ops {
    cs_status (*scale)(cs_queue *queue, const cs_scale_args *args, cs_error *err);
    cs_status (*residual)(cs_queue *queue, const cs_residual_args *args, cs_error *err);
    cs_status (*stage)(cs_queue *queue, const cs_stage_args *args, cs_error *err);
    cs_status (*move)(cs_queue *queue, const cs_move_args *args, cs_error *err);
    cs_status (*norms)(cs_queue *queue, const cs_norms_args *args, cs_error *err);
    cs_status (*project)(cs_queue *queue, const cs_product_args *args, cs_error *err);
    cs_status (*combine)(cs_queue *queue, const cs_product_args *args, cs_error *err);
} cs_vector_ops;

#endif
