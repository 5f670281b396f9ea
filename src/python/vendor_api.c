/* _core's entry points to the vendor's own routines. */
#include "python/sparse.h"

#include "sparse/csrlsvqr_method.h"
#include "vendor/csrlsvqr.h"
#include "vendor/dense.h"

enum { MOST_OPERANDS = 6 };

/* What a call keeps alive while it runs without the GIL. */
typedef struct {
    cs_py_state *state;
    cs_shared_handle *handle, *descriptor;
    cs_buffer *buffers[MOST_OPERANDS];
    int count;
} holdings;

static void let_go(holdings *held) {
    while (held->count > 0)
        cs_py_drop_memory(held->buffers[--held->count]);
    cs_py_drop_handle(held->handle);
    cs_py_drop_handle(held->descriptor);
}

/* `given` is NULL, or (Memory or address, bytes, dtype, stream). */
static bool hold_operand(holdings *held, PyObject *given, const char *name, cs_operand *operand) {
    PyObject *source;
    long long bytes;
    unsigned long long stream;
    *operand = (cs_operand){.name = name, .bytes = CS_UNKNOWN, .dtype = CS_UNKNOWN};
    if (!given)
        return true;
    if (!PyArg_ParseTuple(given, "OLiK", &source, &bytes, &operand->dtype, &stream))
        return false;
    operand->bytes = cs_max(bytes, CS_UNKNOWN);
    operand->dtype = (int)cs_clamp(operand->dtype, CS_UNKNOWN, CS_DTYPES - 1);
    operand->stream = stream;
    if (PyLong_Check(source)) {
        operand->address = PyLong_AsVoidPtr(source);
        return !PyErr_Occurred();
    }
    cs_buffer *buffer = cs_py_hold_memory(held->state, source, name);
    if (!buffer)
        return false;
    held->buffers[held->count++] = buffer;
    operand->address = buffer->data;
    /* After a reset its address may be someone else's. */
    if (held->handle && buffer->device->ordinal == held->handle->device->ordinal &&
        buffer->device != held->handle->device) {
        cs_error err;
        cs_describe(&err, CS_DEVICE_FAILED,
                    "another library reset the device between making %s and the handle", name);
        cs_py_raise(held->state, &err);
        return false;
    }
    return true;
}

static PyObject *vendor_dense(PyObject *module, PyObject *args, PyObject *keywords) {
    static char *names[] = {"routine", "handle", "dtype",     "query",  "m",     "n",     "k",
                            "lda",     "ldb",    "lwork",     "trans",  "upper", "right", "a",
                            "b",       "tau",    "workspace", "pivots", "info",  NULL};
    holdings held = {.state = cs_py_state_of(module)};
    cs_dense_call call = {0};
    cs_vendor_dense *own = &call.args;
    PyTypeObject *tuple = &PyTuple_Type;
    PyObject *handle, *a = NULL, *b = NULL, *tau = NULL, *workspace = NULL, *pivots = NULL, *info = NULL;
    int routine, query = 0, upper = 0, right = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "iOO&|$piiiiiiO&ppO!O!O!O!O!O!", names, &routine,
                                     &handle, cs_py_to_dtype, &own->dtype, &query, &own->m, &own->n, &own->k,
                                     &own->lda, &own->ldb, &own->lwork, cs_py_to_trans, &own->trans, &upper,
                                     &right, tuple, &a, tuple, &b, tuple, &tau, tuple, &workspace, tuple,
                                     &pivots, tuple, &info))
        return NULL;
    own->routine = (cs_vendor_routine)cs_clamp(routine, CS_GETRF, CS_ORMQR);
    own->upper = upper;
    own->right = right;
    call.query = query;
    call.handle = held.handle = cs_py_hold_handle(held.state, handle, "handle", CS_SOLVER_DN);
    const bool done =
        call.handle && hold_operand(&held, a, "a", &call.a) &&
        hold_operand(&held, b, own->routine == CS_ORMQR ? "c" : "b", &call.b) &&
        hold_operand(&held, tau, "tau", &call.tau) &&
        hold_operand(&held, workspace, "workspace", &call.workspace) &&
        hold_operand(&held, pivots, "devIpiv", &call.pivots) &&
        hold_operand(&held, info, "devInfo", &call.info) &&
        cs_py_run(held.state, (cs_place){.device = call.handle->device}, cs_call_vendor, &call) == 0;
    let_go(&held);
    return done ? PyLong_FromLong(call.workspace_elements) : NULL;
}

