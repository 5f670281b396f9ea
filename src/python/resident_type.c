/* _core.Resident: the tables that a QR put on its device, kept for the next one with that plan. */
#include "python/sparse.h"

#include "base/alloc.h"
#include "sparse/qr/qr.h"

static void destroy(void *resident) {
    cs_buffer_release(((cs_resident *)resident)->buffer);
    cs_free(resident);
}

static PyObject *resident_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    cs_py_state *state = PyType_GetModuleState(type);
    PyObject *factors;
    if (!PyArg_ParseTuple(args, "O!", state->types[CS_PY_FACTORS], &factors))
        return NULL;
    const cs_qr *qr = cs_py_content(factors);
    if (cs_py_expect(qr->base.method == &cs_qr_method, "factors") < 0)
        return NULL;
    cs_resident *resident;
    cs_error err;
    if (CS_NEW(resident, 1, &err) != CS_OK) {
        cs_py_raise(state, &err);
        return NULL;
    }
    *resident = qr->resident;
    cs_buffer_retain(resident->buffer);
    return cs_py_wrap(state, CS_PY_RESIDENT, resident, destroy, ((cs_py_owner *)factors)->lender);
}

int cs_py_add_resident(PyObject *module) {
    static PyMethodDef methods[] = {{0}};
    return cs_py_add_owner_type(module, CS_PY_RESIDENT, "cusolvepy._core.Resident", resident_new, methods);
}
