/* _core.Resident: the tables that a factorization put on its device, kept for the next one with that plan. */
#include "python/sparse.h"

static void destroy(void *tables) {
    cs_buffer_release(tables);
}

static PyObject *resident_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    cs_py_state *state = PyType_GetModuleState(type);
    PyObject *owner;
    if (!PyArg_ParseTuple(args, "O!", state->types[CS_PY_FACTORS], &owner))
        return NULL;
    const cs_factors *factors = cs_py_content(owner);
    if (cs_py_expect(factors->tables != NULL, "factors") < 0)
        return NULL;
    cs_buffer_retain(factors->tables);
    return cs_py_wrap(state, CS_PY_RESIDENT, factors->tables, destroy, ((cs_py_owner *)owner)->lender);
}

int cs_py_read_resident(PyObject *plan, PyObject *resident, cs_place *place, cs_buffer **tables) {
    if (!Py_IS_TYPE(resident, cs_py_state_behind(plan)->types[CS_PY_RESIDENT]))
        return 0;
    *tables = cs_py_content(resident);
    place->device = (*tables)->device;
    return cs_py_expect(((cs_py_owner *)resident)->lender == plan, "plan");
}

int cs_py_add_resident(PyObject *module) {
    static PyMethodDef methods[] = {{0}};
    return cs_py_add_owner_type(module, CS_PY_RESIDENT, "cusolvepy._core.Resident", resident_new, methods);
}
