/* _core's entry points for the sparse path. */
#include "python/core.h"

int cs_py_add_qr(PyObject *module) {
    return 0;
}
