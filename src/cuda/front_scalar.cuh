/* What the sparse kernels share: the four element types, sums over a warp, and launching. */
#ifndef CS_CUDA_FRONT_SCALAR_CUH
#define CS_CUDA_FRONT_SCALAR_CUH

#include "backend/sparse_math.h"
#include "cuda/sparse_kernels.h"

namespace {

constexpr int WARP = 32, WARPS = 8, THREADS = WARP * WARPS;
[[maybe_unused]] constexpr int ROWS_EACH = CS_PANEL / WARPS; /* of a panel's worth of rows, for each warp */
constexpr unsigned EVERY_LANE = 0xffffffffU;
static_assert(CS_PANEL == WARP, "a lane stands for a column of a panel");

template <typename Real> struct alignas(2 * sizeof(Real)) Complex { Real re, im; };

template <typename T> constexpr cs_dtype DTYPE = CS_FLOAT32;
template <> constexpr cs_dtype DTYPE<double> = CS_FLOAT64;
template <> constexpr cs_dtype DTYPE<Complex<float>> = CS_COMPLEX64;
template <> constexpr cs_dtype DTYPE<Complex<double>> = CS_COMPLEX128;

template <typename R> __device__ Complex<R> operator+(Complex<R> a, Complex<R> b) {
    return {a.re + b.re, a.im + b.im};
}
template <typename R> __device__ Complex<R> operator-(Complex<R> a, Complex<R> b) {
    return {a.re - b.re, a.im - b.im};
}
template <typename R> __device__ Complex<R> operator-(Complex<R> a) {
    return {-a.re, -a.im};
}
template <typename R> __device__ Complex<R> operator*(Complex<R> a, Complex<R> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* sum + a * b, in fused operations only. */
template <typename R> __device__ R mad(R a, R b, R sum) {
    return fma(a, b, sum);
}
template <typename R> __device__ Complex<R> mad(Complex<R> a, Complex<R> b, Complex<R> sum) {
    return {fma(a.re, b.re, fma(-a.im, b.im, sum.re)), fma(a.re, b.im, fma(a.im, b.re, sum.im))};
}

template <typename R> __device__ R conjugate(R a) {
    return a;
}
template <typename R> __device__ Complex<R> conjugate(Complex<R> a) {
    return {a.re, -a.im};
}

template <typename R> __device__ R reciprocal(R a) {
    return 1 / a;
}
template <typename R> __device__ Complex<R> reciprocal(Complex<R> a) {
    const R inverse = 1 / (a.re * a.re + a.im * a.im);
    return {a.re * inverse, -a.im * inverse};
}

template <typename R> __device__ cs_element widen(R a) {
    return cs_make_element(a, 0);
}
template <typename R> __device__ cs_element widen(Complex<R> a) {
    return cs_make_element(a.re, a.im);
}

template <typename T> __device__ T narrow(cs_element a) {
    if constexpr (DTYPE<T> == CS_FLOAT32 || DTYPE<T> == CS_FLOAT64)
        return static_cast<T>(a.re);
    else
        return {static_cast<decltype(T::re)>(a.re), static_cast<decltype(T::re)>(a.im)};
}

template <typename R> __device__ R from_lane(R a, int lane) {
    return __shfl_sync(EVERY_LANE, a, lane);
}
template <typename R> __device__ Complex<R> from_lane(Complex<R> a, int lane) {
    return {from_lane(a.re, lane), from_lane(a.im, lane)};
}

/* Over each aligned group of LANES lanes, all of which get the sum. */
template <int LANES, typename T> __device__ T lane_sum(T a) {
#pragma unroll
    for (int gap = LANES / 2; gap > 0; gap /= 2)
        a = a + from_lane(a, static_cast<int>(threadIdx.x % WARP) ^ gap);
    return a;
}

template <typename T> __device__ T *item_of(cs_stack stack, int64_t item) {
    return static_cast<T *>(stack.data) + item * stack.stride;
}

/* A block serves one of `tasks` tasks, for one item or vector. */
struct Share {
    unsigned task, owner;
    __device__ explicit Share(int64_t tasks)
        : task(blockIdx.x % static_cast<unsigned>(tasks)), owner(blockIdx.x / static_cast<unsigned>(tasks)) {}
};

/* The last of `count` records whose `key` is at most `wanted`. The whole block searches together. */
template <typename Record>
__device__ const Record *find_owner(const Record *records, int count, int64_t Record::*key, int64_t wanted) {
    while (count > 1) {
        const int gap = (count + THREADS - 1) / THREADS, mine = static_cast<int>(threadIdx.x) * gap;
        const int skipped = (__syncthreads_count(mine < count && records[mine].*key <= wanted) - 1) * gap;
        records += skipped;
        count = min(gap, count - skipped);
    }
    return records;
}

/* Calls `action` with a zero of the dtype. */
template <typename Action> cudaError_t with_type(cs_dtype dtype, Action action) {
    switch (dtype) {
    case CS_FLOAT32: return action(0.0F);
    case CS_FLOAT64: return action(0.0);
    case CS_COMPLEX64: return action(Complex<float>{});
    default: return action(Complex<double>{});
    }
}

template <typename Args>
cudaError_t launch(void (*kernel)(Args), int64_t blocks, int threads, cudaStream_t stream, const Args *args) {
    if (blocks == 0)
        return cudaSuccess;
    if (blocks > INT32_MAX)
        return cudaErrorInvalidConfiguration;
    void *parameters[] = {const_cast<Args *>(args)};
    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), dim3(static_cast<unsigned>(blocks)),
                            dim3(threads), parameters, 0, stream);
}

} // namespace

#endif
