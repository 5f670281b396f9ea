/* The life of a device. */
#include "device/device.h"

#include "base/alloc.h"

cs_status cs_device_create(const cs_plugin *plugin, int ordinal, cs_gate *gate, void (*empty)(cs_device *),
                           cs_device **out, cs_error *err) {
    cs_device_info info;
    cs_device *device;
    CS_CHECK(plugin->backend->describe(ordinal, &info, err));
    CS_CHECK(CS_NEW_ZEROED(device, 1, err));
    device->plugin = plugin;
    device->ordinal = ordinal;
    device->info = info;
    device->empty = empty;
    device->gate = cs_gate_retain(gate);
    atomic_init(&device->references, 1);
    *out = device;
    return CS_OK;
}

cs_device *cs_device_retain(cs_device *device) {
    atomic_fetch_add(&device->references, 1);
    return device;
}

void cs_device_release(cs_device *device) {
    if (!device || atomic_fetch_sub(&device->references, 1) != 1)
        return;
    device->empty(device);
    cs_gate_release(device->gate);
    cs_free(device);
}

static cs_status report_loss(const cs_device *device, cs_error *err) {
    return CS_FAIL(err, CS_DEVICE_FAILED,
                   "another library reset cuda:%d, which destroyed this object: make a new one",
                   device->ordinal);
}

cs_status cs_device_enter(cs_device *device, cs_visit *visit, cs_error *err) {
    if (atomic_load(&device->lost))
        return report_loss(device, err);
    CS_CHECK(cs_gate_enter(device->gate, err));
    const cs_status status = device->plugin->backend->enter(device->ordinal, visit, err);
    if (status != CS_OK) {
        cs_gate_leave(device->gate);
        return status;
    }
    uint_fast64_t known = 0;
    if (atomic_compare_exchange_strong(&device->generation, &known, visit->generation) ||
        known == visit->generation)
        return CS_OK;
    atomic_store(&device->lost, true);
    cs_device_leave(device, visit);
    return report_loss(device, err);
}

void cs_device_leave(cs_device *device, const cs_visit *visit) {
    device->plugin->backend->leave(visit);
    cs_gate_leave(device->gate);
}
