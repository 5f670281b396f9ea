/* The resources of a context, each made on first use. */
#include "device/context.h"

#include "backend/vendor.h"
#include "base/alloc.h"

cs_status cs_context_create(cs_device *device, cs_context **out, cs_error *err) {
    cs_context *context;
    CS_CHECK(CS_NEW_ZEROED(context, 1, err));
    const cs_status status = cs_workers_create(&context->workers, err);
    if (status != CS_OK) {
        cs_free(context);
        return status;
    }
    context->backend = device->plugin->backend;
    context->device = device;
    *out = context;
    return CS_OK;
}

static void free_device_resources(cs_context *context) {
    const cs_backend *backend = context->backend;
    if (context->sparse_handle)
        context->device->plugin->vendor->destroy(context->sparse_handle);
    for (int i = 0; i < CS_QUEUES; i++)
        if (context->queues[i])
            backend->queue_destroy(context->queues[i]);
    for (int i = 0; i < CS_EVENTS; i++)
        if (context->events[i])
            backend->event_destroy(context->events[i]);
    if (context->link)
        backend->event_destroy(context->link);
    if (context->mailbox)
        backend->release(CS_PINNED_MEMORY, context->mailbox);
}

void cs_context_destroy(cs_context *context, bool reachable) {
    if (reachable)
        free_device_resources(context);
    if (context->staging)
        context->destroy_staging(context->staging, reachable ? context->backend : NULL);
    cs_workers_destroy(context->workers);
    cs_free(context);
}

static cs_status prepare_link(cs_context *context, cs_error *err) {
    return context->link ? CS_OK : context->backend->event_create(&context->link, err);
}

void cs_context_follow_stream(cs_context *context, uintptr_t stream) {
    context->leader = stream;
}

static cs_status follow_leader(cs_context *context, cs_queue *queue, cs_error *err) {
    bool busy;
    CS_CHECK(prepare_link(context, err));
    CS_CHECK(
        context->device->plugin->vendor->follow_stream(queue, context->leader, context->link, &busy, err));
    if (!busy)
        context->leader = 0;
    return CS_OK;
}

cs_status cs_context_queue(cs_context *context, int number, cs_queue **out, cs_error *err) {
    if (!context->queues[number]) {
        const cs_queue_options options = {.urgent = number >= CS_URGENT_QUEUE, .workers = context->workers};
        CS_CHECK(context->backend->queue_create(&options, &context->queues[number], err));
    }
    const bool follows = context->leader && !context->queue_used[number];
    context->queue_used[number] = true;
    *out = context->queues[number];
    return follows ? follow_leader(context, *out, err) : CS_OK;
}

cs_status cs_context_event(cs_context *context, int number, cs_event **out, cs_error *err) {
    if (!context->events[number])
        CS_CHECK(context->backend->event_create(&context->events[number], err));
    *out = context->events[number];
    return CS_OK;
}

cs_status cs_context_order(cs_context *context, cs_queue *queue, cs_queue *leader, cs_error *err) {
    if (queue == leader || context->backend->on_host)
        return CS_OK;
    CS_CHECK(prepare_link(context, err));
    CS_CHECK(context->backend->record(leader, context->link, err));
    return context->backend->follow(queue, context->link, err);
}

cs_status cs_context_mailbox(cs_context *context, void **out, cs_error *err) {
    if (!context->mailbox)
        CS_CHECK(context->backend->allocate(CS_PINNED_MEMORY, CS_MAILBOX_BYTES, &context->mailbox, err));
    *out = context->mailbox;
    return CS_OK;
}

cs_status cs_context_scratch(cs_context *context, int64_t bytes, void **out, cs_error *err) {
    cs_block *block;
    CS_CHECK(cs_pool_take(context->device, bytes, true, &block, err));
    block->next = context->scratch;
    context->scratch = block;
    *out = block->data;
    return CS_OK;
}

cs_status cs_context_buffer(cs_context *context, int64_t bytes, cs_buffer **out, cs_error *err) {
    return cs_buffer_create(context->device, bytes, out, err);
}

cs_status cs_context_settle(cs_context *context, cs_error *err) {
    cs_status status = CS_OK;
    cs_error later;
    for (int i = 0; i < CS_QUEUES; i++) {
        if (!context->queue_used[i])
            continue;
        const cs_status drained = context->backend->drain(context->queues[i], status == CS_OK ? err : &later);
        if (status == CS_OK)
            status = drained;
    }
    cs_pool_give(context->device, context->scratch);
    context->scratch = NULL;
    return status;
}

cs_status cs_context_end_call(cs_context *context, cs_error *err) {
    const cs_status status = cs_context_settle(context, err);
    for (int i = 0; i < CS_QUEUES; i++)
        context->queue_used[i] = false;
    context->leader = 0;
    return status;
}

cs_status cs_context_sparse_handle(cs_context *context, cs_handle **out, cs_error *err) {
    if (!context->sparse_handle)
        CS_CHECK(context->device->plugin->vendor->create(CS_SOLVER_SP, &context->sparse_handle, err));
    *out = context->sparse_handle;
    return CS_OK;
}
