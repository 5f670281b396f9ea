/* For typed_template.h: a small block of a factor times some rows of interleaved vectors. */
#ifndef CS_CPU_PRODUCTS_H
#define CS_CPU_PRODUCTS_H

#include "cpu/scalar.h"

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

typedef REAL loose_lanes __attribute__((vector_size(sizeof(lanes)), aligned(sizeof(REAL)), may_alias));
/* So many rows, of two vectors each, stay in registers. */
enum { PRODUCT_ROWS = IS_COMPLEX ? 2 : 4, PRODUCT_COLUMNS = 2 * LANE_ELEMENTS };

INLINE void subtract_block(const product *p, const bool conjugated, int first, const int rows,
                           int64_t column) {
    lanes by_real[PRODUCT_ROWS][2], by_imaginary[PRODUCT_ROWS][2];
#pragma GCC unroll 8
    for (int g = 0; g < 2 * rows; g++)
        by_real[g / 2][g % 2] = by_imaginary[g / 2][g % 2] = (lanes){0};
    for (int k = 0; k < p->depth; k++) {
        const loose_lanes *from = (const loose_lanes *)(p->from[k] + column);
        const scalar *a = p->a + first * p->down + k * p->across;
#pragma GCC unroll 8
        for (int g = 0; g < 2 * rows; g++) {
            by_real[g / 2][g % 2] += __real__ a[g / 2 * p->down] * from[g % 2];
            if (IS_COMPLEX)
                by_imaginary[g / 2][g % 2] += __imag__ a[g / 2 * p->down] * from[g % 2];
        }
    }
#pragma GCC unroll 8
    for (int g = 0; g < 2 * rows; g++) {
        lanes sum = by_real[g / 2][g % 2];
#pragma GCC unroll 8
        for (int c = 0; IS_COMPLEX && c < 2 * LANE_ELEMENTS; c++)
            sum[c] += (c % 2 != conjugated ? 1 : -1) * by_imaginary[g / 2][g % 2][c ^ 1];
        ((loose_lanes *)(p->to[first + g / 2] + column))[g % 2] -= sum;
    }
}

INLINE void subtract_column(const product *p, const bool conjugated, int64_t column) {
    scalar from[CS_TILE_ROWS], sums[CS_TILE_ROWS];
    for (int k = 0; k < p->depth; k++)
        from[k] = conjugated ? conjugate(p->from[k][column]) : p->from[k][column];
    if (p->across == 1) {
        for (int i = 0; i < p->outputs; i++)
            sums[i] = dot(p->a + i * p->down, from, p->depth);
    } else if (p->outputs == CS_BAND) {
        add_columns(sums, p->a, p->across, from, p->depth, CS_BAND);
    } else {
        add_columns(sums, p->a, p->across, from, p->depth, p->outputs);
    }
    for (int i = 0; i < p->outputs; i++)
        p->to[i][column] -= conjugated ? conjugate(sums[i]) : sums[i];
}

/* `down` or `across` is 1. With `conjugated`, the conjugate of `a` serves. */
INLINE void subtract_product(const product p, const bool conjugated) {
    int64_t column = 0;
    for (; column + PRODUCT_COLUMNS <= p.each; column += PRODUCT_COLUMNS) {
        int first = 0;
        for (; first + PRODUCT_ROWS <= p.outputs; first += PRODUCT_ROWS)
            subtract_block(&p, conjugated, first, PRODUCT_ROWS, column);
        for (; first < p.outputs; first++)
            subtract_block(&p, conjugated, first, 1, column);
    }
    for (; column < p.each; column++)
        subtract_column(&p, conjugated, column);
}

#endif
