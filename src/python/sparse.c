#include "python/sparse.h"

#include "base/alloc.h"
#include "sparse/qr/qr.h"

static void destroy(const char *name, void *pointer) {
    PyThreadState *thread = PyEval_SaveThread(); /* freeing device memory may wait */
    if (!strcmp(name, CS_PY_ANALYSIS)) {
        cs_analysis_destroy(pointer);
    } else if (!strcmp(name, CS_PY_PLAN)) {
        cs_plan_destroy(pointer);
    } else if (!strcmp(name, CS_PY_FACTORS)) {
        cs_factors_destroy(pointer);
    } else {
        cs_buffer_release(((cs_resident *)pointer)->buffer);
        cs_free(pointer);
    }
    PyEval_RestoreThread(thread);
}

static void destroy_capsule(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    destroy(name, PyCapsule_GetPointer(capsule, name));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

PyObject *cs_py_wrap(const char *name, void *pointer, PyObject *lender) {
    PyObject *capsule = PyErr_Occurred() ? NULL : PyCapsule_New(pointer, name, destroy_capsule);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_XNewRef(lender));
    else if (pointer)
        destroy(name, pointer);
    return capsule;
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
        if (cs_py_borrow(arrays, exponents[half], "exponents", false, &out->exponents[half]) < 0 ||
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

PyObject *cs_py_wrap_factors(cs_factors *factors, int64_t shared_bytes, PyObject *lender) {
    PyObject *capsule = cs_py_wrap(CS_PY_FACTORS, factors, lender);
    if (!capsule || !factors)
        return NULL;
    PyObject *smallest = PyByteArray_FromStringAndSize(NULL, factors->items * (Py_ssize_t)sizeof(double));
    for (int64_t item = 0; smallest && item < factors->items; item++)
        memcpy(PyByteArray_AS_STRING(smallest) + item * sizeof(double), &factors->known[item].smallest,
               sizeof(double));
    return Py_BuildValue("NLN", capsule, (long long)factors->buffer->bytes + shared_bytes, smallest);
}
