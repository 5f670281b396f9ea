/* The short way through a common dense call: from the caller's arrays to the result, with no Python between.
 *
 * It takes one matrix or a stack with one axis, all of one floating dtype, and runs the job that the long way
 * would. For anything else, and for a job that finds trouble, it gives None, and Python takes the long way.
 *
 * The arrays are ndarrays, or else all lie on a GPU and come as `Plain` tuples (see _gpu/libraries.py), with
 * their library's `empty` to make the result. Only this file uses NumPy's C API. */
#include "python/dense.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include "backend/convert.h"
#include "base/alloc.h"
#include "cpu/lapack.h"
#include "device/operand.h"

/* Up to so many entries of A and x, counting an item's fixed cost as some more, no GPU is faster. */
enum { MOST_HOST_ENTRIES = 5400, ITEM_ENTRIES = 100 };
/* A job in trouble is run again, so those of more than about a millisecond are left alone. These bounds are
 * for arrays on a GPU, and ndarrays get a share of them. */
#define MOST_ENTRIES 0x1p25
#define MOST_WORK 0x1p31
#define HOST_SHARE 0x1p-8

enum { MOST_AXES = 3 };

static const int numpy_types[CS_FLOATING_DTYPES] = {NPY_FLOAT32, NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128};

typedef struct {
    char *data;
    cs_dtype dtype;
    int axes;
    npy_intp shape[MOST_AXES], strides[MOST_AXES];
} array;

typedef struct {
    cs_py_state *state;
    PyObject *empty; /* None on the host */
    cs_place place;
    bool may_prefer_gpu, swaps_result;
    unsigned long long stream; /* the library's */
    cs_dense_job job;
    cs_view halves[2]; /* for slogdet: the signs and the logarithms */
} call;

/* The readers below give false for what they do not take, and only then may have set an exception. */
static PyObject *decline(void) {
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static bool read_ndarray(PyObject *object, array *out) {
    PyArrayObject *given = (PyArrayObject *)object;
    if (!PyArray_CheckExact(object) || PyArray_NDIM(given) > MOST_AXES || PyArray_ISBYTESWAPPED(given))
        return false;
    int dtype = 0;
    while (dtype < CS_FLOATING_DTYPES && numpy_types[dtype] != PyArray_TYPE(given))
        dtype++;
    *out = (array){.data = PyArray_BYTES(given), .dtype = (cs_dtype)dtype, .axes = PyArray_NDIM(given)};
    for (int axis = 0; axis < out->axes; axis++) {
        out->shape[axis] = PyArray_DIM(given, axis);
        out->strides[axis] = PyArray_STRIDE(given, axis);
    }
    return dtype < CS_FLOATING_DTYPES;
}

static bool read_plain(call *self, PyObject *object, array *out) {
    unsigned long long address;
    PyObject *shape, *strides;
    int ordinal;
    if (object == Py_None ||
        !PyArg_Parse(object, "((KO!O!)O&iK)", &address, &PyTuple_Type, &shape, &PyTuple_Type, &strides,
                     cs_py_to_dtype, &out->dtype, &ordinal, &self->stream))
        return false;
    const Py_ssize_t axes = PyTuple_GET_SIZE(shape);
    if (axes > MOST_AXES || PyTuple_GET_SIZE(strides) != axes || ordinal != self->place.ordinal)
        return false;
    out->data = (char *)(uintptr_t)address;
    out->axes = (int)axes;
    for (int axis = 0; axis < axes && !PyErr_Occurred(); axis++) {
        out->shape[axis] = PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, axis));
        out->strides[axis] = PyLong_AsSsize_t(PyTuple_GET_ITEM(strides, axis));
        address |= (unsigned long long)out->strides[axis];
    }
    return !PyErr_Occurred() && address % (unsigned long long)cs_dtype_size(out->dtype) == 0;
}

static bool read_array(call *self, PyObject *object, array *out) {
    if (!(self->empty == Py_None ? read_ndarray(object, out) : read_plain(self, object, out)))
        return false;
    for (int axis = 0; axis < out->axes; axis++)
        if (out->shape[axis] < 1)
            return false;
    return true;
}

/* The first axis is that of the items if the array is `stacked`. A missing axis of rows or columns has length
 * 1, and without one of items the array stands for each of `count`. */
