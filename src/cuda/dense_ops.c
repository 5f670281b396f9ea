/* getrf and getrs for stacks, on cuBLAS's batched routines or on cuSOLVER item by item. */
#include "backend/convert.h"
#include "cuda/dense_kernels.h"

/* The batched routines put items, and right-hand sides, on grid axes that end here. */
enum { MOST_PER_CALL = 65535 };

/* The layout of the queue's scratch memory. The vendor's `info` is never read: `inspect` finds zero pivots.
 */
typedef struct {
    void *addresses[2 * MOST_PER_CALL];
    int info[MOST_PER_CALL];
} scratch;
_Static_assert(sizeof(scratch) <= CS_QUEUE_SCRATCH_BYTES, "the queue's scratch memory is too small");

static cs_status scratch_of(cs_queue *queue, scratch **out, cs_error *err) {
    void *memory;
    CS_CHECK(cs_queue_scratch(queue, &memory, err));
    *out = memory;
    return CS_OK;
}

static cs_vendor_dense getrf_item(const cs_getrf_args *args, int64_t item, int *info) {
    const cs_view *a = &args->a;
    return (cs_vendor_dense){CS_GETRF,
                             a->dtype,
                             .m = (int)a->rows,
                             .n = (int)a->cols,
                             .lda = (int)cs_view_leading(a),
                             .a = cs_view_at(a, item, 0, 0),
                             .workspace = args->workspace,
                             .pivots = args->pivots + item * cs_min(a->rows, a->cols),
                             .info = info};
}

/* We cannot set the mode of the cuBLAS handle inside cuSOLVER. Where its default loses digits, single
 * precision is factored in double, and solved with our own handle. */
static bool is_rough(const cs_queue *queue, cs_dtype dtype) {
    return cs_dtype_is_single(dtype) ? queue->shortcuts.rough_single : queue->shortcuts.rough_double;
}

static cs_view wide_copy(const cs_getrf_args *args) {
    return cs_view_packed(args->workspace, cs_dtype_widened(args->a.dtype), 1, args->a.rows, args->a.cols);
}

/* The call for an item's copy at the start of the workspace. */
static cs_vendor_dense widened(const cs_getrf_args *args, cs_vendor_dense call) {
    const cs_view copy = wide_copy(args);
    call.dtype = copy.dtype;
    call.a = copy.data;
    call.lda = call.m;
    call.workspace = copy.data ? copy.data + cs_round_up(cs_view_bytes(&copy), 256) : NULL;
    return call;
}

/* A batch takes an exponent for each column. cuBLAS's batched getrf stops pivoting, silently, on complex
 * entries whose squares overflow or underflow, and mishandles real pivots that are subnormal. */
static cs_status getrf_workspace(cs_queue *queue, const cs_getrf_args *args, int64_t *bytes, cs_error *err) {
    *bytes = args->a.count * args->a.cols * (int64_t)sizeof(int);
    if (args->batched)
        return CS_OK;
    cusolverDnHandle_t solver;
    int elements;
    cs_vendor_dense first = getrf_item(args, 0, NULL);
    const cs_view copy = wide_copy(args);
    CS_CHECK(cs_queue_solver(queue, &solver, err));
    const bool rough = is_rough(queue, first.dtype);
    if (rough && queue->shortcuts.rough_double)
        return CS_FAIL(err, CS_BAD_VALUE,
                       "cuSOLVER would factor this matrix with too few digits: unset "
                       "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT");
    first = rough ? widened(args, first) : first;
    CS_CHECK(cs_cusolver_buffer_size(solver, &first, &elements, err));
    *bytes = cs_max(elements, 1) * cs_dtype_size(first.dtype) +
             (rough ? cs_round_up(cs_view_bytes(&copy), 256) : 0);
    return CS_OK;
}

static cs_status getrf_widened(cs_queue *queue, const cs_getrf_args *args, int64_t item, cs_vendor_dense call,
                               cs_error *err) {
    const cs_view own = cs_view_items(args->a, item, 1), copy = wide_copy(args);
    call = widened(args, call);
    CS_CHECK(cs_cuda_copy(queue, &copy, &own, err));
    CS_CHECK(cs_cusolver_dense(queue->solver, &call, err));
    return cs_cuda_convert(queue, &(cs_convert_args){own, copy, .format = (int)copy.dtype}, err);
}

static cs_status getrf_batched(cs_queue *queue, scratch *own, const cs_view *a, int32_t *pivots,
                               cs_error *err) {
    cublasHandle_t blas;
    CS_CHECK(cs_queue_blas(queue, &blas, err));
    CS_CHECK(cs_cuda_list_items(queue, own->addresses, a, NULL, err));
#define FACTOR(routine)                                                                             \
    CS_CUBLAS(routine, blas, (int)a->rows, (void *)own->addresses, (int)cs_view_leading(a), pivots, \
              own->info, (int)a->count)
    switch (a->dtype) {
    case CS_FLOAT32: return FACTOR(cublasSgetrfBatched);
    case CS_FLOAT64: return FACTOR(cublasDgetrfBatched);
    case CS_COMPLEX64: return FACTOR(cublasCgetrfBatched);
    default: return FACTOR(cublasZgetrfBatched);
    }
}

