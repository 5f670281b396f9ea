/* Finding a call's device, and running the call there. */
#include "device/runtime.h"

#include "base/alloc.h"
#include "base/process.h"
#include "device/idle.h"

/* Seats are only ever added, so a thread may walk the list between locks. */
typedef struct seat {
    const cs_plugin *plugin;
    int ordinal;
    cs_device *device; /* NULL after a loss, until the next call */
    struct seat *next;
} seat;

struct cs_runtime {
    cs_gate *gate;
    seat *seats;
};

cs_status cs_runtime_create(cs_runtime **out, cs_error *err) {
    cs_runtime *runtime;
    CS_CHECK(CS_NEW_ZEROED(runtime, 1, err));
    const cs_status status = cs_gate_create(&runtime->gate, err);
    if (status != CS_OK) {
        cs_free(runtime);
        return status;
    }
    *out = runtime;
    return CS_OK;
}

void cs_runtime_destroy(cs_runtime *runtime) {
    if (!runtime)
        return;
    while (runtime->seats) {
        seat *first = runtime->seats;
        runtime->seats = first->next;
        cs_device_release(first->device);
        cs_free(first);
    }
    cs_gate_release(runtime->gate);
    cs_free(runtime);
}

cs_gate *cs_runtime_gate(cs_runtime *runtime) {
    return runtime->gate;
}

/* Under the lock. */
static seat *find_seat(const cs_runtime *runtime, const cs_plugin *plugin, int ordinal) {
    seat *found = runtime->seats;
    while (found && (found->plugin != plugin || found->ordinal != ordinal))
        found = found->next;
    return found;
}

/* A new reference to the seated device, or NULL where there is none or it is lost. */
static cs_device *seated_device(cs_runtime *runtime, const cs_plugin *plugin, int ordinal) {
    cs_device *device = NULL, *lost = NULL;
    cs_lock();
    seat *found = find_seat(runtime, plugin, ordinal);
    if (found && found->device && atomic_load(&found->device->lost)) {
        lost = found->device;
        found->device = NULL;
    } else if (found && found->device) {
        device = cs_device_retain(found->device);
    }
    cs_unlock();
    if (lost)
        cs_device_trim(lost);
    cs_device_release(lost);
    return device;
}

static cs_status find_device(cs_runtime *runtime, const cs_plugin *plugin, int ordinal, cs_device **out,
                             cs_error *err) {
    if (ordinal == CS_CURRENT_DEVICE)
        CS_CHECK(plugin->backend->current_device(&ordinal, err));
    *out = seated_device(runtime, plugin, ordinal);
    if (*out)
        return CS_OK;

    cs_status status;
    cs_device *fresh = NULL;
    seat *spare = NULL;
    CS_TRY(cs_device_create(plugin, ordinal, runtime->gate, cs_device_trim, &fresh, err));
    CS_TRY(CS_NEW(spare, 1, err));
    cs_lock();
    seat *found = find_seat(runtime, plugin, ordinal);
    if (!found) {
        *spare = (seat){plugin, ordinal, NULL, runtime->seats};
        found = runtime->seats = spare;
        spare = NULL;
    }
    if (!found->device) {
        found->device = fresh;
        fresh = NULL;
    }
    *out = cs_device_retain(found->device);
    cs_unlock();
done:
    cs_free(spare);
    cs_device_release(fresh);
    return status;
}

/* On success `*out` is a new reference to a device that the thread has entered. */
static cs_status enter_place(cs_runtime *runtime, cs_place place, cs_device **out, cs_visit *visit,
                             cs_error *err) {
    for (int attempt = 0;; attempt++) {
        if (place.device)
            *out = cs_device_retain(place.device);
        else
            CS_CHECK(find_device(runtime, place.plugin, place.ordinal, out, err));
        const cs_status status = cs_device_enter(*out, visit, err);
        if (status == CS_OK)
            return CS_OK;
        const bool replaceable = !place.device && atomic_load(&(*out)->lost) && attempt == 0;
        cs_device_release(*out);
        if (!replaceable)
            return status;
    }
}

typedef struct {
    cs_gate *gate;
    cs_watch watch;
} call_watch;

static bool should_stop(void *arg) {
    const call_watch *call = arg;
    return cs_gate_evicts(call->gate) ||
           (call->watch.should_stop && call->watch.should_stop(call->watch.arg));
}

static cs_status run_with_context(cs_device *device, call_watch *watch, cs_work work, void *arg,
                                  cs_error *err) {
    cs_context *context;
    cs_error later;
    CS_CHECK(cs_device_lend(device, &context, err));
    cs_workers_begin(context->workers, (cs_watch){should_stop, watch});
    const cs_status status = work(context, arg, err);
    const cs_status ended = cs_context_end_call(context, status == CS_OK ? err : &later);
    cs_device_take_back(device, context);
    /* A vendor library that ran out of memory cannot reclaim our cache, so the next call finds it freed. */
    if (status == CS_NO_DEVICE_MEMORY)
        cs_pool_trim(device);
    return status != CS_OK ? status : ended;
}

cs_status cs_runtime_run(cs_runtime *runtime, cs_place place, cs_watch watch, cs_work work, void *arg,
                         cs_error *err) {
    cs_device *device;
    cs_visit visit;
    CS_CHECK(cs_gate_enter(runtime->gate, err));
    cs_status status = enter_place(runtime, place, &device, &visit, err);
    if (status == CS_OK) {
        call_watch call = {runtime->gate, watch};
        status = run_with_context(device, &call, work, arg, err);
        cs_device_leave(device, &visit);
        cs_device_release(device);
    }
    cs_gate_leave(runtime->gate);
    return status;
}

void cs_runtime_trim(cs_runtime *runtime) {
    cs_lock();
    const seat *next = runtime->seats;
    cs_unlock();
    for (; next; next = next->next) {
        cs_device *device = seated_device(runtime, next->plugin, next->ordinal);
        if (device)
            cs_device_trim(device);
        cs_device_release(device);
    }
}
