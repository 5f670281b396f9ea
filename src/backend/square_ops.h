/* The backend's operations for sparse Cholesky, LDL and LU, and the tables that steer them.
 *
 * All three make upper triangular factors that lie as sweep_ops.h says:
 *
 *     Cholesky   M = UᴴU
 *     LDL        M = UᴴD U, or UᵀD U for a complex symmetric M. U has ones on its diagonal
 *     LU         M = WᴴU. W has ones on its diagonal
 *
 * A front is cut into square tiles, and a job makes one tile from start to end, so that no front is ever held
 * whole (a left-looking method within a multifrontal one). It adds up the tile's entries of M and of the
 * children's contribution blocks, subtracts the products of the factors' rows above it, and eliminates the
 * pivots in its own rows. Those rows then go to the factor, and the others to the contribution block.
 *
 *        pivots   passed on
 *       ┌────┬────┬────┐
 *       │ d  │ u  │ u  │      d  is factored
 *       └────┼────┼────┤      u  is solved with the d on its left
 *            │ d  │ u  │      c  only contributes
 *            └────┼────┤
 *                 │ c  │      A tile may have rows of both kinds.
 *                 └────┘
 *
 * Only tiles on or above the diagonal have jobs. LU has a second side: the same jobs for Mᴴ, which make W
 * where the first side's make U. Its diagonal tiles serve both. Offsets count elements. */
#ifndef CS_BACKEND_SQUARE_OPS_H
#define CS_BACKEND_SQUARE_OPS_H

#include "backend/sweep_ops.h"

enum { CS_TILE_BITS = 6, CS_TILE = 1 << CS_TILE_BITS };

typedef enum { CS_CHOLESKY, CS_LDL, CS_LU } cs_square_kind;

/* A contribution block of order n is its upper triangle by columns, cs_triangle(n) elements. In LU that of
 * its adjoint follows, diagonal included. */
CS_INLINE int64_t cs_triangle(int64_t order) {
    return order * (order + 1) / 2;
}

/* The part of a child's contribution block that falls in one tile. On the diagonal, its rows are its columns.
 */
typedef struct {
    int64_t block;        /* in the workspace */
    int32_t order;        /* of the whole block */
    int32_t first_passed; /* the child's place in `parent_col` */
    int32_t top, bottom, left, right;
    int32_t counter, needed; /* it is whole once that counter has reached `needed`, which may be 0 */
} cs_piece;

typedef struct {
    int64_t factor;  /* where the front's rows lie in each factor */
    int64_t block;   /* in the workspace: its contribution block, or -1 if it hands nothing on */
    int64_t product; /* likewise, for LDL with more than one tile: D U, laid out as the front's rows of U */
    int64_t first_entry;
    int32_t entries, first_piece, pieces;
    int32_t first_pivot, pivots, cols;
    int32_t top, left; /* the tile's corner in the front */
    int16_t side;
    bool counted; /* whether another task looks at the front's first counter */
    /* The front's first counter, which counts the jobs that have written to its contribution block. With more
     * than one tile, others follow by side and then by column of tiles, for those in it that are done. */
    int32_t counters;
} cs_square_job;

typedef struct {
    const cs_square_job *jobs;
    const cs_piece *pieces;
    const int32_t *parent_col; /* by passed column: the same column in the parent. They ascend */
    /* By job: entries of M, each as its place among the values, its row in the tile and its column, with
     * CS_TILE_BITS for each of the last two. The second side conjugates them. Cholesky and LDL list only
     * those on or above the diagonal. */
    const int64_t *entries;
} cs_square_tables;

/* By item. Zeroed before the first wave, and then only raised. */
typedef struct {
    int32_t lifted; /* the number of such pivots */
    int32_t failed; /* for Cholesky: the order of M minus the first position whose pivot was not positive */
} cs_square_report;

/* Pivots are chosen within their band of CS_BAND: by rows in LU, and by rows and columns alike in LDL. Only
 * the band's own rows are exchanged, and only from the band's first column on. The rows of a factor above the
 * band keep the order of their columns, as `exchange` in sweep_ops.h expects. */
typedef struct {
    cs_dtype dtype;
    int64_t items;
    cs_wave wave;
    cs_square_kind kind;
    bool transposes; /* LDL of a complex symmetric matrix, which conjugates nothing */
    /* A pivot of LDL or LU that is smaller gets this size. One of Cholesky that is not positive becomes 1. */
    double lift;
    cs_square_tables tables;
    int64_t positions;
    cs_stack values, work;
    cs_stack factors[2]; /* U and W */
    cs_stack exchange;   /* for LDL and LU */
    /* By position: numbers whose product is the determinant, but for the sign of LU's exchanges. A block of
     * order 2 gives its determinant and 1. */
    cs_stack pivots;
    /* For LDL, three by position: that row of D⁻¹, before, on and after the diagonal. */
    cs_stack inverse;
    /* int32, zeroed before the first wave. A GPU waits on these, which is finer than the list's waits and
     * implied by them. */
    cs_stack counters;
    cs_square_report *reports;
} cs_square_args;

/* to = D⁻¹ from, or with `conjugate` D⁻¹ times the conjugate of `from`. */
typedef struct {
    cs_dtype dtype;
    int64_t items, each, length;
    bool conjugate;
    cs_stack inverse, to, from;
} cs_divide_args;

typedef struct cs_square_ops {
    cs_status (*factor)(cs_queue *queue, const cs_square_args *args, cs_error *err);
    cs_status (*divide)(cs_queue *queue, const cs_divide_args *args, cs_error *err);
} cs_square_ops;

/* Sizes are |re| + |im|. LU keeps a diagonal entry that has this share of the largest beneath it in the band.
 * LDL pivots by rooks, with this share (Ashcraft, Grimes and Lewis, SIMAX 20(2), 1998), and takes no block of
 * order 2 whose entries are all below `lift`. */
#define CS_LU_SHARE 0.5
#define CS_LDL_SHARE 0.64

#endif
