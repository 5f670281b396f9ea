/* _core.QRPlan: the plan of a plain or a damped QR, which may have dense rows. */
#include "python/sparse.h"

#include "sparse/qr/border.h"

typedef struct {
    const cs_analysis *analysis;
    int damped;
    cs_pattern whole; /* with the dense rows, if there are any */
    cs_plan *plan;
} plan_job;

static cs_status make_plan(cs_context *context, void *arg, cs_error *err) {
    plan_job *job = arg;
    CS_CHECK(
        cs_plan_create(job->analysis, job->damped || job->whole.start, context->workers, &job->plan, err));
    return job->whole.start ? cs_plan_add_border(job->plan, &job->whole, job->damped, context->workers, err)
                            : CS_OK;
}

static void destroy(void *plan) {
    cs_plan_destroy(plan);
}

static PyObject *plan_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    cs_py_state *state = PyType_GetModuleState(type);
    PyObject *tree, *indptr = NULL, *indices = NULL;
    plan_job job = {0};
    if (!PyArg_ParseTuple(args, "O!p|(OO)", state->types[CS_PY_TREE], &tree, &job.damped, &indptr, &indices))
        return NULL;
    job.analysis = cs_py_content(tree);
    const cs_pattern *rest = &job.analysis->pattern.by_row;
    cs_py_arrays arrays = {0};
    if (!indptr || (cs_py_borrow_pattern(&arrays, indptr, indices, rest->cols, &job.whole) == 0 &&
                    cs_py_expect(job.whole.rows == rest->rows, "indptr") == 0))
        cs_py_run(state, cs_py_host_place(), make_plan, &job);
    cs_py_return_arrays(&arrays);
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

static int borrow_positions(cs_py_arrays *arrays, PyObject *object, const cs_plan *plan, cs_view *out) {
    if (cs_py_borrow_vector(arrays, object, "positions", false, CS_INT32, out) < 0)
        return -1;
    bool within = true;
    for (int64_t k = 0; k < out->rows; k++)
        within &= ((uint32_t *)out->data)[k] < (uint32_t)plan->pattern->by_row.cols;
    return cs_py_expect(within, "positions");
}

static int borrow_shaped(cs_py_arrays *arrays, PyObject *object, bool writable, cs_dtype dtype, int64_t count,
                         int64_t rows, int64_t cols, cs_view *out) {
    return cs_py_borrow(arrays, object, "an array", writable, out) < 0
               ? -1
               : cs_py_expect(cs_py_has_shape(out, dtype, count, rows, cols), "an array");
}

static int borrow_lifts(cs_py_arrays *arrays, PyObject *lifted, PyObject *weights, cs_qr_request *job) {
    const cs_view *values = &job->given.values;
    return borrow_positions(arrays, lifted, job->plan, &job->lifted) < 0
               ? -1
               : borrow_shaped(arrays, weights, false, values->dtype, values->count, job->lifted.rows, 1,
                               &job->weights);
}

static PyObject *factor(PyObject *self, PyObject *args) {
    cs_py_state *state = cs_py_state_behind(self);
    PyObject *resident, *given, *left, *lifted = NULL, *weights = NULL;
    cs_place place;
    cs_qr_request job = {.plan = cs_py_content(self)};
    if (!PyArg_ParseTuple(args, "O&OO!dO|OO", cs_py_to_place, &place, &resident, &PyTuple_Type, &given,
                          &job.tol, &left, &lifted, &weights) ||
        cs_py_read_resident(self, resident, &place, &job.tables) < 0)
        return NULL;
    const cs_border_plan *border = job.plan->border;
    const bool damped = job.plan->damped;
    cs_pattern matrix = border ? border->pattern.by_row : job.plan->analysis->pattern.by_row;
    matrix.rows = job.plan->analysis->pattern.by_row.rows;
    cs_py_arrays arrays = {0};
    if (cs_py_borrow_values(&arrays, given, &matrix, border ? border->damped : damped, &job.given) == 0 &&
        (!border || borrow_lifts(&arrays, lifted, weights, &job) == 0) &&
        cs_py_borrow(&arrays, left, "left", true, &job.left) == 0 &&
        cs_py_expect(!damped ||
                         cs_py_has_shape(&job.left, CS_FLOAT64, job.given.values.count, matrix.cols, 1),
                     "left") == 0 &&
        cs_py_expect(job.plan->state != CS_PLAN_DEFICIENT, "plan") == 0)
        cs_py_run(state, place, cs_qr_factor, &job);
    cs_py_return_arrays(&arrays);
    return cs_py_wrap_factors(state, (cs_factors *)job.qr, self);
}

