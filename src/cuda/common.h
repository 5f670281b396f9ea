/* What the files of the CUDA backend share, in C and in CUDA C++.
 *
 * The CUDA runtime is linked statically and hidden, so it cannot clash with another in the process. */
#ifndef CS_CUDA_COMMON_H
#define CS_CUDA_COMMON_H

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusolverDn.h>
#include <cusparse.h>

#include "backend/backend.h"
#include "backend/vendor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    bool any;
    bool rough_single, rough_double; /* cuBLAS's default mode loses digits in that precision */
} cs_shortcuts;

/* precision.c */
cs_shortcuts cs_cuda_shortcuts(void);

struct cs_queue {
    cudaStream_t stream;
    int multiprocessors, major; /* of its device */
    /* Made on first use: ask for them below. */
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    cs_shortcuts shortcuts; /* as they were when `solver` was made */
    void *scratch;
    unsigned *tickets;
    int clusters; /* whether the panel kernel can run: 1, -1, or 0 until it is asked */
};

struct cs_handle {
    cs_handle_kind kind;
    void *raw;
    cudaStream_t stream;
};

extern const cs_dense_ops cs_cuda_dense_ops;
extern const cs_blocked_ops cs_cuda_blocked_ops;
extern const struct cs_vector_ops cs_cuda_vector_ops;
extern const struct cs_sweep_ops cs_cuda_sweep_ops;
extern const struct cs_qr_ops cs_cuda_qr_ops;
extern const struct cs_square_ops cs_cuda_square_ops;
extern const struct cs_small_ops cs_cuda_small_ops;
extern const struct cs_cholesky_ops cs_cuda_cholesky_ops;
extern const struct cs_householder_ops cs_cuda_householder_ops;
extern const struct cs_inverse_ops cs_cuda_inverse_ops;
extern const cs_vendor cs_cuda_vendor;

/* errors.c. Each turns a vendor's status into ours. */
cs_status cs_cuda_status(cudaError_t code, const char *function, cs_error *err);
cs_status cs_cublas_status(cublasStatus_t code, const char *function, cs_error *err);
cs_status cs_cusolver_status(cusolverStatus_t code, const char *function, cs_error *err);
cs_status cs_cusparse_status(cusparseStatus_t code, const char *function, cs_error *err);
/* Fails once CUDA has met an error that lasts for the life of the process. */
cs_status cs_cuda_healthy(cs_error *err);

/* Call a vendor routine and evaluate to a status. They need a local `err`. */
#define CS_CUDA(function, ...) cs_cuda_status(function(__VA_ARGS__), #function, err)
#define CS_CUBLAS(function, ...) cs_cublas_status(function(__VA_ARGS__), #function, err)
#define CS_CUSOLVER(function, ...) cs_cusolver_status(function(__VA_ARGS__), #function, err)
#define CS_CUSPARSE(function, ...) cs_cusparse_status(function(__VA_ARGS__), #function, err)
/* The outcome of the kernel launches that this thread has just made. */
#define CS_LAUNCHED(kernel) cs_cuda_status(cudaGetLastError(), kernel, err)

/* driver.c: the backend's entries of the same names. */
cs_status cs_cuda_device_count(int *count, cs_error *err);
cs_status cs_cuda_current_device(int *ordinal, cs_error *err);
cs_status cs_cuda_describe(int ordinal, cs_device_info *info, cs_error *err);
cs_status cs_cuda_enter(int ordinal, cs_visit *visit, cs_error *err);
void cs_cuda_leave(const cs_visit *visit);
/* Waits for the context that was current before this visit, unless that is ours too. */
cs_status cs_cuda_await_own_context(cs_error *err);
cs_status cs_cuda_locate(const void *address, cs_location *where, cs_error *err);

/* backend.c */
cs_status cs_queue_blas(cs_queue *queue, cublasHandle_t *out, cs_error *err);
cs_status cs_queue_solver(cs_queue *queue, cusolverDnHandle_t *out, cs_error *err);
/* CS_QUEUE_SCRATCH_BYTES of device memory, whose contents last for one operation. */
enum { CS_QUEUE_SCRATCH_BYTES = 2 << 20 };
cs_status cs_queue_scratch(cs_queue *queue, void **out, cs_error *err);
/* A counter on the device, which is 0 between operations. */
cs_status cs_queue_tickets(cs_queue *queue, unsigned **out, cs_error *err);
/* Waits for any stream as `drain` does. */
cs_status cs_cuda_await_stream(cudaStream_t stream, cs_error *err);

/* copy.cu */
cs_status cs_cuda_copy(cs_queue *queue, const cs_view *to, const cs_view *from, cs_error *err);

/* convert.cu */
cs_status cs_cuda_convert(cs_queue *queue, const struct cs_convert_args *args, cs_error *err);

/* survey.cu */
cs_status cs_cuda_survey(cs_queue *queue, const struct cs_survey_args *args, cs_error *err);

/* cusolver_dn.c: the typed routines by dtype. They do not wait. */
cs_status cs_cusolver_buffer_size(cusolverDnHandle_t handle, const cs_vendor_dense *args, int *elements,
                                  cs_error *err);
cs_status cs_cusolver_dense(cusolverDnHandle_t handle, const cs_vendor_dense *args, cs_error *err);

/* cusolver_sp.c: all that needs the deprecated cusolverSp. */
cs_status cs_cusolver_sp_create(void **out, cs_error *err);
void cs_cusolver_sp_destroy(void *raw);
cs_status cs_cusolver_csrlsvqr(cs_handle *sparse, const cs_vendor_csrlsvqr *args, int *singularity,
                               cs_error *err);

static inline cublasOperation_t cs_cublas_operation(cs_trans trans) {
    return trans == CS_ADJOINT ? CUBLAS_OP_C : trans == CS_TRANSPOSE ? CUBLAS_OP_T : CUBLAS_OP_N;
}

#ifdef __cplusplus
}
#endif
#endif
