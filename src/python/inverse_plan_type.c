/* _core.InversePlan: some entries of an inverse, and the tables that make them from one plan's factors. */
#include "python/sparse.h"

#include "python/triangular.h"
#include "sparse/inverse.h"

static void destroy(void *selection) {
    cs_selection_destroy(selection);
}

static PyObject *plan_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    cs_py_state *state = PyType_GetModuleState(type);
    PyObject *factors, *objects[3];
    cs_inverse_request request = {0};
    if (!PyArg_ParseTuple(args, "O!OOO", state->types[CS_PY_FACTORS], &factors, &objects[0], &objects[1],
                          &objects[2]) ||
        cs_py_read_triangular(factors, &request.source) < 0)
        return NULL;
    cs_py_arrays arrays = {0};
    cs_view views[3];
    bool fits = true;
    for (int k = 0; fits && k < 3; k++)
        fits = cs_py_borrow_vector(&arrays, objects[k], "the entries", k == 2, CS_INT32, &views[k]) == 0 &&
               cs_py_expect(views[k].rows == views[0].rows, "the entries") == 0;
    if (fits) {
        request.wanted = (cs_wanted){views[0].rows, (const int32_t *)views[0].data,
                                     (const int32_t *)views[1].data, (int32_t *)views[2].data};
        cs_py_run(state, (cs_place){.device = request.source.factors->buffer->device}, cs_selection_create,
                  &request);
    }
    cs_py_return_arrays(&arrays);
    return cs_py_wrap(state, CS_PY_INVERSE_PLAN, request.selection, destroy,
                      ((cs_py_owner *)factors)->lender);
}

static PyObject *invert(PyObject *self, PyObject *args) {
    cs_py_state *state = cs_py_state_behind(self);
    PyObject *owner, *out;
    cs_inverse_request request = {.selection = cs_py_content(self), .seed = 1};
    if (!PyArg_ParseTuple(args, "O!O|d", state->types[CS_PY_FACTORS], &owner, &out, &request.seed))
        return NULL;
    const cs_factors *factors = cs_py_content(owner);
    const cs_selection *selection = request.selection;
    cs_py_arrays arrays = {0};
    if (cs_py_read_triangular(owner, &request.source) == 0 &&
        cs_py_expect(factors->plan == selection->origin &&
                         factors->buffer->device == selection->buffer->device,
                     "the plan") == 0 &&
        cs_py_borrow_anywhere(&arrays, out, "out", true, &request.out) == 0 &&
        cs_py_expect(cs_py_has_shape(&request.out, factors->dtype, factors->items, selection->wanted, 1),
                     "out") == 0)
        cs_py_run(state, (cs_place){.device = factors->buffer->device}, cs_invert, &request);
    cs_py_return_arrays(&arrays);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *nbytes(PyObject *self, PyObject *unused) {
    return PyLong_FromLongLong(((const cs_selection *)cs_py_content(self))->buffer->bytes);
}

static PyMethodDef methods[] = {
    {"invert", invert, METH_VARARGS, "Fills in the entries, from any factors of the plan on this device."},
    {"nbytes", nbytes, METH_NOARGS, "The memory held on the device."},
    {0},
};

int cs_py_add_inverse_plan(PyObject *module) {
    return cs_py_add_owner_type(module, CS_PY_INVERSE_PLAN, "cusolvepy._core.InversePlan", plan_new, methods);
}
