/* What dense_api.c shares with the other bindings that run dense jobs. */
#ifndef CS_PYTHON_DENSE_H
#define CS_PYTHON_DENSE_H

#include "python/core.h"

#include "dense/dense.h"

/* `resident` is (memory, dtype, count, rows, cols, first item, items). The caller drops `buffer`, whatever
 * the outcome. */
int cs_py_hold_lu(cs_py_state *state, PyObject *resident, cs_buffer **buffer, cs_lu *lu);

#endif
