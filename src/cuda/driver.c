/* Starting CUDA, and visiting a device without disturbing the thread's other users of it.
 *
 * We work in each device's primary context, as CuPy, PyTorch and JAX do, and set none of its flags. */
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "cuda/common.h"

/* Found at run time, so that the module loads where there is no driver. */
static struct {
    __typeof__(cuCtxGetCurrent) *get_current;
    __typeof__(cuCtxSetCurrent) *set_current;
    __typeof__(cuCtxGetDevice) *get_device;
    __typeof__(cuCtxSynchronize) *synchronize;
    __typeof__(cuThreadExchangeStreamCaptureMode) *exchange_mode;
    __typeof__(cuCtxGetId) *get_id;
    __typeof__(cuPointerGetAttribute) *get_attribute;
    bool complete;
} driver;

static pthread_once_t driver_sought = PTHREAD_ONCE_INIT;
static atomic_int starter; /* the process that first called CUDA */

/* A thread's visits nest, and the outermost knows the caller's context. */
static _Thread_local int visits;
static _Thread_local CUcontext callers_context;

static void seek_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return;
    driver.get_current = dlsym(library, "cuCtxGetCurrent");
    driver.set_current = dlsym(library, "cuCtxSetCurrent");
    driver.get_device = dlsym(library, "cuCtxGetDevice");
    driver.synchronize = dlsym(library, "cuCtxSynchronize");
    driver.exchange_mode = dlsym(library, "cuThreadExchangeStreamCaptureMode");
    driver.get_id = dlsym(library, "cuCtxGetId");
    driver.get_attribute = dlsym(library, "cuPointerGetAttribute");
    driver.complete = driver.get_current && driver.set_current && driver.get_device && driver.synchronize &&
                      driver.exchange_mode && driver.get_id && driver.get_attribute;
}

static cs_status start(cs_error *err) {
    const int process = getpid();
    int first = 0;
    if (!atomic_compare_exchange_strong(&starter, &first, process) && first != process)
        return CS_FAIL(
            err, CS_UNAVAILABLE,
            "CUDA does not work in a process forked from one that had used it: use multiprocessing's "
            "\"spawn\" start method, or fork before the first use of the GPU");
    pthread_once(&driver_sought, seek_driver);
    if (!driver.complete)
        return CS_FAIL(err, CS_UNAVAILABLE, "no NVIDIA driver for CUDA %d was found: install one",
                       CUDART_VERSION / 1000);
    return cs_cuda_healthy(err);
}

cs_status cs_cuda_device_count(int *count, cs_error *err) {
    CS_CHECK(start(err));
    if (CS_CUDA(cudaGetDeviceCount, count) == CS_OK)
        return CS_OK;
    err->status = CS_UNAVAILABLE;
    return CS_UNAVAILABLE;
}

/* Asks the driver, because our runtime would answer with the device that we last visited. */
cs_status cs_cuda_current_device(int *ordinal, cs_error *err) {
    CS_CHECK(start(err));
    if (driver.get_device(ordinal) != CUDA_SUCCESS)
        *ordinal = 0;
    return CS_OK;
}

cs_status cs_cuda_describe(int ordinal, cs_device_info *info, cs_error *err) {
    int count;
    struct cudaDeviceProp properties;
    CS_CHECK(cs_cuda_device_count(&count, err));
    if (ordinal < 0 || ordinal >= count)
        return CS_FAIL(err, CS_UNAVAILABLE,
                       "there is no cuda:%d: this process sees %d GPU%s (see CUDA_VISIBLE_DEVICES)", ordinal,
                       count, count == 1 ? "" : "s");
    CS_CHECK(CS_CUDA(cudaGetDeviceProperties, &properties, ordinal));
    *info = (cs_device_info){.major = properties.major,
                             .minor = properties.minor,
                             .multiprocessors = properties.multiProcessorCount,
                             .memory = (int64_t)properties.totalGlobalMem};
    snprintf(info->name, sizeof info->name, "%s", properties.name);
    return CS_OK;
}

static bool identify_context(uint64_t *generation) {
    CUcontext context;
    unsigned long long id;
    if (driver.get_current(&context) != CUDA_SUCCESS || !context ||
        driver.get_id(context, &id) != CUDA_SUCCESS)
        return false;
    *generation = id + 1;
    return true;
}

static cs_status bind_context(int ordinal, uint64_t *generation, cs_error *err) {
    CS_CHECK(CS_CUDA(cudaSetDevice, ordinal));
    if (identify_context(generation))
        return CS_OK;
    /* After a reset the context stays destroyed until a call needs it. */
    CS_CHECK(CS_CUDA(cudaFree, NULL));
    return identify_context(generation)
               ? CS_OK
               : CS_FAIL(err, CS_DEVICE_FAILED, "cuda:%d has no working context", ordinal);
}

cs_status cs_cuda_enter(int ordinal, cs_visit *visit, cs_error *err) {
    CUcontext previous = NULL;
    CS_CHECK(start(err));
    driver.get_current(&previous);
    if (visits++ == 0)
        callers_context = previous;
    /* While another thread captures a graph in the global mode, allocating or waiting would ruin its capture.
     */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    const bool relaxed = driver.exchange_mode(&mode) == CUDA_SUCCESS;
    *visit = (cs_visit){previous, .capture_mode = relaxed ? (int)mode : -1};
    const cs_status status = bind_context(ordinal, &visit->generation, err);
    if (status != CS_OK)
        cs_cuda_leave(visit);
    return status;
}

void cs_cuda_leave(const cs_visit *visit) {
    CUstreamCaptureMode mode = (CUstreamCaptureMode)visit->capture_mode;
    if (visit->capture_mode >= 0) /* it is not before the driver has started, when nothing can be capturing */
        driver.exchange_mode(&mode);
    driver.set_current(visit->previous);
    visits--;
}

cs_status cs_cuda_await_own_context(cs_error *err) {
    CUcontext ours;
    int theirs, ordinal;
    driver.get_current(&ours);
    if (!callers_context || callers_context == ours)
        return CS_OK;
    driver.get_device(&ordinal);
    /* A context on another GPU, or a destroyed one, is writing nothing here. */
    const bool beside = driver.set_current(callers_context) == CUDA_SUCCESS &&
                        driver.get_device(&theirs) == CUDA_SUCCESS && theirs == ordinal;
    const CUresult code = beside ? driver.synchronize() : CUDA_SUCCESS;
    driver.set_current(ours);
    return code == CUDA_SUCCESS
               ? CS_OK
               : CS_FAIL(err, CS_DEVICE_FAILED,
                         "the work in the caller's own CUDA context failed with error %d", (int)code);
}

cs_status cs_cuda_locate(const void *address, cs_location *where, cs_error *err) {
    const CUdeviceptr pointer = (CUdeviceptr)address;
    struct cudaPointerAttributes attributes;
    *where = (cs_location){.ordinal = -1};
    if (cudaPointerGetAttributes(&attributes, address) != cudaSuccess) {
        cudaGetLastError();
        return CS_OK;
    }
    if (attributes.type != cudaMemoryTypeDevice && attributes.type != cudaMemoryTypeManaged)
        return CS_OK;
    CUdeviceptr start_address, mapped;
    size_t size;
    if (driver.get_attribute(&start_address, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, pointer) !=
            CUDA_SUCCESS ||
        driver.get_attribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, pointer) != CUDA_SUCCESS)
        return CS_OK;
    where->ordinal = attributes.device;
    where->on_device =
        driver.get_attribute(&mapped, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, pointer) == CUDA_SUCCESS;
    where->bytes = (int64_t)(start_address + size - pointer);
    return CS_OK;
}
