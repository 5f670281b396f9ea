/* _core's entry points for the analysis, the plan and the factors of a sparse QR. */
#include "python/sparse.h"

#include "base/alloc.h"
#include "frontal/picture.h"
#include "sparse/qr/qr.h"

typedef struct {
    cs_pattern pattern;
    int method, long_row;
    const int32_t *given;
    cs_analysis *analysis;
} analysis_job;

static cs_status run_analysis(cs_context *context, void *arg, cs_error *err) {
    analysis_job *job = arg;
    return cs_analysis_create(&job->pattern, (cs_order_method)job->method, job->given, job->long_row,
                              context->workers, &job->analysis, err);
}

static PyObject *qr_analyze(PyObject *module, PyObject *args) {
    PyObject *indptr_object, *indices_object, *order_object;
    analysis_job job = {0};
    if (!PyArg_ParseTuple(args, "OOiiO", &indptr_object, &indices_object, &job.method, &job.long_row,
                          &order_object))
        return NULL;
    cs_py_arrays arrays = {0};
    cs_view order;
    if (cs_py_borrow_vector(&arrays, order_object, "order", true, CS_INT32, &order) == 0 &&
        cs_py_borrow_pattern(&arrays, indptr_object, indices_object, order.rows, &job.pattern) == 0) {
        job.given = (int32_t *)order.data;
        if (cs_py_run(cs_py_state_of(module), cs_py_host_place(), run_analysis, &job) == 0 && order.rows > 0)
            memcpy(order.data, job.analysis->order, (size_t)cs_view_bytes(&order));
    }
    cs_py_return_arrays(&arrays);
    PyObject *capsule = cs_py_wrap(CS_PY_ANALYSIS, job.analysis, NULL);
    if (!capsule || !job.analysis)
        return NULL;
    return Py_BuildValue("NLii", capsule, (long long)job.analysis->r_entries, job.analysis->singletons,
                         job.analysis->levels);
}

/* Reads (analysis, out), where `out` is a vector to fill. Returns NULL with an exception set. */
static const cs_analysis *read_query(PyObject *args, cs_py_arrays *arrays, cs_dtype dtype, cs_view *out) {
    PyObject *capsule, *vector;
    if (!PyArg_ParseTuple(args, "OO", &capsule, &vector) ||
        cs_py_borrow_vector(arrays, vector, "out", true, dtype, out) < 0)
        return NULL;
    return PyCapsule_GetPointer(capsule, CS_PY_ANALYSIS);
}

