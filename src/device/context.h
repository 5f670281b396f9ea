/* A context: the queues, events, threads and scratch memory that one call uses on one device.
 *
 * A call borrows a context from the runtime and gives it back when it ends. Giving it back drains the queues
 * and returns the scratch memory, so an algorithm that fails simply returns. */
#ifndef CS_DEVICE_CONTEXT_H
#define CS_DEVICE_CONTEXT_H

#include "backend/backend.h"
#include "base/workers.h"
#include "device/pool.h"

/* Few enough that each gets one of the GPU's eight hardware channels and none waits behind another. */
enum {
    CS_COMPUTE_QUEUES = 4,               /* numbers 0 to 3 */
    CS_URGENT_QUEUE = CS_COMPUTE_QUEUES, /* for short work on a critical path */
    CS_FIRST_TRANSFER_QUEUE,             /* the rest belong to staging.c */
    CS_TRANSFER_QUEUES = 3,
    CS_QUEUES = CS_FIRST_TRANSFER_QUEUE + CS_TRANSFER_QUEUES,
};
enum { CS_EVENTS = 64, CS_MAILBOX_BYTES = 4096 };

typedef struct cs_context {
    const cs_backend *backend;
    cs_device *device;
    cs_workers *workers;

    /* The rest is private to this folder. */
    struct cs_context *next_idle;
    cs_queue *queues[CS_QUEUES];
    bool queue_used[CS_QUEUES];
    cs_event *events[CS_EVENTS];
    cs_event *link;
    uintptr_t leader; /* another library's stream, until it is found idle; or 0 */
    void *mailbox;
    cs_block *scratch;
    /* staging.c makes both. With no backend, the second frees only the host's records. */
    struct cs_staging *staging;
    void (*destroy_staging)(struct cs_staging *staging, const cs_backend *backend);
    struct cs_handle *sparse_handle;
} cs_context;

/* Queues and events are made on first use and kept with the context. Only the calling thread asks. */
cs_status cs_context_queue(cs_context *context, int number, cs_queue **out, cs_error *err);
cs_status cs_context_event(cs_context *context, int number, cs_event **out, cs_error *err);

/* Holds back later work of `queue` until the work now in `leader` has run. */
cs_status cs_context_order(cs_context *context, cs_queue *queue, cs_queue *leader, cs_error *err);

/* Holds back all the call's queues, none of which it has asked for yet, behind another library's stream. The
 * host does not wait. */
void cs_context_follow_stream(cs_context *context, uintptr_t stream);

/* CS_MAILBOX_BYTES of pinned memory, for small results that the host must see. */
cs_status cs_context_mailbox(cs_context *context, void **out, cs_error *err);

/* Device memory that lasts until the call ends. */
cs_status cs_context_scratch(cs_context *context, int64_t bytes, void **out, cs_error *err);

/* Device memory that outlasts the call. Release it only once the queues are drained, as they are when the
 * context has been given back. */
cs_status cs_context_buffer(cs_context *context, int64_t bytes, cs_buffer **out, cs_error *err);

/* Waits for every queue, then returns all scratch memory: for a call with several phases. */
cs_status cs_context_settle(cs_context *context, cs_error *err);

/* The context's cusolverSp handle, made on first use. */
cs_status cs_context_sparse_handle(cs_context *context, struct cs_handle **out, cs_error *err);

/* For runtime.c: settles, and forgets which queues the call used. */
cs_status cs_context_end_call(cs_context *context, cs_error *err);

/* For idle.c. What a context holds on a device that is not `reachable` is abandoned. */
cs_status cs_context_create(cs_device *device, cs_context **out, cs_error *err);
void cs_context_destroy(cs_context *context, bool reachable);

#endif
