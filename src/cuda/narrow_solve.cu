/* getrs for a few right-hand sides, with one kernel for each triangle.
 *
 * A block owns 32 rows. Its helper warps stream that strip of the matrix and multiply each square as soon as
 * the matching piece of the solution appears; its first warp then solves the diagonal square. A piece
 * announces itself by replacing a reserved NaN, so no flag or fence is needed. Blocks draw their strips from
 * a counter, and so wait only for blocks that have already started. */
#include "cuda/arithmetic.cuh"
#include "cuda/dense_kernels.h"
#include "cuda/pending.cuh"

using namespace kernels;

namespace {

constexpr int HELPERS = 3, THREADS = (HELPERS + 1) * CS_WARP;
/* Blocks further than this many strips from the front sleep between looks, so as not to slow those at it. */
constexpr int NEAR_STRIPS = 2 * HELPERS, NANOSECONDS_PER_STRIP = 100, LONGEST_SLEEP = 4000;

template <typename T> __device__ T receive(const T *from, int distance) {
    T value;
    while (is_pending(value = peek(from)))
        if (distance > NEAR_STRIPS)
            __nanosleep(min(distance * NANOSECONDS_PER_STRIP, LONGEST_SLEEP));
    return value;
}

/* Finds the row of b that the pivots bring to each place, marks the solutions pending and zeroes the
 * counters. */
__global__ void prepare_kernel(const int32_t *pivots, int n, int32_t *sources, unsigned *vectors,
                               int64_t words) {
    constexpr int CHUNK = 1024;
    __shared__ __align__(16) int32_t chunk[CHUNK];
    for (int64_t i = cs_thread_index(); i < words; i += cs_thread_count())
        vectors[i] = UINT32_MAX;
    int32_t row = (int32_t)cs_thread_index();
    for (int first = (n - 1) / CHUNK * CHUNK; n > 0 && first >= 0; first -= CHUNK) {
        bool matters = false;
        for (int i = threadIdx.x; i < CHUNK; i += blockDim.x) {
            chunk[i] = first + i < n ? pivots[first + i] - 1 : first + i;
            /* getrf's pivots never reach up, so later ones leave this block's rows alone. */
            matters |= min(chunk[i], first + i) < (int64_t)(blockIdx.x + 1) * blockDim.x;
        }
        if (!__syncthreads_or(matters || row != cs_thread_index()))
            continue;
        for (int end = (min(n - first, CHUNK) + 15) / 16 * 16; end > 0; end -= 16)
#pragma unroll
            for (int i = 1; i <= 16; i++)
                row = cs_exchanged(row, first + end - i, chunk[end - i]);
        __syncthreads();
    }
    if (cs_thread_index() < n)
        sources[cs_thread_index()] = row;
    if (cs_thread_index() < 2)
        sources[n + cs_thread_index()] = 0;
}

/* One triangle of op(LU), with its rows and columns counted in the order of substitution, so that it is
 * lower. */
template <typename T> struct Triangle {
    const T *corner;
    int64_t row_step, col_step;
    int n, columns;
    bool backward, unit, conjugated;
    const T *input;
    int64_t input_leading;
    T *solution, *result; /* `result`, if any, gets a second copy */
    int64_t result_leading;
    const int32_t *gather, *scatter;
    int32_t *counter;

    __device__ int place(int index) const {
        return backward ? n - 1 - index : index;
    }

    __device__ T at(int row, int col) const {
        const T value = corner[row * row_step + col * col_step];
        return conjugated ? conjugate(value) : value;
    }
};

template <typename T>
__device__ T multiply_strip(const Triangle<T> &t, const T *solution, int strip, int helper) {
    const int lane = threadIdx.x % CS_WARP, row = min(strip * CS_WARP + lane, t.n - 1);
    T total = T();
    for (int square = helper; square < strip; square += HELPERS) {
        T entries[CS_WARP], sums[2] = {};
#pragma unroll
        for (int k = 0; k < CS_WARP; k++)
            entries[k] = t.at(row, square * CS_WARP + k);
        const T x = receive(solution + t.place(square * CS_WARP + lane), strip - square);
#pragma unroll
        for (int k = 0; k < CS_WARP; k++)
            sums[k % 2] = minus_product(sums[k % 2], entries[k], from_lane(x, k));
        total = total + (sums[0] + sums[1]);
    }
    return total;
}

/* Solves a diagonal square, a row to a lane. */
template <typename T, typename Divide>
__device__ T substitute(T x, const T (&entries)[CS_WARP], Divide divide) {
#pragma unroll
    for (int k = 0; k < CS_WARP - 1; k++) {
        const T known = from_lane(divide(x), k);
        if (k < threadIdx.x)
            x = minus_product(x, entries[k], known);
    }
    return divide(x);
}

template <typename T> __global__ void __launch_bounds__(THREADS) triangle_kernel(Triangle<T> t) {
    __shared__ int ticket;
    __shared__ T partial[HELPERS][CS_WARP];
    if (threadIdx.x == 0)
        ticket = atomicAdd(t.counter, 1);
    __syncthreads();
    const int strip = ticket / t.columns, column = ticket % t.columns;
    const int lane = threadIdx.x % CS_WARP, warp = threadIdx.x / CS_WARP;
    T *solution = t.solution + (int64_t)column * t.n;

    /* Lanes past the end repeat the last row, and store nothing. */
    const int top = strip * CS_WARP, row = min(top + lane, t.n - 1), place = t.place(row);
    T entries[CS_WARP], x = T();
    const Divisor<T> divisor(t.at(row, row));
    if (warp > 0) {
        partial[warp - 1][lane] = multiply_strip(t, solution, strip, warp - 1);
    } else {
        x = t.input[(t.gather ? t.gather[place] : place) + column * t.input_leading];
#pragma unroll
        for (int k = 0; k < CS_WARP; k++)
            entries[k] = top + k < row ? t.at(row, top + k) : T();
    }
    __syncthreads();
    if (warp > 0)
        return;
#pragma unroll
    for (int helper = 0; helper < HELPERS; helper++)
        x = x + partial[helper][lane];
    x = t.unit ? substitute(x, entries, [](T value) { return value; })
               : substitute(x, entries, [&](T value) { return divisor.of(value); });
    if (top + lane >= t.n)
        return;
    publish(solution + place, x);
    if (t.result)
        t.result[(t.scatter ? t.scatter[place] : place) + column * t.result_leading] = x;
}

/* The lower or the upper triangle of op(a), for `columns` right-hand sides. */
template <typename T> Triangle<T> triangle_of(const Matrix<T> &a, cs_trans trans, bool upper, int columns) {
    const int64_t way = upper ? -1 : 1;
    Triangle<T> t = {};
    t.corner = upper ? a.data + (a.rows - 1) * (a.leading + 1) : a.data;
    t.row_step = way * (trans == CS_NO_TRANSPOSE ? 1 : a.leading);
    t.col_step = way * (trans == CS_NO_TRANSPOSE ? a.leading : 1);
    t.n = a.rows;
    t.columns = columns;
    t.backward = upper;
    t.conjugated = trans == CS_ADJOINT;
    return t;
}

template <typename T> void launch_triangle(cudaStream_t stream, const Triangle<T> &t) {
    triangle_kernel<<<(unsigned)(cs_ceil_div(t.n, CS_WARP) * t.columns), THREADS, 0, stream>>>(t);
}

template <typename T> void launch_solve(cudaStream_t stream, const cs_getrs_args *args) {
    const Matrix<T> lu(args->lu), b(args->b);
    const int n = lu.rows;
    const bool transposed = args->trans != CS_NO_TRANSPOSE;
    T *halfway = (T *)args->workspace, *solution = halfway + (int64_t)n * b.cols;
    int32_t *sources = (int32_t *)(solution + (int64_t)n * b.cols);
    prepare_kernel<<<(unsigned)cs_ceil_div(n, THREADS), THREADS, 0, stream>>>(
        args->pivots, n, sources, (unsigned *)halfway, (unsigned *)sources - (unsigned *)halfway);

    Triangle<T> forward = triangle_of(lu, args->trans, false, b.cols);
    forward.unit = !transposed;
    forward.input = b.data;
    forward.input_leading = b.leading;
    forward.gather = transposed ? nullptr : sources;
    forward.solution = halfway;
    forward.counter = sources + n;
    launch_triangle(stream, forward);

    Triangle<T> backward = triangle_of(lu, args->trans, true, b.cols);
    backward.unit = transposed;
    backward.input = halfway;
    backward.input_leading = n;
    backward.solution = solution;
    backward.result = b.data;
    backward.result_leading = b.leading;
    backward.scatter = transposed ? sources : nullptr;
    backward.counter = sources + n + 1;
    launch_triangle(stream, backward);
}

template <typename T>
void launch_lower(cudaStream_t stream, const Matrix<T> &l, const Matrix<T> &b, cs_trans trans, T *solution) {
    Triangle<T> t = triangle_of(l, trans, trans != CS_NO_TRANSPOSE, b.cols);
    t.input = t.result = b.data;
    t.input_leading = t.result_leading = b.leading;
    t.solution = solution;
    t.counter = (int32_t *)(solution + (int64_t)l.rows * b.cols);
    prepare_kernel<<<(unsigned)cs_ceil_div(l.rows, THREADS), THREADS, 0, stream>>>(
        nullptr, 0, t.counter, (unsigned *)solution, (unsigned *)t.counter - (unsigned *)solution);
    launch_triangle(stream, t);
}

} // namespace

cs_status cs_cuda_narrow_solve(cs_queue *queue, const cs_getrs_args *args, cs_error *err) {
    with_type(args->lu.dtype, [&](auto zero) { launch_solve<decltype(zero)>(queue->stream, args); });
    return CS_LAUNCHED("the narrow solve's kernels");
}

cs_status cs_cuda_narrow_triangle(cs_queue *queue, const cs_view *l, const cs_view *b, cs_trans trans,
                                  void *workspace, cs_error *err) {
    with_type(l->dtype, [&](auto zero) {
        using T = decltype(zero);
        launch_lower(queue->stream, Matrix<T>(*l), Matrix<T>(*b), trans, (T *)workspace);
    });
    return CS_LAUNCHED("the narrow solve's kernels");
}
