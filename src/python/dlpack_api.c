/* Reading and making the capsules of DLPack 1, whose records are declared here as its specification fixes
 * them.
 */
#include "python/core.h"

#include "base/alloc.h"

#define PLAIN "dltensor"
#define VERSIONED "dltensor_versioned"

enum { IS_COPIED = 2 }; /* a flag */

typedef struct {
    char *data;
    int32_t device_type, device_id, axes;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* in elements. No strides means C order */
    uint64_t byte_offset;
} tensor;

typedef struct plain_tensor {
    tensor tensor;
    void *owner;
    void (*deleter)(struct plain_tensor *self);
} plain_tensor;

typedef struct versioned_tensor {
    uint32_t major, minor;
    void *owner;
    void (*deleter)(struct versioned_tensor *self);
    uint64_t flags;
    tensor tensor;
} versioned_tensor;

static PyObject *tuple_of(const int64_t *numbers, int32_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        if (number)
            PyTuple_SET_ITEM(tuple, i, number);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* The capsule is left unconsumed, so the memory stays for as long as the capsule does. */
static PyObject *read_dlpack(PyObject *module, PyObject *capsule) {
    const tensor *found;
    if (PyCapsule_IsValid(capsule, PLAIN)) {
        found = &((plain_tensor *)PyCapsule_GetPointer(capsule, PLAIN))->tensor;
    } else if (PyCapsule_IsValid(capsule, VERSIONED)) {
        const versioned_tensor *whole = PyCapsule_GetPointer(capsule, VERSIONED);
        if (whole->major != 1)
            return PyErr_Format(PyExc_BufferError, "it speaks DLPack %u, not 1", (unsigned)whole->major);
        found = &whole->tensor;
    } else {
        return PyErr_Format(PyExc_BufferError, "its __dlpack__ gave no unused DLPack capsule");
    }
    const unsigned long long address = (uintptr_t)found->data + found->byte_offset;
    return Py_BuildValue("K(iii)NN", address, found->code, found->bits, found->lanes,
                         tuple_of(found->shape, found->axes),
                         found->strides ? tuple_of(found->strides, found->axes) : Py_NewRef(Py_None));
}

/* What we lend: one of the two records, followed by the tensor's shape and strides. */
typedef struct {
    union {
        plain_tensor plain;
        versioned_tensor versioned;
    };
    cs_buffer *buffer;
    int64_t numbers[];
} loan;

/* Any thread may call these, with or without the GIL. */
static void end_loan(loan *self) {
    cs_buffer_release(self->buffer);
    cs_free(self);
}

static void delete_plain(plain_tensor *self) {
    end_loan(self->owner);
}

static void delete_versioned(versioned_tensor *self) {
    end_loan(self->owner);
}

/* A consumer renames the capsule, and calls the deleter itself. */
static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, PLAIN) || PyCapsule_IsValid(capsule, VERSIONED))
        end_loan(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

static PyObject *export_dlpack(PyObject *module, PyObject *args) {
    cs_py_state *state = cs_py_state_of(module);
    PyObject *memory, *shape, *capsule = NULL;
    tensor made = {.lanes = 1};
    int versioned, copied;
    cs_error err;
    if (!PyArg_ParseTuple(args, "O(ii)(bb)O!pp", &memory, &made.device_type, &made.device_id, &made.code,
                          &made.bits, &PyTuple_Type, &shape, &versioned, &copied))
        return NULL;
    made.axes = (int32_t)PyTuple_GET_SIZE(shape);
    loan *self = cs_alloc(1, (int64_t)sizeof(loan) + 2 * (int64_t)sizeof(int64_t) * made.axes, &err);
    if (!self) {
        cs_py_raise(state, &err);
        return NULL;
    }
    made.shape = self->numbers;
    made.strides = self->numbers + made.axes;
    int64_t stride = 1;
    for (int32_t axis = made.axes - 1; axis >= 0 && !PyErr_Occurred(); axis--) {
        made.shape[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(shape, axis));
        made.strides[axis] = stride;
        stride = cs_size_mul(stride, cs_max(made.shape[axis], 1));
    }
    self->buffer = PyErr_Occurred() ? NULL : cs_py_hold_memory(state, memory, "the array");
    if (self->buffer) {
        made.data = self->buffer->data;
        if (versioned)
            self->versioned = (versioned_tensor){1, 0, self, delete_versioned, copied ? IS_COPIED : 0, made};
        else
            self->plain = (plain_tensor){made, self, delete_plain};
        capsule = PyCapsule_New(self, versioned ? VERSIONED : PLAIN, destroy_capsule);
    }
    if (!capsule)
        end_loan(self);
    return capsule;
}

static PyMethodDef functions[] = {
    {"read_dlpack", read_dlpack, METH_O, "A capsule's address, element type, shape and strides."},
    {"export_dlpack", export_dlpack, METH_VARARGS, "A capsule for an array in C order that starts a Memory."},
    {0},
};

int cs_py_add_dlpack(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
