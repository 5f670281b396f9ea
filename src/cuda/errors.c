/* Turning the vendor's statuses into errors that give the cause and the cure. */
#include <stdatomic.h>

#include "cuda/common.h"

/* A library that cannot start on a device this full has run out of memory, whatever status it gives. */
#define NEARLY_FULL_BYTES (128 * CS_MIB)

/* The first error that ended CUDA for this process. */
static atomic_int fatal_code;

/* By number, since older headers lack their names. */
enum { CONTAINED = 226, TENSOR_MEMORY_LEAK = 721 };

static bool is_fatal(cudaError_t code) {
    switch ((int)code) {
    case CONTAINED:
    case TENSOR_MEMORY_LEAK:
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorIllegalAddress:
    case cudaErrorLaunchTimeout:
    case cudaErrorAssert:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorMpsClientTerminated:
    case cudaErrorExternalDevice: return true;
    default: return false;
    }
}

/* The cure for an error that leaves no GPU usable, or NULL for any other. */
static const char *cure_for(cudaError_t code) {
    switch (code) {
    case cudaErrorNoDevice:
        return "check nvidia-smi and CUDA_VISIBLE_DEVICES, and that a container was given a GPU";
    case cudaErrorInitializationError:
        return "if this process was forked from one that had used CUDA, use multiprocessing's \"spawn\" "
               "start "
               "method; otherwise check nvidia-smi";
    case cudaErrorStubLibrary: return "take CUDA's stubs folder off LD_LIBRARY_PATH";
    case cudaErrorInsufficientDriver:
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorUnsupportedPtxVersion:
        return "update the NVIDIA driver, or rebuild cusolvepy with a toolkit no newer than the driver";
    case cudaErrorSystemDriverMismatch:
    case cudaErrorCompatNotSupportedOnDevice:
        return "the driver's library and its kernel module differ: reboot, or reinstall the driver";
    case cudaErrorNoKernelImageForDevice: return "rebuild cusolvepy with this GPU in CUSOLVEPY_CUDA_ARCHS";
    case cudaErrorDevicesUnavailable: return "another process has the GPU in exclusive mode";
    case cudaErrorSystemNotReady: return "start NVIDIA's fabric manager";
    default: return NULL;
    }
}

/* The free bytes, or 0 where there is not even room for a context. */
static size_t free_bytes(void) {
    size_t available = 0, total;
    if (cudaMemGetInfo(&available, &total) != cudaSuccess)
        cudaGetLastError();
    return available;
}

static cs_status out_of_memory(const char *function, cs_error *err) {
    return CS_FAIL(err, CS_NO_DEVICE_MEMORY, "out of GPU memory: %s needed more than the %zu bytes free",
                   function, free_bytes());
}

cs_status cs_cuda_status(cudaError_t code, const char *function, cs_error *err) {
    if (code == cudaSuccess)
        return CS_OK;
    cudaGetLastError(); /* or the next launch would report it again */
    const char *name = cudaGetErrorName(code), *meaning = cudaGetErrorString(code), *cure = cure_for(code);
    int driver = 0, none = 0;
    if (code == cudaErrorMemoryAllocation) {
        out_of_memory(function, err);
    } else if (is_fatal(code)) {
        atomic_compare_exchange_strong(&fatal_code, &none, (int)code);
        cs_describe(err, CS_DEVICE_FAILED, "%s: %s (%s). CUDA cannot recover from this: restart the process",
                    function, meaning, name);
    } else if (cure) {
        cudaDriverGetVersion(&driver);
        cs_describe(err, CS_UNAVAILABLE, "%s: %s (%s; built with CUDA %d.%d, the driver serves %d.%d): %s",
                    function, meaning, name, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, driver / 1000,
                    driver % 1000 / 10, cure);
    } else {
        cs_describe(err, CS_DEVICE_FAILED, "%s: %s (%s)", function, meaning, name);
    }
    cs_blame_vendor(err, (int)code, name, function);
    return err->status;
}

cs_status cs_cuda_healthy(cs_error *err) {
    return cs_cuda_status((cudaError_t)atomic_load(&fatal_code), "an earlier call", err);
}

static cs_status library_failure(int code, const char *name, bool lacks_memory, const char *function,
                                 cs_error *err) {
    /* The library's status hides a fatal error, which any call to the runtime brings out. */
    size_t available = 0, total;
    const cudaError_t underlying = cudaMemGetInfo(&available, &total);
    if (underlying != cudaSuccess)
        return cs_cuda_status(underlying, function, err);
    if (lacks_memory || available < NEARLY_FULL_BYTES)
        out_of_memory(function, err);
    else
        cs_describe(err, CS_DEVICE_FAILED, "%s failed with %s", function, name);
    cs_blame_vendor(err, code, name, function);
    return err->status;
}

cs_status cs_cublas_status(cublasStatus_t code, const char *function, cs_error *err) {
    if (code == CUBLAS_STATUS_SUCCESS)
        return CS_OK;
    return library_failure((int)code, cublasGetStatusName(code), code == CUBLAS_STATUS_ALLOC_FAILED, function,
                           err);
}

cs_status cs_cusparse_status(cusparseStatus_t code, const char *function, cs_error *err) {
    if (code == CUSPARSE_STATUS_SUCCESS)
        return CS_OK;
    return library_failure((int)code, cusparseGetErrorName(code), code == CUSPARSE_STATUS_ALLOC_FAILED,
                           function, err);
}

static const char *cusolver_name(cusolverStatus_t code) {
#define NAMED(status) \
    case status: return #status
    switch (code) {
        NAMED(CUSOLVER_STATUS_NOT_INITIALIZED);
        NAMED(CUSOLVER_STATUS_ALLOC_FAILED);
        NAMED(CUSOLVER_STATUS_INVALID_VALUE);
        NAMED(CUSOLVER_STATUS_ARCH_MISMATCH);
        NAMED(CUSOLVER_STATUS_MAPPING_ERROR);
        NAMED(CUSOLVER_STATUS_EXECUTION_FAILED);
        NAMED(CUSOLVER_STATUS_INTERNAL_ERROR);
        NAMED(CUSOLVER_STATUS_MATRIX_TYPE_NOT_SUPPORTED);
        NAMED(CUSOLVER_STATUS_NOT_SUPPORTED);
        NAMED(CUSOLVER_STATUS_ZERO_PIVOT);
        NAMED(CUSOLVER_STATUS_INVALID_LICENSE);
    default: return "CUSOLVER_ERROR";
    }
#undef NAMED
}

cs_status cs_cusolver_status(cusolverStatus_t code, const char *function, cs_error *err) {
    if (code == CUSOLVER_STATUS_SUCCESS)
        return CS_OK;
    return library_failure((int)code, cusolver_name(code), code == CUSOLVER_STATUS_ALLOC_FAILED, function,
                           err);
}
