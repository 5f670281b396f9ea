/* The _strict module: hands out the strict plugin, and lets tests read and set its state. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "strict.h"

static const cs_plugin plugin = {CS_PLUGIN_VERSION, &strict_backend, &strict_vendor};

static PyObject *attach(PyObject *module, PyObject *cpu_capsule) {
    const cs_plugin *cpu = PyCapsule_GetPointer(cpu_capsule, CS_PLUGIN_CAPSULE);
    if (!cpu)
        return NULL;
    strict_lock();
    if (!strict.cpu)
        strict.cpu = cpu->backend;
    strict_unlock();
    return PyCapsule_New((void *)&plugin, CS_PLUGIN_CAPSULE, NULL);
}

static int64_t *field(const char *name) {
#define FIELD(member) \
    { #member, (int64_t *)&strict.member }
    const struct {
        const char *name;
        int64_t *value;
    } fields[] = {FIELD(seed),        FIELD(capacity),      FIELD(countdown),   FIELD(blocks),
                  FIELD(queues),      FIELD(events),        FIELD(handles),     FIELD(bytes),
                  FIELD(peak_bytes),  FIELD(uploaded),      FIELD(downloaded),  FIELD(factored),
                  FIELD(singularity), FIELD(vendor_status), FIELD(late_stream), FIELD(late_to),
                  FIELD(late_from),   FIELD(late_bytes),    FIELD(launches),    FIELD(waits),
                  FIELD(current),     FIELD(old),           FIELD(busy)};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (!strcmp(name, fields[i].name))
            return fields[i].value;
    PyErr_Format(PyExc_AttributeError, "the strict backend has no %s", name);
    return NULL;
}

/* swap(name) reads a number; swap(name, value) also sets it. */
static PyObject *swap(PyObject *module, PyObject *args) {
    const char *name;
    long long value = 0;
    int64_t *number = PyArg_ParseTuple(args, "s|L", &name, &value) ? field(name) : NULL;
    if (!number)
        return NULL;
    strict_lock();
    const long long old = *number;
    if (PyTuple_GET_SIZE(args) > 1)
        *number = value;
    strict_unlock();
    return PyLong_FromLongLong(old);
}

static PyObject *take(char *text) {
    strict_lock();
    PyObject *copy = PyUnicode_FromString(text);
    text[0] = '\0';
    strict_unlock();
    return copy;
}

static PyObject *take_breach(PyObject *module, PyObject *unused) {
    return take(strict.breach);
}

static PyObject *take_log(PyObject *module, PyObject *unused) {
    return take(strict.log);
}

/* What another library's cudaDeviceReset does. */
static PyObject *reset(PyObject *module, PyObject *unused) {
    strict_lock();
    strict.generation++;
    strict.queues = strict.events = strict.handles = 0;
    strict_reset_memory();
    strict_unlock();
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"attach", attach, METH_O, NULL},
    {"swap", swap, METH_VARARGS, NULL},
    {"take_breach", take_breach, METH_NOARGS, NULL},
    {"take_log", take_log, METH_NOARGS, NULL},
    {"reset", reset, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_mod_multiple_interpreters
    {Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_strict", .m_methods = functions,
                                 .m_slots = slots};

PyMODINIT_FUNC PyInit__strict(void) {
    return PyModuleDef_Init(&definition);
}
