/* cuSOLVER's dense routines by dtype. These are the legacy ones, because Xgetrf overflows once n · lda passes
 * 2^31 before CUDA 13.4.1. */
#include "cuda/common.h"

/* getrs puts the right-hand sides on a grid axis that ends at 65,535 blocks. */
enum { MOST_COLUMNS = 65535 };

static cs_status query(cusolverDnHandle_t handle, const cs_vendor_getrf *args, int *elements, cs_error *err) {
#define QUERY(routine) CS_CUSOLVER(routine, handle, args->m, args->n, args->a, args->lda, elements)
    switch (args->dtype) {
    case CS_FLOAT32: return QUERY(cusolverDnSgetrf_bufferSize);
    case CS_FLOAT64: return QUERY(cusolverDnDgetrf_bufferSize);
    case CS_COMPLEX64: return QUERY(cusolverDnCgetrf_bufferSize);
    default: return QUERY(cusolverDnZgetrf_bufferSize);
    }
}

cs_status cs_cusolver_getrf_size(cusolverDnHandle_t handle, const cs_vendor_getrf *args, int *elements,
                                 cs_error *err) {
    CS_CHECK(query(handle, args, elements, err));
    if (*elements >= 0)
        return CS_OK;
    return CS_FAIL(err, CS_BAD_VALUE,
                   "a matrix of %d by %d is too large for this cuSOLVER, whose count of workspace overflows",
                   args->m, args->n);
}

cs_status cs_cusolver_getrf(cusolverDnHandle_t handle, const cs_vendor_getrf *args, cs_error *err) {
#define FACTOR(routine)                                                                               \
    CS_CUSOLVER(routine, handle, args->m, args->n, args->a, args->lda, args->workspace, args->pivots, \
                args->info)
    switch (args->dtype) {
    case CS_FLOAT32: return FACTOR(cusolverDnSgetrf);
    case CS_FLOAT64: return FACTOR(cusolverDnDgetrf);
    case CS_COMPLEX64: return FACTOR(cusolverDnCgetrf);
    default: return FACTOR(cusolverDnZgetrf);
    }
}

static cs_status solve_columns(cusolverDnHandle_t handle, const cs_vendor_getrs *args, void *b, int nrhs,
                               cs_error *err) {
#define SOLVE(routine)                                                                                \
    CS_CUSOLVER(routine, handle, cs_cublas_operation(args->trans), args->n, nrhs, args->a, args->lda, \
                args->pivots, b, args->ldb, args->info)
    switch (args->dtype) {
    case CS_FLOAT32: return SOLVE(cusolverDnSgetrs);
    case CS_FLOAT64: return SOLVE(cusolverDnDgetrs);
    case CS_COMPLEX64: return SOLVE(cusolverDnCgetrs);
    default: return SOLVE(cusolverDnZgetrs);
    }
}

cs_status cs_cusolver_getrs(cusolverDnHandle_t handle, const cs_vendor_getrs *args, cs_error *err) {
    for (int64_t first = 0; first < args->nrhs; first += MOST_COLUMNS) {
        char *b = (char *)args->b + first * args->ldb * cs_dtype_size(args->dtype);
        CS_CHECK(solve_columns(handle, args, b, (int)cs_min(MOST_COLUMNS, args->nrhs - first), err));
    }
    return CS_OK;
}
