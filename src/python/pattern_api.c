/* _core's entry points for sparse patterns. Python provides the arrays for the results. */
#include "python/sparse.h"

#include <string.h>

#include "backend/survey.h"
#include "base/alloc.h"
#include "device/staging.h"
#include "frontal/elimination.h"
#include "pattern/values.h"

static int borrow_indices(cs_py_arrays *arrays, PyObject *object, const char *name, cs_index_array *out) {
    cs_view view;
    if (cs_py_borrow(arrays, object, name, false, &view) < 0)
        return -1;
    const cs_dtype dtype = view.dtype == CS_INT32 ? CS_INT32 : CS_INT64;
    if (cs_py_borrow_vector(arrays, object, name, false, dtype, &view) < 0)
        return -1;
    *out = (cs_index_array){view.data, dtype, view.rows};
    return 0;
}

/* Returns NULL, with an exception set, unless the array has room for `length` elements. */
static void *borrow_result(cs_py_arrays *arrays, PyObject *object, const char *name, cs_dtype dtype,
                           int64_t length) {
    cs_view view;
    if (cs_py_borrow_vector(arrays, object, name, true, dtype, &view) < 0)
        return NULL;
    if (view.data && view.rows >= length)
        return view.data;
    PyErr_Format(PyExc_ValueError, "%s must have room for %lld elements", name, (long long)length);
    return NULL;
}

typedef struct {
    cs_raw_pattern raw;
    cs_canonical result;
} canonical_call;

static int describe_pattern(cs_py_arrays *arrays, int layout, int rows, int cols, PyObject *outer,
                            PyObject *inner, canonical_call *call) {
    if (layout < CS_LAYOUT_CSR || layout > CS_LAYOUT_COO || cs_min(rows, cols) < 0 ||
        cs_max(rows, cols) > CS_PATTERN_MAX_SIDE) {
        PyErr_Format(PyExc_ValueError, "there is no pattern of layout %d and shape (%d, %d)", layout, rows,
                     cols);
        return -1;
    }
    *call = (canonical_call){.raw.layout = (cs_layout)layout, .result.pattern = {.rows = rows, .cols = cols}};
    if (borrow_indices(arrays, outer, "outer", &call->raw.outer) < 0)
        return -1;
    return borrow_indices(arrays, inner, "inner", &call->raw.inner);
}

static cs_status run_canonical(cs_context *context, void *arg, cs_error *err) {
    canonical_call *call = arg;
    return cs_canonicalize(&call->raw, &call->result, context->workers, err);
}

static PyObject *canonical_pattern(PyObject *module, PyObject *args) {
    int layout, rows, cols;
    PyObject *outer, *inner, *indptr, *indices, *source, *first, *answer = NULL;
    cs_py_arrays arrays = {0};
    canonical_call call;
    cs_canonical *out = &call.result;
    if (!PyArg_ParseTuple(args, "i(ii)OOOOOO", &layout, &rows, &cols, &outer, &inner, &indptr, &indices,
                          &source, &first) ||
        describe_pattern(&arrays, layout, rows, cols, outer, inner, &call) < 0)
        goto done;
    const int64_t stored = call.raw.inner.length;
    out->pattern.start = borrow_result(&arrays, indptr, "indptr", CS_INT64, (int64_t)rows + 1);
    out->pattern.index =
        out->pattern.start ? borrow_result(&arrays, indices, "indices", CS_INT32, stored) : NULL;
    out->source = out->pattern.index ? borrow_result(&arrays, source, "source", CS_INT64, stored) : NULL;
    out->first = out->source ? borrow_result(&arrays, first, "first", CS_INT64, stored) : NULL;
    if (out->first && cs_py_run(cs_py_state_of(module), cs_py_host_place(), run_canonical, &call) == 0)
        answer = Py_BuildValue("LNNN", (long long)out->stored, PyBool_FromLong(out->moved),
                               PyBool_FromLong(out->merged), PyBool_FromLong(out->ordered));
done:
    cs_py_return_arrays(&arrays);
    return answer;
}

typedef struct {
    cs_view to, from;
    const int64_t *source;
} gather_call;

static cs_status run_gather(cs_context *context, void *arg, cs_error *err) {
    const gather_call *call = arg;
    if (!cs_view_is_packed(&call->from) && call->from.rows > 0)
        return CS_FAIL(err, CS_BAD_VALUE, "values must be contiguous");
    return cs_gather(call->to.data, call->to.rows, call->from.data, cs_view_elements(&call->from),
                     cs_dtype_size(call->to.dtype), call->source, context->workers, err);
}

