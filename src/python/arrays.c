/* Views of Python's arrays. The buffer protocol gives all that is needed, so they do without NumPy. */
#include "python/core.h"

#include <string.h>

/* The dtype of a struct format in the machine's byte order, or -1. */
static int dtype_of(const char *format, Py_ssize_t size) {
    if (!format)
        return -1;
    if (format[0] == '@' || format[0] == '=' || format[0] == (PY_LITTLE_ENDIAN ? '<' : '>'))
        format++;
    if (!strcmp(format, "f") || !strcmp(format, "d"))
        return size == 4 ? CS_FLOAT32 : CS_FLOAT64;
    if (!strcmp(format, "Zf") || !strcmp(format, "Zd") || !strcmp(format, "F") || !strcmp(format, "D"))
        return size == 8 ? CS_COMPLEX64 : CS_COMPLEX128;
    if (!strcmp(format, "i") || !strcmp(format, "l") || !strcmp(format, "q"))
        return size == 4 ? CS_INT32 : CS_INT64;
    return -1;
}

static cs_view view_of(const Py_buffer *buffer, cs_dtype dtype) {
    int64_t shape[3] = {1, 1, 1}, strides[3] = {0, buffer->itemsize, 0};
    const int first = buffer->ndim == 3 ? 0 : 1;
    int64_t packed = buffer->itemsize;
    for (int axis = buffer->ndim - 1; axis >= 0; axis--) {
        shape[first + axis] = buffer->shape[axis];
        strides[first + axis] = buffer->strides ? buffer->strides[axis] : packed; /* ctypes gives none */
        packed = cs_size_mul(packed, buffer->shape[axis]);
    }
    return (cs_view){buffer->buf, dtype,      false,      shape[0],  shape[1],
                     shape[2],    strides[0], strides[1], strides[2]};
}

int cs_py_borrow(cs_py_arrays *arrays, PyObject *object, const char *name, bool writable, cs_view *view) {
    *view = (cs_view){0};
    if (!object || object == Py_None)
        return 0;
    if (arrays->count == CS_PY_MOST_ARRAYS) {
        PyErr_SetString(PyExc_SystemError, "too many arrays in one call");
        return -1;
    }
    if (!PyObject_CheckBuffer(object)) {
        PyErr_Format(PyExc_TypeError, "%s must be an array in host memory, not %s", name,
                     Py_TYPE(object)->tp_name);
        return -1;
    }
    Py_buffer *buffer = &arrays->held[arrays->count];
    if (PyObject_GetBuffer(object, buffer, PyBUF_RECORDS_RO) < 0)
        return -1;
    arrays->count++;
    const int dtype = dtype_of(buffer->format, buffer->itemsize);
    if (dtype < 0)
        PyErr_Format(
            PyExc_TypeError,
            "%s must hold float32, float64, complex64, complex128, int32 or int64 in the machine's byte "
            "order, but its format is '%s'",
            name, buffer->format ? buffer->format : "B");
    else if (buffer->ndim > 3)
        PyErr_Format(PyExc_ValueError, "%s has %d axes, which is too many", name, buffer->ndim);
    else if (writable && buffer->readonly)
        PyErr_Format(PyExc_ValueError, "%s is read-only", name);
    else
        *view = view_of(buffer, (cs_dtype)dtype);
    return PyErr_Occurred() ? -1 : 0;
}

int cs_py_to_device_view(PyObject *numbers, void *out) {
    unsigned long long address;
    int dtype;
    long long shape[3], strides[3];
    if (!PyArg_Parse(numbers, "(Ki(LLL)(LLL))", &address, &dtype, &shape[0], &shape[1], &shape[2],
                     &strides[0], &strides[1], &strides[2]))
        return 0;
    if (dtype < 0 || dtype >= CS_DTYPES) {
        PyErr_Format(PyExc_ValueError, "%d is not a dtype", dtype);
        return 0;
    }
    *(cs_view *)out = (cs_view){(char *)(uintptr_t)address,
                                (cs_dtype)dtype,
                                true,
                                shape[0],
                                shape[1],
                                shape[2],
                                strides[0],
                                strides[1],
                                strides[2]};
    return 1;
}

int cs_py_borrow_anywhere(cs_py_arrays *arrays, PyObject *object, const char *name, bool writable,
                          cs_view *view) {
    if (!object || object == Py_None || PyObject_CheckBuffer(object))
        return cs_py_borrow(arrays, object, name, writable, view);
    PyObject *numbers = PyObject_GetAttrString(object, "core_view");
    const bool understood = numbers && cs_py_to_device_view(numbers, view);
    Py_XDECREF(numbers);
    return understood ? 0 : -1;
}

int cs_py_borrow_vector(cs_py_arrays *arrays, PyObject *object, const char *name, bool writable,
                        cs_dtype dtype, cs_view *view) {
    if (cs_py_borrow(arrays, object, name, writable, view) < 0)
        return -1;
    const uintptr_t alignment = (uintptr_t)cs_dtype_size(dtype) / (cs_dtype_is_complex(dtype) ? 2 : 1);
    if (view->dtype == dtype && view->count == 1 && view->cols == 1 &&
        (view->rows == 0 || (cs_view_is_packed(view) && (uintptr_t)view->data % alignment == 0)))
        return 0;
    PyErr_Format(PyExc_ValueError, "%s must be an aligned, contiguous vector of %s", name,
                 cs_dtype_name(dtype));
    return -1;
}

void cs_py_return_arrays(cs_py_arrays *arrays) {
    while (arrays->count > 0)
        PyBuffer_Release(&arrays->held[--arrays->count]);
}
