/* The backend's operations for sparse QR, and the tables that steer them.
 *
 * A front is a dense row-major matrix. It is factored a panel of columns at a time, and a panel is cut into
 * tiles of rows that are reduced to triangles independently, then merged (Demmel, Grigori, Hoemmen and
 * Langou, SISC 34(1), 2012). A step is a set of tiles that share no row, drawn from all fronts of a tree
 * level.
 *
 * Stacks and vectors are as in vector_ops.h. Offsets count elements. */
#ifndef CS_BACKEND_SPARSE_OPS_H
#define CS_BACKEND_SPARSE_OPS_H

#include "backend/vector_ops.h"

enum {
    CS_PANEL = 32,      /* the most columns of a tile: one for each lane of a warp */
    CS_TILE_ROWS = 256, /* the most rows: what one block holds in registers, in every dtype */
    CS_STRIP = 64,      /* the columns that one task updates with a tile's reflectors */
    CS_BAND = 32,       /* the rows of a finished front that one task hands on */
};

typedef struct {
    int64_t work;       /* where it lies in its level's workspace */
    int64_t r;          /* where its rows of R lie, each from its diagonal on */
    int64_t first_band; /* the bands of the fronts before it in its level */
    int32_t first_col;  /* its place in the tables by front column */
    int32_t first_row;  /* its place in `slot` */
    int32_t rows, cols;
    int32_t first_pivot, pivots; /* its first columns, which give R these rows */
    int32_t parent;              /* -1 at a root */
} cs_front;

/* Its rows are `width` from `head` on, then groups of CS_PANEL that start at `body` and lie `stride` apart.
 */
typedef struct {
    int64_t work; /* where its first column meets row 0 of the front */
    int64_t q;    /* where V (rows by width) and then T (width by width) of I - V T Vᴴ lie, by rows */
    int64_t first_strip; /* the strips of the tiles before it in its step */
    int32_t first_row;   /* the front's */
    int32_t pitch;       /* the front's columns */
    int32_t head, body, stride;
    int32_t rows, width;
    int32_t trailing;    /* the front's columns to its right */
    int32_t first_pivot; /* the row of R that its first column gives, where `guarded` is not 0 */
    int32_t guarded;     /* its first columns that may be found dead: their head rows are damping rows */
} cs_tile;

typedef struct {
    const cs_front *fronts; /* by level, deepest first */
    const cs_tile *tiles;   /* by step */
    const int32_t *slot;    /* by front row: the row of the matrix whose place in a vector it takes over */
    /* By front column. */
    const int32_t *column;     /* the column of R */
    const int32_t *parent_col; /* past the pivots: the same column in the parent */
    const int32_t *parent_row; /* past the pivots: where the row with its diagonal here goes in the parent */
    const int32_t *inflow_start; /* its run in `inflow`, which lists the same column in each child */
    const int32_t *inflow;
    /* By entry of the matrix, sorted by level. */
    const int64_t *entry_source, *entry_target;
} cs_front_tables;

typedef struct {
    int64_t first, count;
} cs_run;

/* Empties a finished level into R and into the zeroed level above, which also gets its rows of the matrix. */
typedef struct {
    cs_dtype dtype;
    int64_t items;
    cs_front_tables tables;
    cs_run children, entries;
    int64_t bands;
    cs_stack values, below, work, r;
} cs_assemble_args;

/* Factors the tiles of a step and applies their reflectors to the rest of their rows.
 *
 * A guarded column is dead if no more than `tol` is left of it. Its row of R becomes that of the identity. */
typedef struct {
    cs_dtype dtype;
    int64_t items;
    cs_front_tables tables;
    cs_run tiles;
    int64_t strips, products; /* in all, for one item */
    double tol;               /* negative to keep every column */
    cs_stack work, q;
    cs_stack live, left; /* doubles by row of R, for guarded columns: 1 or 0, and the norm that was left */
} cs_eliminate_args;

/* Applies the reflectors of a step, or their adjoint, to vectors with a place for each row of the matrix. */
typedef struct {
    cs_dtype dtype;
    int64_t items, each;
    cs_front_tables tables;
    cs_run tiles;
    int64_t elements; /* of `q` that the step holds */
    bool adjoint;
    cs_stack q, vectors;
} cs_reflect_args;

/* One level's part of a solve with R, which goes down the tree, or with its adjoint, which goes up. */
typedef struct {
    cs_dtype dtype;
    int64_t items, each;
    cs_front_tables tables;
    cs_run fronts;
    int64_t elements, widest; /* of R that the level holds, and the most columns of a front */
    bool adjoint;
    cs_stack r, vectors;
    cs_stack local; /* for each vector, a place for every front column; kept from level to level */
} cs_substitute_args;

typedef struct cs_sparse_ops {
    cs_status (*assemble)(cs_queue *queue, const cs_assemble_args *args, cs_error *err);
    cs_status (*eliminate)(cs_queue *queue, const cs_eliminate_args *args, cs_error *err);
    cs_status (*reflect)(cs_queue *queue, const cs_reflect_args *args, cs_error *err);
    cs_status (*substitute)(cs_queue *queue, const cs_substitute_args *args, cs_error *err);
} cs_sparse_ops;

#endif
