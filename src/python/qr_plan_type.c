/* _core.QRPlan: the plan of a plain or a damped QR. */
#include "python/sparse.h"

#include "sparse/qr/qr.h"

typedef struct {
    const cs_analysis *analysis;
    int damped;
    cs_plan *plan;
} plan_job;

static cs_status make_plan(cs_context *context, void *arg, cs_error *err) {
    plan_job *job = arg;
    return cs_plan_create(job->analysis, job->damped, context->workers, &job->plan, err);
}

static void destroy(void *plan) {
    cs_plan_destroy(plan);
}

static PyObject *plan_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    cs_py_state *state = PyType_GetModuleState(type);
    PyObject *tree;
    plan_job job = {0};
    if (!PyArg_ParseTuple(args, "O!p", state->types[CS_PY_TREE], &tree, &job.damped))
        return NULL;
    job.analysis = cs_py_content(tree);
    cs_py_run(state, cs_py_host_place(), make_plan, &job);
    return cs_py_wrap(state, CS_PY_QR_PLAN, job.plan, destroy, tree);
}

static PyObject *counts(PyObject *self, PyObject *unused) {
    const cs_plan *plan = cs_py_content(self);
    return Py_BuildValue("NdLL", PyBool_FromLong(plan->state == CS_PLAN_DEFICIENT), plan->flops,
                         (long long)plan->ticks, (long long)plan->q_entries);
}

static PyObject *memory(PyObject *self, PyObject *code) {
    cs_dtype dtype;
    return cs_py_to_dtype(code, &dtype) ? PyLong_FromLongLong(cs_qr_memory(cs_py_content(self), dtype, 1))
                                        : NULL;
}

static PyObject *factor(PyObject *self, PyObject *args) {
    cs_py_state *state = cs_py_state_behind(self);
    PyObject *resident, *given, *left;
    cs_place place;
    cs_qr_request job = {.plan = cs_py_content(self)};
    if (!PyArg_ParseTuple(args, "O&OO!dO", cs_py_to_place, &place, &resident, &PyTuple_Type, &given, &job.tol,
                          &left) ||
        cs_py_read_resident(self, resident, &place, &job.tables) < 0)
        return NULL;
    const cs_pattern *matrix = &job.plan->analysis->pattern.by_row;
    const bool damped = job.plan->damped;
    cs_py_arrays arrays = {0};
    if (cs_py_borrow_values(&arrays, given, matrix, damped, &job.given) == 0 &&
        cs_py_borrow(&arrays, left, "left", true, &job.left) == 0 &&
        cs_py_expect(!damped ||
                         cs_py_has_shape(&job.left, CS_FLOAT64, job.given.values.count, matrix->cols, 1),
                     "left") == 0 &&
        cs_py_expect(job.plan->state != CS_PLAN_DEFICIENT, "plan") == 0)
        cs_py_run(state, place, cs_qr_factor, &job);
    cs_py_return_arrays(&arrays);
    return cs_py_wrap_factors(state, (cs_factors *)job.qr, self);
}

static PyMethodDef methods[] = {
    {"counts", counts, METH_NOARGS,
     "Whether the pattern is deficient, the flops, the ticks of the critical path, and the entries of Q."},
    {"memory", memory, METH_O, "The peak bytes, in a dtype."},
    {"factor", factor, METH_VARARGS, "Factors a stack of values."},
    {0},
};

int cs_py_add_qr_plan(PyObject *module) {
    return cs_py_add_owner_type(module, CS_PY_QR_PLAN, "cusolvepy._core.QRPlan", plan_new, methods);
}
