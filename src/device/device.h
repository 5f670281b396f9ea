/* One interpreter's hold on one device: its memory pool and its idle contexts.
 *
 * Whatever keeps memory or a handle there keeps a reference, so a device may outlive its module. A device is
 * lost when another library resets it; what was on it is then abandoned, never freed. */
#ifndef CS_DEVICE_DEVICE_H
#define CS_DEVICE_DEVICE_H

#include <stdatomic.h>

#include "backend/backend.h"
#include "device/gate.h"

typedef struct cs_block {
    void *data;
    int64_t bytes;
    struct cs_block *next;
} cs_block;

typedef struct {
    cs_block *cached; /* most recently used first */
    int64_t cached_bytes, used_bytes, peak_bytes;
} cs_pool;

typedef struct cs_device {
    const cs_plugin *plugin;
    int ordinal;
    cs_device_info info;

    /* The rest is private to this folder. cs_lock guards what is not atomic. */
    cs_gate *gate;
    void (*empty)(struct cs_device *device);
    atomic_int references;
    atomic_bool lost;
    atomic_uint_fast64_t generation; /* 0 until the first visit */
    cs_pool pool;
    struct cs_context *idle;
    unsigned idle_forks;
} cs_device;

/* `empty` is called with the last release, to free the pool and the idle contexts. */
cs_status cs_device_create(const cs_plugin *plugin, int ordinal, cs_gate *gate, void (*empty)(cs_device *),
                           cs_device **out, cs_error *err);
cs_device *cs_device_retain(cs_device *device);
void cs_device_release(cs_device *device);

/* Makes the device current for this thread. Fails if it is lost, in a forked child, and at exit. */
cs_status cs_device_enter(cs_device *device, cs_visit *visit, cs_error *err);
void cs_device_leave(cs_device *device, const cs_visit *visit);

#endif