static cs_status getrf(cs_queue *queue, const cs_getrf_args *args, cs_error *err) {
    const int64_t count = args->a.count;
    scratch *own;
    CS_CHECK(scratch_of(queue, &own, err));
    if (args->batched) {
        CS_CHECK(cs_cuda_rescale_columns(queue, &args->a, args->workspace, false, err));
        for (int64_t first = 0; first < count; first += MOST_PER_CALL) {
            const cs_view part = cs_view_items(args->a, first, cs_min(MOST_PER_CALL, count - first));
            CS_CHECK(getrf_batched(queue, own, &part, args->pivots + first * part.rows, err));
        }
        return cs_cuda_rescale_columns(queue, &args->a, args->workspace, true, err);
    }
    cusolverDnHandle_t solver;
    CS_CHECK(cs_queue_solver(queue, &solver, err));
    for (int64_t item = 0; item < count; item++) {
        const cs_vendor_dense call = getrf_item(args, item, own->info);
        CS_CHECK(is_rough(queue, call.dtype) ? getrf_widened(queue, args, item, call, err)
                                             : cs_cusolver_dense(solver, &call, err));
    }
    return CS_OK;
}

static cs_status getrs_batched(cs_queue *queue, scratch *own, const cs_getrs_args *args, cs_error *err) {
    const cs_view *lu = &args->lu, *b = &args->b;
    cublasHandle_t blas;
    int info; /* on the host, unlike getrf's */
    CS_CHECK(cs_queue_blas(queue, &blas, err));
    CS_CHECK(cs_cuda_list_items(queue, own->addresses, lu, b, err));
#define SOLVE(routine)                                                                      \
    CS_CUBLAS(routine, blas, cs_cublas_operation(args->trans), (int)lu->rows, (int)b->cols, \
              (void *)own->addresses, (int)cs_view_leading(lu), args->pivots,               \
              (void *)(own->addresses + lu->count), (int)cs_view_leading(b), &info, (int)lu->count)
    switch (lu->dtype) {
    case CS_FLOAT32: return SOLVE(cublasSgetrsBatched);
    case CS_FLOAT64: return SOLVE(cublasDgetrsBatched);
    case CS_COMPLEX64: return SOLVE(cublasCgetrsBatched);
    default: return SOLVE(cublasZgetrsBatched);
    }
}

static cs_status getrs(cs_queue *queue, const cs_getrs_args *args, cs_error *err) {
    if (args->workspace)
        return cs_cuda_narrow_solve(queue, args, err);
    const cs_view *lu = &args->lu, *b = &args->b;
    scratch *own;
    CS_CHECK(scratch_of(queue, &own, err));
    cusolverDnHandle_t solver = NULL;
    if (!args->batched)
        CS_CHECK(cs_queue_solver(queue, &solver, err));
    if (args->batched || is_rough(queue, lu->dtype)) {
        for (int64_t first = 0; first < lu->count; first += MOST_PER_CALL) {
            const int64_t count = cs_min(MOST_PER_CALL, lu->count - first);
            cs_getrs_args part = *args;
            part.lu = cs_view_items(*lu, first, count);
            part.pivots += first * lu->rows;
            for (int64_t col = 0; col < b->cols; col += MOST_PER_CALL) {
                part.b =
                    cs_view_cols(cs_view_items(*b, first, count), col, cs_min(MOST_PER_CALL, b->cols - col));
                CS_CHECK(getrs_batched(queue, own, &part, err));
            }
        }
        return CS_OK;
    }
    for (int64_t item = 0; item < lu->count; item++) {
        const cs_vendor_dense call = {CS_GETRS,
                                      lu->dtype,
                                      args->trans,
                                      .n = (int)lu->rows,
                                      .k = (int)b->cols,
                                      .lda = (int)cs_view_leading(lu),
                                      .ldb = (int)cs_view_leading(b),
                                      .a = cs_view_at(lu, item, 0, 0),
                                      .b = cs_view_at(b, item, 0, 0),
                                      .pivots = (int *)args->pivots + item * lu->rows,
                                      .info = own->info};
        CS_CHECK(cs_cusolver_dense(solver, &call, err));
    }
    return CS_OK;
}

const cs_dense_ops cs_cuda_dense_ops = {
    .restrict_band = cs_cuda_restrict_band,
    .norm = cs_cuda_norm,
    .getrf_workspace = getrf_workspace,
    .getrf = getrf,
    .getrs = getrs,
    .inspect = cs_cuda_inspect,
    .fill = cs_cuda_fill,
    .summarize = cs_cuda_summarize,
    .determinant = cs_cuda_determinant,
};
