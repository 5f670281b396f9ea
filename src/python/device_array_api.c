/* What DeviceArray needs of _core: checking another library's memory, and converting between device views. */
#include "python/core.h"

#include "backend/convert.h"
#include "device/operand.h"
#include "device/staging.h"

typedef struct {
    cs_operand span;
    int ordinal, visited;
} adoption;

static cs_status run_adoption(cs_context *context, void *arg, cs_error *err) {
    adoption *job = arg;
    job->visited = context->device->ordinal;
    return cs_check_span(context, &job->span, &job->ordinal, err);
}

static PyObject *adopt(PyObject *module, PyObject *args) {
    cs_place place;
    adoption job = {0};
    unsigned long long address, stream;
    long long bytes;
    if (!PyArg_ParseTuple(args, "O&sKLK", cs_py_to_place, &place, &job.span.name, &address, &bytes, &stream))
        return NULL;
    job.span.address = (void *)(uintptr_t)address;
    job.span.bytes = bytes;
    job.span.stream = stream;
    if (cs_py_run(cs_py_state_of(module), place, run_adoption, &job) < 0)
        return NULL;
    return Py_BuildValue("iN", job.ordinal, PyBool_FromLong(job.ordinal == job.visited));
}

enum { TO_OFFSETS, FROM_OFFSETS, RUNS, TABLES };

typedef struct {
    cs_convert_args args;
    cs_view tables[TABLES];
} conversion;

static cs_status run_conversion(cs_context *context, void *arg, cs_error *err) {
    conversion *job = arg;
    const int64_t **places[TABLES] = {&job->args.to_offsets, &job->args.from_offsets, &job->args.runs};
    cs_queue *queue;
    CS_CHECK(cs_context_queue(context, 0, &queue, err));
    for (int i = 0; i < TABLES; i++) {
        const cs_view *table = &job->tables[i];
        void *copy;
        *places[i] = (const int64_t *)table->data;
        if (!table->data || table->on_device)
            continue;
        CS_CHECK(cs_context_scratch(context, cs_view_bytes(table), &copy, err));
        CS_CHECK(cs_upload(context, queue, cs_view_vector(copy, CS_INT64, table->rows), *table, err));
        *places[i] = copy;
    }
    return context->backend->convert(queue, &job->args, err);
}

static bool is_consistent(const conversion *job) {
    const cs_convert_args *args = &job->args;
    const cs_view *to = &job->tables[TO_OFFSETS], *from = &job->tables[FROM_OFFSETS],
                  *runs = &job->tables[RUNS];
    const int64_t positions = cs_convert_positions(args);
    if (!cs_dtype_is_floating(args->to.dtype) || cs_view_elements(&args->to) < 1 || args->format < 0 ||
        args->format >= CS_FORMATS || (to->data && to->rows != positions))
        return false;
    if (!runs->data)
        return !from->data || from->rows == positions;
    return runs->rows == positions + 1 && from->data;
}

/* `home` is the Memory that is read, if it is ours. It ties the call to a device that may have been reset. */
static PyObject *convert(PyObject *module, PyObject *arguments) {
    cs_py_state *state = cs_py_state_of(module);
    conversion job = {0};
    cs_convert_args *args = &job.args;
    cs_place place;
    PyObject *home, *weights, *tables[TABLES];
    int conjugate, mark, axis;
    if (!PyArg_ParseTuple(arguments, "O&OO&O&iOppiOOO", cs_py_to_place, &place, &home, cs_py_to_device_view,
                          &args->to, cs_py_to_device_view, &args->from, &args->format, &weights, &conjugate,
                          &mark, &axis, &tables[TO_OFFSETS], &tables[FROM_OFFSETS], &tables[RUNS]) ||
        (weights != Py_None && !cs_py_to_device_view(weights, &args->weights)))
        return NULL;
    args->conjugate = conjugate;
    args->mark = mark;
    args->axis = (cs_axis)cs_clamp(axis, CS_ITEM_AXIS, CS_COL_AXIS);

    cs_py_arrays arrays = {0};
    cs_buffer *buffer = home == Py_None ? NULL : cs_py_hold_memory(state, home, "the array");
    place.device = buffer ? buffer->device : NULL;
    for (int i = 0; i < TABLES && !PyErr_Occurred(); i++)
        if (cs_py_borrow_anywhere(&arrays, tables[i], "a table", false, &job.tables[i]) == 0 &&
            job.tables[i].data && (job.tables[i].dtype != CS_INT64 || !cs_view_is_packed(&job.tables[i])))
            PyErr_SetString(PyExc_ValueError, "a table must be a contiguous vector of int64");
    if (!PyErr_Occurred() && !is_consistent(&job))
        PyErr_SetString(PyExc_ValueError, "the conversion is inconsistent");
    if (!PyErr_Occurred())
        cs_py_run(state, place, run_conversion, &job);
    cs_py_return_arrays(&arrays);
    cs_py_drop_memory(buffer);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"adopt", adopt, METH_VARARGS,
     "cs_check_span: the device that holds an array, and whether it was checked."},
    {"convert", convert, METH_VARARGS, "The operation of convert.h."},
    {0},
};

int cs_py_add_device_arrays(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
