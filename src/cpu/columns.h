/* For typed_template.h: short columns of a factor times one vector. They are written on whole registers,
 * since a compiler may not reorder a sum. A column that ends within a register is read once more, up to its
 * end. */
#ifndef CS_CPU_COLUMNS_H
#define CS_CPU_COLUMNS_H

#include "cpu/scalar.h"

enum { LANE_REALS = sizeof(lanes) / sizeof(REAL) };

#define LANES_AT(address) (*(loose_lanes *)(address))

/* to = from, with the two parts of each element exchanged and multiplied by these signs. */
INLINE void swap_parts(lanes *to, const lanes *from, REAL real_sign, REAL imaginary_sign) {
    lanes swapped = {0}, signs = {0};
#pragma GCC unroll 8
    for (int c = 0; c < LANE_REALS; c++) {
        swapped[c] = (*from)[c ^ 1];
        signs[c] = c % 2 ? imaginary_sign : real_sign;
    }
    *to = signs * swapped;
}

INLINE REAL total_of(const lanes *parts) {
    REAL totals[2] = {(*parts)[0], (*parts)[1]};
#pragma GCC unroll 8
    for (int c = 2; c < LANE_REALS; c++)
        totals[c % 2] += (*parts)[c];
    return totals[0] + totals[1];
}

/* A vector of at least LANE_ELEMENTS, ready for dot products. */
typedef struct {
    const scalar *x;
    int length, whole; /* the second fills whole registers */
    lanes last;        /* ends with the vector, and is zero within `whole` */
} dot_vector;

INLINE void prepare_dots(dot_vector *self, const scalar *x, int length) {
    *self = (dot_vector){x, length, length / LANE_ELEMENTS * LANE_ELEMENTS, {0}};
    for (int k = self->whole; k < length; k++)
        ((scalar *)&self->last)[k - (length - LANE_ELEMENTS)] = x[k];
}

INLINE void add_to_dot(lanes *sums, const scalar *column, const lanes *x) {
    lanes turned;
    swap_parts(&turned, x, 1, -1);
    sums[0] += LANES_AT(column) * *x;
    if (IS_COMPLEX)
        sums[1] += LANES_AT(column) * turned;
}

/* The column's conjugate times the vector. */
INLINE scalar dot_with(const dot_vector *self, const scalar *column) {
    lanes sums[2] = {0};
    for (int k = 0; k < self->whole; k += LANE_ELEMENTS) {
        const lanes x = LANES_AT(self->x + k);
        add_to_dot(sums, column + k, &x);
    }
    if (self->whole < self->length)
        add_to_dot(sums, column + self->length - LANE_ELEMENTS, &self->last);
    return make(total_of(&sums[0]), total_of(&sums[1]));
}

/* y[i] -= the conjugate of column i times x. */
INLINE void subtract_dots(scalar *restrict y, const scalar *columns, int64_t pitch, int count,
                          const scalar *x, int length) {
    if (length < LANE_ELEMENTS) {
        for (int k = 0; k < length; k++)
            for (int i = 0; i < count; i++)
                y[i] -= times(conjugate(columns[i * pitch + k]), x[k]);
        return;
    }
    dot_vector vector;
    prepare_dots(&vector, x, length);
    for (int i = 0; i < count; i++)
        y[i] -= dot_with(&vector, columns + i * pitch);
}

/* sums = so many registers of the columns, each times its factor. */
INLINE void combine_columns(scalar *sums, const scalar *columns, int64_t pitch, const scalar *factors,
                            int count, const int registers) {
    lanes by_real[4] = {0}, by_imaginary[4] = {0};
    for (int k = 0; k < count; k++)
#pragma GCC unroll 4
        for (int g = 0; g < registers; g++) {
            const lanes part = LANES_AT(columns + k * pitch + g * LANE_ELEMENTS);
            by_real[g] += __real__ factors[k] * part;
            by_imaginary[g] += __imag__ factors[k] * part;
        }
#pragma GCC unroll 4
    for (int g = 0; g < registers; g++) {
        swap_parts(&by_imaginary[g], &by_imaginary[g], -1, 1);
        if (IS_COMPLEX)
            by_real[g] += by_imaginary[g];
        LANES_AT(sums + g * LANE_ELEMENTS) = by_real[g];
    }
}

/* y -= `count` columns, each times its factor. They have up to CS_TILE_ROWS elements. */
INLINE void subtract_columns(scalar *restrict y, const scalar *columns, int64_t pitch, const scalar *factors,
                             int count, int length) {
    scalar sums[CS_TILE_ROWS];
    int first = 0;
    for (; length < LANE_ELEMENTS && first < length; first++) {
        scalar sum = 0;
        for (int k = 0; k < count; k++)
            sum += times(factors[k], columns[k * pitch + first]);
        sums[first] = sum;
    }
    for (; first + 4 * LANE_ELEMENTS <= length; first += 4 * LANE_ELEMENTS)
        combine_columns(sums + first, columns + first, pitch, factors, count, 4);
    for (; first < length; first += LANE_ELEMENTS) {
        const int64_t start = cs_min(first, length - LANE_ELEMENTS);
        combine_columns(sums + start, columns + start, pitch, factors, count, 1);
    }
    for (int i = 0; i < length; i++)
        y[i] -= sums[i];
}

#endif
