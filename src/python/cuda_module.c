/* The _cuda module, which only hands _core the CUDA plugin. Importing it does not start CUDA. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "cuda/plugin.h"

static PyObject *versions(PyObject *module, PyObject *unused) {
    cs_library_version found[CS_CUDA_LIBRARIES];
    cs_cuda_versions(found);
    PyObject *result = PyDict_New();
    for (int i = 0; result && i < CS_CUDA_LIBRARIES; i++) {
        const int *parts = found[i].parts;
        PyObject *text = PyUnicode_FromFormat("%d.%d.%d", parts[0], parts[1], parts[2]);
        if (!text || PyDict_SetItemString(result, found[i].name, text) < 0)
            Py_CLEAR(result);
        Py_XDECREF(text);
    }
    return result;
}

static int cuda_exec(PyObject *module) {
    PyObject *capsule = PyCapsule_New((void *)&cs_cuda_plugin, CS_PLUGIN_CAPSULE, NULL);
    const int outcome = PyModule_AddObjectRef(module, "plugin", capsule);
    Py_XDECREF(capsule);
    return outcome < 0 ? -1 : PyModule_AddStringConstant(module, "architectures", CS_CUDA_ARCHITECTURES);
}

static PyMethodDef functions[] = {
    {"versions", versions, METH_NOARGS, "The version of each vendor library in use."},
    {0},
};

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, cuda_exec},
#ifdef Py_mod_multiple_interpreters
    {Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "cusolvepy._cuda",
    .m_doc = "The CUDA backend of cusolvepy. Private.",
    .m_methods = functions,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__cuda(void) {
    return PyModuleDef_Init(&definition);
}
