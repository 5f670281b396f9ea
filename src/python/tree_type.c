/* _core.Tree: the analysis of a pattern. */
#include "python/sparse.h"

#include "frontal/columnwise.h"
#include "frontal/picture.h"
#include "frontal/square.h"

typedef struct {
    cs_pattern pattern;
    int method, long_row;
    const int32_t *given;
    cs_analysis *analysis;
} analysis_job;

static cs_status analyse(cs_context *context, void *arg, cs_error *err) {
    analysis_job *job = arg;
    return cs_qr_analysis_create(&job->pattern, (cs_order_method)job->method, job->given, job->long_row,
                                 context->workers, &job->analysis, err);
}

static void destroy(void *analysis) {
    cs_analysis_destroy(analysis);
}

/* `order` brings a given ordering in, and takes the one used out. */
static PyObject *tree_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    cs_py_state *state = PyType_GetModuleState(type);
    PyObject *indptr, *indices, *order_object;
    analysis_job job = {0};
    if (!PyArg_ParseTuple(args, "OOiiO", &indptr, &indices, &job.method, &job.long_row, &order_object))
        return NULL;
    cs_py_arrays arrays = {0};
    cs_view order;
    if (cs_py_borrow_vector(&arrays, order_object, "order", true, CS_INT32, &order) == 0 &&
        cs_py_borrow_pattern(&arrays, indptr, indices, order.rows, &job.pattern) == 0) {
        job.given = (int32_t *)order.data;
        if (cs_py_run(state, cs_py_host_place(), analyse, &job) == 0 && order.rows > 0)
            memcpy(order.data, job.analysis->order, (size_t)cs_view_bytes(&order));
    }
    cs_py_return_arrays(&arrays);
    return cs_py_wrap(state, CS_PY_TREE, job.analysis, destroy, NULL);
}

typedef struct {
    cs_pattern pattern;
    cs_square_choices choices;
    cs_analysis *analysis;
} square_job;

static cs_status analyse_square(cs_context *context, void *arg, cs_error *err) {
    square_job *job = arg;
    return cs_square_analysis_create(&job->pattern, job->choices, context->workers, &job->analysis, err);
}

static PyObject *square_tree(PyObject *module, PyObject *args) {
    cs_py_state *state = cs_py_state_of(module);
    PyObject *indptr, *indices, *matched_object, *order_object, *rows_object;
    int method, symmetric;
    if (!PyArg_ParseTuple(args, "OOipOOO", &indptr, &indices, &method, &symmetric, &matched_object,
                          &order_object, &rows_object))
        return NULL;
    const bool matches = matched_object != Py_None;
    square_job job = {0};
    cs_py_arrays arrays = {0};
    cs_view order, rows, matched = {0};
    if (cs_py_borrow_vector(&arrays, order_object, "order", true, CS_INT32, &order) < 0 ||
        cs_py_borrow_vector(&arrays, rows_object, "row_order", true, CS_INT32, &rows) < 0 ||
        (matches && cs_py_borrow_vector(&arrays, matched_object, "matched", false, CS_INT32, &matched) < 0) ||
        cs_py_borrow_pattern(&arrays, indptr, indices, order.rows, &job.pattern) < 0 ||
        cs_py_expect(job.pattern.rows == order.rows && rows.rows == order.rows, "row_order") < 0 ||
        cs_py_expect(!matches || matched.rows == order.rows, "matched") < 0)
        goto done;
    job.choices = (cs_square_choices){(cs_order_method)method, (int32_t *)order.data, (int32_t *)matched.data,
                                      symmetric};
    if (cs_py_run(state, cs_py_host_place(), analyse_square, &job) == 0 && order.rows > 0) {
        memcpy(order.data, job.analysis->order, (size_t)cs_view_bytes(&order));
        memcpy(rows.data, job.analysis->row_order, (size_t)cs_view_bytes(&rows));
    }
done:
    cs_py_return_arrays(&arrays);
    return cs_py_wrap(state, CS_PY_TREE, job.analysis, destroy, NULL);
}

/* For tests and benchmarks. */
static PyObject *fronts(PyObject *self, PyObject *unused) {
    const cs_analysis *analysis = cs_py_content(self);
    return PyBytes_FromStringAndSize((const char *)analysis->nodes,
                                     analysis->node_count * (Py_ssize_t)sizeof *analysis->nodes);
}

static PyObject *elimination_order(PyObject *self, PyObject *vector) {
    const cs_analysis *analysis = cs_py_content(self);
    cs_py_arrays arrays = {0};
    cs_view out;
    if (cs_py_borrow_vector(&arrays, vector, "out", true, CS_INT32, &out) == 0 &&
        cs_py_expect(out.rows == analysis->pattern.by_row.cols, "out") == 0 && out.rows > 0)
        memcpy(out.data, analysis->elimination_order, (size_t)cs_view_bytes(&out));
    cs_py_return_arrays(&arrays);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *picture(PyObject *self, PyObject *vector) {
    const cs_analysis *analysis = cs_py_content(self);
    cs_py_arrays arrays = {0};
    cs_view out;
    cs_error err;
    if (cs_py_borrow_vector(&arrays, vector, "out", true, CS_INT64, &out) == 0 &&
        cs_py_expect(out.rows <= cs_min(analysis->pattern.by_row.cols, CS_MOST_PICTURE_SIDE), "out") == 0 &&
        out.rows > 0 && cs_draw_r(analysis, (int)out.rows, (uint64_t *)out.data, &err) != CS_OK)
        cs_py_raise(cs_py_state_behind(self), &err);
    cs_py_return_arrays(&arrays);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *counts(PyObject *self, PyObject *unused) {
    const cs_analysis *analysis = cs_py_content(self);
    return Py_BuildValue("Li", (long long)analysis->r_entries, analysis->singletons);
}

static PyMethodDef methods[] = {
    {"elimination_order", elimination_order, METH_O, "Fills in the order that makes this tree again."},
    {"picture", picture, METH_O, "Fills in the lines of cs_draw_r."},
    {"counts", counts, METH_NOARGS, "The entries of R, and the singletons."},
    {"fronts", fronts, METH_NOARGS, "The bytes of the cs_node records."},
    {0},
};

static PyMethodDef functions[] = {
    {"square_tree", square_tree, METH_VARARGS,
     "The Tree for Cholesky, LDL or LU. Fills in the columns and the rows by position."},
    {0},
};

int cs_py_add_tree(PyObject *module) {
    if (PyModule_AddFunctions(module, functions) < 0)
        return -1;
    return cs_py_add_owner_type(module, CS_PY_TREE, "cusolvepy._core.Tree", tree_new, methods);
}
