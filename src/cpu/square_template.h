/* For typed_template.h: one job of a Cholesky, LDL or LU, and the product with D⁻¹. */
#ifndef CS_CPU_SQUARE_TEMPLATE_H
#define CS_CPU_SQUARE_TEMPLATE_H

#include "cpu/square_pivots.h"
#include "cpu/triangles.h"

/* Products work on whole strips, so a row is followed by zeros for a strip that starts at its last column. */
enum { WIDEST_PITCH = CS_TILE + PRODUCT_COLUMNS };

/* One item's tile X, which lies by rows. It loses Aᴴ B, or Aᵀ B. */
typedef struct {
    const cs_square_args *args;
    const cs_square_job *job;
    int64_t item, pitch;
    int rows, cols, pivots; /* within the tile */
    bool diagonal, upper;   /* the second: only its upper triangle counts */
    scalar *a, *b, *made;   /* the front's rows of A, of B, and of the factor that this side makes */
    scalar *x, *spare;      /* the second has room for a band's rows */
} tile_work;

/* Where a column of the band that starts at `top` lies, in a front's rows of a factor. */
INLINE int64_t band_offset(const cs_square_job *job, int32_t top, int32_t col) {
    return cs_band_rows(job->cols, top) + cs_band_column(cs_band_height(job->pivots, top), col - top);
}

INLINE void add_entries(const tile_work *self) {
    const cs_square_job *job = self->job;
    const scalar *values = item_of(self->args->values, self->item);
    for (int64_t k = job->first_entry; k < job->first_entry + job->entries; k++) {
        const int64_t entry = self->args->tables.entries[k];
        self->x[(entry >> CS_TILE_BITS & (CS_TILE - 1)) * self->pitch + (entry & (CS_TILE - 1))] +=
            conjugate_if(job->side, values[entry >> 2 * CS_TILE_BITS]);
    }
}

/* The extend-add. */
INLINE void add_piece(const tile_work *self, const cs_piece *piece) {
    const cs_square_job *job = self->job;
    const int32_t *place = self->args->tables.parent_col + piece->first_passed, top = job->top;
    const int64_t pitch = self->pitch, second = cs_triangle(piece->order);
    const scalar *block = item_of(self->args->work, self->item) + piece->block + job->side * second;
    for (int32_t j = piece->left; j < piece->right; j++) {
        const scalar *from = block + cs_triangle(j);
        const int64_t col = place[j] - job->left, bottom = cs_min(piece->bottom, j + 1);
        for (int64_t i = piece->top; i < bottom; i++)
            self->x[(place[i] - top) * pitch + col] += from[i];
        for (int64_t i = piece->top; self->diagonal && !self->upper && i < j; i++)
            self->x[col * pitch + (place[i] - top)] += conjugate(from[second + i]);
    }
}

/* The tile's rows from `first` on lose the product of A's band at `top` with `known`, which are that band's
 * rows of B from the tile's column `left` on. */
FUSED static void update_rows(const tile_work *self, int first, int left, int32_t top, scalar *known) {
    const cs_square_job *job = self->job;
    const int depth = cs_band_height(job->pivots, top), outputs = self->rows - first,
              cols = self->cols - left;
    const bool conjugated = !self->args->transposes;
    scalar *to[CS_TILE], *from[CS_BAND];
    point_at_rows(to, self->x + first * self->pitch + left, self->pitch, outputs);
    point_at_rows(from, known, self->pitch, depth);
    const product p = {to,    outputs, self->a + band_offset(job, top, job->top + first), depth, 1, from,
                       depth, cols};
    for (int column = 0; column < cols; column += PRODUCT_COLUMNS)
        subtract_strip(&p, conjugated, self->upper ? (int)cs_min(outputs, column + PRODUCT_COLUMNS) : outputs,
                       column);
}

/* to[j * to_pitch + i] = from[i * from_pitch + j], or its conjugate. */
VECTORIZED static void transpose(scalar *restrict to, int64_t to_pitch, const scalar *restrict from,
                                 int64_t from_pitch, int rows, int cols, bool conjugated) {
    enum { TOGETHER = 4 }; /* rows, so that what is written fills cache lines and registers */
    int first = 0;
    for (; first + TOGETHER <= rows; first += TOGETHER)
        for (int j = 0; j < cols; j++)
#pragma GCC unroll 4
            for (int i = 0; i < TOGETHER; i++)
                to[j * to_pitch + first + i] = conjugate_if(conjugated, from[(first + i) * from_pitch + j]);
    for (; first < rows; first++)
        for (int j = 0; j < cols; j++)
            to[j * to_pitch + first] = conjugate_if(conjugated, from[first * from_pitch + j]);
}

