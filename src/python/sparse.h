/* What the sparse entry points share.
 *
 * An analysis, a plan, a plan's tables on a device and a factorization never change, so each is a capsule. A
 * capsule keeps alive the one it borrows from, and a call keeps alive those it was given. */
#ifndef CS_PYTHON_SPARSE_H
#define CS_PYTHON_SPARSE_H

#include "python/core.h"

#include "pattern/pattern.h"
#include "sparse/factors.h"

#define CS_PY_ANALYSIS "cusolvepy.sparse.analysis"
#define CS_PY_PLAN "cusolvepy.sparse.plan"
#define CS_PY_RESIDENT "cusolvepy.sparse.resident"
#define CS_PY_FACTORS "cusolvepy.sparse.factors"

/* Takes over `pointer`. With an exception set, it only frees that and returns NULL. */
PyObject *cs_py_wrap(const char *name, void *pointer, PyObject *lender);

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

/* As cs_py_wrap, and gives (capsule, bytes, each item's least singular value). */
PyObject *cs_py_wrap_factors(cs_factors *factors, int64_t shared_bytes, PyObject *lender);

#endif
