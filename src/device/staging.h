/* Moving views between ordinary host memory and the device, on several threads, through small pinned chunks.
 *
 * The two views have one shape and any strides. An upload may widen single precision.
 *
 * A `host` view that is marked `on_device` is copied there, and crosses no link. An upload then reads it only
 * when the queue gets that far, so it must last until the call ends. */
#ifndef CS_DEVICE_STAGING_H
#define CS_DEVICE_STAGING_H

#include "device/context.h"

/* Acts as an operation on `queue`. The host view has been read when this returns. */
cs_status cs_upload(cs_context *context, cs_queue *queue, cs_view device, cs_view host, cs_error *err);

/* The same, while the calling thread does something else first, such as launching work on other queues. */
cs_status cs_upload_beside(cs_context *context, cs_queue *queue, cs_view device, cs_view host, cs_aside aside,
                           cs_error *err);

/* Waits for the work in `queue`. The host view has been written when this returns. */
cs_status cs_download(cs_context *context, cs_queue *queue, cs_view host, cs_view device, cs_error *err);

/* For context.c. Accepts NULL. With no backend, frees only the host's records. */
void cs_staging_destroy(struct cs_staging *staging, const cs_backend *backend);

#endif
