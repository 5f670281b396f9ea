/* cuSOLVER's dense routines by dtype. These are the legacy ones, because Xgetrf overflows once n · lda passes
 * 2^31 before CUDA 13.4.1. */
#include "cuda/common.h"

/* getrs puts the right-hand sides on a grid axis that ends at 65,535 blocks. */
enum { MOST_COLUMNS = 65535 };

/* Calls the routine for the dtype of `args`, given the ends of its real and its complex names. */
#define TYPED(real, complex, ...)                                                           \
    (args->dtype == CS_FLOAT32     ? CS_CUSOLVER(cusolverDnS##real, handle, __VA_ARGS__)    \
     : args->dtype == CS_FLOAT64   ? CS_CUSOLVER(cusolverDnD##real, handle, __VA_ARGS__)    \
     : args->dtype == CS_COMPLEX64 ? CS_CUSOLVER(cusolverDnC##complex, handle, __VA_ARGS__) \
                                   : CS_CUSOLVER(cusolverDnZ##complex, handle, __VA_ARGS__))

static cublasFillMode_t uplo_of(const cs_vendor_dense *args) {
    return args->upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
}

static cublasSideMode_t side_of(const cs_vendor_dense *args) {
    return args->right ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT;
}

static cs_status query(cusolverDnHandle_t handle, const cs_vendor_dense *args, int *elements, cs_error *err) {
    const int m = args->m, n = args->n, lda = args->lda;
    switch (args->routine) {
    case CS_GETRF: return TYPED(getrf_bufferSize, getrf_bufferSize, m, n, args->a, lda, elements);
    case CS_POTRF: return TYPED(potrf_bufferSize, potrf_bufferSize, uplo_of(args), n, args->a, lda, elements);
    case CS_GEQRF: return TYPED(geqrf_bufferSize, geqrf_bufferSize, m, n, args->a, lda, elements);
    default:
        return TYPED(ormqr_bufferSize, unmqr_bufferSize, side_of(args), cs_cublas_operation(args->trans), m,
                     n, args->k, args->a, lda, args->tau, args->b, args->ldb, elements);
    }
}

cs_status cs_cusolver_buffer_size(cusolverDnHandle_t handle, const cs_vendor_dense *args, int *elements,
                                  cs_error *err) {
    CS_CHECK(query(handle, args, elements, err));
    if (*elements >= 0)
        return CS_OK;
    return CS_FAIL(err, CS_BAD_VALUE,
                   "a matrix of %d by %d is too large for this cuSOLVER, whose count of workspace overflows",
                   args->m, args->n);
}

static cs_status solve(cusolverDnHandle_t handle, const cs_vendor_dense *args, cs_error *err) {
    for (int64_t first = 0; first < args->k; first += MOST_COLUMNS) {
        void *b = (char *)args->b + first * args->ldb * cs_dtype_size(args->dtype);
        const int nrhs = (int)cs_min(MOST_COLUMNS, args->k - first);
        CS_CHECK(args->routine == CS_GETRS
                     ? TYPED(getrs, getrs, cs_cublas_operation(args->trans), args->n, nrhs, args->a,
                             args->lda, args->pivots, b, args->ldb, args->info)
                     : TYPED(potrs, potrs, uplo_of(args), args->n, nrhs, args->a, args->lda, b, args->ldb,
                             args->info));
    }
    return CS_OK;
}

cs_status cs_cusolver_dense(cusolverDnHandle_t handle, const cs_vendor_dense *args, cs_error *err) {
    const int m = args->m, n = args->n, lda = args->lda, lwork = args->lwork;
    void *a = args->a, *workspace = args->workspace;
    switch (args->routine) {
    case CS_GETRF: return TYPED(getrf, getrf, m, n, a, lda, workspace, args->pivots, args->info);
    case CS_POTRF: return TYPED(potrf, potrf, uplo_of(args), n, a, lda, workspace, lwork, args->info);
    case CS_GEQRF: return TYPED(geqrf, geqrf, m, n, a, lda, args->tau, workspace, lwork, args->info);
    case CS_ORMQR:
        return TYPED(ormqr, unmqr, side_of(args), cs_cublas_operation(args->trans), m, n, args->k, a, lda,
                     args->tau, args->b, args->ldb, workspace, lwork, args->info);
    default: return solve(handle, args, err);
    }
}
