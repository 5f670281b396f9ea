/* _core.SquarePlan: the plan of a Cholesky, LDL or LU factorization. */
#include "python/sparse.h"

#include "sparse/square/square.h"

typedef struct {
    const cs_analysis *analysis;
    int kind;
    cs_square_plan *plan;
} plan_request;

static cs_status make_plan(cs_context *context, void *arg, cs_error *err) {
    plan_request *request = arg;
    return cs_square_plan_create(request->analysis, (cs_square_kind)request->kind, context->workers,
                                 &request->plan, err);
}

static void destroy(void *plan) {
    cs_square_plan_destroy(plan);
}

static PyObject *plan_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    cs_py_state *state = PyType_GetModuleState(type);
    PyObject *tree;
    plan_request request = {0};
    if (!PyArg_ParseTuple(args, "O!i", state->types[CS_PY_TREE], &tree, &request.kind))
        return NULL;
    request.analysis = cs_py_content(tree);
    if (cs_py_expect(request.analysis->row_order && request.kind >= CS_CHOLESKY && request.kind <= CS_LU,
                     "tree") == 0)
        cs_py_run(state, cs_py_host_place(), make_plan, &request);
    return cs_py_wrap(state, CS_PY_SQUARE_PLAN, request.plan, destroy, tree);
}

static PyObject *counts(PyObject *self, PyObject *unused) {
    const cs_square_plan *plan = cs_py_content(self);
    const int64_t one = plan->analysis->r_entries, n = plan->analysis->pattern.by_row.cols;
    return Py_BuildValue("Ldi", (long long)(plan->kind == CS_LU ? 2 * one - n : one), plan->flops,
                         plan->ticks);
}

static PyObject *memory(PyObject *self, PyObject *code) {
    cs_dtype dtype;
    return cs_py_to_dtype(code, &dtype) ? PyLong_FromLongLong(cs_square_memory(cs_py_content(self), dtype, 1))
                                        : NULL;
}

static PyObject *factor(PyObject *self, PyObject *args) {
    cs_py_state *state = cs_py_state_behind(self);
    PyObject *resident, *given, *outcomes_object;
    cs_place place;
    int transposes;
    cs_square_request request = {.plan = cs_py_content(self)};
    if (!PyArg_ParseTuple(args, "O&OO!pdO", cs_py_to_place, &place, &resident, &PyTuple_Type, &given,
                          &transposes, &request.lift, &outcomes_object) ||
        cs_py_read_resident(self, resident, &place, &request.tables) < 0)
        return NULL;
    cs_py_arrays arrays = {0};
    cs_view outcomes;
    if (cs_py_borrow_values(&arrays, given, &request.plan->analysis->pattern.by_row, false, &request.given) ==
            0 &&
        cs_py_borrow_vector(&arrays, outcomes_object, "reports", true, CS_FLOAT64, &outcomes) == 0 &&
        cs_py_expect(cs_view_bytes(&outcomes) ==
                         request.given.values.count * (int64_t)sizeof *request.outcomes,
                     "reports") == 0) {
        request.transposes = transposes;
        request.outcomes = (cs_square_outcome *)outcomes.data;
        cs_py_run(state, place, cs_square_factor, &request);
    }
    cs_py_return_arrays(&arrays);
    return cs_py_wrap_factors(state, (cs_factors *)request.square, self);
}

static PyObject *read_pivots(PyObject *self, PyObject *args) {
    cs_py_state *state = cs_py_state_behind(self);
    PyObject *factors, *outputs[4];
    if (!PyArg_ParseTuple(args, "O!OOOO", state->types[CS_PY_FACTORS], &factors, &outputs[0], &outputs[1],
                          &outputs[2], &outputs[3]))
        return NULL;
    cs_pivots_request request = {.square = cs_py_content(factors)};
    const cs_factors *base = cs_py_content(factors);
    cs_view *views[] = {&request.pivots, &request.exchange, &request.exponents[0], &request.exponents[1]};
    cs_py_arrays arrays = {0};
    bool fits = cs_py_expect(base->plan == cs_py_content(self), "factors") == 0;
    for (int k = 0; fits && k < 4; k++)
        fits = cs_py_borrow(&arrays, outputs[k], "an output", true, views[k]) == 0 &&
               cs_py_expect(cs_py_has_shape(views[k], k ? CS_INT32 : base->dtype, base->items,
                                            base->lines[CS_BY_ROW].count, 1) &&
                                PyBuffer_IsContiguous(&arrays.held[k], 'C'),
                            "an output") == 0;
    if (fits)
        cs_py_run(state, (cs_place){.device = base->buffer->device}, cs_square_read_pivots, &request);
    cs_py_return_arrays(&arrays);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"counts", counts, METH_NOARGS, "The entries stored, the flops, and the ticks of the critical path."},
    {"memory", memory, METH_O, "The peak bytes, in a dtype."},
    {"factor", factor, METH_VARARGS, "Factors a stack of values."},
    {"read_pivots", read_pivots, METH_VARARGS, "Fills in the arrays of cs_pivots_request."},
    {0},
};

int cs_py_add_square_plan(PyObject *module) {
    return cs_py_add_owner_type(module, CS_PY_SQUARE_PLAN, "cusolvepy._core.SquarePlan", plan_new, methods);
}
