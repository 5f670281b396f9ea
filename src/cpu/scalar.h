/* For typed_template.h: its element type, and short loops over that. */
#ifndef CS_CPU_SCALAR_H
#define CS_CPU_SCALAR_H

#include <string.h>

#include "backend/qr_ops.h"
#include "backend/vector_math.h"
#include "cpu/share.h"

/* C's complex product tests for infinities, which stops vectorization. */
#if IS_COMPLEX
typedef REAL _Complex scalar;
INLINE scalar make(REAL re, REAL im) {
    return __builtin_complex(re, im);
}
INLINE scalar times(scalar a, scalar b) {
    return make(__real__ a * __real__ b - __imag__ a * __imag__ b,
                __real__ a * __imag__ b + __imag__ a * __real__ b);
}
#else
typedef REAL scalar;
INLINE scalar make(REAL re, REAL im) {
    return re;
}
INLINE scalar times(scalar a, scalar b) {
    return a * b;
}
#endif

INLINE scalar conjugate(scalar a) {
    return make(__real__ a, -__imag__ a);
}

INLINE scalar conjugate_if(bool wanted, scalar a) {
    return wanted ? conjugate(a) : a;
}

/* |re| + |im| */
INLINE REAL size_of(scalar a) {
    return (REAL)fabs((double)__real__ a) + (IS_COMPLEX ? (REAL)fabs((double)__imag__ a) : 0);
}

/* C's complex quotient is a call, so it serves only where a square would leave the range. */
INLINE scalar reciprocal(scalar a) {
    if (!IS_COMPLEX)
        return 1 / a;
    const double re = __real__ a, im = __imag__ a, square = re * re + im * im;
    if (square > 0x1p-900 && square < 0x1p900)
        return make((REAL)(re / square), (REAL)(-im / square));
    return 1 / a;
}

INLINE void swap(scalar *a, scalar *b) {
    const scalar kept = *a;
    *a = *b;
    *b = kept;
}

/* The alignment is stated, or _Alignas would give only that of the narrowest target. */
typedef REAL lanes __attribute__((vector_size(32), aligned(32), may_alias));
typedef REAL loose_lanes __attribute__((vector_size(sizeof(lanes)), aligned(sizeof(REAL)), may_alias));
enum { LANE_ELEMENTS = sizeof(lanes) / sizeof(scalar) };

INLINE scalar narrow(cs_element a) {
    return make((REAL)a.re, (REAL)a.im);
}

INLINE scalar *item_of(cs_stack stack, int64_t item) {
    return (scalar *)stack.data + item * stack.stride;
}

INLINE scalar *vector_row(cs_stack stack, int64_t item, int64_t each, int64_t row) {
    return (scalar *)stack.data + (item * stack.stride + row) * each;
}

INLINE int32_t *integers_of(cs_stack stack, int64_t item) {
    return (int32_t *)stack.data + item * stack.stride;
}

/* y += factor * x */
INLINE void add_row(scalar *restrict y, const scalar *restrict x, scalar factor, int64_t count) {
    for (int64_t k = 0; k < count; k++)
        y[k] += times(factor, x[k]);
}

#endif
