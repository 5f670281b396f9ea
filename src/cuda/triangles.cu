/* The kernels on lower triangles that are bound by memory: measuring, and substitution in a stack. */
#include "cuda/arithmetic.cuh"
#include "cuda/cholesky_kernels.h"

using namespace kernels;

namespace {

/* A column takes `lanes` lanes: a warp to sum its squares, or else one. */
__global__ void inspect_kernel(cs_inspect_cholesky_args args, int lanes) {
    const cs_view &l = args.l;
    const int lane = threadIdx.x % lanes;
    for (int64_t index = cs_thread_index() / lanes; index < l.count * l.cols;
         index += cs_thread_count() / lanes) {
        int64_t item = index;
        const int64_t col = cs_peel(item, l.cols);
        double squares = args.orphan ? cs_sum_of_squares(&l, item, col, col + lane, lanes) : 0;
        for (int distance = 1; distance < lanes; distance *= 2)
            squares += __shfl_xor_sync(CS_WHOLE_WARP, squares, distance);
        if (lane != 0)
            continue;
        const cs_report own = cs_measure_pivot(&l, item, col, squares);
#pragma unroll
        for (int measure = 0; measure < CS_MEASURES; measure++)
            if (const unsigned long long bits = __double_as_longlong(own.value[measure]) & INT64_MAX)
                atomicMax((unsigned long long *)&args.reports[item].value[measure], bits);
        args.pivots[index] = (int32_t)col + 1;
    }
}

/* A group of `lanes` lanes, a power of two, solves for one column of one item, so many rows at a time. Rows
 * and columns count in the order of substitution, in which op(L) is lower triangular. */
template <typename T>
__global__ void __launch_bounds__(CS_BLOCK / 2)
    substitute_kernel(cs_view l, cs_view b, cs_trans trans, int lanes) {
    constexpr int DEPTH = 8; /* the entries of a row that are fetched at once */
    int64_t item = cs_thread_index() >> (__ffs(lanes) - 1);
    const int64_t col = cs_peel(item, b.cols), leading = l.col_stride / (int64_t)sizeof(T);
    const int n = (int)l.rows, lane = threadIdx.x & (lanes - 1);
    const bool backward = trans != CS_NO_TRANSPOSE, exists = item < l.count;
    const int corner = backward ? n - 1 : 0, step = backward ? -1 : 1;
    const int64_t row_step = backward ? -leading : 1, col_step = backward ? -1 : leading;
    item = exists ? item : 0;
    const T *triangle = (const T *)cs_view_at(&l, item, corner, corner);
    T *x = (T *)cs_view_at(&b, item, corner, col);

    for (int top = 0; top < n; top += lanes) {
        const int row = min(top + lane, n - 1), end = min(top + lanes, n);
        const auto entry = [&](int k) {
            const T value = triangle[row * row_step + k * col_step];
            return trans == CS_ADJOINT ? conjugate(value) : value;
        };
        const Divisor<T> divisor(entry(row));
        T sum = exists ? x[row * step] : T();
#pragma unroll 16
        for (int k = 0; k < top; k++)
            sum = minus_product(sum, entry(k), exists ? x[k * step] : T());
        for (int first = top; first < end - 1; first += DEPTH) {
            T entries[DEPTH];
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
                entries[k] = entry(min(first + k, row));
#pragma unroll
            for (int k = 0; k < DEPTH; k++) {
                const T known = from_lane(divisor.of(sum), threadIdx.x - lane + first - top + k);
                if (first + k < row)
                    sum = minus_product(sum, entries[k], known);
            }
        }
        __syncwarp();
        if (exists && top + lane < n)
            x[row * step] = divisor.of(sum);
        __syncwarp();
    }
}

} // namespace

cs_status cs_cuda_inspect_cholesky(cs_queue *queue, const cs_inspect_cholesky_args *args, cs_error *err) {
    const int lanes = args->orphan ? CS_WARP : 1;
    return cs_launch(queue, "the inspection kernel", inspect_kernel,
                     cs_blocks_for(args->l.count * args->l.cols * lanes), CS_BLOCK, 0, err, *args, lanes);
}

cs_status cs_cuda_substitute_stack(cs_queue *queue, const cs_trsm_args *args, cs_error *err) {
    int lanes = 1;
    while (lanes < CS_WARP && lanes < args->l.rows)
        lanes *= 2;
    const int64_t blocks = cs_ceil_div(args->b.count * args->b.cols * lanes, CS_BLOCK / 2);
    return with_type(args->l.dtype, [&](auto zero) {
        return cs_launch(queue, "the substitution kernel", substitute_kernel<decltype(zero)>, blocks,
                         CS_BLOCK / 2, 0, err, args->l, args->b, args->trans, lanes);
    });
}
