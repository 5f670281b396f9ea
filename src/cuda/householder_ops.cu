/* The operations of backend/householder_ops.h in CUDA. No sum depends on the order in which blocks run. */
#include "backend/householder_math.h"
#include "cuda/householder_fold.cuh"

using namespace kernels;

namespace {

template <typename Launch> auto with_double(cs_dtype dtype, Launch launch) {
    return cs_dtype_is_complex(dtype) ? launch(Complex<double>()) : launch(double());
}

/* The blocks of all teams in a launch. Each has a multiprocessor, and its posts fit in the queue's scratch.
 */
int64_t most_members(const cs_queue *queue) {
    return cs_min(queue->multiprocessors,
                  CS_QUEUE_SCRATCH_BYTES / (CS_MOST_FOLDED * sizeof(Fold<Complex<double>>::Row)));
}

int64_t fold_rows(cs_queue *queue, cs_dtype dtype, int64_t count) {
    const int threads = with_double(dtype, [](auto zero) { return Fold<decltype(zero)>::MOST_THREADS; });
    return threads * cs_max(most_members(queue) / count, 1);
}

template <typename T> cs_status launch_fold(cs_queue *queue, cs_fold_args args, cs_error *err) {
    const int64_t rows = args.body.rows, count = args.body.count, width = args.head.rows;
    int team = (int)cs_ceil_div(rows, Fold<T>::MOST_THREADS);
    const int threads = (int)cs_round_up(cs_ceil_div(rows, team), CS_WARP);
    const int shared = Fold<T>::shared_bytes(threads, width);
    typename Fold<T>::Row *posts = nullptr;
    if (team == 1)
        return cs_launch(queue, "fold_kernel", fold_kernel<T>, count, threads, shared, err, args, team,
                         posts);
    CS_CHECK(cs_queue_scratch(queue, (void **)&posts, err));
    CS_CHECK(CS_CUDA(cudaMemsetAsync, posts, 0xff, count * width * team * sizeof *posts, queue->stream));
    void *parameters[] = {&args, &team, &posts};
    return CS_CUDA(cudaLaunchCooperativeKernel, (const void *)fold_kernel<T>, dim3((unsigned)(count * team)),
                   dim3(threads), parameters, shared, queue->stream);
}

cs_status fold(cs_queue *queue, const cs_fold_args *args, cs_error *err) {
    return with_double(args->body.dtype,
                       [&](auto zero) { return launch_fold<decltype(zero)>(queue, *args, err); });
}

/* A forward substitution. The views' strides turn any triangle into a lower one. With `tau`, it is a `weigh`.
 */
struct Substitution {
    cs_view lower, x, tau, head;
    bool conjugated;
};

/* A warp solves for one column, of which each lane has every 32nd row, and at most EACH of them. */
template <typename T, int EACH> __global__ void substitute_kernel(const __grid_constant__ Substitution args) {
    constexpr int AHEAD = (EACH == 1 ? 128 : 64) / sizeof(T);
    const int lane = threadIdx.x % CS_WARP, order = (int)args.x.rows;
    int64_t item = cs_thread_index() / CS_WARP;
    const int64_t col = cs_peel(item, args.x.cols);
    if (item >= args.x.count)
        return;
    const auto at = [&](const cs_view &view, int row, int64_t j) {
        return (T *)cs_view_at(&view, item, row, j);
    };
    const auto entry = [&](const T *place) { return args.conjugated ? conjugate(*place) : *place; };
    const bool weighs = args.tau.data;
    const int64_t across = args.lower.col_stride / (int64_t)sizeof(T);
    const T *next[EACH]; /* in each of the lane's rows */
    T x[EACH] = {}, head[EACH] = {}, inverse[EACH] = {};
#pragma unroll
    for (int part = 0; part < EACH; part++) {
        const int row = part * CS_WARP + lane;
        next[part] = at(args.lower, row, 0);
        if (row < order) {
            head[part] = weighs ? *at(args.head, row, col) : T{};
            x[part] = *at(args.x, row, col) + head[part];
            inverse[part] =
                weighs ? conjugate(*at(args.tau, row, 0)) : reciprocal(entry(at(args.lower, row, row)));
        }
    }
#pragma unroll
    for (int part = 0; part < EACH; part++) {
#pragma unroll 1
        for (int first = 0; first < min(order - part * CS_WARP, CS_WARP); first += AHEAD) {
            T entries[AHEAD][EACH];
#pragma unroll
            for (int k = 0; k < AHEAD; k++)
#pragma unroll
                for (int later = part; later < EACH; next[later++] += across) {
                    const bool below = later * CS_WARP + lane < order && (later > part || lane > first + k);
                    entries[k][later] = below ? entry(next[later]) : T{};
                }
#pragma unroll
            for (int k = 0; k < AHEAD; k++) {
                const T known = from_lane(x[part] * inverse[part], first + k);
#pragma unroll
                for (int later = part; later < EACH; later++)
                    x[later] = minus_product(x[later], entries[k][later], known);
            }
        }
    }
#pragma unroll
    for (int part = 0; part < EACH; part++) {
        if (const int row = part * CS_WARP + lane; row < order) {
            const T solution = *at(args.x, row, col) = x[part] * inverse[part];
            if (weighs)
                *at(args.head, row, col) = head[part] + -solution;
        }
    }
}

cs_status launch_substitution(cs_queue *queue, Substitution args, cs_error *err) {
    constexpr int WARPS = 4;
    return with_double(args.x.dtype, [&](auto zero) {
        using T = decltype(zero);
        const auto kernel = args.x.rows <= CS_WARP ? substitute_kernel<T, 1>
                                                   : substitute_kernel<T, CS_MOST_SUBSTITUTED / CS_WARP>;
        return cs_launch(queue, "substitute_kernel", kernel, cs_ceil_div(args.x.count * args.x.cols, WARPS),
                         WARPS * CS_WARP, 0, err, args);
    });
}

cs_status weigh(cs_queue *queue, const cs_weigh_args *args, cs_error *err) {
    return launch_substitution(queue, {args->gram, args->x, args->tau, args->head, false}, err);
}

cs_view transposed(cs_view view) {
    std::swap(view.row_stride, view.col_stride);
    std::swap(view.rows, view.cols);
    return view;
}

cs_view upside_down(cs_view view) {
    view.data += (view.rows - 1) * view.row_stride;
    view.row_stride = -view.row_stride;
    return view;
}

cs_status substitute(cs_queue *queue, const cs_substitute_args *args, cs_error *err) {
    const cs_view lower = transposed(args->triangle);
    if (args->adjoint)
        return launch_substitution(queue, {lower, args->x, {}, {}, true}, err);
    return launch_substitution(
        queue, {upside_down(transposed(upside_down(lower))), upside_down(args->x), {}, {}, false}, err);
}

cs_status multiply(cs_queue *queue, const cs_multiply_args *args, cs_error *err) {
    const cs_view *a = &args->a, *b = &args->b, *c = &args->c;
    const cudaDataType type = cs_dtype_is_complex(c->dtype) ? CUDA_C_64F : CUDA_R_64F;
    const cuDoubleComplex sign = {args->sign < 0 ? -1.0 : 1.0, 0}, kept = {args->sign ? 1.0 : 0.0, 0};
    const int64_t size = cs_dtype_size(c->dtype);
    const cublasOperation_t operation = args->adjoint ? CUBLAS_OP_C : CUBLAS_OP_N;
    cublasHandle_t blas;
    CS_CHECK(cs_queue_blas(queue, &blas, err));
    return CS_CUBLAS(cublasGemmStridedBatchedEx, blas, operation, CUBLAS_OP_N, (int)c->rows, (int)c->cols,
                     (int)b->rows, &sign, a->data, type, (int)cs_view_leading(a), a->item_stride / size,
                     b->data, type, (int)cs_view_leading(b), b->item_stride / size, &kept, c->data, type,
                     (int)cs_view_leading(c), c->item_stride / size, (int)c->count, CUBLAS_COMPUTE_64F,
                     CUBLAS_GEMM_DEFAULT);
}

/* A sum this short takes one thread, and a longer one a block. */
constexpr int64_t SHORT_SUM = 64;
constexpr int MOST_SUM_THREADS = 512;

struct Summing {
    int64_t blocks;
    int threads, sharers; /* in a block, and for one sum */

