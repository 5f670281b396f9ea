/* The backend's operations for the blocked LU of one matrix. Views are as in dense_ops.h, with one item. */
#ifndef CS_BACKEND_BLOCKED_OPS_H
#define CS_BACKEND_BLOCKED_OPS_H

#include "backend/dense_ops.h"

enum { CS_MOST_SOLVED_ROWS = 512 };

/* Factors `width` columns of `window`, from `first` on, with partial pivoting, and makes the same row
 * exchanges in the window's other columns. The window's first row is the matrix's row `offset`, which its
 * pivots include. */
typedef struct {
    cs_view window;
    int64_t first, width, offset;
    int32_t *pivots;
} cs_panel_args;

/* A tile's row exchanges, which are sequential, restated as moves that can be made at once. Row i of the tile
 * takes row `source`. If `low_target` is below the tile, that row takes `low_source`. Rows count from the
 * tile's first. */
typedef struct {
    int32_t source, low_source, low_target;
} cs_row_move;

typedef struct {
    const int32_t *pivots;
    int64_t count, offset;
    cs_row_move *moves;
} cs_plan_args;

/* Makes `count` moves in `b`, and then solves its first rows with the unit lower triangle of `l`. Neither
 * `count` nor the rows of `l` exceed CS_MOST_SOLVED_ROWS. */
typedef struct {
    cs_view l, b;
    const cs_row_move *moves;
    int64_t count;
} cs_solve_rows_args;

/* c = c - a b */
typedef struct {
    cs_view a, b, c;
} cs_update_args;

/* Makes each tile's moves, in turn, in the columns to the left of that tile. There is a move for each pivot.
 */
typedef struct {
    cs_view a;
    int64_t tile;
    const cs_row_move *moves;
} cs_move_left_args;

typedef struct {
    /* Answers at once: the widest panel of so many rows that `panel` takes, or 0 where it takes none. */
    cs_status (*panel_width)(cs_queue *queue, cs_dtype dtype, int64_t rows, int64_t *width, cs_error *err);
    cs_status (*panel)(cs_queue *queue, const cs_panel_args *args, cs_error *err);
    cs_status (*plan_moves)(cs_queue *queue, const cs_plan_args *args, cs_error *err);
    cs_status (*solve_rows)(cs_queue *queue, const cs_solve_rows_args *args, cs_error *err);
    cs_status (*update)(cs_queue *queue, const cs_update_args *args, cs_error *err);
    cs_status (*move_left)(cs_queue *queue, const cs_move_left_args *args, cs_error *err);
} cs_blocked_ops;

/* Where a row is after rows `a` and `b` are exchanged, or was before. */
CS_INLINE int32_t cs_exchanged(int32_t row, int32_t a, int32_t b) {
    return row == a ? b : row == b ? a : row;
}

/* Follows a row and its pivot row back through all the exchanges. `base` is the pivot that means row 0. */
CS_INLINE cs_row_move cs_plan_move(int32_t row, const int32_t *pivots, int32_t count, int32_t base) {
    cs_row_move move = {row, pivots[row] - base, pivots[row] - base};
    for (int32_t step = count - 1; step >= 0; step--) {
        move.source = cs_exchanged(move.source, step, pivots[step] - base);
        move.low_source = cs_exchanged(move.low_source, step, pivots[step] - base);
    }
    return move;
}

#endif
