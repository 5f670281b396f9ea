#include "python/sparse.h"

static void destroy_content(void *content, void (*destroy)(void *)) {
    PyThreadState *thread = PyEval_SaveThread(); /* freeing device memory may wait */
    destroy(content);
    PyEval_RestoreThread(thread);
}

static void owner_dealloc(PyObject *self) {
    const cs_py_owner *owner = (cs_py_owner *)self;
    destroy_content(owner->content, owner->destroy);
    Py_XDECREF(owner->lender);
    cs_py_free_instance(self);
}

int cs_py_add_owner_type(PyObject *module, cs_py_type which, const char *name, newfunc make,
                         PyMethodDef *methods) {
    PyType_Slot slots[] = {
        {Py_tp_dealloc, owner_dealloc}, {Py_tp_methods, methods}, {make ? Py_tp_new : 0, make}, {0}};
    const unsigned flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE;
    PyType_Spec spec = {name, sizeof(cs_py_owner), 0,
                        make ? flags : flags | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return cs_py_add_type(module, which, &spec);
}

PyObject *cs_py_wrap(cs_py_state *state, cs_py_type which, void *content, void (*destroy)(void *),
                     PyObject *lender) {
    PyTypeObject *type = state->types[which];
    cs_py_owner *owner = PyErr_Occurred() ? NULL : (cs_py_owner *)type->tp_alloc(type, 0);
    if (owner) {
        owner->content = content;
        owner->destroy = destroy;
        owner->lender = Py_XNewRef(lender);
    } else if (content) {
        destroy_content(content, destroy);
    }
    return (PyObject *)owner;
}

int cs_py_expect(bool holds, const char *what) {
    if (!holds)
        PyErr_Format(PyExc_ValueError, "%s does not fit the sparse factorization", what);
    return holds ? 0 : -1;
}

bool cs_py_has_shape(const cs_view *view, cs_dtype dtype, int64_t count, int64_t rows, int64_t cols) {
    return view->dtype == dtype && view->count == count && view->rows == rows && view->cols == cols;
}

int cs_py_borrow_pattern(cs_py_arrays *arrays, PyObject *indptr_object, PyObject *indices_object,
                         int64_t cols, cs_pattern *out) {
    cs_view indptr, indices;
    if (cs_py_borrow_vector(arrays, indptr_object, "indptr", false, CS_INT64, &indptr) < 0 ||
        cs_py_borrow_vector(arrays, indices_object, "indices", false, CS_INT32, &indices) < 0)
        return -1;
    *out = (cs_pattern){(int32_t)(indptr.rows - 1), (int32_t)cols, (int64_t *)indptr.data,
                        (int32_t *)indices.data};
    return cs_py_expect(indptr.rows > 0 && cs_pattern_entries(out) == indices.rows, "indptr");
}

int cs_py_borrow_values(cs_py_arrays *arrays, PyObject *given, const cs_pattern *pattern, bool damped,
                        cs_values *out) {
    PyObject *values, *damp, *exponents[2];
    int scales_rows;
    if (!PyArg_ParseTuple(given, "OOOOpd", &values, &damp, &exponents[0], &exponents[1], &scales_rows,
                          &out->critical) ||
        cs_py_borrow_anywhere(arrays, values, "values", false, &out->values) < 0 ||
        cs_py_borrow(arrays, damp, "damp", false, &out->damp) < 0)
        return -1;
    const cs_dtype dtype = out->values.dtype;
    const int64_t items = out->values.count, cols = pattern->cols;
    const int64_t lengths[2] = {pattern->rows + (damped ? cols : 0), cols};
    const bool scaled = exponents[0] != Py_None;
    out->scales_rows = scales_rows || scaled;
    for (int half = 0; scaled && half < 2; half++)
        if (cs_py_borrow_anywhere(arrays, exponents[half], "exponents", false, &out->exponents[half]) < 0 ||
            cs_py_expect(cs_py_has_shape(&out->exponents[half], CS_INT32, items, lengths[half], 1),
                         "exponents") < 0)
            return -1;
    if (cs_py_expect(damped ? cs_py_has_shape(&out->damp, dtype, items, cols, 1) : damp == Py_None, "damp") <
        0)
        return -1;
    return cs_py_expect(items > 0 && cs_dtype_is_floating(dtype) &&
                            cs_py_has_shape(&out->values, dtype, items, cs_pattern_entries(pattern), 1),
                        "values");
}
