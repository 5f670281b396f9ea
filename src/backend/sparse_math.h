/* The arithmetic of the sparse operations that is the same on every backend. */
#ifndef CS_BACKEND_SPARSE_MATH_H
#define CS_BACKEND_SPARSE_MATH_H

#include "backend/sparse_ops.h"
#include "backend/vector_math.h"

CS_INLINE int32_t cs_tile_row(const cs_tile *tile, int32_t i) {
    const int32_t below = i - tile->width;
    return below < 0 ? tile->head + i : tile->body + below / CS_PANEL * tile->stride + below % CS_PANEL;
}

/* The rows that have a diagonal: those of R, then those for the parent. */
CS_INLINE int32_t cs_front_rank(const cs_front *front) {
    return front->rows < front->cols ? front->rows : front->cols;
}

/* Entry (row, col) of a front's part of R lies at this offset plus col. */
CS_INLINE int64_t cs_front_r_row(const cs_front *front, int64_t row) {
    return front->r + row * front->cols - row * (row + 1) / 2;
}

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
    const double norm = sqrt(alpha.re * alpha.re + (is_complex ? alpha.im * alpha.im + squares : squares));
    cs_reflector h = {alpha, zero, zero, norm, norm <= tol};
    if (h.dead)
        h.beta = cs_make_element(1, 0);
    if (h.dead || squares < (cs_dtype_is_single(dtype) ? 0x1p-90 : 0x1p-900))
        return h;
    const double beta = -copysign(norm, alpha.re), gap = alpha.re - beta;
    h.beta = cs_make_element(beta, 0);
    /* Every column waits for this, so the real case makes do with one division. */
    const double inverse = 1 / (is_complex ? gap * gap + alpha.im * alpha.im : gap * beta);
    const double over_beta = is_complex ? 1 / beta : inverse * gap;
    h.tau = cs_make_element(-gap * over_beta, is_complex ? -alpha.im * over_beta : 0);
    h.scale =
        is_complex ? cs_make_element(gap * inverse, -alpha.im * inverse) : cs_make_element(inverse * beta, 0);
    return h;
}

#endif
