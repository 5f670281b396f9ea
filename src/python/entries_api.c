/* _core's questions to the entries of a sparse matrix on the host: singletons, matching and scales. */
#include "python/sparse.h"

#include "pattern/matching.h"
#include "pattern/peeling.h"
#include "sparse/equilibration.h"

typedef struct {
    cs_pattern pattern;
    cs_peeling_values values;
    cs_peeling found;
} peeling_job;

static cs_status run_peeling(cs_context *context, void *arg, cs_error *err) {
    peeling_job *job = arg;
    return cs_peeling_create(&job->pattern, &job->values, &job->found, err);
}

static PyObject *peel(PyObject *module, PyObject *args) {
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
        cs_py_borrow_pattern(&arrays, indptr, indices, degree.rows, &job.pattern) < 0 ||
        cs_py_expect(cs_dtype_is_floating(values.dtype) && values.rows == cs_pattern_entries(&job.pattern),
                     "values") < 0 ||
        cs_py_expect(pivots.rows == job.pattern.rows, "pivots") < 0)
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

/* A pattern with the logarithms of its entries, and what is found by row and by column. */
typedef struct {
    cs_pattern pattern;
    cs_view logs, by_row, by_column;
    int kind;
} entries_job;

static PyObject *run_on_entries(PyObject *module, cs_work work, entries_job *job, PyObject *indptr,
                                PyObject *indices, PyObject *logs, PyObject *by_row, PyObject *by_column) {
    cs_py_arrays arrays = {0};
    if (cs_py_borrow_vector(&arrays, logs, "logs", false, CS_FLOAT64, &job->logs) == 0 &&
        cs_py_borrow_vector(&arrays, by_column, "the result", true, CS_INT32, &job->by_column) == 0 &&
        (!by_row || cs_py_borrow_vector(&arrays, by_row, "the result", true, CS_INT32, &job->by_row) == 0) &&
        cs_py_borrow_pattern(&arrays, indptr, indices, job->by_column.rows, &job->pattern) == 0 &&
        cs_py_expect(job->logs.rows == cs_pattern_entries(&job->pattern), "logs") == 0 &&
        cs_py_expect(!by_row || job->by_row.rows == job->pattern.rows, "the result") == 0 &&
        cs_py_expect(job->kind != CS_SCALE_SQUARE || job->pattern.rows == job->pattern.cols, "kind") == 0)
        cs_py_run(cs_py_state_of(module), cs_py_host_place(), work, job);
    cs_py_return_arrays(&arrays);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static cs_status run_matching(cs_context *context, void *arg, cs_error *err) {
    const entries_job *job = arg;
    return cs_match(&job->pattern, (double *)job->logs.data, context->workers, (int32_t *)job->by_column.data,
                    err);
}

static PyObject *match(PyObject *module, PyObject *args) {
    PyObject *indptr, *indices, *logs, *rows;
    if (!PyArg_ParseTuple(args, "OOOO", &indptr, &indices, &logs, &rows))
        return NULL;
    return run_on_entries(module, run_matching, &(entries_job){0}, indptr, indices, logs, NULL, rows);
}

typedef struct {
    entries_job entries; /* first, so that run_on_entries can hand the whole on */
    cs_view row_logs, column_logs;
} heaviest_job;

static cs_status run_heaviest(cs_context *context, void *arg, cs_error *err) {
    const heaviest_job *job = arg;
    const cs_pattern *pattern = &job->entries.pattern;
    if (pattern->rows != pattern->cols || job->row_logs.rows != pattern->rows ||
        job->column_logs.rows != pattern->rows)
        return CS_FAIL(err, CS_BAD_VALUE, "the matrix must be square, with a scale for each row and column");
    double *row_logs = (double *)job->row_logs.data, *column_logs = (double *)job->column_logs.data;
    const double *logs = (double *)job->entries.logs.data;
    int32_t *rows = (int32_t *)job->entries.by_column.data;
    for (int32_t k = 0; k < pattern->rows; k++)
        row_logs[k] = column_logs[k] = 0;
    CS_CHECK(cs_match_heaviest(pattern, logs, context->workers, row_logs, column_logs, rows, err));
    return cs_match_rest(pattern, logs, context->workers, rows, err);
}

static PyObject *match_heaviest(PyObject *module, PyObject *args) {
    PyObject *indptr, *indices, *logs, *rows, *row_logs, *column_logs, *answer = NULL;
    heaviest_job job = {0};
    cs_py_arrays arrays = {0};
    if (PyArg_ParseTuple(args, "OOOOOO", &indptr, &indices, &logs, &rows, &row_logs, &column_logs) &&
        cs_py_borrow_vector(&arrays, row_logs, "row_logs", true, CS_FLOAT64, &job.row_logs) == 0 &&
        cs_py_borrow_vector(&arrays, column_logs, "column_logs", true, CS_FLOAT64, &job.column_logs) == 0)
        answer = run_on_entries(module, run_heaviest, &job.entries, indptr, indices, logs, NULL, rows);
    cs_py_return_arrays(&arrays);
    return answer;
}

static cs_status run_equilibration(cs_context *context, void *arg, cs_error *err) {
    const entries_job *job = arg;
    return cs_equilibrate(&job->pattern, (double *)job->logs.data, (cs_equilibration)job->kind,
                          context->workers, (int32_t *)job->by_row.data, (int32_t *)job->by_column.data, err);
}

static PyObject *equilibrate(PyObject *module, PyObject *args) {
    PyObject *indptr, *indices, *logs, *rows, *columns;
    entries_job job = {0};
    if (!PyArg_ParseTuple(args, "OOOiOO", &indptr, &indices, &logs, &job.kind, &rows, &columns))
        return NULL;
    return run_on_entries(module, run_equilibration, &job, indptr, indices, logs, rows, columns);
}

static PyMethodDef functions[] = {
    {"peel", peel, METH_VARARGS,
     "Fills in each row's singleton column or -1, and the degrees that are left. Returns the growth."},
    {"match", match, METH_VARARGS, "Fills in each column's row in a largest matching, or -1."},
    {"match_heaviest", match_heaviest, METH_VARARGS,
     "Fills in each column's row in the matching of the largest product, or -1, and the scales' logarithms."},
    {"equilibrate", equilibrate, METH_VARARGS,
     "Fills in the exponents of the rows' and the columns' scales."},
    {0},
};

int cs_py_add_entries(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
