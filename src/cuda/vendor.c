/* The table of vendor.h, and the libraries' versions. */
#include <stdlib.h>

#include "cuda/common.h"
#include "cuda/plugin.h"

static cudaStream_t stream_at(uintptr_t address) {
    return (cudaStream_t)address;
}

static cs_status create_raw(cs_handle_kind kind, void **raw, cs_error *err) {
    switch (kind) {
    case CS_SOLVER_DN: return CS_CUSOLVER(cusolverDnCreate, (cusolverDnHandle_t *)raw);
    case CS_SOLVER_SP: return cs_cusolver_sp_create(raw, err);
    case CS_CUSPARSE: return CS_CUSPARSE(cusparseCreate, (cusparseHandle_t *)raw);
    default:
        return CS_CUSPARSE(cusparseCreateMatDescr, (cusparseMatDescr_t *)raw); /* general, counted from 0 */
    }
}

static cs_status create(cs_handle_kind kind, cs_handle **out, cs_error *err) {
    cs_handle *handle = calloc(1, sizeof *handle);
    if (!handle)
        return CS_FAIL(err, CS_NO_HOST_MEMORY, "out of host memory");
    handle->kind = kind;
    const cs_status status = create_raw(kind, &handle->raw, err);
    if (status == CS_OK)
        *out = handle;
    else
        free(handle);
    return status;
}

static void destroy(cs_handle *handle) {
    switch (handle->kind) {
    case CS_SOLVER_DN: cusolverDnDestroy(handle->raw); break;
    case CS_SOLVER_SP: cs_cusolver_sp_destroy(handle->raw); break;
    case CS_CUSPARSE: cusparseDestroy(handle->raw); break;
    case CS_MATRIX_DESCRIPTOR: cusparseDestroyMatDescr(handle->raw); break;
    }
    free(handle);
}

static cs_status set_stream(cs_handle *dense, uintptr_t stream, cs_error *err) {
    CS_CHECK(CS_CUSOLVER(cusolverDnSetStream, dense->raw, stream_at(stream)));
    dense->stream = stream_at(stream);
    return CS_OK;
}

static cs_status set_index_base(cs_handle *descriptor, int base, cs_error *err) {
    return CS_CUSPARSE(cusparseSetMatIndexBase, descriptor->raw,
                       base ? CUSPARSE_INDEX_BASE_ONE : CUSPARSE_INDEX_BASE_ZERO);
}

static cs_status await_stream(uintptr_t stream, cs_error *err) {
    CS_CHECK(cs_cuda_await_own_context(err));
    return cs_cuda_await_stream(stream_at(stream), err);
}

static cs_status follow_stream(cs_queue *queue, uintptr_t stream, struct cs_event *link, bool *busy,
                               cs_error *err) {
    CS_CHECK(cs_cuda_await_own_context(err));
    const cudaError_t code = cudaStreamQuery(stream_at(stream));
    *busy = code == cudaErrorNotReady;
    if (!*busy)
        return cs_cuda_status(code, "cudaStreamQuery", err);
    CS_CHECK(CS_CUDA(cudaEventRecord, (cudaEvent_t)link, stream_at(stream)));
    return CS_CUDA(cudaStreamWaitEvent, queue->stream, (cudaEvent_t)link, 0);
}

/* Waits even after a failure, which may have left work in the stream. */
static cs_status finish(const cs_handle *handle, cs_status status, cs_error *err) {
    cs_error later;
    const cs_status waited = cs_cuda_await_stream(handle->stream, status == CS_OK ? err : &later);
    return status == CS_OK ? waited : status;
}

static cs_status buffer_size(cs_handle *handle, const cs_vendor_dense *args, int *elements, cs_error *err) {
    return cs_cusolver_buffer_size(handle->raw, args, elements, err);
}

static cs_status call_dense(cs_handle *handle, const cs_vendor_dense *args, cs_error *err) {
    return finish(handle, cs_cusolver_dense(handle->raw, args, err), err);
}

static cs_status csrlsvqr(cs_handle *sparse, const cs_vendor_csrlsvqr *args, int *singularity,
                          cs_error *err) {
    return finish(sparse, cs_cusolver_csrlsvqr(sparse, args, singularity, err), err);
}

const cs_vendor cs_cuda_vendor = {
    .create = create,
    .destroy = destroy,
    .set_stream = set_stream,
    .set_index_base = set_index_base,
    .await_stream = await_stream,
    .follow_stream = follow_stream,
    .locate = cs_cuda_locate,
    .buffer_size = buffer_size,
    .dense = call_dense,
    .csrlsvqr = csrlsvqr,
};

void cs_cuda_versions(cs_library_version versions[CS_CUDA_LIBRARIES]) {
    versions[0] = (cs_library_version){"cudart", {CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, 0}};
    versions[1] = (cs_library_version){.name = "cublas"};
    versions[2] = (cs_library_version){.name = "cusparse"};
    versions[3] = (cs_library_version){.name = "cusolver"};
    const libraryPropertyType parts[] = {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL};
    for (int i = 0; i < 3; i++) {
        cublasGetProperty(parts[i], &versions[1].parts[i]);
        cusparseGetProperty(parts[i], &versions[2].parts[i]);
        cusolverGetProperty(parts[i], &versions[3].parts[i]);
    }
}
