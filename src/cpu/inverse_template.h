/* For typed_template.h: one job of a selected inversion. */
#ifndef CS_CPU_INVERSE_TEMPLATE_H
#define CS_CPU_INVERSE_TEMPLATE_H

#include "backend/inverse_ops.h"
#include "cpu/square_template.h"

/* One item's tile, which lies by rows. These are padded with zeros to whole strips. */
typedef struct {
    const cs_inverse_args *args;
    const cs_inverse_front *front;
    int64_t item, pitch;
    int32_t top, left;
    int rows, cols, side;
    bool hermitian, two_sided;
    scalar *x, *spare;
} inverse_work;

/* A side's triangle of the Z that lies at `block`. */
INLINE scalar *z_side(const inverse_work *self, int64_t block, int32_t order, int side) {
    return item_of(self->args->work, self->item) + block + (self->two_sided ? side : 0) * cs_triangle(order);
}

INLINE void copy_from_parent(const inverse_work *self, int side) {
    const cs_inverse_front *front = self->front;
    const int32_t *place = self->args->tables.parent_col + front->first_passed, pivots = front->pivots;
    const scalar *from = z_side(self, front->parent_block, front->parent_cols, side);
    scalar *to = z_side(self, front->block, front->cols, side);
    for (int32_t j = self->left; j < self->left + self->cols; j++) {
        const scalar *column = from + cs_triangle(place[j - pivots]);
        for (int64_t i = self->top, bottom = cs_min(self->top + self->rows, j + 1); i < bottom; i++)
            to[cs_triangle(j) + i] = column[place[i - pivots]];
    }
}

/* The band at the tile's row `first`, in a side's factor, from the front's column `col` on. */
INLINE const scalar *band_from(const inverse_work *self, int side, int first, int32_t col) {
    const int32_t top = self->top + first;
    return item_of(self->args->triangles.factors[side], self->item) + self->front->factor +
           cs_band_rows(self->front->cols, top) +
           cs_band_column(cs_band_height(self->rows, first), col - top);
}

/* That band's rows lose its product with `depth` rows, which stand for the columns from `col` on. */
FUSED static void subtract_beneath(const inverse_work *self, int first, int32_t col, scalar *known,
                                   int depth) {
    const int height = cs_band_height(self->rows, first);
    scalar *to[CS_BAND], *from[CS_TILE];
    point_at_rows(to, self->x + first * self->pitch, self->pitch, height);
    point_at_rows(from, known, self->pitch, depth);
    const product p = {to,    height,     band_from(self, self->side, first, col), 1, height, from,
                       depth, self->pitch};
    for (int column = 0; column < self->cols; column += PRODUCT_COLUMNS)
        subtract_strip(&p, false, height, column);
}

/* Copies `depth` rows of Z from `first` on, in the tile's columns, to the spare rows. */
INLINE void fetch_rows(const inverse_work *self, int32_t first, int depth) {
    const scalar *own = z_side(self, self->front->block, self->front->cols, self->side),
                 *other = z_side(self, self->front->block, self->front->cols, 1 - self->side);
    for (int32_t k = first; k < first + depth; k++) {
        scalar *row = self->spare + (k - first) * self->pitch;
        const int mirrored = (int)cs_clamp(k - self->left, 0, self->cols);
        for (int j = 0; j < mirrored; j++)
            row[j] = conjugate_if(!self->args->triangles.transposes, other[cs_triangle(k) + self->left + j]);
        for (int64_t j = mirrored, at = cs_triangle(self->left + j) + k; j < self->cols;
             at += self->left + ++j)
            row[j] = own[at];
        memset(row + self->cols, 0, (size_t)(self->pitch - self->cols) * sizeof *row);
    }
}

INLINE const int32_t *exchange_of(const inverse_work *self, int side, int first) {
    const cs_triangles *triangles = &self->args->triangles;
    return triangles->kind == CS_LDL || side == 1
               ? integers_of(triangles->exchange, self->item) + self->front->first_pivot + self->top + first
               : NULL;
}

/* Solves with a band's triangle as a sweep would. */
FUSED static void solve_with_band(const inverse_work *self, scalar *tile, int side, int first, bool upward) {
    const int height = cs_band_height(self->rows, first);
    const int32_t *exchange = exchange_of(self, side, first);
    scalar *rows = tile + first * self->pitch;
    triangle_solve solve;
    if (exchange && upward)
        exchange_rows(rows, self->pitch, exchange, height, self->cols, false);
    start_solve(&solve, rows, self->pitch, band_from(self, side, first, self->top + first), height);
    for (int column = 0; upward && column < self->cols; column += PRODUCT_COLUMNS)
        solve_strip(&solve, true, !self->args->triangles.transposes, column);
    for (int column = 0; !upward && column < self->cols; column += PRODUCT_COLUMNS)
        solve_strip(&solve, false, false, column);
    if (exchange && !upward)
        exchange_rows(rows, self->pitch, exchange, height, self->cols, true);
}

