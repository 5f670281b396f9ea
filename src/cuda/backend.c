/* Memory, queues and events in CUDA. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "cuda/common.h"
#include "cuda/plugin.h"

/* A wait spins this long, before it pays for a sleep and a wake-up, which take 0.3 ms in a virtual machine.
 */
enum { SPIN_MICROSECONDS = 5000 };
/* Between queries, so that spinning threads do not crowd the driver's lock. */
enum { RELAXATIONS = 16 };

static cs_status free_bytes(int64_t *bytes, cs_error *err) {
    size_t available, total;
    CS_CHECK(CS_CUDA(cudaMemGetInfo, &available, &total));
    *bytes = (int64_t)available;
    return CS_OK;
}

static cs_status allocate(cs_memory_kind kind, int64_t bytes, void **out, cs_error *err) {
    const bool pinned = kind == CS_PINNED_MEMORY;
    void *block = NULL;
    const cs_status status = pinned ? CS_CUDA(cudaHostAlloc, &block, (size_t)bytes, cudaHostAllocDefault)
                                    : CS_CUDA(cudaMalloc, &block, (size_t)bytes);
    *out = status == CS_OK ? block : NULL;
    if (status != CS_NO_DEVICE_MEMORY)
        return status;
    int64_t available;
    CS_CHECK(free_bytes(&available, err));
    if (pinned)
        return CS_FAIL(err, CS_NO_DEVICE_MEMORY,
                       "cannot pin host memory: %" PRId64 " bytes needed, with %" PRId64 " free on the GPU",
                       bytes, available);
    return CS_FAIL(err, CS_NO_DEVICE_MEMORY, "out of GPU memory: %" PRId64 " bytes needed, %" PRId64 " free",
                   bytes, available);
}

/* Nothing can be done about a failure to free, except to keep it from being blamed on the next launch. */
static void forget_error(void) {
    cudaGetLastError();
}

static void release(cs_memory_kind kind, void *block) {
    if (kind == CS_PINNED_MEMORY)
        cudaFreeHost(block);
    else
        cudaFree(block);
    forget_error();
}

static cs_status event_create(cs_event **out, cs_error *err) {
    cudaEvent_t event;
    CS_CHECK(CS_CUDA(cudaEventCreateWithFlags, &event, cudaEventDisableTiming | cudaEventBlockingSync));
    *out = (cs_event *)event;
    return CS_OK;
}

static void event_destroy(cs_event *event) {
    cudaEventDestroy((cudaEvent_t)event);
    forget_error();
}

static void queue_destroy(cs_queue *queue) {
    if (queue->solver)
        cusolverDnDestroy(queue->solver);
    if (queue->blas)
        cublasDestroy(queue->blas);
    if (queue->scratch)
        cudaFree(queue->scratch);
    if (queue->tickets)
        cudaFree(queue->tickets);
    if (queue->stream)
        cudaStreamDestroy(queue->stream);
    forget_error();
    free(queue);
}

static cs_status queue_create(const cs_queue_options *options, cs_queue **out, cs_error *err) {
    int lowest, highest, ordinal, multiprocessors, major;
    cudaStream_t stream;
    CS_CHECK(CS_CUDA(cudaGetDevice, &ordinal));
    CS_CHECK(CS_CUDA(cudaDeviceGetAttribute, &multiprocessors, cudaDevAttrMultiProcessorCount, ordinal));
    CS_CHECK(CS_CUDA(cudaDeviceGetAttribute, &major, cudaDevAttrComputeCapabilityMajor, ordinal));
    CS_CHECK(CS_CUDA(cudaDeviceGetStreamPriorityRange, &lowest, &highest));
    CS_CHECK(CS_CUDA(cudaStreamCreateWithPriority, &stream, cudaStreamNonBlocking,
                     options->urgent ? highest : lowest));
    cs_queue *queue = calloc(1, sizeof *queue);
    if (!queue) {
        cudaStreamDestroy(stream);
        return CS_FAIL(err, CS_NO_HOST_MEMORY, "out of host memory");
    }
    *queue = (cs_queue){stream, multiprocessors, .major = major};
    *out = queue;
    return CS_OK;
}

/* A failed creation may leave a handle that is not NULL, so only the status is believed. */
cs_status cs_queue_blas(cs_queue *queue, cublasHandle_t *out, cs_error *err) {
    if (!queue->blas) {
        cublasHandle_t handle;
        CS_CHECK(CS_CUBLAS(cublasCreate, &handle));
        const cublasMath_t mode = cs_cuda_shortcuts().any ? CUBLAS_PEDANTIC_MATH : CUBLAS_DEFAULT_MATH;
        if (CS_CUBLAS(cublasSetStream, handle, queue->stream) != CS_OK ||
            CS_CUBLAS(cublasSetMathMode, handle, mode) != CS_OK) {
            cublasDestroy(handle);
            return err->status;
        }
        queue->blas = handle;
    }
    *out = queue->blas;
    return CS_OK;
}

