/* The Householder reflector, which is the same on every backend. */
#ifndef CS_BACKEND_REFLECTOR_H
#define CS_BACKEND_REFLECTOR_H

#include "backend/element.h"

/* I - tau v vᴴ, whose adjoint takes (alpha, x) to (beta, 0), with v = (1, scale * x). */
typedef struct {
    cs_element beta, tau, scale;
    double norm; /* at most the tolerance just where the column is dead */
    bool dead;
} cs_reflector;

/* Good to 19 bits at least. On a GPU each column of a tile waits for these, and the exact ones are slow. */
CS_INLINE double cs_rough_inverse_root(double value) {
#ifdef __CUDA_ARCH__
    asm("rsqrt.approx.ftz.f64 %0, %0;" : "+d"(value));
    return value;
#else
    return 1 / sqrt(value);
#endif
}

CS_INLINE double cs_rough_inverse(double value) {
#ifdef __CUDA_ARCH__
    asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(value));
    return value;
#else
    return 1 / value;
#endif
}

/* `inverse` is that of the column's norm. */
CS_INLINE cs_element cs_tau(bool is_complex, cs_element alpha, double inverse) {
    return cs_make_element(1 + fabs(alpha.re) * inverse,
                           is_complex ? alpha.im * copysign(inverse, alpha.re) : 0);
}

/* What scale's multiple of conj(tau), or of 1, is divided by. */
CS_INLINE double cs_tau_divisor(bool is_complex, cs_element tau) {
    return is_complex ? tau.re * tau.re + tau.im * tau.im : tau.re;
}

/* `squares` is the squared norm of x. Columns are scaled to about 1, so an x whose squares are close to
 * underflow is far below the rounding error, and counts as zero. No column is dead under a negative `tol`. */
CS_INLINE cs_reflector cs_make_reflector(cs_dtype dtype, cs_element alpha, double squares, double tol) {
    const bool is_complex = cs_dtype_is_complex(dtype);
    const double sum = alpha.re * alpha.re + (is_complex ? alpha.im * alpha.im + squares : squares);
    const bool dead = sum <= tol * fabs(tol);
    const bool idle = dead | (squares < (cs_dtype_is_single(dtype) ? 0x1p-90 : 0x1p-900));

    /* One step of third order mends each rough value. */
    const double rough = cs_rough_inverse_root(sum), miss = 1 - sum * rough * rough;
    const double inverse = rough + rough * miss * (0.5 + 0.375 * miss);
    const cs_element tau = cs_tau(is_complex, alpha, inverse);
    const double guess = cs_rough_inverse(cs_tau_divisor(is_complex, cs_tau(is_complex, alpha, rough)));
    const double gap = 1 - cs_tau_divisor(is_complex, tau) * guess;
    const double ratio = copysign(inverse, alpha.re) * (guess + guess * (gap + gap * gap));
    const cs_element scale =
        is_complex ? cs_make_element(ratio * tau.re, -ratio * tau.im) : cs_make_element(ratio, 0);

    const double norm = sqrt(sum);
    const cs_element zero = cs_make_element(0, 0);
    const cs_reflector h = {dead   ? cs_make_element(1, 0)
                            : idle ? alpha
                                   : cs_make_element(-copysign(norm, alpha.re), 0),
                            idle ? zero : tau, idle ? zero : scale,
                            dead ? fmin(norm, tol) : fmax(norm, tol * (1 + 0x1p-52)), dead};
    return h;
}

#endif
