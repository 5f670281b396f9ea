/* _core.dense: rechecks what Python prepared, and runs it as a dense job. */
#include "python/dense.h"

#include "base/alloc.h"

static int refuse(const char *what) {
    PyErr_Format(PyExc_ValueError, "the dense job is inconsistent: %s", what);
    return -1;
}

int cs_py_hold_lu(cs_py_state *state, PyObject *resident, cs_buffer **buffer, cs_lu *lu) {
    PyObject *memory;
    cs_dtype dtype;
    long long count, rows, cols, first, items;
    if (!PyTuple_Check(resident))
        return refuse("resident");
    if (!PyArg_ParseTuple(resident, "OO&LLLLL", &memory, cs_py_to_dtype, &dtype, &count, &rows, &cols, &first,
                          &items))
        return -1;
    *buffer = cs_py_hold_memory(state, memory, "the LU factorization");
    if (!*buffer)
        return -1;
    if (rows < 1 || cols < 1 || first < 0 || items < 1 || count < items || first > count - items ||
        cs_lu_bytes(dtype, count, rows, cols) > (*buffer)->bytes)
        return refuse("resident");
    *lu = cs_lu_items(cs_lu_at((*buffer)->data, dtype, count, rows, cols), first, items);
    return 0;
}

/* Whether an optional view has this shape and dtype or, if it is `widenable`, that dtype's narrow kin. */
static bool fits(const cs_view *view, cs_dtype dtype, bool widenable, int64_t count, int64_t rows,
                 int64_t cols) {
    const bool typed = view->dtype == dtype || (widenable && cs_dtype_widened(view->dtype) == dtype);
    return !view->data || (typed && view->count == count && view->rows == rows && view->cols == cols);
}

static int check_job(const cs_dense_job *job) {
    const cs_view *shape = job->a.data ? &job->a : &job->resident.factors, *x = &job->x;
    const int64_t count = shape->count, m = shape->rows, n = shape->cols, steps = cs_min(m, n);
    const cs_dtype dtype = job->dtype;
    if (!shape->data || count < 1 || steps < 1 || (x->data && x->cols < 1))
        return refuse("it is empty");
    if (cs_max(m, n) > INT32_MAX)
        return refuse("it is too large");
    if (!fits(&job->a, dtype, true, count, m, n) ||
        !fits(&job->resident.factors, dtype, !job->a.data, count, m, n))
        return refuse("a");
    if (!fits(&job->given_pivots, CS_INT32, false, count, steps, 1) ||
        !fits(&job->given_norms, CS_FLOAT64, false, count, 1, 1))
        return refuse("the given factors");
    if (!fits(x, dtype, false, count, n, x->cols) ||
        !fits(&job->b, dtype, true, count, n, x->data ? x->cols : -1))
        return refuse("b or x");
    const cs_view *determinants = &job->determinants_out;
    if (!fits(&job->factors_out, dtype, false, count, m, n) ||
        !fits(&job->pivots_out, CS_INT32, false, count, steps, 1) ||
        !fits(&job->norms_out, CS_FLOAT64, false, count, 1, 1) ||
        !fits(determinants, cs_dtype_widened(dtype), false, count, cs_clamp(determinants->rows, 1, 2), 1))
        return refuse("an output");
    if (x->data && (job->factors_out.data || job->pivots_out.data || job->norms_out.data ||
                    determinants->data || (job->a.data && job->resident.factors.data)))
        return refuse("a solve has no other output");
    if (m != n &&
        (x->data || determinants->data || job->condition != CS_SKIP_CONDITION || job->mirror || job->kind))
        return refuse("the matrix is not square");
    return 0;
}

static PyObject *dense(PyObject *module, PyObject *args, PyObject *keywords) {
    static char *names[] = {"place",       "dtype",      "condition", "a",
                            "b",           "x",          "method",    "band",
                            "trans",       "resident",   "pivots",    "norms",
                            "factors_out", "pivots_out", "norms_out", "determinants_out",
                            "loaded",      "kind",       NULL};
    enum { A, B, PIVOTS, NORMS, X, FACTORS_OUT, PIVOTS_OUT, NORMS_OUT, DETERMINANTS_OUT, ARRAYS };
    cs_py_state *state = cs_py_state_of(module);
    cs_dense_job job = {0};
    cs_place place;
    PyObject *given[ARRAYS] = {0}, *resident = Py_None, *band = Py_None, *result = NULL;
    int condition, loaded = 0;
    long long below = INT64_MAX, above = INT64_MAX;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O&O&i|OOOiOO&OOOOOOOpi", names, cs_py_to_place, &place,
                                     cs_py_to_dtype, &job.dtype, &condition, &given[A], &given[B], &given[X],
                                     &job.method, &band, cs_py_to_trans, &job.trans, &resident,
                                     &given[PIVOTS], &given[NORMS], &given[FACTORS_OUT], &given[PIVOTS_OUT],
                                     &given[NORMS_OUT], &given[DETERMINANTS_OUT], &loaded, &job.kind))
        return NULL;
    if (band != Py_None && !PyArg_Parse(band, "(LLO&)", &below, &above, cs_py_to_trans, &job.mirror))
        return NULL;
    job.loaded = loaded && resident != Py_None;
    job.below = below;
    job.above = above;
    job.method = (int)cs_clamp(job.method, CS_VENDOR_METHOD, CS_MOST_SOLVED_ROWS);
    job.condition = (cs_condition_check)cs_clamp(condition, CS_SKIP_CONDITION, CS_ESTIMATE_CONDITION);

    cs_py_arrays arrays = {0};
    cs_buffer *buffer = NULL;
    cs_view *views[ARRAYS] = {&job.a,           &job.b,         &job.given_pivots,
                              &job.given_norms, &job.x,         &job.factors_out,
                              &job.pivots_out,  &job.norms_out, &job.determinants_out};
    for (int i = 0; i < ARRAYS; i++)
        if (cs_py_borrow_anywhere(&arrays, given[i], "an array", i >= X, views[i]) < 0)
            goto done;
    if (resident != Py_None && cs_py_hold_lu(state, resident, &buffer, &job.resident) < 0)
        goto done;
    place.device = buffer ? buffer->device : NULL;
    if (check_job(&job) < 0 || cs_py_run(state, place, cs_dense_run, &job) < 0)
        goto done;
    result = PyBytes_FromStringAndSize((char *)job.findings.list,
                                       job.findings.count * (Py_ssize_t)sizeof(cs_finding));
done:
    cs_free(job.findings.list);
    cs_py_drop_memory(buffer);
    cs_py_return_arrays(&arrays);
    return result;
}

static PyObject *lu_bytes(PyObject *module, PyObject *args) {
    cs_dtype dtype;
    long long count, rows, cols;
    if (!PyArg_ParseTuple(args, "O&LLL", cs_py_to_dtype, &dtype, &count, &rows, &cols))
        return NULL;
    return PyLong_FromLongLong(cs_lu_bytes(dtype, count, rows, cols));
}

static PyMethodDef functions[] = {
    {"dense", CS_PY_METHOD(dense), METH_VARARGS | METH_KEYWORDS, "Run a dense job and return its findings."},
    {"lu_bytes", lu_bytes, METH_VARARGS, "The memory that resident factors take."},
    {0},
};

int cs_py_add_dense(PyObject *module) {
    if (PyModule_AddIntConstant(module, "most_growth", CS_MOST_GROWTH) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
