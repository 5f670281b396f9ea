/* Products in double precision on the tensor cores, which round as fused multiply-adds do. */
#ifndef CS_CUDA_TENSOR_CUH
#define CS_CUDA_TENSOR_CUH

#include "cuda/arithmetic.cuh"

namespace kernels {

template <typename T> constexpr bool HAS_TENSOR_CORES = std::is_same_v<T, double> || sizeof(T) > 8;

/* sum (16 by 8) += a (16 by 4) * b (4 by 8). Lane 4 m + q holds a[m][q] and a[m + 8][q], b[q][m], and
 * sum[m + 8 h][2 q + e] in sum[2 h + e]. */
__device__ inline void multiply_add(double (&sum)[4], double a, double a_below, double b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
        : "d"(a), "d"(a_below), "d"(b));
#else
    for (int h = 0; h < 2; h++)
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(sum[2 * h]), "+d"(sum[2 * h + 1])
            : "d"(h ? a_below : a), "d"(b));
#endif
}

__device__ inline void multiply_add(Complex<double> (&sum)[4], Complex<double> a, Complex<double> a_below,
                                    Complex<double> b) {
    double re[4] = {sum[0].re, sum[1].re, sum[2].re, sum[3].re},
           im[4] = {sum[0].im, sum[1].im, sum[2].im, sum[3].im};
    multiply_add(re, a.re, a_below.re, b.re);
    multiply_add(im, a.re, a_below.re, b.im);
    multiply_add(re, a.im, a_below.im, -b.im);
    multiply_add(im, a.im, a_below.im, b.re);
#pragma unroll
    for (int k = 0; k < 4; k++)
        sum[k] = {re[k], im[k]};
}

} // namespace kernels

#endif
