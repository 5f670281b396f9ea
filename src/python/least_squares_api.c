#include "python/core.h"
int cs_py_add_least_squares(PyObject *module) {
    return 0;
}
