/* _core.Memory: one reference to a block of device memory, behind LU, DeviceBuffer and DeviceArray. */
#include "python/core.h"

#include "device/staging.h"

typedef struct {
    PyObject_HEAD
    cs_buffer *buffer; /* NULL once closed; the GIL guards it */
    int ordinal;
} memory;

cs_buffer *cs_py_hold_memory(cs_py_state *state, PyObject *object, const char *name) {
    if (!Py_IS_TYPE(object, state->types[CS_PY_MEMORY]))
        PyErr_Format(PyExc_TypeError, "%s must be device memory, not %s", name, Py_TYPE(object)->tp_name);
    else if (!((memory *)object)->buffer)
        PyErr_Format(PyExc_ValueError, "%s has been closed", name);
    else
        return cs_buffer_retain(((memory *)object)->buffer);
    return NULL;
}

void cs_py_drop_memory(cs_buffer *buffer) {
    if (!buffer)
        return;
    PyThreadState *thread = PyEval_SaveThread();
    cs_buffer_release(buffer);
    PyEval_RestoreThread(thread);
}

/* Takes over the reference. */
static PyObject *wrap(PyTypeObject *type, cs_buffer *buffer) {
    memory *self = (memory *)type->tp_alloc(type, 0);
    if (!self) {
        cs_py_drop_memory(buffer);
        return NULL;
    }
    self->buffer = buffer;
    self->ordinal = buffer->device->ordinal;
    return (PyObject *)self;
}

typedef struct {
    long long bytes;
    cs_buffer *buffer;
} request;

static cs_status allocate(cs_context *context, void *arg, cs_error *err) {
    request *wanted = arg;
    if (wanted->bytes < 0)
        return CS_FAIL(err, CS_BAD_VALUE, "a size must not be negative");
    return cs_context_buffer(context, wanted->bytes, &wanted->buffer, err);
}

static PyObject *memory_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    cs_place place;
    request wanted = {0};
    if (!PyArg_ParseTuple(args, "O&L", cs_py_to_place, &place, &wanted.bytes))
        return NULL;
    if (cs_py_run(PyType_GetModuleState(type), place, allocate, &wanted) == 0)
        return wrap(type, wanted.buffer);
    cs_py_drop_memory(wanted.buffer);
    return NULL;
}

static PyObject *memory_close(PyObject *self, PyObject *unused) {
    cs_buffer *buffer = ((memory *)self)->buffer;
    ((memory *)self)->buffer = NULL;
    cs_py_drop_memory(buffer);
    Py_RETURN_NONE;
}

static void memory_dealloc(PyObject *self) {
    cs_py_drop_memory(((memory *)self)->buffer);
    cs_py_free_instance(self);
}

static PyObject *memory_share(PyObject *self, PyObject *unused) {
    cs_buffer *buffer = cs_py_hold_memory(PyType_GetModuleState(Py_TYPE(self)), self, "the object");
    return buffer ? wrap(Py_TYPE(self), buffer) : NULL;
}

static PyObject *memory_expose(PyObject *self, PyObject *unused) {
    if (((memory *)self)->buffer)
        ((memory *)self)->buffer->exposed = true;
    Py_RETURN_NONE;
}

typedef struct {
    cs_buffer *buffer;
    cs_view host;
    bool uploading;
} exchange;

static cs_status run_exchange(cs_context *context, void *arg, cs_error *err) {
    const exchange *job = arg;
    const cs_view *host = &job->host;
    const cs_view device =
        cs_view_packed(job->buffer->data, host->dtype, host->count, host->rows, host->cols);
    const cs_vendor *vendor = context->device->plugin->vendor;
    cs_queue *queue;
    if (cs_view_bytes(host) > job->buffer->bytes)
        return CS_FAIL(err, CS_BAD_VALUE, "buffer is larger than the device memory");
    /* As cudaMemcpy does, come after whatever the caller has put in the default stream. */
    if (vendor)
        CS_CHECK(vendor->await_stream(0, err));
    CS_CHECK(cs_context_queue(context, 0, &queue, err));
    return job->uploading ? cs_upload(context, queue, device, *host, err)
                          : cs_download(context, queue, *host, device, err);
}

static PyObject *exchange_with(PyObject *self, PyObject *array, bool uploading) {
    cs_py_state *state = PyType_GetModuleState(Py_TYPE(self));
    cs_py_arrays arrays = {0};
    exchange job = {.buffer = cs_py_hold_memory(state, self, "the DeviceBuffer"), .uploading = uploading};
    const bool done = job.buffer && cs_py_borrow(&arrays, array, "buffer", !uploading, &job.host) == 0 &&
                      cs_py_run(state, (cs_place){.device = job.buffer->device}, run_exchange, &job) == 0;
    cs_py_return_arrays(&arrays);
    cs_py_drop_memory(job.buffer);
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *memory_upload(PyObject *self, PyObject *array) {
    return exchange_with(self, array, true);
}

static PyObject *memory_download(PyObject *self, PyObject *array) {
    return exchange_with(self, array, false);
}

static PyObject *get_closed(PyObject *self, void *unused) {
    return PyBool_FromLong(!((memory *)self)->buffer);
}

static PyObject *get_ordinal(PyObject *self, void *unused) {
    return PyLong_FromLong(((memory *)self)->ordinal);
}

static PyObject *get_address(PyObject *self, void *unused) {
    const cs_buffer *buffer = ((memory *)self)->buffer;
    return buffer ? PyLong_FromVoidPtr(buffer->data)
                  : PyErr_Format(PyExc_ValueError, "the object has been closed");
}

static PyObject *element_type(PyObject *module, PyObject *array) {
    cs_py_arrays arrays = {0};
    cs_view view;
    const int outcome = cs_py_borrow(&arrays, array, "buffer", false, &view);
    cs_py_return_arrays(&arrays);
    return outcome < 0 ? NULL : PyLong_FromLong(view.dtype);
}

static PyMethodDef methods[] = {
    {"close", memory_close, METH_NOARGS, "Drop this reference."},
    {"share", memory_share, METH_NOARGS, "Another reference to the same memory."},
    {"expose", memory_expose, METH_NOARGS, "Say that streams other than ours may use the memory."},
    {"upload", memory_upload, METH_O, "Fill the start of the memory from an array, in column-major order."},
    {"download", memory_download, METH_O,
     "Fill an array from the start of the memory, in column-major order."},
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "closed", .get = get_closed},
    {.name = "ordinal", .get = get_ordinal},
    {.name = "address", .get = get_address},
    {0},
};

static PyMethodDef functions[] = {
    {"element_type", element_type, METH_O, "The dtype number of an object with the buffer protocol."},
    {0},
};

int cs_py_add_memory(PyObject *module) {
    PyType_Slot slots[] = {{Py_tp_new, memory_new},
                           {Py_tp_dealloc, memory_dealloc},
                           {Py_tp_methods, methods},
                           {Py_tp_getset, properties},
                           {0}};
    PyType_Spec spec = {"cusolvepy._core.Memory", sizeof(memory), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
    return cs_py_add_type(module, CS_PY_MEMORY, &spec) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
