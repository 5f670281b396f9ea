#include "python/core.h"
int cs_py_add_xla(PyObject *module) {
    return 0;
}
