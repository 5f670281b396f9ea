/* _core.Handle: one reference to a vendor handle or descriptor, behind the low-level layer's types. */
#include "python/core.h"

typedef struct {
    PyObject_HEAD
    cs_shared_handle *shared; /* NULL once destroyed; the GIL guards it */
} handle;

cs_shared_handle *cs_py_hold_handle(cs_py_state *state, PyObject *object, const char *name,
                                    cs_handle_kind kind) {
    const bool ours = Py_IS_TYPE(object, state->types[CS_PY_HANDLE]);
    cs_shared_handle *shared = ours ? ((handle *)object)->shared : NULL;
    if (ours && !shared)
        PyErr_Format(PyExc_ValueError, "%s has been destroyed", name);
    else if (!shared || shared->kind != kind)
        PyErr_Format(PyExc_TypeError, "%s is the wrong kind of handle", name);
    else
        return cs_shared_handle_retain(shared);
    return NULL;
}

void cs_py_drop_handle(cs_shared_handle *shared) {
    if (!shared)
        return;
    PyThreadState *thread = PyEval_SaveThread();
    cs_shared_handle_release(shared);
    PyEval_RestoreThread(thread);
}

typedef struct {
    int kind;
    cs_shared_handle *shared;
    unsigned long long stream;
    int base;
} request;

static cs_status create(cs_context *context, void *arg, cs_error *err) {
    request *wanted = arg;
    if (wanted->kind < 0 || wanted->kind >= CS_HANDLE_KINDS)
        return CS_FAIL(err, CS_BAD_VALUE, "%d is not a kind of handle", wanted->kind);
    return cs_shared_handle_create(context, (cs_handle_kind)wanted->kind, &wanted->shared, err);
}

static PyObject *handle_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    cs_place place;
    request wanted = {0};
    handle *self = NULL;
    if (PyArg_ParseTuple(args, "O&i", cs_py_to_place, &place, &wanted.kind) &&
        cs_py_run(PyType_GetModuleState(type), place, create, &wanted) == 0)
        self = (handle *)type->tp_alloc(type, 0);
    if (self)
        self->shared = wanted.shared;
    else
        cs_py_drop_handle(wanted.shared);
    return (PyObject *)self;
}

static PyObject *handle_close(PyObject *self, PyObject *unused) {
    cs_shared_handle *shared = ((handle *)self)->shared;
    ((handle *)self)->shared = NULL;
    cs_py_drop_handle(shared);
    Py_RETURN_NONE;
}

static void handle_dealloc(PyObject *self) {
    cs_py_drop_handle(((handle *)self)->shared);
    cs_py_free_instance(self);
}

static cs_status configure(cs_context *context, void *arg, cs_error *err) {
    const request *wanted = arg;
    return wanted->kind == CS_SOLVER_DN ? cs_shared_handle_set_stream(wanted->shared, wanted->stream, err)
                                        : cs_shared_handle_set_index_base(wanted->shared, wanted->base, err);
}

static PyObject *run_configure(PyObject *self, const char *name, request *wanted) {
    cs_py_state *state = PyType_GetModuleState(Py_TYPE(self));
    wanted->shared = cs_py_hold_handle(state, self, name, (cs_handle_kind)wanted->kind);
    const bool done = wanted->shared &&
                      cs_py_run(state, (cs_place){.device = wanted->shared->device}, configure, wanted) == 0;
    cs_py_drop_handle(wanted->shared);
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *handle_set_stream(PyObject *self, PyObject *stream) {
    request wanted = {.kind = CS_SOLVER_DN, .stream = PyLong_AsUnsignedLongLong(stream)};
    return PyErr_Occurred() ? NULL : run_configure(self, "handle", &wanted);
}

static PyObject *handle_set_index_base(PyObject *self, PyObject *base) {
    request wanted = {.kind = CS_MATRIX_DESCRIPTOR};
    return PyArg_Parse(base, "i", &wanted.base) ? run_configure(self, "descr", &wanted) : NULL;
}

static PyObject *get_closed(PyObject *self, void *unused) {
    return PyBool_FromLong(!((handle *)self)->shared);
}

static PyMethodDef methods[] = {
    {"close", handle_close, METH_NOARGS, "Destroy the handle, once no call is using it."},
    {"set_stream", handle_set_stream, METH_O, "Bind a dense handle to a stream."},
    {"set_index_base", handle_set_index_base, METH_O, "Set a descriptor's index base."},
    {0},
};

static PyGetSetDef properties[] = {{.name = "closed", .get = get_closed}, {0}};

int cs_py_add_handle(PyObject *module) {
    PyType_Slot slots[] = {{Py_tp_new, handle_new},
                           {Py_tp_dealloc, handle_dealloc},
                           {Py_tp_methods, methods},
                           {Py_tp_getset, properties},
                           {0}};
    PyType_Spec spec = {"cusolvepy._core.Handle", sizeof(handle), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
    return cs_py_add_type(module, CS_PY_HANDLE, &spec);
}
