/* _core's entry points for sparse QR.
 *
 * An analysis, a plan, a plan's tables on a device and a factorization never change, so each is a capsule. A
 * capsule keeps alive the one it borrows from, and a call keeps alive those it was given. */
#include "python/core.h"

#include "base/alloc.h"
#include "sparse/peeling.h"
#include "sparse/picture.h"
#include "sparse/qr.h"

#define ANALYSIS "cusolvepy.sparse.analysis"
#define PLAN "cusolvepy.sparse.plan"
#define RESIDENT "cusolvepy.sparse.resident"
#define FACTORS "cusolvepy.sparse.factors"

static void destroy(const char *name, void *pointer) {
    PyThreadState *thread = PyEval_SaveThread(); /* freeing device memory may wait */
    if (!strcmp(name, ANALYSIS)) {
        cs_analysis_destroy(pointer);
    } else if (!strcmp(name, PLAN)) {
        cs_plan_destroy(pointer);
    } else if (!strcmp(name, FACTORS)) {
        cs_qr_destroy(pointer);
    } else {
        cs_buffer_release(((cs_resident *)pointer)->buffer);
        cs_free(pointer);
    }
    PyEval_RestoreThread(thread);
}

static void destroy_capsule(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    destroy(name, PyCapsule_GetPointer(capsule, name));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

/* Takes over `pointer`. With an exception set, it only frees that and returns NULL. */
static PyObject *wrap(const char *name, void *pointer, PyObject *lender) {
    PyObject *capsule = PyErr_Occurred() ? NULL : PyCapsule_New(pointer, name, destroy_capsule);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_XNewRef(lender));
    else if (pointer)
        destroy(name, pointer);
    return capsule;
}

static int expect(bool holds, const char *what) {
    if (!holds)
        PyErr_Format(PyExc_ValueError, "%s does not fit the sparse factorization", what);
    return holds ? 0 : -1;
}

static bool has_shape(const cs_view *view, cs_dtype dtype, int64_t count, int64_t rows, int64_t cols) {
    return view->dtype == dtype && view->count == count && view->rows == rows && view->cols == cols;
}

/* Of a pattern that canonical_pattern has made. */
static int borrow_pattern(cs_py_arrays *arrays, PyObject *indptr_object, PyObject *indices_object,
                          int64_t cols, cs_pattern *out) {
    cs_view indptr, indices;
    if (cs_py_borrow_vector(arrays, indptr_object, "indptr", false, CS_INT64, &indptr) < 0 ||
        cs_py_borrow_vector(arrays, indices_object, "indices", false, CS_INT32, &indices) < 0)
        return -1;
    *out = (cs_pattern){(int32_t)(indptr.rows - 1), (int32_t)cols, (int64_t *)indptr.data,
                        (int32_t *)indices.data};
    return expect(indptr.rows > 0 && cs_pattern_entries(out) == indices.rows, "indptr");
}

typedef struct {
    cs_pattern pattern;
    cs_peeling_values values;
    cs_peeling found;
} peeling_job;

static cs_status run_peeling(cs_context *context, void *arg, cs_error *err) {
    peeling_job *job = arg;
    return cs_peeling_create(&job->pattern, &job->values, &job->found, err);
}

static PyObject *qr_peel(PyObject *module, PyObject *args) {
    PyObject *indptr, *indices, *values_object, *pivots_object, *degree_object, *answer = NULL;
    peeling_job job = {0};
    cs_py_arrays arrays = {0};
    cs_view values, pivots, degree;
    if (!PyArg_ParseTuple(args, "OOOdOO", &indptr, &indices, &values_object, &job.values.most_growth,
                          &pivots_object, &degree_object) ||
        cs_py_borrow(&arrays, values_object, "values", false, &values) < 0 ||
        cs_py_borrow_vector(&arrays, values_object, "values", false, values.dtype, &values) < 0 ||
        cs_py_borrow_vector(&arrays, pivots_object, "pivots", true, CS_INT32, &pivots) < 0 ||
        cs_py_borrow_vector(&arrays, degree_object, "degree", true, CS_INT32, &degree) < 0 ||
        borrow_pattern(&arrays, indptr, indices, degree.rows, &job.pattern) < 0 ||
        expect(cs_dtype_is_floating(values.dtype) && values.rows == cs_pattern_entries(&job.pattern),
               "values") < 0 ||
        expect(pivots.rows == job.pattern.rows, "pivots") < 0)
        goto done;
    job.values.dtype = values.dtype;
    job.values.data = values.data;
    if (cs_py_run(cs_py_state_of(module), cs_py_host_place(), run_peeling, &job) < 0)
        goto done;
    for (int32_t row = 0; row < job.pattern.rows; row++)
        ((int32_t *)pivots.data)[row] =
            job.found.singleton[row] < 0 ? -1 : job.found.column[job.found.singleton[row]];
    if (degree.rows > 0)
        memcpy(degree.data, job.found.degree, (size_t)cs_view_bytes(&degree));
    answer = PyFloat_FromDouble(job.found.growth);
done:
    cs_peeling_free(&job.found);
    cs_py_return_arrays(&arrays);
    return answer;
}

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
        borrow_pattern(&arrays, indptr_object, indices_object, order.rows, &job.pattern) == 0) {
        job.given = (int32_t *)order.data;
        if (cs_py_run(cs_py_state_of(module), cs_py_host_place(), run_analysis, &job) == 0 && order.rows > 0)
            memcpy(order.data, job.analysis->order, (size_t)cs_view_bytes(&order));
    }
    cs_py_return_arrays(&arrays);
    PyObject *capsule = wrap(ANALYSIS, job.analysis, NULL);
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
    return PyCapsule_GetPointer(capsule, ANALYSIS);
}