static cs_view view_of(const call *self, const array *given, bool stacked, int64_t count) {
    int64_t shape[3] = {count, 1, 1}, strides[3] = {0};
    for (int axis = 0; axis < given->axes; axis++) {
        shape[!stacked + axis] = given->shape[axis];
        strides[!stacked + axis] = given->strides[axis];
    }
    return (cs_view){given->data, given->dtype, self->empty != Py_None,
                     shape[0],    shape[1],     shape[2],
                     strides[0],  strides[1],   strides[2]};
}

static void transpose(cs_view *matrices) {
    const int64_t row_stride = matrices->row_stride;
    matrices->row_stride = matrices->col_stride;
    matrices->col_stride = row_stride;
}

static bool begin(call *self, PyObject *module, cs_condition_check condition) {
    *self = (call){cs_py_state_of(module),
                   .job = {.below = INT64_MAX, .above = INT64_MAX, .condition = condition}};
    if (!self->state->has_numpy)
        PyErr_SetString(PyExc_ValueError, "NumPy has not been bound");
    return self->state->has_numpy;
}

/* `where` is a place for arrays on a GPU. For ndarrays it is the caller's `device`, as `choose` reads it. */
static bool read_place(call *self, PyObject *where) {
    if (self->empty != Py_None)
        return cs_py_to_place(where, &self->place);
    self->place = cs_py_host_place();
    if (where == Py_None) {
        const char *name = getenv("CUSOLVEPY_DEVICE");
        self->may_prefer_gpu = !name || !*name || !strcmp(name, "auto");
        return (self->may_prefer_gpu || !strcmp(name, "cpu")) && cs_lapack_is_bound();
    }
    if (!PyUnicode_Check(where))
        return false;
    self->may_prefer_gpu = !PyUnicode_CompareWithASCIIString(where, "auto");
    return (self->may_prefer_gpu || !PyUnicode_CompareWithASCIIString(where, "cpu")) && cs_lapack_is_bound();
}

/* A matrix that is broadcast over a stack is for the long way, which factors it once. */
static bool read_matrices(call *self, PyObject *object, bool swapped, array *a) {
    if (!read_array(self, object, a) || a->axes < 2)
        return false;
    const cs_view view = self->job.a = view_of(self, a, a->axes == 3, 1);
    self->job.dtype = a->dtype;
    if (swapped)
        transpose(&self->job.a);
    return view.rows == view.cols && (view.count == 1 || view.item_stride != 0);
}

/* Takes one b for each of the `matrices`, or one vector for them all. Gives the shape of `x`. */
static bool read_sides(call *self, PyObject *object, const cs_view *matrices, bool stacked, bool vector,
                       array *x) {
    if (!read_array(self, object, x) || (x->axes != 1 && x->axes != stacked + 2 - vector))
        return false;
    const cs_view b = self->job.b = view_of(self, x, stacked && x->axes > 1, matrices->count);
    if (stacked && x->axes == 1)
        *x = (array){.dtype = x->dtype, .axes = 2, .shape = {b.count, b.rows}};
    return b.dtype == matrices->dtype && b.count == matrices->count && b.rows == matrices->rows;
}

static bool is_short(const call *self, const cs_view *matrices, const array *result) {
    double entries = 1;
    for (int axis = 0; axis < result->axes; axis++)
        entries *= (double)result->shape[axis];
    entries += (double)cs_view_elements(&self->job.a);
    if (self->may_prefer_gpu)
        return entries + ITEM_ENTRIES * (double)matrices->count <= MOST_HOST_ENTRIES;
    const double share = self->empty == Py_None ? HOST_SHARE : 1;
    return entries <= share * MOST_ENTRIES && entries * (double)matrices->rows <= share * MOST_WORK;
}

/* Makes an array in C order with the shape and dtype of `room`, and completes that record. */
static PyObject *make_result(const call *self, array *room) {
    npy_intp stride = cs_dtype_size(room->dtype);
    for (int axis = room->axes - 1; axis >= 0; axis--) {
        room->strides[axis] = stride;
        stride *= room->shape[axis];
    }
    PyObject *result;
    if (self->empty == Py_None) {
        result = PyArray_SimpleNew(room->axes, room->shape, numpy_types[room->dtype]);
        room->data = result ? PyArray_BYTES((PyArrayObject *)result) : NULL;
        return result;
    }
    unsigned long long address = 0;
    PyObject *made =
        PyObject_CallFunction(self->empty, "Nii", PyArray_IntTupleFromIntp(room->axes, room->shape),
                              room->dtype, self->place.ordinal);
    const bool understood = made && made != Py_None && PyArg_Parse(made, "(OK)", &result, &address);
    result = understood ? Py_NewRef(result) : NULL;
    room->data = (char *)(uintptr_t)address;
    Py_XDECREF(made);
    return result;
}

