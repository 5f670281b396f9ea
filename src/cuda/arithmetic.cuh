/* Arithmetic in the working precision, for the kernels that compute. */
#ifndef CS_CUDA_ARITHMETIC_CUH
#define CS_CUDA_ARITHMETIC_CUH

#include "backend/element.h"
#include "cuda/launch.cuh"

namespace kernels {

template <typename Real> struct alignas(2 * sizeof(Real)) Complex { Real re, im; };

template <typename T> constexpr cs_dtype DTYPE = CS_FLOAT32;
template <> constexpr cs_dtype DTYPE<double> = CS_FLOAT64;
template <> constexpr cs_dtype DTYPE<Complex<float>> = CS_COMPLEX64;
template <> constexpr cs_dtype DTYPE<Complex<double>> = CS_COMPLEX128;

/* Calls `launch` with a value of the dtype's type. */
template <typename Launch> auto with_type(cs_dtype dtype, Launch launch) {
    switch (dtype) {
    case CS_FLOAT32: return launch(float());
    case CS_FLOAT64: return launch(double());
    case CS_COMPLEX64: return launch(Complex<float>());
    default: return launch(Complex<double>());
    }
}

/* A column-major matrix. */
template <typename T> struct Matrix {
    T *data;
    int64_t leading;
    int rows, cols;

    explicit Matrix(const cs_view &view)
        : data((T *)view.data), leading(cs_view_leading(&view)), rows((int)view.rows), cols((int)view.cols) {}

    __device__ T &operator()(int row, int col) const {
        return data[row + col * leading];
    }
};

template <typename Real> __device__ Complex<Real> operator+(Complex<Real> a, Complex<Real> b) {
    return {a.re + b.re, a.im + b.im};
}

template <typename Real> __device__ Complex<Real> operator-(Complex<Real> a) {
    return {-a.re, -a.im};
}

template <typename Real> __device__ Complex<Real> operator*(Complex<Real> a, Real b) {
    return {a.re * b, a.im * b};
}

template <typename Real> __device__ Complex<Real> operator*(Complex<Real> a, Complex<Real> b) {
    return {fma(a.re, b.re, -a.im * b.im), fma(a.re, b.im, a.im * b.re)};
}

/* c - a b */
template <typename Real> __device__ Real minus_product(Real c, Real a, Real b) {
    return fma(-a, b, c);
}

template <typename Real>
__device__ Complex<Real> minus_product(Complex<Real> c, Complex<Real> a, Complex<Real> b) {
    return {fma(a.im, b.im, fma(-a.re, b.re, c.re)), fma(-a.im, b.re, fma(-a.re, b.im, c.im))};
}

template <typename T> __device__ T plus_product(T c, T a, T b) {
    return minus_product(c, -a, b);
}

template <typename Real> __device__ cs_element widen(Real a) {
    return cs_make_element(a, 0);
}

template <typename Real> __device__ cs_element widen(Complex<Real> a) {
    return cs_make_element(a.re, a.im);
}

template <typename T> __device__ T narrow(cs_element a) {
    if constexpr (std::is_floating_point_v<T>)
        return static_cast<T>(a.re);
    else
        return {static_cast<decltype(T::re)>(a.re), static_cast<decltype(T::re)>(a.im)};
}

template <typename Real> __device__ Real conjugate(Real a) {
    return a;
}

template <typename Real> __device__ Complex<Real> conjugate(Complex<Real> a) {
    return {a.re, -a.im};
}

/* The size by which LAPACK chooses pivots. */
template <typename Real> __device__ Real pivot_size(Real a) {
    return fabs(a);
}

template <typename Real> __device__ Real pivot_size(Complex<Real> a) {
    return fabs(a.re) + fabs(a.im);
}

template <typename Real> __device__ Real reciprocal(Real a) {
    return 1 / a;
}

/* Smith's formula, which squares nothing and so does not overflow. */
template <typename Real> __device__ Complex<Real> reciprocal(Complex<Real> a) {
    const bool wide = fabs(a.re) >= fabs(a.im);
    const Real large = wide ? a.re : a.im, small = wide ? a.im : a.re;
    const Real ratio = small / large, scale = 1 / fma(small, ratio, large);
    return {wide ? scale : ratio * scale, wide ? -ratio * scale : -scale};
}

/* Division by one number as a multiplication. A divisor whose reciprocal would overflow is first scaled up.
 */
template <typename T> struct Divisor {
    using Real = decltype(pivot_size(T()));
    Real boost;
    T inverse;

    Divisor() = default;

    __device__ explicit Divisor(T value) {
        const Real tiny = sizeof(Real) == 4 ? Real(0x1p-120) : Real(0x1p-1000);
        boost = pivot_size(value) < tiny ? Real(0x1p80) : Real(1);
        inverse = reciprocal(value * boost);
    }

    __device__ T of(T value) const {
        return value * boost * inverse;
    }
};

template <typename Real> __device__ Real from_lane(Real value, int lane) {
    return __shfl_sync(CS_WHOLE_WARP, value, lane);
}

template <typename Real> __device__ Complex<Real> from_lane(Complex<Real> value, int lane) {
    return {from_lane(value.re, lane), from_lane(value.im, lane)};
}

} // namespace kernels

#endif