static PyObject *qr_steps(PyObject *module, PyObject *args) {
    cs_py_arrays arrays = {0};
    cs_view out;
    const cs_analysis *analysis = read_query(args, &arrays, CS_INT32, &out);
    if (analysis && cs_py_expect(out.rows == analysis->pattern.by_row.cols, "out") == 0 && out.rows > 0)
        memcpy(out.data, analysis->steps, (size_t)cs_view_bytes(&out));
    cs_py_return_arrays(&arrays);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *qr_picture(PyObject *module, PyObject *args) {
    cs_py_arrays arrays = {0};
    cs_view out;
    cs_error err;
    const cs_analysis *analysis = read_query(args, &arrays, CS_INT64, &out);
    if (analysis &&
        cs_py_expect(out.rows <= cs_min(analysis->pattern.by_row.cols, CS_MOST_PICTURE_SIDE), "out") == 0 &&
        out.rows > 0 && cs_draw_r(analysis, (int)out.rows, (uint64_t *)out.data, &err) != CS_OK)
        cs_py_raise(cs_py_state_of(module), &err);
    cs_py_return_arrays(&arrays);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

typedef struct {
    const cs_analysis *analysis;
    int damped;
    cs_plan *plan;
} plan_job;

static cs_status run_plan(cs_context *context, void *arg, cs_error *err) {
    plan_job *job = arg;
    return cs_plan_create(job->analysis, job->damped, context->workers, &job->plan, err);
}

static PyObject *qr_plan(PyObject *module, PyObject *args) {
    PyObject *analysis;
    plan_job job = {0};
    if (!PyArg_ParseTuple(args, "Op", &analysis, &job.damped))
        return NULL;
    job.analysis = PyCapsule_GetPointer(analysis, CS_PY_ANALYSIS);
    if (job.analysis)
        cs_py_run(cs_py_state_of(module), cs_py_host_place(), run_plan, &job);
    PyObject *capsule = cs_py_wrap(CS_PY_PLAN, job.plan, analysis);
    if (!capsule || !job.plan)
        return NULL;
    return Py_BuildValue("NNdLL", capsule, PyBool_FromLong(job.plan->state == CS_PLAN_DEFICIENT),
                         job.plan->flops, (long long)job.plan->step_count, (long long)job.plan->q_entries);
}

static PyObject *qr_memory(PyObject *module, PyObject *args) {
    PyObject *capsule;
    cs_dtype dtype;
    if (!PyArg_ParseTuple(args, "OO&", &capsule, cs_py_to_dtype, &dtype))
        return NULL;
    const cs_plan *plan = PyCapsule_GetPointer(capsule, CS_PY_PLAN);
    return plan ? PyLong_FromLongLong(cs_qr_memory(plan, dtype, 1)) : NULL;
}

static PyObject *qr_factor(PyObject *module, PyObject *args) {
    PyObject *plan, *resident, *given, *left;
    cs_place place;
    cs_qr_job job = {0};
    if (!PyArg_ParseTuple(args, "O&OOO!dO", cs_py_to_place, &place, &plan, &resident, &PyTuple_Type, &given,
                          &job.tol, &left) ||
        !(job.plan = PyCapsule_GetPointer(plan, CS_PY_PLAN)) ||
        (resident != Py_None && !(job.resident = PyCapsule_GetPointer(resident, CS_PY_RESIDENT))))
        return NULL;
    if (job.resident)
        place.device = job.resident->buffer->device;
    const cs_pattern *matrix = &job.plan->analysis->pattern.by_row;
    const bool damped = job.plan->damped;
    cs_py_arrays arrays = {0};
    if (cs_py_borrow_values(&arrays, given, matrix, damped, &job.given) == 0 &&
        cs_py_borrow(&arrays, left, "left", true, &job.left) == 0 &&
        cs_py_expect(!damped ||
                         cs_py_has_shape(&job.left, CS_FLOAT64, job.given.values.count, matrix->cols, 1),
                     "left") == 0 &&
        cs_py_expect(job.plan->state != CS_PLAN_DEFICIENT &&
                         (!job.resident || job.resident->plan == job.plan),
                     "plan") == 0)
        cs_py_run(cs_py_state_of(module), place, cs_qr_factor, &job);
    cs_py_return_arrays(&arrays);
    const cs_buffer *tables = job.qr ? job.qr->resident.buffer : NULL;
    return cs_py_wrap_factors((cs_factors *)job.qr, tables ? tables->bytes : 0, plan);
}

static PyObject *qr_resident(PyObject *module, PyObject *factors) {
    const cs_qr *qr = PyCapsule_GetPointer(factors, CS_PY_FACTORS);
    if (!qr || cs_py_expect(qr->base.method == &cs_qr_method, "factors") < 0)
        return NULL;
    cs_resident *resident;
    cs_error err;
    if (CS_NEW(resident, 1, &err) != CS_OK) {
        cs_py_raise(cs_py_state_of(module), &err);
        return NULL;
    }
    *resident = qr->resident;
    cs_buffer_retain(resident->buffer);
    return cs_py_wrap(CS_PY_RESIDENT, resident, PyCapsule_GetContext(factors));
}

static PyMethodDef functions[] = {
    {"qr_analyze", qr_analyze, METH_VARARGS,
     "Analyses a canonical pattern. `order` brings a given ordering in and takes the one used out."},
    {"qr_steps", qr_steps, METH_VARARGS, "The order that makes an analysis again."},
    {"qr_picture", qr_picture, METH_VARARGS, "The lines of cs_draw_r."},
    {"qr_plan", qr_plan, METH_VARARGS, "Plans a plain or a damped factorization."},
    {"qr_memory", qr_memory, METH_VARARGS, "The peak bytes of a plan, in a dtype."},
    {"qr_factor", qr_factor, METH_VARARGS, "Factors a stack of values."},
    {"qr_resident", qr_resident, METH_O,
     "The tables that a factorization put on its device, for the next one."},
    {NULL, NULL, 0, NULL},
};

int cs_py_add_qr(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