static PyObject *qr_steps(PyObject *module, PyObject *args) {
    cs_py_arrays arrays = {0};
    cs_view out;
    const cs_analysis *analysis = read_query(args, &arrays, CS_INT32, &out);
    if (analysis && expect(out.rows == analysis->pattern.by_row.cols, "out") == 0 && out.rows > 0)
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
        expect(out.rows <= cs_min(analysis->pattern.by_row.cols, CS_MOST_PICTURE_SIDE), "out") == 0 &&
        out.rows > 0 && cs_draw_r(analysis, (int)out.rows, (uint64_t *)out.data, &err) != CS_OK)
        cs_py_raise(cs_py_state_of(module), &err);
    cs_py_return_arrays(&arrays);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *qr_subtrees(PyObject *module, PyObject *args) {
    cs_py_arrays arrays = {0};
    cs_view out;
    const cs_analysis *analysis = read_query(args, &arrays, CS_INT32, &out);
    if (analysis && expect(out.rows == analysis->pattern.by_row.cols, "out") == 0)
        for (const cs_node *node = analysis->nodes; node < analysis->nodes + analysis->node_count; node++)
            for (int32_t k = 0; k < node->pivots; k++)
                ((int32_t *)out.data)[node->first_pivot + k] = node->first_descendant;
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
    job.analysis = PyCapsule_GetPointer(analysis, ANALYSIS);
    if (job.analysis)
        cs_py_run(cs_py_state_of(module), cs_py_host_place(), run_plan, &job);
    PyObject *capsule = wrap(PLAN, job.plan, analysis);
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
    const cs_plan *plan = PyCapsule_GetPointer(capsule, PLAN);
    return plan ? PyLong_FromLongLong(cs_qr_memory(plan, dtype, 1)) : NULL;
}

static cs_status find_ordinal(cs_context *context, void *ordinal, cs_error *err) {
    *(int *)ordinal = context->device->ordinal;
    return CS_OK;
}

static PyObject *qr_ordinal(PyObject *module, PyObject *pair) {
    cs_place place;
    int ordinal = 0;
    if (!cs_py_to_place(pair, &place) || cs_py_run(cs_py_state_of(module), place, find_ordinal, &ordinal) < 0)
        return NULL;
    return PyLong_FromLong(ordinal);
}

static int check_factor_job(const cs_qr_job *job, const cs_view *smallest) {
    const cs_pattern *matrix = &job->plan->analysis->pattern.by_row;
    const cs_dtype dtype = job->values.dtype;
    const int64_t items = job->values.count;
    const bool values_fit = cs_dtype_is_floating(dtype) &&
                            has_shape(&job->values, dtype, smallest->rows, cs_pattern_entries(matrix), 1);
    const bool damping_fits = has_shape(&job->damp, dtype, items, matrix->cols, 1) &&
                              has_shape(&job->left, CS_FLOAT64, items, matrix->cols, 1) && job->sweeps == 0;
    if (expect(values_fit && items > 0, "values") < 0 ||
        expect(!job->plan->damped || damping_fits, "damp") < 0)
        return -1;
    return expect(job->plan->state != CS_PLAN_DEFICIENT &&
                      (!job->resident || job->resident->plan == job->plan),
                  "plan");
}