static PyObject *vendor_csrlsvqr(PyObject *module, PyObject *args) {
    holdings held = {.state = cs_py_state_of(module)};
    cs_csrlsvqr_call call = {0};
    cs_vendor_csrlsvqr *sizes = &call.sizes;
    PyTypeObject *tuple = &PyTuple_Type;
    PyObject *handle, *descriptor, *values, *starts, *columns, *b, *x;
    if (!PyArg_ParseTuple(args, "OO&iiOO!O!O!O!diO!", &handle, cs_py_to_dtype, &sizes->dtype, &sizes->m,
                          &sizes->nnz, &descriptor, tuple, &values, tuple, &starts, tuple, &columns, tuple,
                          &b, &sizes->tol, &sizes->reorder, tuple, &x))
        return NULL;
    call.handle = held.handle = cs_py_hold_handle(held.state, handle, "handle", CS_SOLVER_SP);
    if (call.handle)
        call.descriptor = held.descriptor =
            cs_py_hold_handle(held.state, descriptor, "descr", CS_MATRIX_DESCRIPTOR);
    const bool done =
        call.descriptor && hold_operand(&held, values, "val", &call.values) &&
        hold_operand(&held, starts, "rowptr", &call.row_starts) &&
        hold_operand(&held, columns, "colind", &call.columns) && hold_operand(&held, b, "b", &call.b) &&
        hold_operand(&held, x, "x", &call.x) &&
        cs_py_run(held.state, (cs_place){.device = call.handle->device}, cs_csrlsvqr_on_device, &call) == 0;
    let_go(&held);
    return done ? PyLong_FromLong(call.singularity) : NULL;
}

static PyObject *csrlsvqr_prepare(PyObject *module, PyObject *args) {
    cs_csrlsvqr_job job = {0};
    cs_place place;
    PyObject *indptr, *indices, *given;
    int n;
    if (!PyArg_ParseTuple(args, "O&iOOO!di", cs_py_to_place, &place, &n, &indptr, &indices, &PyTuple_Type,
                          &given, &job.tol, &job.reorder))
        return NULL;
    cs_py_arrays arrays = {0};
    if (cs_py_borrow_pattern(&arrays, indptr, indices, n, &job.pattern) == 0 &&
        cs_py_borrow_values(&arrays, given, &job.pattern, false, &job.given) == 0 &&
        cs_py_expect(job.pattern.rows == n && job.given.values.count == 1 && job.given.values.rows > 0 &&
                         job.given.values.rows <= INT32_MAX,
                     "A") == 0)
        cs_py_run(cs_py_state_of(module), place, cs_csrlsvqr_prepare, &job);
    cs_py_return_arrays(&arrays);
    return cs_py_wrap_factors(cs_py_state_of(module), job.factors, NULL);
}

static PyMethodDef functions[] = {
    {"vendor_dense", CS_PY_METHOD(vendor_dense), METH_VARARGS | METH_KEYWORDS, "A routine of cusolverDn."},
    {"vendor_csrlsvqr", vendor_csrlsvqr, METH_VARARGS, "csrlsvqr on device memory."},
    {"csrlsvqr_prepare", csrlsvqr_prepare, METH_VARARGS, "A host matrix as factors that csrlsvqr applies."},
    {0},
};

int cs_py_add_vendor(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
