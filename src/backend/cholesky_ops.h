/* The backend's operations on lower triangles: dense Cholesky, and triangular solves.
 *
 * Views are as in dense_ops.h, and those of whole triangles are packed. What lies above a diagonal has no
 * effect on a result. */
#ifndef CS_BACKEND_CHOLESKY_OPS_H
#define CS_BACKEND_CHOLESKY_OPS_H

#include "backend/dense_math.h"

/* The columns that `take` works on start at a multiple of this. */
enum { CS_TAKEN_COLUMNS = 32 };

/* Takes in columns `left` to `right` of Hermitian matrices, given as the lower triangles of `from`, which has
 * any strides and may be `to` itself. It copies them to `to`, with zeros above the diagonal if it `clears`,
 * and adds their magnitudes to `sums`. Calls go from left to right on one queue. */
typedef struct {
    cs_view from, to;
    int64_t left, right;
    double *sums;
    bool clears;
} cs_take_args;

/* The size of `sums` for an item, whose layout is the backend's. */
CS_INLINE int64_t cs_column_sums(int64_t n) {
    return n * cs_ceil_div(n, CS_TAKEN_COLUMNS);
}

/* Turns the first columns of Hermitian matrices, which have no fewer rows, into those of their Cholesky
 * factors. The first pivot that is not positive leaves zero or NaN on the diagonal, and garbage after it. */
typedef struct {
    cs_view a;
} cs_potrf_args;

/* c = c - a bᴴ, for one item. */
typedef struct {
    cs_view a, b, c;
} cs_downdate_args;

/* Overwrites `b` with the solutions: first for L if `forward`, and then for op(L) unless `backward` is
 * CS_NO_TRANSPOSE. `batched` and `workspace` are as in cs_getrs_args. */
typedef struct {
    cs_view l, b;
    bool forward;
    cs_trans backward;
    bool batched;
    void *workspace;
} cs_trsm_args;

/* Raises the reports by cs_measure_pivot of each column, and sets pivots that exchange nothing. CS_NORM comes
 * from the `sums` of `take`, if any. For an `orphan`, the largest sum of a column's squares stands in for it,
 * being a lower bound. */
typedef struct {
    cs_view l;
    int32_t *pivots;
    cs_report *reports;
    const double *sums;
    bool orphan;
} cs_inspect_cholesky_args;

typedef struct cs_cholesky_ops {
    cs_status (*take)(cs_queue *queue, const cs_take_args *args, cs_error *err);
    cs_status (*potrf)(cs_queue *queue, const cs_potrf_args *args, cs_error *err);
    cs_status (*downdate)(cs_queue *queue, const cs_downdate_args *args, cs_error *err);
    cs_status (*trsm)(cs_queue *queue, const cs_trsm_args *args, cs_error *err);
    cs_status (*inspect)(cs_queue *queue, const cs_inspect_cholesky_args *args, cs_error *err);
} cs_cholesky_ops;

/* Rows `top` to `bottom` of columns `left` to `right`, the ends excluded. */
static inline cs_view cs_view_block(cs_view view, int64_t top, int64_t bottom, int64_t left, int64_t right) {
    return cs_view_cols(cs_view_rows(view, top, bottom - top), left, right - left);
}

/* The sum of the squares in rows first, first + step, ... of a column. */
CS_INLINE double cs_sum_of_squares(const cs_view *l, int64_t item, int64_t col, int64_t first, int64_t step) {
    double sum = 0;
    for (int64_t row = first; row < l->rows; row += step) {
        const double size = cs_magnitude(l->dtype, cs_load(l->dtype, cs_view_at(l, item, row, col)));
        sum += size * size;
    }
    return sum;
}

/* What a column of L says of A, whose pivot is the square of its diagonal entry. */
CS_INLINE cs_report cs_measure_pivot(const cs_view *l, int64_t item, int64_t col, double norm) {
    const double root = cs_magnitude(l->dtype, cs_load(l->dtype, cs_view_at(l, item, col, col)));
    cs_report report = {{0}};
    report.value[CS_NORM] = norm;
    if (root > 0) {
        report.value[CS_PEAK] = fmax(root * root, 0x1p-1074);
        report.value[CS_PIVOT] = cs_pivot_measure(l->dtype, report.value[CS_PEAK], report.value[CS_PEAK]);
    } else {
        report.value[CS_ZERO_PIVOT] = (double)(l->cols - col);
    }
    return report;
}

#endif
