/* _core's questions about devices and memory. */
#include "python/core.h"

#include "base/alloc.h"
#include "cpu/cpu.h"

/* Counts the plugin's devices or, given `info`, describes one. Neither makes a context on a device. */
static int inquire(PyObject *module, cs_place place, int *count, cs_device_info *info) {
    cs_py_state *state = cs_py_state_of(module);
    const cs_backend *backend = place.plugin->backend;
    cs_gate *gate = cs_runtime_gate(state->runtime);
    cs_error err;
    PyThreadState *thread = PyEval_SaveThread();
    cs_status status = cs_gate_enter(gate, &err);
    if (status == CS_OK) {
        status = info ? backend->describe(place.ordinal, info, &err) : backend->device_count(count, &err);
        cs_gate_leave(gate);
    }
    PyEval_RestoreThread(thread);
    return status == CS_OK ? 0 : cs_py_raise(state, &err);
}

static PyObject *device_count(PyObject *module, PyObject *pair) {
    cs_place place;
    int count = 0;
    if (!cs_py_to_place(pair, &place) || inquire(module, place, &count, NULL) < 0)
        return NULL;
    return PyLong_FromLong(count);
}

static PyObject *current_device(PyObject *module, PyObject *pair) {
    cs_place place;
    cs_error err;
    int ordinal;
    if (!cs_py_to_place(pair, &place))
        return NULL;
    if (place.plugin->backend->current_device(&ordinal, &err) == CS_OK)
        return PyLong_FromLong(ordinal);
    cs_py_raise(cs_py_state_of(module), &err);
    return NULL;
}

static PyObject *describe(PyObject *module, PyObject *pair) {
    cs_place place;
    cs_device_info info = {0};
    if (!cs_py_to_place(pair, &place) || inquire(module, place, NULL, &info) < 0)
        return NULL;
    return Py_BuildValue("s(ii)L", info.name, info.major, info.minor, (long long)info.memory);
}

static cs_status find_ordinal(cs_context *context, void *ordinal, cs_error *err) {
    *(int *)ordinal = context->device->ordinal;
    return CS_OK;
}

static PyObject *visit(PyObject *module, PyObject *pair) {
    cs_place place;
    int ordinal = 0;
    if (!cs_py_to_place(pair, &place) || cs_py_run(cs_py_state_of(module), place, find_ordinal, &ordinal) < 0)
        return NULL;
    return PyLong_FromLong(ordinal);
}

typedef struct {
    int64_t total, free, used, cached;
} usage;

static cs_status measure_usage(cs_context *context, void *arg, cs_error *err) {
    usage *bytes = arg;
    bytes->total = context->device->info.memory;
    cs_pool_usage(context->device, &bytes->used, &bytes->cached);
    return context->backend->free_bytes(&bytes->free, err);
}

static PyObject *memory_info(PyObject *module, PyObject *pair) {
    cs_place place;
    usage bytes;
    if (!cs_py_to_place(pair, &place) || cs_py_run(cs_py_state_of(module), place, measure_usage, &bytes) < 0)
        return NULL;
    return Py_BuildValue("LLLL", (long long)bytes.total, (long long)bytes.free, (long long)bytes.used,
                         (long long)bytes.cached);
}

static PyObject *free_memory(PyObject *module, PyObject *unused) {
    cs_runtime *runtime = cs_py_state_of(module)->runtime;
    PyThreadState *thread = PyEval_SaveThread();
    cs_runtime_trim(runtime);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *live_allocations(PyObject *module, PyObject *unused) {
    return PyLong_FromLongLong(cs_alloc_live());
}

static PyObject *fail_allocation(PyObject *module, PyObject *number) {
    const long long nth = PyLong_AsLongLong(number);
    return PyErr_Occurred() ? NULL : PyLong_FromLongLong(cs_alloc_fail_nth(nth));
}

static PyMethodDef functions[] = {
    {"device_count", device_count, METH_O, "How many devices a place's plugin has."},
    {"current_device", current_device, METH_O, "The number of this thread's device."},
    {"describe", describe, METH_O, "A device's name, compute capability and memory."},
    {"visit", visit, METH_O, "Starts the device that a place now stands for, and gives its number."},
    {"memory_info", memory_info, METH_O, "A device's total and free bytes, and those we use and cache."},
    {"free_memory", free_memory, METH_NOARGS, "Free cached memory and idle contexts."},
    {"live_allocations", live_allocations, METH_NOARGS, "For tests: the host blocks now allocated."},
    {"fail_allocation", fail_allocation, METH_O, "For tests: fail the nth host allocation from now."},
    {0},
};

int cs_py_add_devices(PyObject *module) {
    PyObject *capsule = PyCapsule_New((void *)&cs_cpu_plugin, CS_PLUGIN_CAPSULE, NULL);
    const int outcome = PyModule_AddObjectRef(module, "cpu_plugin", capsule);
    Py_XDECREF(capsule);
    return outcome < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
