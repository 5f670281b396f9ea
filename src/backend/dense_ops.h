/* The backend's operations on stacks of dense matrices.
 *
 * Every view here is in device memory, column-major and not empty. Pivots are LAPACK's: 32-bit, counted from
 * 1, min(rows, cols) to an item with no gaps. */
#ifndef CS_BACKEND_DENSE_OPS_H
#define CS_BACKEND_DENSE_OPS_H

#include "base/status.h"
#include "base/view.h"

typedef struct cs_queue cs_queue;

/* What is measured of each item. A report starts as zeros and operations only raise its values, with NaN
 * ranking highest, so the outcome does not depend on the order of the threads. */
typedef enum {
    CS_NORM,       /* the 1-norm of A; NaN if and only if an entry is not finite */
    CS_RHS_NORM,   /* the same of B */
    CS_SOLUTION,   /* the same of X */
    CS_PEAK,       /* the largest magnitude in U */
    CS_PIVOT,      /* the reciprocal of the least nonzero pivot; infinite if U nears an end of the range */
    CS_PROBE,      /* the 1-norm of the solution for the Gaussian test vector */
    CS_ESTIMATE,   /* the largest 1-norm among the solutions for the estimator's test vectors */
    CS_ZERO_PIVOT, /* the pivots from the first zero one to the last, or 0 */
    CS_MEASURES
} cs_measure;

typedef struct {
    double value[CS_MEASURES];
} cs_report;

/* Keeps `below` and `above` diagonals beside the main one. The others become zero or, if `mirror` is set, the
 * entries of that transpose. CS_ADJOINT also makes the diagonal real. */
typedef struct {
    cs_view a;
    int64_t below, above;
    cs_trans mirror;
} cs_restrict_args;

typedef struct {
    cs_view a;
    cs_report *reports;
    cs_measure measure;
} cs_norm_args;

/* With `batched`, one vendor call serves the stack, which must be square; otherwise each item gets its own.
 */
typedef struct {
    cs_view a;
    int32_t *pivots;
    void *workspace;
    bool batched;
} cs_getrf_args;

/* With a workspace of cs_narrow_solve_bytes, one item with few columns is solved by our own kernels. */
typedef struct {
    cs_view lu, b;
    const int32_t *pivots;
    cs_trans trans;
    bool batched;
    void *workspace;
} cs_getrs_args;

/* Two vectors for each column, then the permutation and two counters. */
static inline int64_t cs_narrow_solve_bytes(cs_dtype dtype, int64_t rows, int64_t cols) {
    return 2 * rows * cols * cs_dtype_size(dtype) + (rows + 2) * (int64_t)sizeof(int32_t);
}

/* Measures CS_PEAK, CS_PIVOT and CS_ZERO_PIVOT, and forces the pivots into range, whatever a NaN made of
 * them. With `orphan`, A is unknown, so the peak stands in for its norm. */
typedef struct {
    cs_view lu;
    int32_t *pivots;
    cs_report *reports;
    bool orphan;
} cs_inspect_args;

/* See dense_math.h. All but the identity are single columns, scaled by cs_test_scale of the item's norm. */
typedef enum {
    CS_IDENTITY, /* its columns from `first_column` on */
    CS_GAUSSIAN,
    CS_UNIFORM,
    CS_ALTERNATING,
    CS_SIGNS,     /* of what x holds */
    CS_PEAK_UNIT, /* the unit vector at the first largest entry of x */
} cs_test_vector;

typedef struct {
    cs_view x;
    cs_test_vector kind;
    int64_t first_column;
    const cs_report *reports;
} cs_fill_args;

/* Raises `summary` to the worst cs_relative_measure of the reports. */
typedef struct {
    const cs_report *reports;
    int64_t count;
    cs_report *summary;
} cs_summarize_args;

/* `out` has the widened dtype, and for each item one row, the determinant, or two, its sign and the logarithm
 * of its magnitude. */
typedef struct {
    cs_view lu, out;
    const int32_t *pivots;
} cs_determinant_args;

typedef struct {
    cs_status (*restrict_band)(cs_queue *queue, const cs_restrict_args *args, cs_error *err);
    cs_status (*norm)(cs_queue *queue, const cs_norm_args *args, cs_error *err);
    /* Answers at once, from the shape and `batched` alone. */
    cs_status (*getrf_workspace)(cs_queue *queue, const cs_getrf_args *args, int64_t *bytes, cs_error *err);
    cs_status (*getrf)(cs_queue *queue, const cs_getrf_args *args, cs_error *err);
    cs_status (*getrs)(cs_queue *queue, const cs_getrs_args *args, cs_error *err);
    cs_status (*inspect)(cs_queue *queue, const cs_inspect_args *args, cs_error *err);
    cs_status (*fill)(cs_queue *queue, const cs_fill_args *args, cs_error *err);
    cs_status (*summarize)(cs_queue *queue, const cs_summarize_args *args, cs_error *err);
    cs_status (*determinant)(cs_queue *queue, const cs_determinant_args *args, cs_error *err);
} cs_dense_ops;

#endif
