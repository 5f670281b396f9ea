/* The backend's selected inversion: the entries of Z = M⁻¹ in every front, from the factors of square_ops.h
 * or from R, which stands for the Cholesky factor of MᴴM (Takahashi, Fagan and Chen, 1973; Erisman and
 * Tinney, CACM 18(3), 1975).
 *
 * U Z = D⁻¹W⁻ᴴ is lower triangular, so a front's rows of Z follow from those below them, and the work goes
 * down the tree. A front's pivots are cut into tiles, and so are the columns that it passes on. A job makes
 * one tile on or above the diagonal, and the rows of tiles go from the last to the first:
 *
 *        pivots   passed on
 *       ┌────┬──┬────┐
 *       │ d  │u │ u  │      c  is copied from the parent
 *       └────┼──┼────┤      u  = -U(I,I)⁻¹ Σ U(I,K) Z(K,J), over the tiles K after I
 *            │d │ u  │      d  is the same, plus the inverse of the factors' own diagonal tile
 *            └──┼────┤
 *               │ c  │
 *               └────┘
 *
 * A front's Z lies as a contribution block does. LU has a second side: the same jobs for Zᴴ, with W for U.
 * Its diagonal tiles serve both. */
#ifndef CS_BACKEND_INVERSE_OPS_H
#define CS_BACKEND_INVERSE_OPS_H

#include "backend/square_ops.h"
#include "backend/vector_math.h"

typedef struct {
    int64_t factor;              /* where its rows lie in each factor */
    int64_t block, parent_block; /* in the workspace: its Z and its parent's */
    int32_t first_pivot, pivots, cols, first_passed;
    int32_t parent, parent_cols;
    int32_t parent_jobs; /* 0 where the same task has made the parent */
    int32_t first_job;   /* or -1 where one task has all its jobs */
} cs_inverse_front;

typedef struct {
    int64_t first_entry; /* its run ends where the next job's starts */
    int32_t front, side;
    int32_t row, col; /* counted in tiles */
} cs_inverse_job;

/* One that the caller wants. */
typedef struct {
    /* Its place in the result, one bit that asks for the entry across the diagonal, and then its row in the
     * tile and its column, with CS_TILE_BITS each. */
    int64_t place;
    int32_t row, col; /* in M⁻¹ */
} cs_inverse_entry;

typedef struct {
    const cs_inverse_front *fronts;
    const cs_inverse_job *jobs;
    const cs_inverse_entry *entries;
    const int32_t *parent_col; /* as in cs_square_tables */
    int64_t job_count;
} cs_inverse_tables;

/* The factors of a stack, as in cs_square_args. */
typedef struct {
    cs_square_kind kind;
    bool transposes;
    cs_stack factors[2], exchange, inverse;
} cs_triangles;

typedef struct {
    cs_dtype dtype;
    int64_t items;
    cs_wave wave;
    cs_inverse_tables tables;
    cs_triangles triangles;
    double seed;           /* multiplies every Z, and so changes how it is rounded */
    cs_stack exponents[2]; /* that scale the result's rows and columns */
    cs_stack work, out;
    /* int32, zeroed before the first wave: a flag by job, and then by front the number of its finished jobs.
     * A GPU waits on these, which is finer than the list's waits and implied by them. */
    cs_stack counters;
} cs_inverse_args;

/* By position: the factor's diagonal, and as doubles 2 to the power of each column's exponent. */
typedef struct {
    cs_dtype dtype;
    int64_t items, band_count;
    const cs_band *bands;
    const int32_t *order;
    cs_stack factor, exponents;
    cs_stack diagonal, scales; /* each is optional */
} cs_diagonal_args;

typedef struct cs_inverse_ops {
    cs_status (*invert)(cs_queue *queue, const cs_inverse_args *args, cs_error *err);
    cs_status (*diagonal)(cs_queue *queue, const cs_diagonal_args *args, cs_error *err);
} cs_inverse_ops;

/* The tile that has a column of the front. */
CS_INLINE int32_t cs_inverse_tile(const cs_inverse_front *front, int32_t col) {
    return col < front->pivots
               ? col >> CS_TILE_BITS
               : ((front->pivots + CS_TILE - 1) >> CS_TILE_BITS) + ((col - front->pivots) >> CS_TILE_BITS);
}

CS_INLINE int32_t cs_inverse_tiles(const cs_inverse_front *front) {
    return cs_inverse_tile(front, front->cols - 1) + 1;
}

/* A tile's first column, and its width. */
CS_INLINE int32_t cs_inverse_start(const cs_inverse_front *front, int32_t tile) {
    const int32_t past = tile - cs_inverse_tile(front, front->pivots);
    return past < 0 ? tile * CS_TILE : front->pivots + past * CS_TILE;
}

CS_INLINE int cs_inverse_width(const cs_inverse_front *front, int32_t start) {
    const int32_t left = (start < front->pivots ? front->pivots : front->cols) - start;
    return left < CS_TILE ? left : CS_TILE;
}

/* Among the jobs of a front that is `tiles` wide: the one that makes a side's tile, or under the diagonal its
 * mirror image. */
CS_INLINE int64_t cs_inverse_job_of(int32_t tiles, int sides, int32_t row, int32_t col, int side) {
    const int64_t below = tiles - 1 - (row < col ? row : col), first = below + sides * cs_triangle(below - 1);
    if (row == col)
        return first + sides * below;
    return first + (row < col ? sides * (tiles - 1 - col) + side : sides * (tiles - row) - 1 - side);
}

CS_INLINE int cs_entry_row(cs_inverse_entry entry) {
    return (int)(entry.place >> CS_TILE_BITS) & (CS_TILE - 1);
}

CS_INLINE int cs_entry_col(cs_inverse_entry entry) {
    return (int)entry.place & (CS_TILE - 1);
}

/* `value` is the tile's own. */
CS_INLINE void cs_deliver_entry(const cs_inverse_args *args, cs_dtype dtype, int64_t item,
                                cs_inverse_entry entry, cs_element value) {
    const bool conjugated = (entry.place >> 2 * CS_TILE_BITS & 1) && !args->triangles.transposes;
    const int exponent = cs_stack_exponent(args->exponents[0], item, entry.row) +
                         cs_stack_exponent(args->exponents[1], item, entry.col);
    value = cs_make_element(value.re / args->seed, (conjugated ? -value.im : value.im) / args->seed);
    cs_stack_store(args->out, dtype, item, entry.place >> (2 * CS_TILE_BITS + 1),
                   cs_shifted(value, exponent));
}

/* For one of a band's rows. */
CS_INLINE void cs_read_diagonal(const cs_diagonal_args *args, int64_t item, const cs_band *band, int row) {
    const int32_t position = band->first_pivot + band->left + row;
    const int64_t offset = band->factor + cs_band_rows(band->cols, band->left) + cs_triangle(row) + row;
    if (args->diagonal.data)
        cs_stack_store(args->diagonal, args->dtype, item, position,
                       cs_stack_load(args->factor, args->dtype, item, offset));
    if (args->scales.data)
        *cs_stack_double(args->scales, item, position) =
            ldexp(1.0, cs_stack_exponent(args->exponents, item, args->order[position]));
}

#endif
