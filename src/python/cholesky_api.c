#include "python/core.h"
int cs_py_add_cholesky(PyObject *module) {
    return 0;
}
