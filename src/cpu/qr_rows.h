/* For qr_template.h: sums of short rows, written on whole vectors because compilers that are left to
 * find those keep the sums in memory. A row has `span` elements, a constant, and starts on a whole vector. */
#ifndef CS_CPU_QR_ROWS_H
#define CS_CPU_QR_ROWS_H

#include "cpu/scalar.h"

/* So many vectors stay in registers at once, with a second set for the imaginary part of a factor. */
enum { HELD = IS_COMPLEX ? 4 : 8 };

INLINE scalar times_i(scalar a) {
    return make(-__imag__ a, __real__ a);
}

INLINE int held_of(const int span) {
    return span / LANE_ELEMENTS < HELD ? span / LANE_ELEMENTS : HELD;
}

/* sum = the rows, each times its factor or that factor's conjugate. */
INLINE void combine_rows(scalar *restrict sum, scalar *const *rows, const scalar *factors, int count,
                         const bool conjugated, const int span) {
    const int held = held_of(span);
    for (int first = 0; first < span; first += held * LANE_ELEMENTS) {
        lanes by_real[HELD], by_imaginary[HELD];
#pragma GCC unroll 8
        for (int g = 0; g < held; g++)
            by_real[g] = by_imaginary[g] = (lanes){0};
        for (int k = 0; k < count; k++) {
            const lanes *row = (const lanes *)(rows[k] + first);
#pragma GCC unroll 8
            for (int g = 0; g < held; g++) {
                by_real[g] += __real__ factors[k] * row[g];
                if (IS_COMPLEX)
                    by_imaginary[g] += __imag__ factors[k] * row[g];
            }
        }
        _Alignas(lanes) scalar turned[HELD * LANE_ELEMENTS];
#pragma GCC unroll 8
        for (int g = 0; g < held; g++) {
            ((lanes *)(sum + first))[g] = by_real[g];
            ((lanes *)turned)[g] = conjugated ? -by_imaginary[g] : by_imaginary[g];
        }
        for (int c = 0; IS_COMPLEX && c < held * LANE_ELEMENTS; c++)
            sum[first + c] += times_i(turned[c]);
    }
}

/* Each row gains `change` times its factor. `change` is zero before `from`. */
INLINE void change_rows(scalar *const *rows, const scalar *factors, int count, const scalar *change, int from,
                        const int span) {
    const int held = held_of(span);
    for (int first = from / (held * LANE_ELEMENTS) * held * LANE_ELEMENTS; first < span;
         first += held * LANE_ELEMENTS) {
        _Alignas(lanes) scalar turned[HELD * LANE_ELEMENTS];
        for (int c = 0; c < held * LANE_ELEMENTS; c++)
            turned[c] = times_i(change[first + c]);
        lanes by_real[HELD], by_imaginary[HELD];
#pragma GCC unroll 8
        for (int g = 0; g < held; g++) {
            by_real[g] = ((const lanes *)(change + first))[g];
            by_imaginary[g] = ((const lanes *)turned)[g];
        }
        for (int k = 0; k < count; k++) {
            lanes *row = (lanes *)(rows[k] + first);
            const scalar factor = factors[k];
#pragma GCC unroll 8
            for (int g = 0; g < held; g++)
                row[g] += IS_COMPLEX ? __real__ factor * by_real[g] + __imag__ factor * by_imaginary[g]
                                     : __real__ factor * by_real[g];
        }
    }
}

#endif