static PyObject *gather(PyObject *module, PyObject *args) {
    PyObject *to, *values, *source, *answer = NULL;
    cs_py_arrays arrays = {0};
    gather_call call = {0};
    if (!PyArg_ParseTuple(args, "OOO", &to, &values, &source) ||
        cs_py_borrow(&arrays, values, "values", false, &call.from) < 0 ||
        cs_py_borrow_vector(&arrays, to, "to", true, call.from.dtype, &call.to) < 0)
        goto done;
    if (source != Py_None)
        call.source = borrow_result(&arrays, source, "source", CS_INT64, call.to.rows);
    if (!PyErr_Occurred() && cs_py_run(cs_py_state_of(module), cs_py_host_place(), run_gather, &call) == 0)
        answer = Py_NewRef(Py_None);
done:
    cs_py_return_arrays(&arrays);
    return answer;
}

typedef struct {
    cs_index_array indices[2];
    cs_view values;
    bool answer;
} question;

static cs_status run_question(cs_context *context, void *arg, cs_error *err) {
    question *call = arg;
    const cs_view *values = &call->values;
    return values->count
               ? cs_all_finite(values->data, values->dtype, values->rows, context->workers, &call->answer,
                               err)
               : cs_equal_indices(call->indices[0], call->indices[1], context->workers, &call->answer, err);
}

/* Also gives back the arrays. */
static PyObject *ask(PyObject *module, cs_py_arrays *arrays, question *call) {
    if (!PyErr_Occurred())
        cs_py_run(cs_py_state_of(module), cs_py_host_place(), run_question, call);
    cs_py_return_arrays(arrays);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(call->answer);
}

static PyObject *equal_indices(PyObject *module, PyObject *args) {
    PyObject *first, *second;
    cs_py_arrays arrays = {0};
    question call = {0};
    if (PyArg_ParseTuple(args, "OO", &first, &second) &&
        borrow_indices(&arrays, first, "indices", &call.indices[0]) == 0)
        borrow_indices(&arrays, second, "indices", &call.indices[1]);
    return ask(module, &arrays, &call);
}

static PyObject *all_finite(PyObject *module, PyObject *values) {
    cs_py_arrays arrays = {0};
    question call = {0};
    if (cs_py_borrow(&arrays, values, "values", false, &call.values) == 0)
        cs_py_borrow_vector(&arrays, values, "values", false,
                            cs_dtype_is_floating(call.values.dtype) ? call.values.dtype : CS_FLOAT64,
                            &call.values);
    return ask(module, &arrays, &call);
}

typedef struct {
    cs_pattern pattern;
    cs_view values;
    double tolerance;
    cs_survey found;
} survey_call;

/* Where the backend can read a vector of the host's. */
static cs_status reachable(cs_context *context, cs_queue *queue, cs_view vector, void **out, cs_error *err) {
    *out = vector.data;
    if (context->backend->on_host)
        return CS_OK;
    CS_CHECK(cs_context_scratch(context, cs_view_bytes(&vector), out, err));
    return cs_upload(context, queue, cs_view_vector(*out, vector.dtype, vector.rows), vector, err);
}

static cs_status run_survey(cs_context *context, void *arg, cs_error *err) {
    survey_call *call = arg;
    const cs_pattern *pattern = &call->pattern;
    const cs_view found = cs_view_vector(&call->found, CS_INT64, sizeof call->found / sizeof(int64_t));
    const cs_dtype dtype = call->values.dtype;
    cs_queue *queue;
    void *start, *index, *roots, *own;
    CS_CHECK(cs_context_queue(context, 0, &queue, err));
    CS_CHECK(
        reachable(context, queue, cs_view_vector(pattern->start, CS_INT64, pattern->rows + 1), &start, err));
    CS_CHECK(
        reachable(context, queue, cs_view_vector(pattern->index, CS_INT32, call->values.rows), &index, err));
    CS_CHECK(reachable(context, queue, found, &own, err));
    CS_CHECK(cs_context_scratch(context, pattern->rows * (int64_t)sizeof(double), &roots, err));
    const cs_survey_args job = {pattern->rows,   start, index, call->values.data, dtype, cs_dtype_size(dtype),
                                call->tolerance, roots, own};
    CS_CHECK(context->backend->survey(queue, &job, err));
    return own == found.data
               ? CS_OK
               : cs_download(context, queue, found, cs_view_vector(own, CS_INT64, found.rows), err);
}

static long long reported(int64_t first) {
    return first == CS_SURVEY_NONE ? -1 : first;
}

/* The values lie at `place`. */
static PyObject *survey(PyObject *module, PyObject *args) {
    PyObject *indptr, *indices, *values;
    cs_py_arrays arrays = {0};
    survey_call call = {.found = CS_EMPTY_SURVEY};
    cs_place place;
    int order;
    if (PyArg_ParseTuple(args, "O&iOOOd", cs_py_to_place, &place, &order, &indptr, &indices, &values,
                         &call.tolerance) &&
        cs_py_borrow_anywhere(&arrays, values, "values", false, &call.values) == 0 &&
        cs_py_borrow_pattern(&arrays, indptr, indices, order, &call.pattern) == 0 &&
        cs_py_expect(call.pattern.rows == order, "indptr") == 0 &&
        cs_py_expect(cs_dtype_is_floating(call.values.dtype) && call.values.count * call.values.cols == 1 &&
                         call.values.rows == cs_pattern_entries(&call.pattern) &&
                         (call.values.rows == 0 || cs_view_is_packed(&call.values)) &&
                         call.values.on_device != place.plugin->backend->on_host,
                     "values") == 0 &&
        order > 0)
        cs_py_run(cs_py_state_of(module), place, run_survey, &call);
    cs_py_return_arrays(&arrays);
    const cs_survey found = call.found;
    return PyErr_Occurred()
               ? NULL
               : Py_BuildValue("LLLLL", reported(found.unsymmetric), reported(found.unhermitian),
                               (long long)found.unpaired, reported(found.zero), reported(found.not_positive));
}

