/* What factors_type.c offers of the triangular factors themselves. */
#ifndef CS_PYTHON_TRIANGULAR_H
#define CS_PYTHON_TRIANGULAR_H

#include "python/core.h"

#include "sparse/triangular.h"

/* Of a _core.Factors. Raises for a method that has no such factors. */
int cs_py_read_triangular(PyObject *factors, cs_triangular *out);

/* Methods of _core.Factors. Their arguments are the views of sparse/triangular.h. */
PyObject *cs_py_read_diagonal(PyObject *self, PyObject *args);
PyObject *cs_py_read_triangle(PyObject *self, PyObject *args);
PyObject *cs_py_solve_triangle(PyObject *self, PyObject *args);

/* inverse_plan_type.c */
int cs_py_add_inverse_plan(PyObject *module);

#endif