/* Copies `cols` columns, `step` apart, to the spare rows. */
INLINE void turn_to_rows(const tile_work *self, const scalar *from, int64_t step, int height, int cols,
                         bool conjugated) {
    for (int k = 0; k < height; k++)
        memset(self->spare + k * self->pitch + cols, 0, PRODUCT_COLUMNS * sizeof(scalar));
    transpose(self->spare, self->pitch, from, step, cols, height, conjugated);
}

INLINE void store_columns(scalar *to, const scalar *rows, int64_t pitch, int height, int cols) {
    transpose(to, height, rows, pitch, height, cols, false);
}

/* Solves with the adjoint or transpose of a band's triangle, for `cols` columns of the rows from `first` on.
 */
FUSED static void solve_rows(const tile_work *self, const scalar *triangle, const int32_t *exchange,
                             scalar *first, int height, int cols) {
    triangle_solve solve;
    if (exchange)
        exchange_rows(first, self->pitch, exchange, height, cols, false);
    start_solve(&solve, first, self->pitch, triangle, height);
    for (int column = 0; column < cols; column += PRODUCT_COLUMNS)
        solve_strip(&solve, true, !self->args->transposes, column);
}

static void report(const tile_work *self, const pivot_square *square, int64_t position) {
    cs_square_report *to = &self->args->reports[self->item];
    const int32_t failed =
        square->failed < 0 ? 0 : (int32_t)(self->args->positions - position - square->failed);
    int32_t seen = 0;
    __atomic_fetch_add(&to->lifted, square->lifted, __ATOMIC_RELAXED);
    while (seen < failed && !__atomic_compare_exchange_n(&to->failed, &seen, failed, true, __ATOMIC_RELAXED,
                                                         __ATOMIC_RELAXED)) {
    }
}

/* Factors the square of the band at a diagonal tile's row `first`, and stores its triangles. */
INLINE void factor_square(const tile_work *self, int first, int height, int32_t *exchange, scalar *inverse) {
    const cs_square_args *args = self->args;
    const int32_t top = self->job->top + first, position = self->job->first_pivot + top;
    pivot_square square = {.corner = self->x + first * self->pitch + first,
                           .pitch = self->pitch,
                           .order = height,
                           .hermitian = !args->transposes,
                           .lift = (REAL)args->lift,
                           .pivots = item_of(args->pivots, self->item) + position,
                           .inverse = inverse,
                           .exchange = exchange,
                           .failed = -1};
    for (int k = 0; exchange && k < height; k++)
        exchange[k] = k;
    if (inverse)
        factor_ldl(&square);
    else if (exchange)
        factor_lu(&square);
    else
        factor_cholesky(&square);
    if (square.lifted > 0 || square.failed >= 0)
        report(self, &square, position);

    const int64_t offset = cs_band_rows(self->job->cols, top);
    for (int j = 0; j < height; j++) {
        for (int k = 0; k <= j; k++)
            self->made[offset + cs_triangle(j) + k] = *at(&square, k, j);
        for (int k = 0; !self->upper && k <= j; k++)
            self->a[offset + cs_triangle(j) + k] = k < j ? conjugate(*at(&square, j, k)) : 1;
    }
}

/* Makes the rows of the factors for the band at the tile's row `first`, and updates the rows beneath. */
INLINE void eliminate_band(const tile_work *self, int first) {
    const cs_square_args *args = self->args;
    const cs_square_job *job = self->job;
    const int32_t top = job->top + first;
    const int64_t position = job->first_pivot + top, pitch = self->pitch;
    const int height = cs_band_height(job->pivots, top), left = self->diagonal ? first + height : 0,
              cols = self->cols - left;
    int32_t *exchange =
        args->kind == CS_CHOLESKY || job->side ? NULL : integers_of(args->exchange, self->item) + position;
    scalar *inverse = args->kind == CS_LDL ? item_of(args->inverse, self->item) + 3 * position : NULL;
    if (self->diagonal)
        factor_square(self, first, height, exchange, inverse);
    if (cols == 0)
        return;

    const int64_t triangle = cs_band_rows(job->cols, top), offset = band_offset(job, top, job->left + left);
    scalar *rows = self->x + first * pitch + left;
    solve_rows(self, self->a + triangle, exchange, rows, height, cols);
    for (int k = 0; inverse && k < height; k++)
        divide_row(self->spare + k * pitch, inverse + 3 * k, rows + k * pitch, pitch, cols, false);
    store_columns(self->made + offset, inverse ? self->spare : rows, pitch, height, cols);
    if (inverse && !self->diagonal)
        store_columns(self->b + offset, rows, pitch, height, cols);
    if (self->diagonal && !self->upper) { /* LU's second side */
        turn_to_rows(self, self->x + left * pitch + first, pitch, height, cols, true);
        solve_rows(self, self->made + triangle, NULL, self->spare, height, cols);
        store_columns(self->a + offset, self->spare, pitch, height, cols);
    }
    if (first + height < (job->block < 0 ? self->pivots : self->rows))
        update_rows(self, first + height, left, top, rows);
}

