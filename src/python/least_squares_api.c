/* The jobs of dense least squares: each rechecks what Python prepared, and runs it. */
#include "python/core.h"

#include "dense/qr/least_squares.h"

/* Whether an optional view has this shape, and the dtype of the arithmetic on `m` or, if it is only read,
 * that dtype's narrow kin. */
static bool fits(const cs_view *view, const cs_view *m, bool read, int64_t rows, int64_t cols) {
    const cs_dtype dtype = read ? cs_dtype_widened(view->dtype) : view->dtype;
    return !view->data || (dtype == cs_dtype_widened(m->dtype) && view->count == m->count &&
                           view->rows == rows && view->cols == cols);
}

static PyObject *run(PyObject *module, cs_place place, const cs_view *m, int64_t columns, bool consistent,
                     cs_work work, void *job) {
    const bool sized = m->data && m->count > 0 && m->cols > 0 && m->rows >= m->cols && m->rows <= INT32_MAX &&
                       columns > 0 && columns <= INT32_MAX - 2 * m->cols;
    if (!sized || !consistent || !cs_dtype_is_floating(m->dtype))
        return PyErr_Format(PyExc_ValueError, "the least-squares job is inconsistent");
    return cs_py_run(cs_py_state_of(module), place, work, job) < 0 ? NULL : Py_NewRef(Py_None);
}

/* The first `read` arrays are only read. */
static int borrow_all(cs_py_arrays *arrays, PyObject *const *given, cs_view *const *views, int count,
                      int read) {
    for (int i = 0; i < count; i++)
        if (cs_py_borrow_anywhere(arrays, given[i], "an array", i >= read, views[i]) < 0)
            return -1;
    return 0;
}

static PyObject *fit(PyObject *module, PyObject *args) {
    cs_place place;
    int shortest;
    PyObject *given[6], *result = NULL;
    if (!PyArg_ParseTuple(args, "O&pOOOOOO", cs_py_to_place, &place, &shortest, &given[0], &given[1],
                          &given[2], &given[3], &given[4], &given[5]))
        return NULL;
    cs_fit_job job = {.shortest = shortest};
    cs_view *const views[] = {&job.m, &job.b, &job.x, &job.reduced, &job.gauges, &job.residuals};
    cs_py_arrays arrays = {0};
    if (borrow_all(&arrays, given, views, 6, 2) == 0) {
        const cs_view *m = &job.m, reals = {.dtype = CS_FLOAT64, .count = m->count};
        const int64_t n = m->cols, k = job.b.cols;
        const bool consistent = job.x.data && job.reduced.data && job.gauges.data && job.residuals.data &&
                                fits(&job.b, m, true, shortest ? n : m->rows, k) &&
                                fits(&job.x, m, false, shortest ? m->rows : n, k) &&
                                fits(&job.reduced, m, false, n, n + k) &&
                                fits(&job.residuals, &reals, false, k, 1) &&
                                fits(&job.gauges, &reals, false, sizeof(cs_fit_gauges) / sizeof(double), 1);
        result = run(module, place, m, k, consistent, cs_fit, &job);
    }
    cs_py_return_arrays(&arrays);
    return result;
}

static PyObject *fit_pass(PyObject *module, PyObject *args, PyObject *keywords) {
    static char *names[] = {"place", "doubled", "m", "x", "b", "c", "sum", "defect", NULL};
    cs_place place;
    int doubled;
    PyObject *given[6] = {0}, *result = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O&pO|OOOOO", names, cs_py_to_place, &place, &doubled,
                                     &given[0], &given[1], &given[2], &given[3], &given[4], &given[5]))
        return NULL;
    cs_pass_job job = {.doubled = doubled};
    cs_py_arrays arrays = {0};
    if (borrow_all(&arrays, given, (cs_view *[]){&job.m, &job.x, &job.b, &job.c, &job.sum, &job.defect}, 6,
                   4) == 0) {
        const cs_view *m = &job.m;
        const int64_t k = job.columns = cs_max(job.sum.cols, job.defect.cols);
        const bool consistent = fits(&job.x, m, true, m->cols, k) && fits(&job.b, m, true, m->rows, k) &&
                                fits(&job.c, m, true, m->cols, k) && fits(&job.sum, m, false, m->rows, k) &&
                                fits(&job.defect, m, false, m->cols, k);
        result = run(module, place, m, k, consistent, cs_pass, &job);
    }
    cs_py_return_arrays(&arrays);
    return result;
}

static PyObject *solve_gram(PyObject *module, PyObject *args) {
    cs_place place;
    PyObject *given[2], *result = NULL;
    if (!PyArg_ParseTuple(args, "O&OO", cs_py_to_place, &place, &given[0], &given[1]))
        return NULL;
    cs_gram_job job;
    cs_py_arrays arrays = {0};
    if (borrow_all(&arrays, given, (cs_view *[]){&job.triangle, &job.x}, 2, 1) == 0) {
        const cs_view *r = &job.triangle;
        const bool consistent = r->rows == r->cols && fits(&job.x, r, false, r->rows, job.x.cols);
        result = run(module, place, r, job.x.cols, consistent, cs_solve_gram, &job);
    }
    cs_py_return_arrays(&arrays);
    return result;
}

static PyMethodDef functions[] = {
    {"fit", fit, METH_VARARGS, "Solve dense least-squares problems by QR, and measure them."},
    {"fit_pass", CS_PY_METHOD(fit_pass), METH_VARARGS | METH_KEYWORDS,
     "Multiply by a tall matrix and its adjoint."},
    {"solve_gram", solve_gram, METH_VARARGS, "Solve with a triangle's adjoint, and then with the triangle."},
    {0},
};

int cs_py_add_least_squares(PyObject *module) {
    if (PyModule_AddIntConstant(module, "fit_range", CS_FIT_RANGE) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
