#include "device/idle.h"

#include "base/process.h"

/* Locks the idle list. A forked child abandons it: the threads of those contexts stayed in the parent. */
static void lock_idle(cs_device *device) {
    cs_lock();
    if (device->idle_forks != cs_fork_count()) {
        device->idle_forks = cs_fork_count();
        device->idle = NULL;
    }
}

void cs_device_trim(cs_device *device) {
    lock_idle(device);
    cs_context *idle = device->idle;
    device->idle = NULL;
    cs_unlock();
    if (idle) {
        cs_visit visit;
        cs_error ignored;
        const bool reachable = cs_device_enter(device, &visit, &ignored) == CS_OK;
        while (idle) {
            cs_context *next = idle->next_idle;
            cs_context_destroy(idle, reachable);
            idle = next;
        }
        if (reachable)
            cs_device_leave(device, &visit);
    }
    cs_pool_trim(device);
}

cs_status cs_device_lend(cs_device *device, cs_context **out, cs_error *err) {
    lock_idle(device);
    *out = device->idle;
    if (*out)
        device->idle = (*out)->next_idle;
    cs_unlock();
    return *out ? CS_OK : cs_context_create(device, out, err);
}

void cs_device_take_back(cs_device *device, cs_context *context) {
    lock_idle(device);
    context->next_idle = device->idle;
    device->idle = context;
    cs_unlock();
}