/* The tile, which is zero, becomes the seed times D⁻¹W⁻ᴴ. */
INLINE void start_diagonal(const inverse_work *self) {
    const cs_triangles *triangles = &self->args->triangles;
    scalar *y = triangles->kind == CS_LDL ? self->spare : self->x;
    memset(y, 0, (size_t)(self->rows * self->pitch) * sizeof *y);
    for (int i = 0; i < self->rows; i++)
        y[i * self->pitch + i] = (REAL)self->args->seed;
    solve_with_band(self, y, self->two_sided, 0, true);
    if (self->rows > CS_BAND) {
        const scalar *a = band_from(self, self->two_sided, 0, self->top + CS_BAND);
        for (int i = CS_BAND; i < self->rows; i++)
            for (int k = 0; k < CS_BAND; k++)
                add_row(y + i * self->pitch, y + k * self->pitch, -conjugate_if(!triangles->transposes, *a++),
                        CS_BAND);
        solve_with_band(self, y, self->two_sided, CS_BAND, true);
    }
    for (int64_t i = 0, first = self->front->first_pivot + self->top; y != self->x && i < self->rows; i++)
        divide_row(self->x + i * self->pitch, item_of(triangles->inverse, self->item) + 3 * (first + i),
                   y + i * self->pitch, self->pitch, self->cols, false);
}

INLINE void store_inverse(const inverse_work *self, const cs_inverse_job *job) {
    const bool diagonal = self->top == self->left;
    scalar *own = z_side(self, self->front->block, self->front->cols, self->side) + self->top,
           *other = z_side(self, self->front->block, self->front->cols, 1) + self->top;
    for (int j = 0; j < self->cols; j++) {
        const int64_t column = cs_triangle(self->left + j);
        if (diagonal && self->hermitian)
            self->x[j * self->pitch + j] = __real__ self->x[j * self->pitch + j];
        for (int i = 0; i < (diagonal ? j + 1 : self->rows); i++)
            own[column + i] = self->x[i * self->pitch + j];
        for (int i = 0; diagonal && self->two_sided && i <= j; i++)
            other[column + i] = conjugate(self->x[j * self->pitch + i]);
    }
    for (int64_t k = job[0].first_entry; k < job[1].first_entry; k++) {
        const cs_inverse_entry entry = self->args->tables.entries[k];
        const scalar value = self->x[cs_entry_row(entry) * self->pitch + cs_entry_col(entry)];
        cs_deliver_entry(self->args, DTYPE, self->item, entry,
                         cs_make_element(__real__ value, __imag__ value));
    }
}

VECTORIZED static void invert_tile(const void *record, int64_t item, int32_t number) {
    _Alignas(64) scalar x[CS_TILE * CS_TILE], spare[CS_TILE * CS_TILE];
    const cs_inverse_args *args = record;
    const cs_inverse_job *job = &args->tables.jobs[number];
    const cs_inverse_front *front = &args->tables.fronts[job->front];
    inverse_work self = {args, front, item, .side = job->side, .x = x, .spare = spare};
    self.two_sided = args->triangles.kind == CS_LU;
    self.hermitian = !self.two_sided && !args->triangles.transposes;
    self.rows = cs_inverse_width(front, self.top = cs_inverse_start(front, job->row));
    self.cols = cs_inverse_width(front, self.left = cs_inverse_start(front, job->col));
    self.pitch = cs_round_up(self.cols, PRODUCT_COLUMNS);
    if (self.top >= front->pivots) {
        copy_from_parent(&self, job->side);
        if (self.two_sided && job->row == job->col)
            copy_from_parent(&self, 1);
        return;
    }
    memset(x, 0, (size_t)(self.rows * self.pitch) * sizeof *x);
    if (job->row == job->col)
        start_diagonal(&self);
    for (int32_t k = self.top + self.rows; k < front->cols; k += CS_TILE) {
        const int depth = (int)cs_min(CS_TILE, front->cols - k);
        fetch_rows(&self, k, depth);
        for (int first = 0; first < self.rows; first += CS_BAND)
            subtract_beneath(&self, first, k, spare, depth);
    }
    if (self.rows > CS_BAND) {
        solve_with_band(&self, x, job->side, CS_BAND, false);
        subtract_beneath(&self, 0, self.top + CS_BAND, x + CS_BAND * self.pitch, self.rows - CS_BAND);
    }
    solve_with_band(&self, x, job->side, 0, false);
    store_inverse(&self, job);
}

#endif
