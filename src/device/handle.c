/* The life of a caller's vendor handle. */
#include "device/handle.h"

#include "base/alloc.h"
#include "device/operand.h"

cs_status cs_context_vendor(const cs_context *context, const cs_vendor **out, cs_error *err) {
    *out = context->device->plugin->vendor;
    return *out ? CS_OK : CS_FAIL(err, CS_BAD_VALUE, "cuSOLVER's routines run only on a GPU");
}

cs_status cs_shared_handle_create(cs_context *context, cs_handle_kind kind, cs_shared_handle **out,
                                  cs_error *err) {
    const cs_vendor *vendor;
    cs_shared_handle *handle;
    CS_CHECK(cs_context_vendor(context, &vendor, err));
    CS_CHECK(CS_NEW_ZEROED(handle, 1, err));
    const cs_status status = vendor->create(kind, &handle->raw, err);
    if (status != CS_OK) {
        cs_free(handle);
        return status;
    }
    handle->device = cs_device_retain(context->device);
    handle->kind = kind;
    atomic_init(&handle->references, 1);
    pthread_mutex_init(&handle->lock, NULL);
    *out = handle;
    return CS_OK;
}

cs_shared_handle *cs_shared_handle_retain(cs_shared_handle *handle) {
    atomic_fetch_add(&handle->references, 1);
    return handle;
}

void cs_shared_handle_release(cs_shared_handle *handle) {
    if (!handle || atomic_fetch_sub(&handle->references, 1) != 1)
        return;
    cs_visit visit;
    cs_error ignored;
    if (cs_device_enter(handle->device, &visit, &ignored) == CS_OK) {
        handle->device->plugin->vendor->destroy(handle->raw);
        cs_device_leave(handle->device, &visit);
    }
    cs_device_release(handle->device);
    pthread_mutex_destroy(&handle->lock);
    cs_free(handle);
}

cs_status cs_shared_handle_set_stream(cs_shared_handle *handle, uintptr_t stream, cs_error *err) {
    CS_CHECK(cs_check_stream("stream", stream, err));
    pthread_mutex_lock(&handle->lock);
    const cs_status status = handle->device->plugin->vendor->set_stream(handle->raw, stream, err);
    if (status == CS_OK)
        handle->stream = stream;
    pthread_mutex_unlock(&handle->lock);
    return status;
}

cs_status cs_shared_handle_set_index_base(cs_shared_handle *descriptor, int base, cs_error *err) {
    if (base != 0 && base != 1)
        return CS_FAIL(err, CS_BAD_VALUE, "base must be 0 or 1, not %d", base);
    pthread_mutex_lock(&descriptor->lock);
    const cs_status status = descriptor->device->plugin->vendor->set_index_base(descriptor->raw, base, err);
    if (status == CS_OK)
        descriptor->index_base = base;
    pthread_mutex_unlock(&descriptor->lock);
    return status;
}
