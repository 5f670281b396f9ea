/* One element of any floating dtype as a double-precision complex number, for the operations that are bound
 * by memory and so are written once. Shared by the backends; elements are aligned. */
#ifndef CS_BACKEND_ELEMENT_H
#define CS_BACKEND_ELEMENT_H

#include <math.h>

#include "base/dtype.h"

typedef struct {
    double re, im;
} cs_element;

CS_INLINE cs_element cs_make_element(double re, double im) {
    const cs_element value = {re, im};
    return value;
}

CS_INLINE cs_element cs_load(cs_dtype dtype, const void *from) {
    const float *narrow = (const float *)from;
    const double *wide = (const double *)from;
    switch (dtype) {
    case CS_FLOAT32: return cs_make_element(narrow[0], 0);
    case CS_COMPLEX64: return cs_make_element(narrow[0], narrow[1]);
    case CS_COMPLEX128: return cs_make_element(wide[0], wide[1]);
    default: return cs_make_element(wide[0], 0);
    }
}

CS_INLINE void cs_store(cs_dtype dtype, void *to, cs_element value) {
    float *narrow = (float *)to;
    double *wide = (double *)to;
    if (cs_dtype_is_single(dtype))
        narrow[0] = (float)value.re;
    else
        wide[0] = value.re;
    if (dtype == CS_COMPLEX64)
        narrow[1] = (float)value.im;
    if (dtype == CS_COMPLEX128)
        wide[1] = value.im;
}

/* NaN unless both parts are finite. */
CS_INLINE double cs_magnitude(cs_dtype dtype, cs_element value) {
    const double poison = value.re * 0;
    if (!cs_dtype_is_complex(dtype))
        return fabs(value.re) + poison;
    const double square = value.re * value.re + value.im * value.im;
    if (square > 0x1p-900 && square < 0x1p900)
        return sqrt(square);
    return hypot(value.re, value.im) + poison + value.im * 0;
}

/* The larger of two magnitudes, where NaN is largest. */
CS_INLINE double cs_worse(double a, double b) {
    return a >= b || a != a ? a : b;
}

#endif
