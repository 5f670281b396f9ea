/* One interpreter's backends and devices, and the way into them. */
#ifndef CS_DEVICE_RUNTIME_H
#define CS_DEVICE_RUNTIME_H

#include "device/context.h"

typedef struct cs_runtime cs_runtime;

enum { CS_CURRENT_DEVICE = -1 };

/* Where a call runs: on the `device` of an existing object, or else on a plugin's device by number. */
typedef struct {
    cs_device *device;
    const cs_plugin *plugin;
    int ordinal;
} cs_place;

typedef cs_status (*cs_work)(cs_context *context, void *arg, cs_error *err);

cs_status cs_runtime_create(cs_runtime **out, cs_error *err);
/* Accepts NULL. */
void cs_runtime_destroy(cs_runtime *runtime);
cs_gate *cs_runtime_gate(cs_runtime *runtime);

/* Runs `work` with a context of its own. When this returns, whatever the outcome, the queues are drained, the
 * scratch memory is back in the pool and the thread's current device is what it was. */
cs_status cs_runtime_run(cs_runtime *runtime, cs_place place, cs_watch watch, cs_work work, void *arg,
                         cs_error *err);

/* Frees the cached memory and idle contexts of every device used so far. */
void cs_runtime_trim(cs_runtime *runtime);

#endif
