/* _core's part in loading libraries. ctypes could do it, but not in every subinterpreter. */
#include "python/core.h"

#include <dlfcn.h>
#include <link.h>

#include "cpu/lapack.h"

/* A library is never closed: CUDA does not survive being unloaded. */
static void *open_library(PyObject *name, int flags) {
    PyObject *encoded;
    if (!PyUnicode_FSConverter(name, &encoded))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    void *library = dlopen(PyBytes_AS_STRING(encoded), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE | flags);
    const char *problem = library ? NULL : dlerror();
    PyEval_RestoreThread(thread);
    if (!library)
        PyErr_Format(PyExc_OSError, "%s", problem ? problem : "not loaded");
    Py_DECREF(encoded);
    return library;
}

static PyObject *load_library(PyObject *module, PyObject *args) {
    PyObject *name;
    int only_if_loaded = 0;
    struct link_map *map;
    if (!PyArg_ParseTuple(args, "O|p", &name, &only_if_loaded))
        return NULL;
    void *library = open_library(name, only_if_loaded ? RTLD_NOLOAD : 0);
    if (!library)
        return NULL;
    return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? PyUnicode_DecodeFSDefault(map->l_name)
                                                       : Py_NewRef(name);
}

/* The one driver call that works before cuInit, and so leaves a later fork unharmed. */
static PyObject *driver_version(PyObject *module, PyObject *name) {
    void *library = open_library(name, 0);
    if (!library)
        return NULL;
    int (*ask)(int *) = (int (*)(int *))dlsym(library, "cuDriverGetVersion");
    int version = 0;
    return PyLong_FromLong(ask && ask(&version) == 0 ? version : 0);
}

static void *find_routine(void *tables, const char *name) {
    PyObject *capsule = PyDict_GetItemString(tables, name);
    if (!capsule)
        return PyErr_Format(PyExc_ImportError, "this SciPy does not export %s", name);
    return PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
}

static PyObject *bind_lapack(PyObject *module, PyObject *capsules) {
    if (!PyDict_Check(capsules))
        return PyErr_Format(PyExc_TypeError, "expected a dict of capsules");
    return cs_lapack_bind(find_routine, capsules) ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef functions[] = {
    {"load_library", load_library, METH_VARARGS, "Load a shared library for good, and return its path."},
    {"driver_version", driver_version, METH_O, "The newest CUDA that a driver library serves, or 0."},
    {"bind_lapack", bind_lapack, METH_O, "Give the CPU backend SciPy's BLAS and LAPACK."},
    {0},
};

int cs_py_add_libraries(PyObject *module) {
    if (PyModule_AddIntConstant(module, "cuda_version", CS_CUDA_VERSION) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