/* The job writes each sign beside its logarithm, in the widened dtype. */
static cs_status run_slogdet(cs_context *context, call *self, cs_error *err) {
    cs_view *pairs = &self->job.determinants_out;
    cs_queue *queue;
    void *room;
    *pairs = cs_view_packed(NULL, cs_dtype_widened(self->job.dtype), self->job.a.count, 2, 1);
    CS_CHECK(cs_context_scratch(context, cs_view_bytes(pairs), &room, err));
    pairs->data = room;
    pairs->on_device = self->job.a.on_device;
    CS_CHECK(cs_dense_run(context, &self->job, err));
    CS_CHECK(cs_context_queue(context, 0, &queue, err));
    for (int half = 0; half < 2; half++) {
        const cs_convert_args args = {self->halves[half], cs_view_rows(*pairs, half, 1),
                                      .format = pairs->dtype};
        CS_CHECK(context->backend->convert(queue, &args, err));
    }
    return CS_OK;
}

static cs_status run(cs_context *context, void *arg, cs_error *err) {
    call *self = arg;
    CS_CHECK(cs_check_view(context, "a", &self->job.a, err));
    CS_CHECK(cs_check_view(context, "b", &self->job.b, err));
    /* The library's stream may still be writing the inputs, or whatever lay where the result does. */
    cs_context_follow_stream(context, self->stream);
    return self->halves[0].data ? run_slogdet(context, self, err) : cs_dense_run(context, &self->job, err);
}

/* Takes over the reference, and gives a scalar for an ndarray with no axes. */
static PyObject *as_result(const call *self, PyObject *made) {
    return self->empty == Py_None ? PyArray_Return((PyArrayObject *)made) : made;
}

/* Runs the job with `out` in a new array, of the shape and dtype of `room`. */
static PyObject *finish(call *self, const cs_view *matrices, bool stacked, array *room, cs_view *out) {
    PyObject *result = is_short(self, matrices, room) ? make_result(self, room) : NULL;
    if (!result)
        return decline();
    *out = view_of(self, room, stacked, 1);
    if (self->swaps_result)
        transpose(out);
    const int outcome = cs_py_run(self->state, self->place, run, self);
    cs_free(self->job.findings.list);
    if (outcome == 0 && self->job.findings.count == 0)
        return as_result(self, result);
    Py_DECREF(result);
    return decline();
}

/* The last three arguments here and in the next are the job's kind, whether it takes the transposes of the
 * matrices, and its `trans`. */
static PyObject *quick_solve(PyObject *module, PyObject *args) {
    call self;
    PyObject *where, *matrices, *sides;
    int vector, swapped;
    array a, x;
    if (!begin(&self, module, CS_SCREEN_CONDITION) ||
        !PyArg_ParseTuple(args, "OOOOpipO&", &where, &self.empty, &matrices, &sides, &vector, &self.job.kind,
                          &swapped, cs_py_to_trans, &self.job.trans) ||
        !read_place(&self, where) || !read_matrices(&self, matrices, swapped, &a) ||
        !read_sides(&self, sides, &self.job.a, a.axes == 3, vector, &x))
        return decline();
    return finish(&self, &self.job.a, a.axes == 3, &x, &self.job.x);
}

static PyObject *quick_inverse(PyObject *module, PyObject *args) {
    call self;
    PyObject *where, *matrices;
    int swapped;
    array a;
    if (!begin(&self, module, CS_SCREEN_CONDITION) ||
        !PyArg_ParseTuple(args, "OOOipO&", &where, &self.empty, &matrices, &self.job.kind, &swapped,
                          cs_py_to_trans, &self.job.trans) ||
        !read_place(&self, where) || !read_matrices(&self, matrices, swapped, &a))
        return decline();
    return finish(&self, &self.job.a, a.axes == 3, &a, &self.job.x);
}

