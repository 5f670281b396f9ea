/* The backend's triangular sweeps, with an upper triangular factor U that is stored by fronts.
 *
 * A front's columns are its pivots, which are consecutive positions, and then the columns that it passes on.
 * They are cut into bands. The pivots of a band are as many rows of U, and those are stored by columns from
 * the diagonal on, with nothing beneath it:
 *
 *        0  1  3 |  6  9 12 | 15
 *           2  4 |  7 10 13 | 16      the offsets in a front of 7 columns with 4 pivots,
 *              5 |  8 11 14 | 17      if a band were 3 columns
 *                | 18 19 20 | 21
 *
 * So any band of the columns of those rows is one contiguous block. */
#ifndef CS_BACKEND_SWEEP_OPS_H
#define CS_BACKEND_SWEEP_OPS_H

#include "backend/tasks.h"

enum { CS_BAND = 32 };

/* A job. */
typedef struct {
    int64_t factor; /* where its front's rows of U lie */
    int32_t first_pivot, pivots, cols;
    int32_t first_passed; /* the columns that the fronts before this one pass on */
    int32_t left;         /* its first column in the front */
    int32_t unused;
} cs_band;

/* A solution has a row for each position, and then one for each column that a front passes on. */
typedef struct {
    const cs_band *bands;
    const int32_t *position; /* by passed column */
    /* By row of a solution: its run in `inflow`, which lists the rows that are added to it on the way up. */
    const int32_t *inflow_start, *inflow;
    int64_t positions;
} cs_sweep_tables;

/* Solves Uᴴx = b up the tree, or U x = b down it, where a task's jobs run backwards. */
typedef struct {
    cs_dtype dtype;
    int64_t items, each;
    bool upward, negated; /* the second makes it -b */
    cs_wave wave;
    cs_sweep_tables tables;
    cs_stack factor;
    cs_stack b, solution, x;          /* `x` is an optional copy of the positions, and may be `b` */
    const int32_t *b_index, *x_index; /* optional: the row for each position */
    cs_stack live;                    /* optional doubles, by item and position, that multiply the result */
    /* Optional int32, by item and position: the column of its band that pivoting has brought there. A band's
     * own rows of U are in the new order, rows and columns alike. The rows above it, the upward `b` and the
     * downward result are in the old one. */
    cs_stack exchange;
} cs_sweep_args;

typedef struct cs_sweep_ops {
    cs_status (*sweep)(cs_queue *queue, const cs_sweep_args *args, cs_error *err);
} cs_sweep_ops;

/* The pivots of the band that starts at column `left`. */
CS_INLINE int cs_band_height(int32_t pivots, int32_t left) {
    return (int)cs_clamp(pivots - left, 0, CS_BAND);
}

/* Within a band's rows, where the column starts that lies `col` past the band's first. */
CS_INLINE int64_t cs_band_column(int height, int64_t col) {
    return col <= height ? col * (col + 1) / 2 : col * height - height * (height - 1) / 2;
}

/* Within a front's rows of U, where those from `top` on start. */
CS_INLINE int64_t cs_band_rows(int64_t cols, int64_t top) {
    return top * cols - top * (top - 1) / 2;
}

/* The row of an upward solution for a column of the band's front. */
CS_INLINE int32_t cs_band_row(const cs_band *band, int64_t positions, int32_t col) {
    return col < band->pivots ? band->first_pivot + col
                              : (int32_t)positions + band->first_passed + (col - band->pivots);
}

#endif
