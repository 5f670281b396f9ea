/* The backend's operations for sparse QR, and the tables that steer them.
 *
 * A front is a dense row-major matrix, in blocks of CS_PANEL rows and panels of as many columns. A tile is a
 * few blocks of one panel, which are reduced to a triangle in the first (Demmel, Grigori, Hoemmen and Langou,
 * SISC 34(1), 2012). Offsets count elements. */
#ifndef CS_BACKEND_QR_OPS_H
#define CS_BACKEND_QR_OPS_H

#include "backend/sweep_ops.h"

enum {
    CS_PANEL = CS_BAND, /* one column for each lane of a warp */
    CS_TILE_BLOCKS = 8, /* what one thread block holds in registers, in every dtype */
    CS_TILE_ROWS = CS_TILE_BLOCKS * CS_PANEL,
    CS_LOW_TILE_ROWS = 2 * CS_PANEL,
};

typedef struct {
    int64_t work, r; /* where it lies in the workspace, and where its rows of R do */
    int32_t rows, cols, pitch, pivots;
    int32_t first_passed; /* its place in the tables by passed column */
    int32_t first_row;    /* its place in `slot` */
    int32_t parent;       /* -1 at a root */
    /* Of the children that pass on any rows; -1 ends the list. */
    int32_t first_child, sibling;
    int32_t first_pivot;
} cs_front;

typedef struct {
    int64_t q; /* where I - V T Vᴴ lies: V (rows by width) by rows, and then T (width by width) by columns */
    int32_t left, width;
    int32_t rows;
    int32_t first_row; /* the front's */
    int32_t guarded;   /* its first columns that may be found dead: their head rows are damping rows */
    int32_t top[CS_TILE_BLOCKS]; /* of each block. Only the last may be short */
    int32_t unused;
} cs_tile;

/* What a job does to its front, in this order. */
enum {
    CS_CLEAR = 1,         /* zeroes its rectangle, and puts in its entries of the matrix */
    CS_TAKE_CHILDREN = 2, /* copies in all that the children pass on */
    CS_FACTOR = 4,        /* reduces each of its tiles */
    CS_UPDATE = 8,        /* applies each tile's reflectors to the rectangle's columns on the tile's right */
    CS_KEEP_R = 16,       /* copies its rectangle of whole bands into R */
    CS_HAND_ON = 32,      /* copies its rows into the parent */
};

typedef struct {
    int32_t parts, front;
    int32_t top, bottom, left, right;
    int32_t first_tile, tiles;
    int64_t first_entry, entries;
} cs_qr_job;

typedef struct {
    const cs_qr_job *jobs;
    const cs_front *fronts;
    const cs_tile *tiles;
    const int32_t *slot; /* by front row: the row of the matrix whose element of a vector stands for it */
    /* By passed column: the same column in the parent, and the parent's row for the row that starts there. */
    const int32_t *parent_col, *parent_row;
    /* By front, and then by row: an entry of the matrix, and its place in the front. */
    const int64_t *entry_source, *entry_target;
} cs_qr_tables;

/* A guarded column is dead if no more than `tol` is left of it. Its row of R becomes that of the identity. */
typedef struct {
    cs_dtype dtype;
    int64_t items;
    cs_wave wave;
    int32_t *flags; /* scratch: one for each task of the wave and each item */
    bool low;       /* no tile has more than CS_LOW_TILE_ROWS */
    cs_qr_tables tables;
    double tol; /* negative to keep every column */
    cs_stack values, work, q, r;
    cs_stack live, left; /* doubles by position, for guarded columns: 1 or 0, and the norm that was left */
} cs_factor_args;

/* Multiplies by Qᴴ or Q. A job is a tile, and for Q a task's jobs run backwards. */
typedef struct {
    cs_dtype dtype;
    int64_t items, each;
    cs_wave wave;
    int32_t *flags; /* scratch: one for each task of the wave and each vector */
    bool adjoint;
    cs_qr_tables tables;
    cs_stack q, vectors;
} cs_reflect_args;

typedef struct cs_qr_ops {
    cs_status (*factor)(cs_queue *queue, const cs_factor_args *args, cs_error *err);
    cs_status (*reflect)(cs_queue *queue, const cs_reflect_args *args, cs_error *err);
} cs_qr_ops;

CS_INLINE int32_t cs_tile_row(const cs_tile *tile, int32_t i) {
    return tile->top[(uint32_t)i / CS_PANEL] + (int32_t)((uint32_t)i % CS_PANEL);
}

/* The rows that have a diagonal: those of R, and then those for the parent. */
CS_INLINE int32_t cs_front_diagonal(const cs_front *front) {
    return front->rows < front->cols ? front->rows : front->cols;
}

#endif
