/* _core's entry points for the sparse path. */
#include "python/core.h"

int cs_py_add_pattern(PyObject *module) {
    return 0;
}