enum { ORDER, PARENT, COUNT, LEFTMOST, ELIMINATION_ARRAYS };

typedef struct {
    canonical_call input;
    cs_order_method method;
    int32_t *results[ELIMINATION_ARRAYS];
} elimination_call;

static cs_status run_elimination(cs_context *context, void *arg, cs_error *err) {
    elimination_call *call = arg;
    cs_canonical *copy = &call->input.result;
    const int64_t stored = call->input.raw.inner.length;
    const int32_t rows = copy->pattern.rows, cols = copy->pattern.cols;
    cs_elimination plan = {0};
    cs_status status;

    CS_TRY(cs_pattern_create(&copy->pattern, rows, cols, stored, err));
    CS_TRY(CS_NEW(copy->source, stored, err));
    CS_TRY(CS_NEW(copy->first, stored, err));
    CS_TRY(run_canonical(context, &call->input, err));
    CS_TRY(cs_elimination_create(&copy->pattern, NULL, call->method, call->results[ORDER], context->workers,
                                 &plan, err));
    call->method = plan.method;
    const int32_t *found[ELIMINATION_ARRAYS] = {plan.order, plan.parent, plan.count, plan.leftmost};
    for (int i = 0; i < ELIMINATION_ARRAYS; i++)
        memcpy(call->results[i], found[i], (size_t)(i == LEFTMOST ? rows : cols) * sizeof(int32_t));
done:
    cs_elimination_free(&plan);
    cs_pattern_free(&copy->pattern);
    cs_free(copy->source);
    cs_free(copy->first);
    return status;
}

static PyObject *eliminate(PyObject *module, PyObject *args) {
    static const char *const names[ELIMINATION_ARRAYS] = {"order", "parent", "count", "leftmost"};
    int rows, cols, method;
    PyObject *indptr, *indices, *results[ELIMINATION_ARRAYS], *answer = NULL;
    cs_py_arrays arrays = {0};
    elimination_call call;
    if (!PyArg_ParseTuple(args, "(ii)OOiOOOO", &rows, &cols, &indptr, &indices, &method, &results[ORDER],
                          &results[PARENT], &results[COUNT], &results[LEFTMOST]) ||
        describe_pattern(&arrays, CS_LAYOUT_CSR, rows, cols, indptr, indices, &call.input) < 0)
        goto done;
    if (method < CS_ORDER_AUTO || method > CS_ORDER_GIVEN) {
        PyErr_Format(PyExc_ValueError, "there is no ordering method %d", method);
        goto done;
    }
    call.method = (cs_order_method)method;
    for (int i = 0; i < ELIMINATION_ARRAYS; i++) {
        call.results[i] = borrow_result(&arrays, results[i], names[i], CS_INT32, i == LEFTMOST ? rows : cols);
        if (!call.results[i])
            goto done;
    }
    if (cs_py_run(cs_py_state_of(module), cs_py_host_place(), run_elimination, &call) == 0)
        answer = PyLong_FromLong(call.method);
done:
    cs_py_return_arrays(&arrays);
    return answer;
}

static PyMethodDef functions[] = {
    {"canonical_pattern", canonical_pattern, METH_VARARGS,
     "canonical_pattern($module, layout, shape, outer, inner, indptr, indices, source, first, /)\n--\n\n"
     "Checks, sorts and merges indices into the last four arrays. Returns (stored, moved, merged, ordered)."},
    {"gather", gather, METH_VARARGS,
     "gather($module, to, values, source, /)\n--\n\n"
     "Fills `to` with values[source], or with the first values if source is None."},
    {"survey", survey, METH_VARARGS, "The symmetry and the diagonal of a square matrix, as a cs_survey."},
    {"equal_indices", equal_indices, METH_VARARGS, "Whether two vectors of int32 or int64 are equal."},
    {"all_finite", all_finite, METH_O, "Whether a floating vector has no inf or NaN."},
    {"eliminate", eliminate, METH_VARARGS,
     "eliminate($module, shape, indptr, indices, method, order, parent, count, leftmost, /)\n--\n\n"
     "The exact shape of R, for tests and benchmarks. `order` also brings in a given order. Returns the "
     "method used."},
    {0},
};

int cs_py_add_pattern(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
