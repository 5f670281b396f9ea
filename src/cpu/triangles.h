/* For typed_template.h: solves with the triangle of one band, which lies as sweep_ops.h says. The unknowns
 * are rows of interleaved vectors, or of a tile. */
#ifndef CS_CPU_TRIANGLES_H
#define CS_CPU_TRIANGLES_H

#include "cpu/products.h"

/* Row i gets what row exchange[i] held, or with `back` the other way round. */
INLINE void exchange_rows(scalar *rows, int64_t pitch, const int32_t *exchange, int height, int64_t each,
                          bool back) {
    for (int turn = 0; turn < height; turn++) {
        const int i = back ? height - 1 - turn : turn;
        int other = exchange[i];
        while (other < i) /* an earlier swap has moved it on */
            other = exchange[other];
        for (int64_t v = 0; other != i && v < each; v++)
            swap(rows + i * pitch + v, rows + other * pitch + v);
    }
}

INLINE scalar triangle_entry(const scalar *triangle, int row, int col) {
    return triangle[col * (col + 1) / 2 + row];
}

typedef struct {
    scalar *rows;
    int64_t pitch;
    const scalar *triangle;
    int height;
    scalar inverses[CS_BAND]; /* of the diagonal */
} triangle_solve;

INLINE void start_solve(triangle_solve *self, scalar *rows, int64_t pitch, const scalar *triangle,
                        int height) {
    self->rows = rows;
    self->pitch = pitch;
    self->triangle = triangle;
    self->height = height;
    for (int i = 0; i < height; i++)
        self->inverses[i] = reciprocal(triangle_entry(triangle, i, i));
}

/* Steps count the rows in the order in which they are solved. */
INLINE int row_of_step(const triangle_solve *self, const bool upward, int step) {
    return upward ? step : self->height - 1 - step;
}

INLINE void add_step(const triangle_solve *self, const bool upward, row_sum *sum, int step, int known,
                     int64_t column) {
    const int i = row_of_step(self, upward, step), k = row_of_step(self, upward, known);
    add_to_sum(sum, upward ? triangle_entry(self->triangle, k, i) : triangle_entry(self->triangle, i, k),
               self->rows + k * self->pitch + column);
}

INLINE void solve_block(const triangle_solve *self, const bool upward, bool conjugated, int first,
                        const int steps, int64_t column) {
    row_sum sums[PRODUCT_ROWS] = {0};
    for (int known = 0; known < first; known++)
#pragma GCC unroll 4
        for (int s = 0; s < steps; s++)
            add_step(self, upward, &sums[s], first + s, known, column);
#pragma GCC unroll 4
    for (int s = 0; s < steps; s++) {
        const int i = row_of_step(self, upward, first + s);
        scalar *row = self->rows + i * self->pitch + column;
        row_sum quotient = {0};
        subtract_sum(row, &sums[s], conjugated);
        add_to_sum(&quotient, self->inverses[i], row);
        close_sum(&quotient, conjugated);
        ((loose_lanes *)row)[0] = quotient.by_real[0];
        ((loose_lanes *)row)[1] = quotient.by_real[1];
#pragma GCC unroll 4
        for (int later = s + 1; later < steps; later++)
            add_step(self, upward, &sums[later], first + later, first + s, column);
    }
}

/* Solves with the triangle, or upward with its transpose, in PRODUCT_COLUMNS from `column` on. */
INLINE void solve_strip(const triangle_solve *self, const bool upward, bool conjugated, int64_t column) {
    int first = 0;
    for (; first < self->height % PRODUCT_ROWS; first++)
        solve_block(self, upward, conjugated, first, 1, column);
    for (; first < self->height; first += PRODUCT_ROWS)
        solve_block(self, upward, conjugated, first, PRODUCT_ROWS, column);
}

/* One vector goes by groups of a register's rows. Sums over whole groups are then on whole registers. */
INLINE void solve_group_up(scalar *restrict x, const scalar *triangle, int first, const int rows) {
    const dot_vector known = {x, first, first, {0}};
    scalar own[LANE_ELEMENTS];
#pragma GCC unroll 8
    for (int i = 0; i < LANE_ELEMENTS; i++) {
        if (i == rows)
            break;
        const scalar *column = triangle + (first + i) * (first + i + 1) / 2;
        own[i] = first > 0 ? x[first + i] - dot_with(&known, column) : x[i];
#pragma GCC unroll 8
        for (int k = 0; k < i; k++)
            own[i] -= times(conjugate(column[first + k]), own[k]);
        x[first + i] = own[i] = times(own[i], conjugate(reciprocal(column[first + i])));
    }
}

INLINE void solve_group_down(scalar *restrict x, const scalar *triangle, int first, const int rows) {
    scalar own[LANE_ELEMENTS];
#pragma GCC unroll 8
    for (int i = LANE_ELEMENTS - 1; i >= 0; i--) {
        own[i] = i < rows ? x[first + i] : 0;
#pragma GCC unroll 8
        for (int k = LANE_ELEMENTS - 1; k > i; k--)
            if (k < rows)
                own[i] -= times(triangle_entry(triangle, first + i, first + k), own[k]);
        if (i < rows)
            x[first + i] = own[i] = times(own[i], reciprocal(triangle_entry(triangle, first + i, first + i)));
    }
    for (int top = first - LANE_ELEMENTS; top >= 0; top -= LANE_ELEMENTS) {
        lanes sum = LANES_AT(x + top);
#pragma GCC unroll 8
        for (int k = LANE_ELEMENTS - 1; k >= 0; k--) {
            if (k >= rows)
                continue;
            lanes part = LANES_AT(triangle + (first + k) * (first + k + 1) / 2 + top), turned;
            swap_parts(&turned, &part, -1, 1);
            sum -= IS_COMPLEX ? __real__ own[k] * part + __imag__ own[k] * turned : __real__ own[k] * part;
        }
        LANES_AT(x + top) = sum;
    }
}

/* Solves with the triangle, or upward with its adjoint. */
INLINE void solve_vector(scalar *x, const scalar *triangle, int height, const bool upward) {
    const int whole = height / LANE_ELEMENTS * LANE_ELEMENTS;
    for (int first = 0; upward && first < whole; first += LANE_ELEMENTS)
        solve_group_up(x, triangle, first, LANE_ELEMENTS);
    if (whole < height && upward)
        solve_group_up(x, triangle, whole, height - whole);
    else if (whole < height)
        solve_group_down(x, triangle, whole, height - whole);
    for (int first = whole - LANE_ELEMENTS; !upward && first >= 0; first -= LANE_ELEMENTS)
        solve_group_down(x, triangle, first, LANE_ELEMENTS);
}

/* The same for rows of `each` vectors. */
INLINE void solve_triangle(scalar *rows, const scalar *triangle, int height, int64_t each,
                           const bool upward) {
    if (each == 1) {
        solve_vector(rows, triangle, height, upward);
        return;
    }
    int64_t column = 0;
    if (each >= PRODUCT_COLUMNS) {
        triangle_solve solve;
        start_solve(&solve, rows, each, triangle, height);
        for (; column + PRODUCT_COLUMNS <= each; column += PRODUCT_COLUMNS)
            solve_strip(&solve, upward, upward, column);
    }
    for (; column < each; column++) {
        scalar x[CS_BAND];
        for (int i = 0; i < height; i++)
            x[i] = rows[i * each + column];
        solve_vector(x, triangle, height, upward);
        for (int i = 0; i < height; i++)
            rows[i * each + column] = x[i];
    }
}

#endif
