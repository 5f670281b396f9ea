/* cusolverSp, which NVIDIA has deprecated. Where its header is gone, this file compiles to an explanation. */
#define DISABLE_CUSOLVER_DEPRECATED
#include "cuda/common.h"

#if __has_include(<cusolverSp.h>) && !defined(CS_WITHOUT_CUSOLVER_SP)
#include <cusolverSp.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

enum { REORDER_METIS = 3 };

cs_status cs_cusolver_sp_create(void **out, cs_error *err) {
    cusolverSpHandle_t handle;
    CS_CHECK(CS_CUSOLVER(cusolverSpCreate, &handle));
    *out = handle;
    return CS_OK;
}

void cs_cusolver_sp_destroy(void *raw) {
    cusolverSpDestroy(raw);
}

static cs_status solve(cusolverSpHandle_t handle, const cs_vendor_csrlsvqr *args, int *singularity,
                       cs_error *err) {
#define SOLVE(routine, real)                                                                                \
    CS_CUSOLVER(routine, handle, args->m, args->nnz, args->descriptor->raw, args->values, args->row_starts, \
                args->columns, args->b, (real)args->tol, args->reorder, args->x, singularity)
    switch (args->dtype) {
    case CS_FLOAT32: return SOLVE(cusolverSpScsrlsvqr, float);
    case CS_FLOAT64: return SOLVE(cusolverSpDcsrlsvqr, double);
    case CS_COMPLEX64: return SOLVE(cusolverSpCcsrlsvqr, float);
    default: return SOLVE(cusolverSpZcsrlsvqr, double);
    }
}

/* The METIS inside cuSOLVER reseeds rand() and swaps two signal handlers, all of which belong to the process.
 */
static cs_status solve_with_metis(cusolverSpHandle_t handle, const cs_vendor_csrlsvqr *args, int *singularity,
                                  cs_error *err) {
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    static int32_t own_generator[32];
    struct sigaction terminate, abort_action;
    pthread_mutex_lock(&one_at_a_time);
    sigaction(SIGTERM, NULL, &terminate);
    sigaction(SIGABRT, NULL, &abort_action);
    char *generator = initstate(1, (char *)own_generator, sizeof own_generator);
    const cs_status status = solve(handle, args, singularity, err);
    setstate(generator);
    sigaction(SIGABRT, &abort_action, NULL);
    sigaction(SIGTERM, &terminate, NULL);
    pthread_mutex_unlock(&one_at_a_time);
    return status;
}

cs_status cs_cusolver_csrlsvqr(cs_handle *sparse, const cs_vendor_csrlsvqr *args, int *singularity,
                               cs_error *err) {
    return (args->reorder == REORDER_METIS ? solve_with_metis : solve)(sparse->raw, args, singularity, err);
}

#else

static cs_status explain(cs_error *err) {
    return CS_FAIL(
        err, CS_UNAVAILABLE,
        "this CUDA toolkit has no cusolverSp, so there is no csrlsvqr: use cusolvepy.sparse.spsolve");
}

cs_status cs_cusolver_sp_create(void **out, cs_error *err) {
    return explain(err);
}

void cs_cusolver_sp_destroy(void *raw) {}

cs_status cs_cusolver_csrlsvqr(cs_handle *sparse, const cs_vendor_csrlsvqr *args, int *singularity,
                               cs_error *err) {
    return explain(err);
}

#endif