    Summing(int64_t sums, int64_t terms) {
        threads =
            terms <= SHORT_SUM ? CS_BLOCK : (int)cs_min(cs_round_up(terms / 16, CS_WARP), MOST_SUM_THREADS);
        sharers = terms <= SHORT_SUM ? 1 : threads;
        blocks = cs_ceil_div(sums, threads / sharers);
    }
};

/* For the whole block, whose first thread gets the total. */
template <typename Sum, typename Join> __device__ void join_block(Sum &own, Join join) {
    __shared__ Sum sums[MOST_SUM_THREADS];
    for (unsigned half = MOST_SUM_THREADS / 2; half > 0; half /= 2) {
        if (threadIdx.x / half == 1)
            sums[threadIdx.x] = own;
        __syncthreads();
        if (threadIdx.x < half && threadIdx.x + half < blockDim.x)
            join(own, sums[threadIdx.x + half]);
    }
}

template <typename T>
__global__ void doubled_kernel(const __grid_constant__ cs_multiply_args args, int sharers) {
    int64_t item = cs_thread_index();
    const int64_t first = cs_peel(item, sharers), row = cs_peel(item, args.c.rows),
                  col = cs_peel(item, args.c.cols);
    if (item >= args.c.count)
        return;
    cs_doubled_entry total = {};
#pragma unroll 4
    for (int64_t k = first; k < args.b.rows; k += sharers)
        cs_doubled_term(DTYPE<T>, &args, item, row, col, k, &total);
    if (sharers > 1)
        join_block(total, [](cs_doubled_entry &sum, const cs_doubled_entry &other) {
            cs_doubled_add(&sum.re, other.re.sum, other.re.shed);
            cs_doubled_add(&sum.im, other.im.sum, other.im.shed);
        });
    if (first == 0)
        cs_doubled_store(DTYPE<T>, &args, item, row, col, total);
}

cs_status multiply_doubled(cs_queue *queue, const cs_multiply_args *args, cs_error *err) {
    /* Without `adjoint`, neighbours in memory belong to different sums. */
    const Summing shape(cs_view_elements(&args->c), args->adjoint ? args->b.rows : 0);
    return with_double(args->c.dtype, [&](auto zero) {
        return cs_launch(queue, "doubled_kernel", doubled_kernel<decltype(zero)>, shape.blocks, shape.threads,
                         0, err, *args, shape.sharers);
    });
}

/* With several `pieces`, each takes a share of a column's rows, and has its own row of the norms. */
__global__ void column_norms_kernel(const __grid_constant__ cs_column_norms_args args, int sharers,
                                    int pieces) {
    int64_t item = cs_thread_index();
    const int64_t first = cs_peel(item, sharers), piece = cs_peel(item, pieces),
                  col = cs_peel(item, args.x.cols);
    if (item >= args.x.count)
        return;
    cs_squares total = cs_column_squares(&args, item, col, piece * sharers + first, pieces * sharers);
    if (sharers > 1)
        join_block(total, [](cs_squares &sum, const cs_squares &other) { cs_squares_join(&sum, other); });
    if (first == 0)
        cs_raise_column_norm(&args, item, col * pieces + piece, total);
}

cs_status launch_norms(cs_queue *queue, cs_column_norms_args args, int pieces, cs_error *err) {
    const Summing shape(args.x.count * args.x.cols * pieces, args.x.rows);
    return cs_launch(queue, "column_norms_kernel", column_norms_kernel, shape.blocks, shape.threads, 0, err,
                     args, shape.sharers, pieces);
}

/* A few long columns would leave the device idle, so theirs are the norms of the norms of their pieces. */
cs_status column_norms(cs_queue *queue, const cs_column_norms_args *args, cs_error *err) {
    constexpr int64_t LEAST_PIECE = 16384;
    const cs_view &x = args->x;
    const int pieces = (int)cs_min(x.rows / LEAST_PIECE, queue->multiprocessors / (x.count * x.cols));
    if (pieces <= 1)
        return launch_norms(queue, *args, 1, err);
    void *scratch;
    CS_CHECK(cs_queue_scratch(queue, &scratch, err));
    const cs_view parts = cs_view_packed(scratch, CS_FLOAT64, x.count, pieces, x.cols);
    CS_CHECK(CS_CUDA(cudaMemsetAsync, scratch, 0, cs_view_bytes(&parts), queue->stream));
    CS_CHECK(launch_norms(queue, {x, args->weights, parts}, pieces, err));
    return launch_norms(queue, {parts, {}, args->norms}, 1, err);
}

__global__ void gauge_kernel(const __grid_constant__ cs_gauge_args args, int sharers) {
    int64_t item = cs_thread_index();
    const int64_t first = cs_peel(item, sharers);
    if (item >= args.columns.count)
        return;
    cs_gauge_sums total = cs_sum_gauges(&args, item, first, sharers);
    if (sharers > 1)
        join_block(total, [](cs_gauge_sums &sum, const cs_gauge_sums &other) {
            sum = {sum.squares + other.squares, cs_worse(sum.error, other.error)};
        });
    if (first == 0)
        cs_store_gauges(&args, item, total);
}

cs_status gauge(cs_queue *queue, const cs_gauge_args *args, cs_error *err) {
    const Summing shape(args->columns.count, args->columns.rows + args->fitted.rows);
    return cs_launch(queue, "gauge_kernel", gauge_kernel, shape.blocks, shape.threads, 0, err, *args,
                     shape.sharers);
}

} // namespace

const cs_householder_ops cs_cuda_householder_ops = {
    fold_rows, fold, weigh, substitute, multiply, multiply_doubled, column_norms, gauge};
