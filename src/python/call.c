/* Crossing from Python into the runtime and back. */
#include "python/core.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cpu/cpu.h"

/* Formatting with %s replaces what is not UTF-8, as a message cut in mid-character may be. */
static void raise_device_error(cs_py_state *state, const cs_error *err) {
    PyObject *error =
        PyObject_CallFunction(state->device_error, "iNiss", err->status == CS_UNAVAILABLE,
                              PyUnicode_FromFormat("%s", err->message), err->code, err->name, err->function);
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
}

int cs_py_raise(cs_py_state *state, const cs_error *err) {
    if (PyErr_Occurred()) /* a signal handler's exception outranks whatever followed from it */
        return -1;
    /* This one has a class of its own, which is a MemoryError too. */
    const bool named =
        err->status == CS_NO_DEVICE_MEMORY && !strcmp(err->name, "CUSOLVER_STATUS_ALLOC_FAILED");
    switch (named ? CS_DEVICE_FAILED : err->status) {
    case CS_BAD_VALUE: PyErr_Format(PyExc_ValueError, "%s", err->message); break;
    case CS_BAD_TYPE: PyErr_Format(PyExc_TypeError, "%s", err->message); break;
    case CS_NO_HOST_MEMORY:
    case CS_NO_DEVICE_MEMORY: PyErr_Format(PyExc_MemoryError, "%s", err->message); break;
    case CS_UNAVAILABLE:
    case CS_DEVICE_FAILED: raise_device_error(state, err); break;
    case CS_CANCELLED: PyErr_SetNone(PyExc_SystemExit); break; /* which ends a thread quietly */
    case CS_OK: PyErr_SetString(PyExc_SystemError, "a failure was not described"); break;
    }
    return -1;
}

static bool signal_raised(void *arg) {
    PyThreadState **thread = arg;
    /* Only the main thread runs handlers, so no other need wait for the GIL. */
    if (syscall(SYS_gettid) != getpid())
        return false;
    PyEval_RestoreThread(*thread);
    const bool raised = PyErr_CheckSignals() < 0;
    *thread = PyEval_SaveThread();
    return raised;
}

int cs_py_run(cs_py_state *state, cs_place place, cs_work work, void *arg) {
    cs_error err;
    err.status = CS_OK;
    PyThreadState *thread = PyEval_SaveThread();
    const cs_status status =
        cs_runtime_run(state->runtime, place, (cs_watch){signal_raised, &thread}, work, arg, &err);
    PyEval_RestoreThread(thread);
    if (status != CS_OK)
        return cs_py_raise(state, &err);
    return PyErr_Occurred() ? -1 : 0;
}

cs_place cs_py_host_place(void) {
    return (cs_place){.plugin = &cs_cpu_plugin};
}

int cs_py_to_place(PyObject *pair, void *out) {
    cs_place *place = out;
    PyObject *capsule;
    *place = (cs_place){0};
    if (!PyTuple_Check(pair)) {
        PyErr_SetString(PyExc_TypeError, "a place is a plugin and an ordinal");
        return 0;
    }
    if (!PyArg_ParseTuple(pair, "Oi", &capsule, &place->ordinal))
        return 0;
    place->plugin = PyCapsule_GetPointer(capsule, CS_PLUGIN_CAPSULE);
    if (place->plugin && place->plugin->version != CS_PLUGIN_VERSION)
        PyErr_SetString(PyExc_ImportError,
                        "cusolvepy's two extensions come from different builds: reinstall it");
    return !PyErr_Occurred();
}

static int to_choice(PyObject *number, long choices, const char *what) {
    const long value = PyLong_AsLong(number);
    if (value >= 0 && value < choices)
        return (int)value;
    if (!PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "%ld is not a %s", value, what);
    return -1;
}

int cs_py_to_dtype(PyObject *number, void *dtype) {
    const int value = to_choice(number, CS_FLOATING_DTYPES, "floating dtype");
    *(cs_dtype *)dtype = (cs_dtype)cs_max(value, 0);
    return value >= 0;
}

int cs_py_to_trans(PyObject *number, void *trans) {
    const int value = to_choice(number, CS_ADJOINT + 1, "transposition");
    *(cs_trans *)trans = (cs_trans)cs_max(value, 0);
    return value >= 0;
}

int cs_py_add_type(PyObject *module, cs_py_type which, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromModuleAndSpec(module, spec, NULL);
    cs_py_state_of(module)->types[which] = type;
    return type ? PyModule_AddType(module, type) : -1;
}

void cs_py_free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    type->tp_free(self);
    Py_DECREF(type);
}
