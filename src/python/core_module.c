/* The _core module: its state, one for each interpreter, and its start and end. It does not depend on CUDA.
 */
#include "python/core.h"

#define GATE_CAPSULE "cusolvepy.gate"

static void release_gate(PyObject *capsule) {
    cs_gate_release(PyCapsule_GetPointer(capsule, GATE_CAPSULE));
}

static PyObject *close_gate(PyObject *capsule, PyObject *unused) {
    cs_gate *gate = PyCapsule_GetPointer(capsule, GATE_CAPSULE);
    PyThreadState *thread = PyEval_SaveThread();
    cs_gate_close(gate);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

/* The handler holds the gate alone, so a module that is removed can still be freed. */
static int close_gate_at_exit(cs_gate *gate) {
    static PyMethodDef definition = {"close_gate", close_gate, METH_NOARGS, NULL};
    PyObject *capsule = PyCapsule_New(gate, GATE_CAPSULE, release_gate);
    if (!capsule)
        return -1;
    cs_gate_retain(gate);
    PyObject *handler = PyCFunction_New(&definition, capsule);
    PyObject *atexit = handler ? PyImport_ImportModule("atexit") : NULL;
    PyObject *result = atexit ? PyObject_CallMethod(atexit, "register", "O", handler) : NULL;
    const int outcome = result ? 0 : -1;
    Py_XDECREF(result);
    Py_XDECREF(atexit);
    Py_XDECREF(handler);
    Py_DECREF(capsule);
    return outcome;
}

static int core_exec(PyObject *module) {
    static int (*const parts[])(PyObject *) = {cs_py_add_memory,        cs_py_add_handle,   cs_py_add_devices,
                                               cs_py_add_libraries,     cs_py_add_dense,    cs_py_add_vendor,
                                               cs_py_add_pattern,       cs_py_add_tree,     cs_py_add_qr_plan,
                                               cs_py_add_square_plan,   cs_py_add_resident, cs_py_add_dlpack,
                                               cs_py_add_device_arrays, cs_py_add_entries,  cs_py_add_factors,
                                               cs_py_add_least_squares, cs_py_add_quick};
    cs_py_state *state = cs_py_state_of(module);
    PyObject *errors = PyImport_ImportModule("cusolvepy._errors");
    state->device_error = errors ? PyObject_GetAttrString(errors, "device_error") : NULL;
    Py_XDECREF(errors);
    if (!state->device_error)
        return -1;
    cs_error err;
    if (cs_runtime_create(&state->runtime, &err) != CS_OK)
        return cs_py_raise(state, &err);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (parts[i](module) < 0)
            return -1;
    return close_gate_at_exit(cs_runtime_gate(state->runtime));
}

static int core_traverse(PyObject *module, visitproc visit, void *arg) {
    cs_py_state *state = cs_py_state_of(module);
    for (int i = 0; i < CS_PY_TYPES; i++)
        Py_VISIT(state->types[i]);
    Py_VISIT(state->device_error);
    return 0;
}

static int core_clear(PyObject *module) {
    cs_py_state *state = cs_py_state_of(module);
    for (int i = 0; i < CS_PY_TYPES; i++)
        Py_CLEAR(state->types[i]);
    Py_CLEAR(state->device_error);
    return 0;
}

static void core_free(void *module) {
    core_clear(module);
    cs_runtime_destroy(cs_py_state_of(module)->runtime);
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, core_exec},
#ifdef Py_mod_multiple_interpreters
    {Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "cusolvepy._core",
    .m_doc = "The native part of cusolvepy. Private.",
    .m_size = sizeof(cs_py_state),
    .m_slots = slots,
    .m_traverse = core_traverse,
    .m_clear = core_clear,
    .m_free = core_free,
};

PyMODINIT_FUNC PyInit__core(void) {
    return PyModuleDef_Init(&definition);
}
