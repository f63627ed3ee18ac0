// What our two extension modules share. A thunk computes one node of a graph, between Theano's storage cells.
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>

#include <vector>

// UNUSUAL means that no input was changed, and that Theano's own thunk must take over. So every error about
// shapes, types or indices is Theano's.
enum Outcome { DONE, UNUSUAL, FAILED };

struct Thunk {
    PyObject *exception;  // Theano's machine expects this list first.
    PyObject *arguments;  // It keeps the others alive.
    PyObject *inputs, *outputs, *computed, *theanos, *extra;
    std::vector<long> code;  // Its meaning depends on the function.
    Outcome (*function)(Thunk &);

    int count() const { return PyList_GET_SIZE(inputs); }
    PyObject *input(int i) const { return PyList_GET_ITEM(PyList_GET_ITEM(inputs, i), 0); }
    PyObject *output(int i = 0) const { return PyList_GET_ITEM(PyList_GET_ITEM(outputs, i), 0); }

    // Takes over the reference.
    Outcome give(void *value, int i = 0) {
        if (!value) return FAILED;
        PyList_SetItem(PyList_GET_ITEM(outputs, i), 0, (PyObject *)value);
        return DONE;
    }

    Outcome share(void *value, int i = 0) {
        Py_INCREF((PyObject *)value);
        return give(value, i);
    }

    void mark_computed() {
        for (int i = 0; i < PyList_GET_SIZE(computed); i++) {
            Py_INCREF(Py_True);
            PyList_SetItem(PyList_GET_ITEM(computed, i), 0, Py_True);
        }
    }
};

struct Function {
    const char *name;
    Outcome (*function)(Thunk &);
};

// Each module defines these. The list ends with a null name.
extern const Function FUNCTIONS[];
static bool before_theanos();
static bool start();

static Thunk *thunk_in(PyObject *capsule) { return (Thunk *)PyCapsule_GetPointer(capsule, NULL); }

static bool compute(Thunk &thunk) {
    const Outcome outcome = thunk.function(thunk);
    if (outcome != UNUSUAL) return outcome == DONE;
    PyObject *result = before_theanos() ? PyObject_CallObject(thunk.theanos, NULL) : NULL;
    Py_XDECREF(result);
    return result;
}

static PyObject *call(PyObject *capsule, PyObject *) {
    if (!compute(*thunk_in(capsule))) return NULL;
    thunk_in(capsule)->mark_computed();
    Py_RETURN_NONE;
}

// Theano's machine in C calls this, as it calls a compiled thunk.
static int call_from_c(Thunk *thunk) {
    if (compute(*thunk)) return 0;
    PyObject *parts[3];
    PyErr_Fetch(parts, parts + 1, parts + 2);
    PyErr_NormalizeException(parts, parts + 1, parts + 2);
    for (int i = 0; i < 3; i++) PyList_SetItem(thunk->exception, i, parts[i] ? parts[i] : Py_BuildValue(""));
    return 1;
}

// Returns a thunk's `cthunk`, which is valid while the thunk lives.
static PyObject *for_c(PyObject *, PyObject *callable) {
    Thunk *thunk = thunk_in(PyCFunction_GET_SELF(callable));
#if PY_MAJOR_VERSION >= 3
    PyObject *capsule = PyCapsule_New((void *)call_from_c, NULL, NULL);
    if (capsule) PyCapsule_SetContext(capsule, thunk);
    return capsule;
#else
    return PyCObject_FromVoidPtrAndDesc((void *)call_from_c, thunk, NULL);
#endif
}

static void destroy(PyObject *capsule) {
    Py_DECREF(thunk_in(capsule)->exception);
    Py_DECREF(thunk_in(capsule)->arguments);
    delete thunk_in(capsule);
}

// Returns a callable, given (function's name, code, extra, input cells, output cells, cells of the compute
// map, Theano's thunk).
static PyObject *bind(PyObject *arguments, PyMethodDef *method) {
    Thunk thunk = Thunk();
    const char *name;
    PyObject *code;
    if (!PyArg_ParseTuple(arguments, "sO!OO!O!O!O", &name, &PyList_Type, &code, &thunk.extra, &PyList_Type,
                          &thunk.inputs, &PyList_Type, &thunk.outputs, &PyList_Type, &thunk.computed,
                          &thunk.theanos))
        return NULL;
    for (const Function *one = FUNCTIONS; one->name; one++)
        if (!strcmp(one->name, name)) thunk.function = one->function;
    for (int i = 0; i < PyList_GET_SIZE(code); i++)
        thunk.code.push_back(PyLong_AsLong(PyList_GET_ITEM(code, i)));
    if (PyErr_Occurred() || !(thunk.exception = Py_BuildValue("[OOO]", Py_None, Py_None, Py_None)))
        return NULL;
    Py_INCREF(thunk.arguments = arguments);
    PyObject *capsule = PyCapsule_New(new Thunk(thunk), NULL, destroy);
    PyObject *callable = capsule ? PyCFunction_New(method, capsule) : NULL;
    Py_XDECREF(capsule);
    return callable;
}

static PyObject *make(PyObject *, PyObject *arguments) {
    static PyMethodDef method = {"thunk", call, METH_NOARGS, NULL};
    return bind(arguments, &method);
}

extern PyMethodDef METHODS[];

#if PY_MAJOR_VERSION >= 3
extern "C" __attribute__((visibility("default"))) PyObject *PyInit_thunks() {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "thunks", NULL, -1, METHODS};
    return _import_array() == 0 && start() ? PyModule_Create(&module) : NULL;
}
#else
extern "C" __attribute__((visibility("default"))) void initthunks() {
    if (_import_array() == 0 && start()) Py_InitModule("thunks", METHODS);
}
#endif
