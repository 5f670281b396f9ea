/* A vendor handle that callers hold: shared by reference, and used by one call at a time. */
#ifndef CS_DEVICE_HANDLE_H
#define CS_DEVICE_HANDLE_H

#include <pthread.h>

#include "backend/vendor.h"
#include "device/context.h"

typedef struct {
    cs_device *device;
    cs_handle_kind kind;
    atomic_int references;

    pthread_mutex_t lock; /* guards what follows; a solver's is taken before a descriptor's */
    cs_handle *raw;
    uintptr_t stream;
    int index_base;
} cs_shared_handle;

/* The vendor table of the context's device, or an error where it has none. */
cs_status cs_context_vendor(const cs_context *context, const cs_vendor **out, cs_error *err);

cs_status cs_shared_handle_create(cs_context *context, cs_handle_kind kind, cs_shared_handle **out,
                                  cs_error *err);
cs_shared_handle *cs_shared_handle_retain(cs_shared_handle *handle);
/* Accepts NULL. */
void cs_shared_handle_release(cs_shared_handle *handle);

cs_status cs_shared_handle_set_stream(cs_shared_handle *handle, uintptr_t stream, cs_error *err);
cs_status cs_shared_handle_set_index_base(cs_shared_handle *descriptor, int base, cs_error *err);

#endif