cs_status cs_queue_solver(cs_queue *queue, cusolverDnHandle_t *out, cs_error *err) {
    if (!queue->solver) {
        cusolverDnHandle_t handle;
        CS_CHECK(CS_CUSOLVER(cusolverDnCreate, &handle));
        if (CS_CUSOLVER(cusolverDnSetStream, handle, queue->stream) != CS_OK) {
            cusolverDnDestroy(handle);
            return err->status;
        }
        queue->solver = handle;
        queue->shortcuts = cs_cuda_shortcuts();
    }
    *out = queue->solver;
    return CS_OK;
}

cs_status cs_queue_scratch(cs_queue *queue, void **out, cs_error *err) {
    if (!queue->scratch)
        CS_CHECK(allocate(CS_DEVICE_MEMORY, CS_QUEUE_SCRATCH_BYTES, &queue->scratch, err));
    *out = queue->scratch;
    return CS_OK;
}

cs_status cs_queue_tickets(cs_queue *queue, unsigned **out, cs_error *err) {
    if (!queue->tickets) {
        void *counter;
        CS_CHECK(allocate(CS_DEVICE_MEMORY, sizeof **out, &counter, err));
        queue->tickets = counter;
        CS_CHECK(CS_CUDA(cudaMemsetAsync, counter, 0, sizeof **out, queue->stream));
    }
    *out = queue->tickets;
    return CS_OK;
}

static cs_status record(cs_queue *queue, cs_event *event, cs_error *err) {
    return CS_CUDA(cudaEventRecord, (cudaEvent_t)event, queue->stream);
}

static cs_status follow(cs_queue *queue, cs_event *event, cs_error *err) {
    return CS_CUDA(cudaStreamWaitEvent, queue->stream, (cudaEvent_t)event, 0);
}

/* Polls the event or, where there is none, the stream, for a short while. */
static cudaError_t spin(cudaEvent_t event, cudaStream_t stream) {
    const int64_t deadline = cs_microseconds() + SPIN_MICROSECONDS;
    for (;;) {
        const cudaError_t code = event ? cudaEventQuery(event) : cudaStreamQuery(stream);
        if (code != cudaErrorNotReady || cs_microseconds() >= deadline)
            return code;
        for (int i = 0; i < RELAXATIONS; i++)
            cs_relax();
    }
}

static cs_status wait_for_event(cs_event *event, cs_error *err) {
    const cudaError_t code = spin((cudaEvent_t)event, NULL);
    return code == cudaErrorNotReady ? CS_CUDA(cudaEventSynchronize, (cudaEvent_t)event)
                                     : cs_cuda_status(code, "cudaEventQuery", err);
}

cs_status cs_cuda_await_stream(cudaStream_t stream, cs_error *err) {
    const cudaError_t code = spin(NULL, stream);
    if (code != cudaErrorNotReady)
        return cs_cuda_status(code, "cudaStreamQuery", err);
    /* Callers free memory on the strength of this wait, so without an event to sleep on it goes on spinning.
     */
    cs_event *event;
    if (event_create(&event, err) != CS_OK)
        return CS_CUDA(cudaStreamSynchronize, stream);
    cs_status status = CS_CUDA(cudaEventRecord, (cudaEvent_t)event, stream);
    if (status == CS_OK)
        status = CS_CUDA(cudaEventSynchronize, (cudaEvent_t)event);
    event_destroy(event);
    return status;
}

static cs_status drain(cs_queue *queue, cs_error *err) {
    return cs_cuda_await_stream(queue->stream, err);
}

static cs_status transfer(cs_queue *queue, cs_direction direction, void *to, const void *from, int64_t bytes,
                          cs_error *err) {
    const enum cudaMemcpyKind kind =
        direction == CS_TO_DEVICE ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    return CS_CUDA(cudaMemcpyAsync, to, from, (size_t)bytes, kind, queue->stream);
}

static cs_status zero(cs_queue *queue, void *to, int64_t bytes, cs_error *err) {
    return CS_CUDA(cudaMemsetAsync, to, 0, (size_t)bytes, queue->stream);
}

static const cs_backend backend = {
    .on_host = false,
    .device_count = cs_cuda_device_count,
    .current_device = cs_cuda_current_device,
    .describe = cs_cuda_describe,
    .enter = cs_cuda_enter,
    .leave = cs_cuda_leave,
    .free_bytes = free_bytes,
    .allocate = allocate,
    .release = release,
    .queue_create = queue_create,
    .queue_destroy = queue_destroy,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .record = record,
    .follow = follow,
    .wait = wait_for_event,
    .drain = drain,
    .transfer = transfer,
    .zero = zero,
    .copy = cs_cuda_copy,
    .convert = cs_cuda_convert,
    .survey = cs_cuda_survey,
    .dense = &cs_cuda_dense_ops,
    .blocked = &cs_cuda_blocked_ops,
    .vectors = &cs_cuda_vector_ops,
    .sweeps = &cs_cuda_sweep_ops,
    .qr = &cs_cuda_qr_ops,
    .square = &cs_cuda_square_ops,
    .small = &cs_cuda_small_ops,
    .cholesky = &cs_cuda_cholesky_ops,
    .householder = &cs_cuda_householder_ops,
    .inverse = &cs_cuda_inverse_ops,
};

const cs_plugin cs_cuda_plugin = {CS_PLUGIN_VERSION, &backend, &cs_cuda_vendor};