static PyObject *qr_factor(PyObject *module, PyObject *args) {
    PyObject *plan, *resident, *values, *damp, *smallest_object, *left;
    cs_place place;
    cs_qr_job job = {0};
    if (!PyArg_ParseTuple(args, "O&OOOOiddOO", cs_py_to_place, &place, &plan, &resident, &values, &damp,
                          &job.sweeps, &job.tol, &job.critical, &smallest_object, &left))
        return NULL;
    job.plan = PyCapsule_GetPointer(plan, PLAN);
    if (job.plan && resident != Py_None)
        job.resident = PyCapsule_GetPointer(resident, RESIDENT);
    if (job.resident)
        place.device = job.resident->buffer->device;
    cs_py_arrays arrays = {0};
    cs_view smallest;
    if (job.plan && !PyErr_Occurred() &&
        cs_py_borrow_anywhere(&arrays, values, "values", false, &job.values) == 0 &&
        cs_py_borrow(&arrays, damp, "damp", false, &job.damp) == 0 &&
        cs_py_borrow(&arrays, left, "left", true, &job.left) == 0 &&
        cs_py_borrow_vector(&arrays, smallest_object, "smallest", true, CS_FLOAT64, &smallest) == 0 &&
        check_factor_job(&job, &smallest) == 0) {
        job.smallest = (double *)smallest.data;
        cs_py_run(cs_py_state_of(module), place, cs_qr_factor, &job);
    }
    cs_py_return_arrays(&arrays);
    PyObject *capsule = wrap(FACTORS, job.qr, plan);
    if (!capsule || !job.qr)
        return NULL;
    const long long bytes = job.qr->buffer->bytes + job.qr->resident.buffer->bytes;
    return Py_BuildValue("NL", capsule, bytes);
}

static PyObject *qr_resident(PyObject *module, PyObject *factors) {
    const cs_qr *qr = PyCapsule_GetPointer(factors, FACTORS);
    if (!qr)
        return NULL;
    cs_resident *resident;
    cs_error err;
    if (CS_NEW(resident, 1, &err) != CS_OK) {
        cs_py_raise(cs_py_state_of(module), &err);
        return NULL;
    }
    *resident = qr->resident;
    cs_buffer_retain(resident->buffer);
    return wrap(RESIDENT, resident, PyCapsule_GetContext(factors));
}

static PyObject *qr_solve(PyObject *module, PyObject *args) {
    PyObject *factors, *b, *x, *errors_object, *norms_object;
    int mode;
    if (!PyArg_ParseTuple(args, "OiOOOO", &factors, &mode, &b, &x, &errors_object, &norms_object))
        return NULL;
    cs_qr_solve_job job = {.qr = PyCapsule_GetPointer(factors, FACTORS), .mode = (cs_qr_mode)mode};
    if (!job.qr)
        return NULL;
    const cs_pattern *matrix = &job.qr->resident.plan->analysis->pattern.by_row;
    const int64_t items = job.qr->items, given = mode == CS_QR_LEAST_SQUARES ? matrix->rows : matrix->cols;
    const int64_t sought = mode == CS_QR_SHORTEST ? matrix->rows : matrix->cols;
    cs_py_arrays arrays = {0};
    cs_view errors, norms;
    if (cs_py_borrow_anywhere(&arrays, b, "b", false, &job.b) == 0 &&
        cs_py_borrow_anywhere(&arrays, x, "x", true, &job.x) == 0 &&
        cs_py_borrow_vector(&arrays, errors_object, "errors", true, CS_FLOAT64, &errors) == 0 &&
        cs_py_borrow_vector(&arrays, norms_object, "norms", true, CS_FLOAT64, &norms) == 0 &&
        expect(has_shape(&job.b, job.qr->dtype, items, given, job.b.cols), "b") == 0 &&
        expect(has_shape(&job.x, job.qr->dtype, items, sought, job.b.cols), "x") == 0 &&
        expect(errors.rows == items * job.b.cols && norms.rows == errors.rows, "errors") == 0) {
        job.backward_error = (double *)errors.data;
        job.residual_norm = (double *)norms.data;
        cs_py_run(cs_py_state_of(module), (cs_place){.device = job.qr->buffer->device}, cs_qr_solve, &job);
    }
    cs_py_return_arrays(&arrays);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"qr_peel", qr_peel, METH_VARARGS,
     "Fills in each row's singleton column or -1, and the degrees that are left. Returns the growth."},
    {"qr_analyze", qr_analyze, METH_VARARGS,
     "Analyses a canonical pattern. `order` brings a given ordering in and takes the one used out."},
    {"qr_steps", qr_steps, METH_VARARGS, "The order that makes an analysis again."},
    {"qr_picture", qr_picture, METH_VARARGS, "The lines of cs_draw_r."},
    {"qr_subtrees", qr_subtrees, METH_VARARGS,
     "For each position, the first position of its front's subtree."},
    {"qr_plan", qr_plan, METH_VARARGS, "Plans a plain or a damped factorization."},
    {"qr_memory", qr_memory, METH_VARARGS, "The peak bytes of a plan, in a dtype."},
    {"qr_ordinal", qr_ordinal, METH_O, "The number of the device that a place now stands for."},
    {"qr_factor", qr_factor, METH_VARARGS, "Factors a stack of values."},
    {"qr_resident", qr_resident, METH_O,
     "The tables that a factorization put on its device, for the next one."},
    {"qr_solve", qr_solve, METH_VARARGS, "Solves with a factorization."},
    {NULL, NULL, 0, NULL},
};

int cs_py_add_qr(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
