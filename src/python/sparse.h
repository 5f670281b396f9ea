/* What the sparse entry points share.
 *
 * A tree, a plan, a plan's tables on a device and a factorization never change, so threads may share them.
 * Each keeps alive the one it borrows from, and a call keeps alive those it was given. */
#ifndef CS_PYTHON_SPARSE_H
#define CS_PYTHON_SPARSE_H

#include "python/core.h"

#include "pattern/pattern.h"
#include "sparse/factors.h"

typedef struct {
    PyObject_HEAD
    void *content;
    void (*destroy)(void *content);
    PyObject *lender;
} cs_py_owner;

static inline void *cs_py_content(PyObject *self) {
    return ((cs_py_owner *)self)->content;
}

static inline cs_py_state *cs_py_state_behind(PyObject *self) {
    return PyType_GetModuleState(Py_TYPE(self));
}

/* A type whose instances are owners. With no `make`, Python cannot call it. */
int cs_py_add_owner_type(PyObject *module, cs_py_type which, const char *name, newfunc make,
                         PyMethodDef *methods);

/* Takes over `content`. With an exception set, it only frees that and returns NULL. */
PyObject *cs_py_wrap(cs_py_state *state, cs_py_type which, void *content, void (*destroy)(void *),
                     PyObject *lender);

/* Raises unless what Python prepared holds. */
int cs_py_expect(bool holds, const char *what);
bool cs_py_has_shape(const cs_view *view, cs_dtype dtype, int64_t count, int64_t rows, int64_t cols);

/* Of a pattern that canonical_pattern has made. */
int cs_py_borrow_pattern(cs_py_arrays *arrays, PyObject *indptr, PyObject *indices, int64_t cols,
                         cs_pattern *out);

/* `given` is (values, damp, row exponents, column exponents, scales_rows, critical), for a matrix with this
 * pattern and, if it is `damped`, a diagonal beneath. */
int cs_py_borrow_values(cs_py_arrays *arrays, PyObject *given, const cs_pattern *pattern, bool damped,
                        cs_values *out);

/* resident_type.c. If `resident` is one, which it must be for that plan, gives its device and its tables. */
int cs_py_read_resident(PyObject *plan, PyObject *resident, cs_place *place, cs_buffer **tables);

/* factors_type.c. As cs_py_wrap. */
PyObject *cs_py_wrap_factors(cs_py_state *state, cs_factors *factors, PyObject *lender);

#endif