/* The steps of border.h, on factors of this plan that are or are not yet `finished`. */
static int open_step(PyObject *plan, PyObject *factors, bool finished, cs_border_request *job) {
    if (cs_py_expect(Py_IS_TYPE(factors, cs_py_state_behind(plan)->types[CS_PY_FACTORS]) &&
                         ((cs_py_owner *)factors)->lender == plan,
                     "factors") < 0)
        return -1;
    job->qr = cs_py_content(factors);
    return cs_py_expect(job->qr->base.method == &cs_bordered_method &&
                            (job->qr->border.buffer != NULL) == finished,
                        "the step");
}

static int borrow_small(cs_py_arrays *arrays, PyObject *object, bool writable, const cs_qr *qr, int64_t rows,
                        int64_t cols, cs_view *out) {
    return borrow_shaped(arrays, object, writable, qr->base.dtype, qr->base.items, rows, cols, out);
}

/* Runs it unless an exception is set. */
static PyObject *run_step(PyObject *plan, cs_work step, cs_border_request *job, cs_py_arrays *arrays) {
    if (!PyErr_Occurred())
        cs_py_run(cs_py_state_behind(plan), (cs_place){.device = job->qr->base.buffer->device}, step, job);
    cs_py_return_arrays(arrays);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *turn(PyObject *self, PyObject *args) {
    PyObject *factors, *small, *gram;
    cs_border_request job = {0};
    if (!PyArg_ParseTuple(args, "OOO", &factors, &small, &gram) || open_step(self, factors, false, &job) < 0)
        return NULL;
    const int64_t width = cs_border_width(job.qr);
    cs_py_arrays arrays = {0};
    if (borrow_small(&arrays, gram, true, job.qr, width, width, &job.out) == 0 && small != Py_None)
        borrow_small(&arrays, small, false, job.qr, width, width, &job.small);
    return run_step(self, cs_border_turn, &job, &arrays);
}

static PyObject *read_rows(PyObject *self, PyObject *args) {
    PyObject *factors, *positions, *rows;
    cs_border_request job = {0};
    if (!PyArg_ParseTuple(args, "OOO", &factors, &positions, &rows) ||
        open_step(self, factors, false, &job) < 0)
        return NULL;
    cs_py_arrays arrays = {0};
    if (borrow_positions(&arrays, positions, cs_py_content(self), &job.positions) == 0)
        borrow_small(&arrays, rows, true, job.qr, job.positions.rows, cs_border_width(job.qr), &job.out);
    return run_step(self, cs_border_read_rows, &job, &arrays);
}

static PyObject *finish(PyObject *self, PyObject *args) {
    PyObject *factors, *revived, *mixer, *live, *contractions;
    cs_border_request job = {0};
    if (!PyArg_ParseTuple(args, "OOOOdO", &factors, &revived, &mixer, &live, &job.critical, &contractions) ||
        open_step(self, factors, false, &job) < 0)
        return NULL;
    const cs_factors *base = &job.qr->base;
    cs_py_arrays arrays = {0};
    if (borrow_positions(&arrays, revived, base->plan, &job.positions) == 0 &&
        borrow_shaped(&arrays, contractions, true, CS_FLOAT64, base->items, 1, 1, &job.out) == 0 &&
        (job.positions.rows == 0 || borrow_shaped(&arrays, live, false, CS_FLOAT64, base->items,
                                                  base->live.stride, 1, &job.live) == 0)) {
        const int64_t side = cs_border_side(job.qr) + job.positions.rows;
        borrow_small(&arrays, mixer, false, job.qr, side, side, &job.small);
    }
    return run_step(self, cs_border_finish, &job, &arrays);
}

static PyObject *spread(PyObject *self, PyObject *args) {
    PyObject *factors, *small, *out;
    cs_border_request job = {0};
    if (!PyArg_ParseTuple(args, "OOO", &factors, &small, &out) || open_step(self, factors, true, &job) < 0)
        return NULL;
    const int64_t rank = cs_border_width(job.qr) + job.qr->border.revivals;
    cs_py_arrays arrays = {0};
    if (borrow_small(&arrays, small, false, job.qr, rank, rank, &job.small) == 0)
        borrow_small(&arrays, out, true, job.qr, job.qr->border.panel.stride, rank, &job.out);
    return run_step(self, cs_border_spread, &job, &arrays);
}

static PyMethodDef methods[] = {
    {"counts", counts, METH_NOARGS,
     "Whether the pattern is deficient, the flops, the ticks of the critical path, and the entries of Q."},
    {"memory", memory, METH_O, "The peak bytes, in a dtype."},
    {"factor", factor, METH_VARARGS, "Factors a stack of values."},
    {"turn", turn, METH_VARARGS, "As cs_border_turn."},
    {"read_rows", read_rows, METH_VARARGS, "As cs_border_read_rows."},
    {"finish", finish, METH_VARARGS, "As cs_border_finish."},
    {"spread", spread, METH_VARARGS, "As cs_border_spread."},
    {0},
};

int cs_py_add_qr_plan(PyObject *module) {
    return cs_py_add_owner_type(module, CS_PY_QR_PLAN, "cusolvepy._core.QRPlan", plan_new, methods);
}
