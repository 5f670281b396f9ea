#include "python/triangular.h"

#include "python/sparse.h"

int cs_py_read_triangular(PyObject *factors, cs_triangular *out) {
    PyTypeObject *const *types = cs_py_state_behind(factors)->types;
    PyObject *plan = ((cs_py_owner *)factors)->lender;
    const bool is_qr = plan && Py_IS_TYPE(plan, types[CS_PY_QR_PLAN]);
    if (cs_py_expect(is_qr || (plan && Py_IS_TYPE(plan, types[CS_PY_SQUARE_PLAN])), "the method") < 0)
        return -1;
    *out = (is_qr ? cs_triangular_of_qr : cs_triangular_of_square)(cs_py_content(factors));
    return 0;
}

static bool is_cholesky(PyObject *self, cs_triangular_request *request) {
    return cs_py_read_triangular(self, &request->source) == 0 &&
           cs_py_expect(request->source.triangles.kind == CS_CHOLESKY, "the method") == 0;
}

static bool borrow_packed(cs_py_arrays *arrays, PyObject *object, cs_dtype dtype, int64_t count, int64_t rows,
                          cs_view *view) {
    return cs_py_borrow(arrays, object, "an output", true, view) == 0 &&
           cs_py_expect(cs_py_has_shape(view, dtype, count, rows, 1) &&
                            PyBuffer_IsContiguous(&arrays->held[arrays->count - 1], 'C'),
                        "an output") == 0;
}

static PyObject *finish(PyObject *self, cs_py_arrays *arrays, cs_work work, cs_triangular_request *request) {
    if (!PyErr_Occurred())
        cs_py_run(cs_py_state_behind(self), (cs_place){.device = request->source.factors->buffer->device},
                  work, request);
    cs_py_return_arrays(arrays);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

PyObject *cs_py_read_diagonal(PyObject *self, PyObject *args) {
    PyObject *values, *exponents;
    cs_triangular_request request = {0};
    if (!PyArg_ParseTuple(args, "OO", &values, &exponents) || !is_cholesky(self, &request))
        return NULL;
    const cs_factors *factors = request.source.factors;
    const int64_t n = factors->lines[CS_BY_COLUMN].count;
    cs_py_arrays arrays = {0};
    if (borrow_packed(&arrays, values, factors->dtype, factors->items, n, &request.views[0]))
        borrow_packed(&arrays, exponents, CS_INT32, factors->items, n, &request.views[1]);
    return finish(self, &arrays, cs_triangular_diagonal, &request);
}

PyObject *cs_py_read_triangle(PyObject *self, PyObject *args) {
    PyObject *starts, *columns, *values;
    cs_triangular_request request = {0};
    if (!PyArg_ParseTuple(args, "OOO", &starts, &columns, &values) || !is_cholesky(self, &request))
        return NULL;
    const cs_factors *factors = request.source.factors;
    const int64_t stored = request.source.analysis->r_entries;
    cs_py_arrays arrays = {0};
    if (borrow_packed(&arrays, starts, CS_INT64, 1, factors->lines[CS_BY_COLUMN].count + 1,
                      &request.views[0]) &&
        borrow_packed(&arrays, columns, CS_INT32, 1, stored, &request.views[1]))
        borrow_packed(&arrays, values, factors->dtype, factors->items, stored, &request.views[2]);
    return finish(self, &arrays, cs_triangular_rows, &request);
}

PyObject *cs_py_solve_triangle(PyObject *self, PyObject *args) {
    PyObject *objects[2];
    int adjoint;
    cs_triangular_request request = {0};
    if (!PyArg_ParseTuple(args, "OOp", &objects[0], &objects[1], &adjoint) || !is_cholesky(self, &request))
        return NULL;
    const cs_factors *factors = request.source.factors;
    cs_py_arrays arrays = {0};
    request.adjoint = adjoint;
    for (int k = 0;
         k < 2 && cs_py_borrow_anywhere(&arrays, objects[k], k ? "x" : "b", k, &request.views[k]) == 0; k++)
        if (cs_py_expect(cs_py_has_shape(&request.views[k], factors->dtype, factors->items,
                                         factors->lines[CS_BY_COLUMN].count, request.views[0].cols),
                         k ? "x" : "b") < 0)
            break;
    return finish(self, &arrays, cs_triangular_solve, &request);
}