INLINE void store_contribution(const tile_work *self) {
    const cs_square_job *job = self->job;
    const int64_t second = cs_triangle(job->cols - job->pivots), pitch = self->pitch;
    scalar *block = item_of(self->args->work, self->item) + job->block + job->side * second;
    for (int j = self->diagonal ? self->pivots : 0; j < self->cols; j++) {
        const int64_t start = cs_triangle(job->left + j - job->pivots) + job->top - job->pivots;
        for (int i = self->pivots; i < (self->diagonal ? j + 1 : self->rows); i++)
            block[start + i] = self->x[i * pitch + j];
        for (int i = self->pivots; self->diagonal && !self->upper && i <= j; i++)
            block[second + start + i] = conjugate(self->x[j * pitch + i]);
    }
}

INLINE tile_work describe_tile(const cs_square_args *args, int64_t item, const cs_square_job *job) {
    tile_work self = {.args = args,
                      .job = job,
                      .item = item,
                      .rows = (int)cs_min(CS_TILE, job->cols - job->top),
                      .cols = (int)cs_min(CS_TILE, job->cols - job->left),
                      .pivots = (int)cs_clamp(job->pivots - job->top, 0, CS_TILE),
                      .diagonal = job->top == job->left,
                      .upper = job->top == job->left && args->kind != CS_LU};
    /* Nothing reaches the rows that a singleton drops. */
    if (job->block < 0 && job->pieces == 0 && !self.diagonal)
        self.rows = self.pivots;
    self.pitch = cs_round_up(self.cols, PRODUCT_COLUMNS) + PRODUCT_COLUMNS;
    self.a = self.b = self.made = item_of(args->factors[job->side], item) + job->factor;
    if (args->kind == CS_LU)
        self.a = item_of(args->factors[!job->side], item) + job->factor;
    if (args->kind == CS_LDL && job->cols > CS_TILE)
        self.b = item_of(args->work, item) + job->product;
    return self;
}

VECTORIZED static void make_tile(const cs_square_args *args, int64_t item, const cs_square_job *job) {
    _Alignas(64) scalar x[CS_TILE * WIDEST_PITCH], spare[CS_BAND * WIDEST_PITCH];
    tile_work self = describe_tile(args, item, job);
    self.x = x;
    self.spare = spare;
    memset(x, 0, (size_t)(self.rows * self.pitch) * sizeof *x);
    add_entries(&self);
    for (int32_t k = 0; k < job->pieces; k++)
        add_piece(&self, &args->tables.pieces[job->first_piece + k]);
    for (int32_t top = 0; top < cs_min(job->top, job->pivots); top += CS_BAND) {
        const int depth = cs_band_height(job->pivots, top);
        turn_to_rows(&self, self.b + band_offset(job, top, job->left), depth, depth, self.cols, false);
        update_rows(&self, 0, 0, top, spare);
    }
    for (int first = 0; first < self.pivots; first += CS_BAND)
        eliminate_band(&self, first);
    if (job->block >= 0 && self.pivots < self.rows)
        store_contribution(&self);
}

INLINE void divide_as(const cs_divide_args *args, int64_t item, int64_t first, int64_t last,
                      const int64_t each) {
    const bool conjugated = args->conjugate;
    for (int64_t k = first; k < last; k++)
        divide_row(vector_row(args->to, item, each, k), item_of(args->inverse, item) + 3 * k,
                   vector_row(args->from, item, each, k), each, each, conjugated);
}

VECTORIZED static void divide(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_divide_args *args = record;
    if (args->each == 1)
        divide_as(args, item, first, last, 1);
    else
        divide_as(args, item, first, last, args->each);
}

#endif
