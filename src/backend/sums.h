/* Sums that plain floating point gets wrong, and exact scaling. Shared by the backends. */
#ifndef CS_BACKEND_SUMS_H
#define CS_BACKEND_SUMS_H

#include <string.h>

#include "backend/element.h"

/* A sum of squares, kept in three ranges so that none overflows or underflows (Blue, TOMS 4(1), 1978). */
typedef struct {
    double tiny, middle, huge;
} cs_squares;

CS_INLINE void cs_squares_add(cs_squares *sum, double size) {
    if (size > 0x1p450)
        sum->huge += (size * 0x1p-600) * (size * 0x1p-600);
    else if (size < 0x1p-450)
        sum->tiny += (size * 0x1p600) * (size * 0x1p600);
    else
        sum->middle += size * size;
}

CS_INLINE void cs_squares_join(cs_squares *sum, cs_squares other) {
    sum->tiny += other.tiny;
    sum->middle += other.middle;
    sum->huge += other.huge;
}

CS_INLINE double cs_squares_root(cs_squares sum) {
    const double root = sqrt(sum.middle);
    if (root != root || (sum.huge == 0 && sum.tiny == 0))
        return root;
    return hypot(hypot(sqrt(sum.huge) * 0x1p600, root), sqrt(sum.tiny) * 0x1p-600);
}

/* A sum with the rounding errors that it has shed, which makes it as good as one in twice the precision
 * (Ogita, Rump and Oishi, SISC 26(6), 2005). */
typedef struct {
    double sum, shed;
} cs_doubled;

CS_INLINE void cs_doubled_add(cs_doubled *total, double term, double shed) {
    const double sum = total->sum + term, taken = sum - total->sum;
    total->shed += ((total->sum - (sum - taken)) + (term - taken)) + shed;
    total->sum = sum;
}

CS_INLINE void cs_doubled_add_product(cs_doubled *total, double a, double b) {
#ifdef __CUDA_ARCH__
    const double product = __dmul_rn(a, b); /* which nvcc may not fuse with the additions */
#else
    const double product = a * b;
#endif
    cs_doubled_add(total, product, fma(a, b, -product));
}

/* value * 2^exponent. */
CS_INLINE cs_element cs_shifted(cs_element value, int exponent) {
    if (exponent < -1022 || exponent > 1023)
        return cs_make_element(ldexp(value.re, exponent), ldexp(value.im, exponent));
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return cs_make_element(value.re * power, value.im * power);
}

/* ilogb, for a positive size. Infinity and NaN give 1024. */
CS_INLINE int cs_exponent_of(double size) {
    const bool subnormal = size < 0x1p-1022;
    const double normal = size * (subnormal ? 0x1p54 : 1);
    uint64_t bits;
    memcpy(&bits, &normal, sizeof bits);
    return (int)((int64_t)(bits >> 52 & 0x7ff) - (subnormal ? 1023 + 54 : 1023));
}

#endif
