/* _core.Factors: any sparse factorization. */
#include "python/sparse.h"

#include "python/triangular.h"
#include "sparse/judge.h"
#include "sparse/refine.h"

static void destroy(void *factors) {
    cs_factors_destroy(factors);
}

PyObject *cs_py_wrap_factors(cs_py_state *state, cs_factors *factors, PyObject *lender) {
    return cs_py_wrap(state, CS_PY_FACTORS, factors, destroy, lender);
}

static bool fits(const cs_view *view, const cs_solve_job *job, cs_half half) {
    return cs_py_has_shape(view, job->factors->dtype, job->factors->items,
                           cs_min(view->rows, job->factors->lines[half].count), job->b.cols);
}

static PyObject *solve(PyObject *self, PyObject *args) {
    PyObject *b, *x, *verdicts_object;
    int mode, scaled, rounded, wants_norms, plain;
    if (!PyArg_ParseTuple(args, "iOOOpppp", &mode, &b, &x, &verdicts_object, &scaled, &rounded, &wants_norms,
                          &plain))
        return NULL;
    cs_solve_job job = {cs_py_content(self),        (cs_solve_mode)cs_clamp(mode, CS_LEAST_SQUARES, CS_GRAM),
                        .scaled = scaled,           .rounded = rounded,
                        .wants_norms = wants_norms, .plain = plain};
    cs_py_arrays arrays = {0};
    cs_view verdicts;
    if (cs_py_borrow_anywhere(&arrays, b, "b", false, &job.b) == 0 &&
        cs_py_borrow_anywhere(&arrays, x, "x", true, &job.x) == 0 &&
        cs_py_borrow_vector(&arrays, verdicts_object, "verdicts", true, CS_FLOAT64, &verdicts) == 0 &&
        cs_py_expect(fits(&job.b, &job, job.mode == CS_LEAST_SQUARES ? CS_BY_ROW : CS_BY_COLUMN), "b") == 0 &&
        cs_py_expect(fits(&job.x, &job, job.mode == CS_SHORTEST ? CS_BY_ROW : CS_BY_COLUMN), "x") == 0 &&
        cs_py_expect(cs_view_bytes(&verdicts) == job.b.count * job.b.cols * (int64_t)sizeof(cs_verdict),
                     "verdicts") == 0) {
        job.verdicts = (cs_verdict *)verdicts.data;
        cs_py_run(cs_py_state_behind(self), (cs_place){.device = job.factors->buffer->device}, cs_solve,
                  &job);
    }
    cs_py_return_arrays(&arrays);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(job.cleared);
}

static PyObject *nbytes(PyObject *self, PyObject *unused) {
    const cs_factors *factors = cs_py_content(self);
    return PyLong_FromLongLong(factors->buffer->bytes + (factors->tables ? factors->tables->bytes : 0) +
                               factors->other_bytes);
}

static PyObject *smallest(PyObject *self, PyObject *unused) {
    const cs_factors *factors = cs_py_content(self);
    PyObject *values = PyByteArray_FromStringAndSize(NULL, factors->items * (Py_ssize_t)sizeof(double));
    for (int64_t item = 0; values && item < factors->items; item++)
        memcpy(PyByteArray_AS_STRING(values) + item * sizeof(double), &factors->known[item].smallest,
               sizeof(double));
    return values;
}

static PyMethodDef methods[] = {
    {"solve", solve, METH_VARARGS, "Solves, fills in the judge's verdicts, and says whether all are good."},
    {"nbytes", nbytes, METH_NOARGS, "The memory held on the device."},
    {"smallest", smallest, METH_NOARGS, "Each item's least singular value, as doubles."},
    {"read_diagonal", cs_py_read_diagonal, METH_VARARGS,
     "Fills in the diagonal of U or R, and the exponents."},
    {"read_triangle", cs_py_read_triangle, METH_VARARGS, "Fills in the scaled U or R, as CSR."},
    {"solve_triangle", cs_py_solve_triangle, METH_VARARGS,
     "Solves with the unscaled U or R, or its adjoint."},
    {0},
};

int cs_py_add_factors(PyObject *module) {
    PyObject *limits = Py_BuildValue("di", CS_TOLERATED_ERROR, CS_TOLERATED_BACKWARD_ERROR);
    const int outcome = PyModule_AddObjectRef(module, "tolerated_errors", limits);
    Py_XDECREF(limits);
    return outcome < 0 || cs_py_add_inverse_plan(module) < 0
               ? -1
               : cs_py_add_owner_type(module, CS_PY_FACTORS, "cusolvepy._core.Factors", NULL, methods);
}