/* For a kind that has no pivots. Where the job takes the transposes, so does the result. */
static PyObject *quick_factor(PyObject *module, PyObject *args) {
    call self;
    PyObject *where, *matrices;
    int swapped;
    array a;
    if (!begin(&self, module, CS_SKIP_CONDITION) ||
        !PyArg_ParseTuple(args, "OOOip", &where, &self.empty, &matrices, &self.job.kind, &swapped) ||
        !read_place(&self, where) || !read_matrices(&self, matrices, swapped, &a))
        return decline();
    self.swaps_result = swapped;
    return finish(&self, &self.job.a, a.axes == 3, &a, &self.job.factors_out);
}

static PyObject *finish_slogdet(call *self, bool stacked, array *room) {
    const cs_dtype dtype = self->job.dtype;
    room->dtype = cs_dtype_is_single(dtype) ? CS_FLOAT32 : CS_FLOAT64;
    PyObject *logarithms = is_short(self, &self->job.a, room) ? make_result(self, room) : NULL;
    if (!logarithms)
        return decline();
    self->halves[1] = view_of(self, room, stacked, 1);
    room->dtype = dtype;
    PyObject *signs = finish(self, &self->job.a, stacked, room, &self->halves[0]);
    if (signs && signs != Py_None)
        return Py_BuildValue("NN", signs, as_result(self, logarithms));
    Py_DECREF(logarithms);
    return signs;
}

/* With `logarithm`, it gives the pair of slogdet. */
static PyObject *quick_determinant(PyObject *module, PyObject *args) {
    call self;
    PyObject *where, *matrices;
    int logarithm;
    array a;
    if (!begin(&self, module, CS_SKIP_CONDITION) ||
        !PyArg_ParseTuple(args, "OOOp", &where, &self.empty, &matrices, &logarithm) ||
        !read_place(&self, where) || !read_matrices(&self, matrices, false, &a))
        return decline();
    const bool stacked = a.axes == 3;
    array room = {.dtype = cs_dtype_widened(a.dtype), .axes = stacked, .shape = {a.shape[0]}};
    return logarithm ? finish_slogdet(&self, stacked, &room)
                     : finish(&self, &self.job.a, stacked, &room, &self.job.determinants_out);
}

/* `where` is the place of the factors, which are square, and `stacked` if their shape has an axis of items.
 */
static PyObject *quick_solve_with(PyObject *module, PyObject *args) {
    call self;
    PyObject *sides, *resident;
    int stacked, vector;
    if (!begin(&self, module, CS_SKIP_CONDITION) ||
        !PyArg_ParseTuple(args, "O&OOOippO&", cs_py_to_place, &self.place, &self.empty, &sides, &resident,
                          &self.job.kind, &stacked, &vector, cs_py_to_trans, &self.job.trans))
        return NULL;
    const cs_view *factors = &self.job.resident.factors;
    cs_buffer *buffer = NULL;
    array x;
    const bool taken = cs_py_hold_lu(self.state, resident, &buffer, &self.job.resident) == 0 &&
                       factors->rows == factors->cols && (stacked || factors->count == 1) &&
                       read_sides(&self, sides, factors, stacked, vector, &x);
    self.place.device = buffer ? buffer->device : NULL;
    self.job.dtype = factors->dtype;
    PyObject *result = taken ? finish(&self, factors, stacked, &x, &self.job.x) : decline();
    cs_py_drop_memory(buffer);
    return result;
}

/* NumPy's table belongs to the process, and is found even where NumPy cannot load. So NumPy is imported
 * first, and each interpreter keeps its own record. */
static PyObject *bind_numpy(PyObject *module, PyObject *unused) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    const bool bound = numpy && PyArray_ImportNumPyAPI() == 0;
    Py_XDECREF(numpy);
    cs_py_state_of(module)->has_numpy = bound;
    return bound ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef functions[] = {
    {"bind_numpy", bind_numpy, METH_NOARGS, "Load NumPy's C API, which the quick calls need."},
    {"quick_solve", quick_solve, METH_VARARGS, "The solutions, or None."},
    {"quick_inverse", quick_inverse, METH_VARARGS, "The inverses, or None."},
    {"quick_factor", quick_factor, METH_VARARGS, "The factors, or None."},
    {"quick_determinant", quick_determinant, METH_VARARGS, "The determinants, or None."},
    {"quick_solve_with", quick_solve_with, METH_VARARGS, "The solutions with resident factors, or None."},
    {0},
};

int cs_py_add_quick(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
