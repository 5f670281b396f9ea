#include "python/core.h"
int cs_py_add_quick(PyObject *module) {
    return 0;
}
