/* What the files of the _core module share. A function that returns int gives 0, or -1 with an exception set.
 */
#ifndef CS_PYTHON_CORE_H
#define CS_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "device/handle.h"
#include "device/runtime.h"

typedef enum {
    CS_PY_MEMORY,
    CS_PY_HANDLE,
    CS_PY_TREE,
    CS_PY_QR_PLAN,
    CS_PY_SQUARE_PLAN,
    CS_PY_RESIDENT,
    CS_PY_FACTORS,
    CS_PY_INVERSE_PLAN,
    CS_PY_TYPES
} cs_py_type;

typedef struct {
    cs_runtime *runtime;
    PyTypeObject *types[CS_PY_TYPES];
    PyObject *device_error; /* cusolvepy._errors.device_error */
    bool has_numpy;         /* see quick_api.c */
} cs_py_state;

static inline cs_py_state *cs_py_state_of(PyObject *module) {
    return PyModule_GetState(module);
}

/* Method tables hold every signature as a PyCFunction. */
#define CS_PY_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* call.c */

/* Sets the exception for a failure, and returns -1. */
int cs_py_raise(cs_py_state *state, const cs_error *err);
/* cs_runtime_run without the GIL, watching for signals. A thread evicted at exit gets SystemExit. */
int cs_py_run(cs_py_state *state, cs_place place, cs_work work, void *arg);
/* For "O&": a (plugin capsule, ordinal) pair, into a cs_place. */
int cs_py_to_place(PyObject *pair, void *place);
/* For "O&": a number, into a cs_dtype or a cs_trans. */
int cs_py_to_dtype(PyObject *number, void *dtype);
int cs_py_to_trans(PyObject *number, void *trans);
/* Makes a heap type, and keeps it in the state and the module. */
int cs_py_add_type(PyObject *module, cs_py_type which, PyType_Spec *spec);
/* The last step of a heap type's tp_dealloc. */
void cs_py_free_instance(PyObject *self);

/* The CPU, for work that needs only a context's threads. It does not need LAPACK to be bound. */
cs_place cs_py_host_place(void);

/* arrays.c */

enum { CS_PY_MOST_ARRAYS = 12 };

/* The buffers that a call has borrowed. Start it as {0}. */
typedef struct {
    int count;
    Py_buffer held[CS_PY_MOST_ARRAYS];
} cs_py_arrays;

/* Borrows the memory of an object with up to three axes: (rows), (rows, cols) or (count, rows, cols). NULL
 * and None give a view with no data. */
int cs_py_borrow(cs_py_arrays *arrays, PyObject *object, const char *name, bool writable, cs_view *view);
/* The same, for an aligned vector of `dtype` with no gaps. */
int cs_py_borrow_vector(cs_py_arrays *arrays, PyObject *object, const char *name, bool writable,
                        cs_dtype dtype, cs_view *view);
/* The same as cs_py_borrow, but it also takes a DeviceArray: for a view that only staging.h will touch. */
int cs_py_borrow_anywhere(cs_py_arrays *arrays, PyObject *object, const char *name, bool writable,
                          cs_view *view);
/* For "O&": (address, dtype, shape, strides), into a cs_view. */
int cs_py_to_device_view(PyObject *numbers, void *view);
void cs_py_return_arrays(cs_py_arrays *arrays);

/* memory_type.c and handle_type.c. Each gives a new reference, so that another thread's close() cannot free
 * what a call is using; NULL, with an exception that names the argument, for the wrong type or a closed
 * object. */
cs_buffer *cs_py_hold_memory(cs_py_state *state, PyObject *object, const char *name);
cs_shared_handle *cs_py_hold_handle(cs_py_state *state, PyObject *object, const char *name,
                                    cs_handle_kind kind);
/* These release the GIL, since freeing may wait for the device. They accept NULL. */
void cs_py_drop_memory(cs_buffer *buffer);
void cs_py_drop_handle(cs_shared_handle *handle);

/* Each file adds its own part of the module. */
int cs_py_add_memory(PyObject *module);
int cs_py_add_handle(PyObject *module);
int cs_py_add_devices(PyObject *module);
int cs_py_add_libraries(PyObject *module);
int cs_py_add_device_arrays(PyObject *module);
int cs_py_add_dlpack(PyObject *module);
int cs_py_add_dense(PyObject *module);
int cs_py_add_least_squares(PyObject *module);
int cs_py_add_quick(PyObject *module);
int cs_py_add_vendor(PyObject *module);
int cs_py_add_pattern(PyObject *module);
int cs_py_add_entries(PyObject *module);
int cs_py_add_tree(PyObject *module);
int cs_py_add_qr_plan(PyObject *module);
int cs_py_add_square_plan(PyObject *module);
int cs_py_add_resident(PyObject *module);
int cs_py_add_factors(PyObject *module);

#endif
