/* Moving views between ordinary host memory and the device, on several threads, through small pinned chunks.
 *
 * The two views have one shape and any strides. An upload may widen single precision.
 *
 * A `host` view that is marked `on_device` is copied there, and crosses no link. An upload then reads it only
 * when the queue gets that far, so it must last until the call ends. */
#ifndef CS_DEVICE_STAGING_H
#define CS_DEVICE_STAGING_H

#include "device/context.h"

enum { CS_MOST_PARCELS = 12 };

/* Pairs of views that travel the same way, in turn with the work of one queue. */
typedef struct {
    cs_queue *queue;
    int count;
    struct {
        cs_view host, device;
    } parcels[CS_MOST_PARCELS];
} cs_cargo;

static inline void cs_cargo_add(cs_cargo *cargo, cs_view host, cs_view device) {
    cargo->parcels[cargo->count].host = host;
    cargo->parcels[cargo->count++].device = device;
}

/* Uploads `up` and downloads `down`, as the two functions below would, with no pause between parcels. Either
 * may be NULL. The calling thread first runs `aside`, which must leave the cargoes' queues alone. */
cs_status cs_ship(cs_context *context, const cs_cargo *up, const cs_cargo *down, cs_aside aside,
                  cs_error *err);

/* Acts as an operation on `queue`. The host view has been read when this returns. */
cs_status cs_upload(cs_context *context, cs_queue *queue, cs_view device, cs_view host, cs_error *err);

/* Waits for the work in `queue`. The host view has been written when this returns. */
cs_status cs_download(cs_context *context, cs_queue *queue, cs_view host, cs_view device, cs_error *err);

#endif
