/* For typed_template.h: a small block of a factor times some rows of interleaved vectors. */
#ifndef CS_CPU_PRODUCTS_H
#define CS_CPU_PRODUCTS_H

#include "cpu/columns.h"

/* to[i] -= the sum over k of a[i * down + k * across] * from[k]. A row has `each` elements, and `from` has up
 * to CS_TILE_ROWS of them. */
typedef struct {
    scalar *const *to;
    int outputs;
    const scalar *a;
    int64_t down, across;
    scalar *const *from;
    int depth;
    int64_t each;
} product;

INLINE void point_at_rows(scalar **rows, scalar *first, int64_t pitch, int count) {
    for (int i = 0; i < count; i++)
        rows[i] = first + i * pitch;
}

/* So many rows, of two vectors each, stay in registers. */
enum { PRODUCT_ROWS = IS_COMPLEX ? 2 : 4, PRODUCT_COLUMNS = 2 * LANE_ELEMENTS };

/* Sums of rows times factors, with those for the factors' imaginary parts kept apart until the end. */
typedef struct {
    lanes by_real[2], by_imaginary[2];
} row_sum;

INLINE void add_to_sum(row_sum *sum, scalar factor, const scalar *row) {
#pragma GCC unroll 2
    for (int g = 0; g < 2; g++) {
        sum->by_real[g] += __real__ factor * ((const loose_lanes *)row)[g];
        if (IS_COMPLEX)
            sum->by_imaginary[g] += __imag__ factor * ((const loose_lanes *)row)[g];
    }
}

/* Adds up the two parts in `by_real`. With `conjugated`, as if the factors had been their conjugates. */
INLINE void close_sum(row_sum *sum, bool conjugated) {
#pragma GCC unroll 2
    for (int g = 0; IS_COMPLEX && g < 2; g++) {
        swap_parts(&sum->by_imaginary[g], &sum->by_imaginary[g], conjugated ? 1 : -1, conjugated ? -1 : 1);
        sum->by_real[g] += sum->by_imaginary[g];
    }
}

INLINE void subtract_sum(scalar *row, row_sum *sum, bool conjugated) {
    close_sum(sum, conjugated);
    ((loose_lanes *)row)[0] -= sum->by_real[0];
    ((loose_lanes *)row)[1] -= sum->by_real[1];
}

INLINE void subtract_block(const product *p, bool conjugated, int first, const int rows, int64_t column) {
    row_sum sums[PRODUCT_ROWS] = {0};
    for (int k = 0; k < p->depth; k++)
#pragma GCC unroll 4
        for (int i = 0; i < rows; i++)
            add_to_sum(&sums[i], p->a[(first + i) * p->down + k * p->across], p->from[k] + column);
#pragma GCC unroll 4
    for (int i = 0; i < rows; i++)
        subtract_sum(p->to[first + i] + column, &sums[i], conjugated);
}

/* The first `outputs` rows, in PRODUCT_COLUMNS from `column` on. */
INLINE void subtract_strip(const product *p, bool conjugated, int outputs, int64_t column) {
    int first = 0;
    for (; first + PRODUCT_ROWS <= outputs; first += PRODUCT_ROWS)
        subtract_block(p, conjugated, first, PRODUCT_ROWS, column);
    for (; first < outputs; first++)
        subtract_block(p, conjugated, first, 1, column);
}

INLINE void subtract_column(const product *p, const bool conjugated, int64_t column) {
    scalar from[CS_TILE_ROWS], to[CS_TILE_ROWS];
    const bool by_dots = p->across == 1, turned = conjugated != by_dots; /* dots conjugate of themselves */
    for (int k = 0; k < p->depth; k++)
        from[k] = conjugate_if(turned, p->from[k][column]);
    for (int i = 0; i < p->outputs; i++)
        to[i] = conjugate_if(turned, p->to[i][column]);
    if (by_dots)
        subtract_dots(to, p->a, p->down, p->outputs, from, p->depth);
    else
        subtract_columns(to, p->a, p->across, from, p->depth, p->outputs);
    for (int i = 0; i < p->outputs; i++)
        p->to[i][column] = conjugate_if(turned, to[i]);
}

/* `down` or `across` is 1. With `conjugated`, the conjugate of `a` serves. */
INLINE void subtract_product(const product p, const bool conjugated) {
    int64_t column = 0;
    for (; column + PRODUCT_COLUMNS <= p.each; column += PRODUCT_COLUMNS)
        subtract_strip(&p, conjugated, p.outputs, column);
    for (; column < p.each; column++)
        subtract_column(&p, conjugated, column);
}

#endif
