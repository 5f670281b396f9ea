/* The Householder reflector, which is the same on every backend. */
#ifndef CS_BACKEND_REFLECTOR_H
#define CS_BACKEND_REFLECTOR_H

#include "backend/element.h"

/* I - tau v vᴴ, whose adjoint takes (alpha, x) to (beta, 0), with v = (1, scale * x). */
typedef struct {
    cs_element beta, tau, scale;
    double norm;
    bool dead;
} cs_reflector;

/* `squares` is the squared norm of x. Columns are scaled to about 1, so an x whose squares are close to
 * underflow is far below the rounding error, and counts as zero. */
CS_INLINE cs_reflector cs_make_reflector(cs_dtype dtype, cs_element alpha, double squares, double tol) {
    const bool is_complex = cs_dtype_is_complex(dtype);
    const cs_element zero = cs_make_element(0, 0);
    const double sum = alpha.re * alpha.re + (is_complex ? alpha.im * alpha.im + squares : squares);
#ifdef __CUDA_ARCH__ /* where every column waits for this, and a root takes twice as long as its inverse */
    const double inverse = rsqrt(sum), rough = sum * inverse;
    const double norm = sum == 0 ? 0 : fma(fma(-rough, rough, sum), inverse / 2, rough);
#else
    const double norm = sqrt(sum), inverse = 1 / norm;
#endif
    cs_reflector h = {alpha, zero, zero, norm, norm <= tol};
    if (h.dead)
        h.beta = cs_make_element(1, 0);
    if (h.dead || squares < (cs_dtype_is_single(dtype) ? 0x1p-90 : 0x1p-900))
        return h;
    const double over_beta = -copysign(inverse, alpha.re);
    h.beta = cs_make_element(-copysign(norm, alpha.re), 0);
    h.tau = cs_make_element(1 - alpha.re * over_beta, is_complex ? -alpha.im * over_beta : 0);
    const double ratio =
        -over_beta * (1 / (is_complex ? h.tau.re * h.tau.re + h.tau.im * h.tau.im : h.tau.re));
    h.scale = is_complex ? cs_make_element(ratio * h.tau.re, -ratio * h.tau.im) : cs_make_element(ratio, 0);
    return h;
}

#endif
