// Thunks for the GPU's elementwise ops, copies and slices. gpu.py writes their code. Each gives its output
// the layout that Theano's would, since a library's rounding may depend on that.
#include "thunk.h"
// pygpu's headers need these first.
#include <gpuarray/array.h>
#include <gpuarray/elemwise.h>
#include <gpuarray/kernel.h>
#include <gpuarray_api.h>

#include "batch.h"
#include "rows.h"

typedef PyGpuArrayObject Array;

// The fields of kernel.py's Loop.
enum { KERNEL, CASE, ALONE, DEFINITION };

// It is never destroyed, since the driver may be gone by then.
static Batch &batch = *new Batch;
static int running_machines;

static Outcome outcome(bool succeeded) { return succeeded ? DONE : FAILED; }

static Outcome checked(int status, gpudata *data) {
    if (status) PyErr_SetString(PyExc_RuntimeError, gpucontext_error(gpudata_context(data), status));
    return outcome(!status);
}

static Outcome unusual() {
    PyErr_Clear();
    return UNUSUAL;
}

// ---- Running a loop

static void free_alone(PyObject *capsule) {
    GpuElemwise_free((GpuElemwise *)PyCapsule_GetPointer(capsule, NULL));
}

// Returns libgpuarray's own kernel for the loop. With no axes given, it compiles each variant when it is
// needed.
static GpuElemwise *alone(PyObject *loop, gpudata *data) {
    if (PyList_GET_ITEM(loop, ALONE) == Py_None) {
        const char *preamble, *expression;
        PyObject *arrays;
        int written, reads_it;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(loop, DEFINITION), "ssOii", &preamble, &expression, &arrays,
                              &written, &reads_it))
            return NULL;
        gpuelemwise_arg all[MOST_ARRAYS] = {};
        const int count = PyList_GET_SIZE(arrays);
        for (int i = 0; i < count; i++) {
            if (!PyArg_ParseTuple(PyList_GET_ITEM(arrays, i), "si", &all[i].name, &all[i].typecode))
                return NULL;
            all[i].flags = i != written ? GE_READ : reads_it ? GE_READ | GE_WRITE : GE_WRITE;
        }
        GpuElemwise *made =
            GpuElemwise_new(gpudata_context(data), preamble, expression, count, all, 0, GE_CONVERT_F16);
        if (!made) return checked(GA_MISC_ERROR, data), (GpuElemwise *)NULL;
        PyList_SetItem(loop, ALONE, PyCapsule_New(made, NULL, free_alone));
    }
    return (GpuElemwise *)PyCapsule_GetPointer(PyList_GET_ITEM(loop, ALONE), NULL);
}

enum Kind { EXPRESSION, COPY, NEW_ZEROS };

// A copy's views are its source and its target.
static Outcome run(PyObject *loop, View *views, int count, int written, Kind kind = EXPRESSION) {
    if (!views[written].elements()) return DONE;
    align(views, count, written);
    PyObject *kernel = PyList_GET_ITEM(loop, KERNEL);
    if (kernel != Py_None && running_machines && Batch::can_take(views, count)) {
        const int number = PyLong_AsLong(PyList_GET_ITEM(loop, CASE));
        return outcome(batch.add((PyGpuKernelObject *)kernel, number, views, count, written));
    }
    GpuArray arrays[MOST_ARRAYS];
    void *addresses[MOST_ARRAYS];
    for (int i = 0; i < count; i++) {
        if (!batch.before(views[i], i == written)) return FAILED;
        arrays[i] = views[i].array(), addresses[i] = &arrays[i];
    }
    if (kind == NEW_ZEROS) return checked(GpuArray_memset(&arrays[1], 0), views->data);
    if (kind == COPY) return checked(GpuArray_setarray(&arrays[1], &arrays[0]), views->data);
    GpuElemwise *own = alone(loop, views->data);
    return own ? checked(GpuElemwise_call(own, addresses, GE_BROADCAST), views->data) : FAILED;
}

// ---- Reading a thunk's inputs

// Its code begins with the number of arrays, and each one's type and number of axes. Its extra holds the
// context and its loops.
struct Reader {
    Thunk &thunk;
    const long *at;
    View views[MOST_ARRAYS];
    bool is_usual = true;

    explicit Reader(Thunk &thunk) : thunk(thunk), at(&thunk.code[1]) {
        for (int i = 0; i < thunk.code[0] && is_usual; i++, at += 2) {
            is_usual = is_array(thunk.input(i), at[0], at[1]);
            if (is_usual) views[i].set(array(i)->ga);
        }
    }

    Array *array(int i) const { return (Array *)thunk.input(i); }
    Array *output() const { return (Array *)thunk.output(); }
    PyGpuContextObject *context() const { return (PyGpuContextObject *)PyTuple_GET_ITEM(thunk.extra, 0); }
    PyObject *loop(int i) const { return PyTuple_GET_ITEM(thunk.extra, i + 1); }

    bool is_array(PyObject *object, int type, int axes) const {
        const Array *array = (Array *)object;
        return PyObject_TypeCheck(object, &PyGpuArrayType) && array->ga.typecode == type &&
               (int)array->ga.nd == axes && array->context == context();
    }

    long integer(int input) {
        PyObject *object = thunk.input(input);
        PyArrayObject *array = (PyArrayObject *)object;
        if (PyArray_CheckExact(object) && !PyArray_NDIM(array) && PyArray_TYPE(array) == NPY_INT64)
            return *(long *)PyArray_DATA(array);
        const long value = PyNumber_AsSsize_t(object, PyExc_OverflowError);
        if (value == -1 && PyErr_Occurred()) PyErr_Clear(), is_usual = false;
        return value;
    }

    // Reads the shape that the inputs from `first` on give.
    void shape(int first, View &view) {
        view.axes = thunk.count() - first;
        for (int i = 0; i < view.axes; i++) is_usual &= (view.sizes[i] = integer(first + i)) >= 0;
    }

    // An index in the code is where it comes from, and then a constant or an input's number.
    enum { ABSENT, CONSTANT, INPUT };
    long index(long otherwise) {
        at += 2;
        return at[-2] == ABSENT ? otherwise : at[-2] == CONSTANT ? at[-1] : integer(at[-1]);
    }

    long bound(long size, long step, long otherwise) {
        const bool is_given = *at != ABSENT;
        const long value = index(otherwise), lowest = step < 0 ? -1 : 0;
        return is_given ? std::max(lowest, std::min(value < 0 ? value + size : value, size + lowest)) : value;
    }

    // Reads each axis's index, or its step, start and stop, and resolves them as Python does. An index has
    // step 0.
    void slices(const View &view, ssize_t *starts, ssize_t *stops, ssize_t *steps) {
        for (int i = 0; i < view.axes; i++) {
            const long size = view.sizes[i];
            if (*at++) {
                const long step = steps[i] = index(1);
                starts[i] = bound(size, step, step < 0 ? size - 1 : 0);
                stops[i] = bound(size, step, step < 0 ? -1 : size);
                if (step > 0) stops[i] = std::max(starts[i], stops[i]);
                is_usual &= step != 0;
            } else {
                const long given = index(0);
                starts[i] = stops[i] = given < 0 ? given + size : given, steps[i] = 0;
                is_usual &= starts[i] >= 0 && starts[i] < size;
            }
        }
    }

    bool output_has(const View &shape, int type) const {
        return is_array(thunk.output(), type, shape.axes) &&
               std::equal(shape.sizes, shape.sizes + shape.axes, (long *)output()->ga.dimensions);
    }

    bool contiguous_output_has(const View &shape, int type) const {
        return output_has(shape, type) && GpuArray_IS_C_CONTIGUOUS(&output()->ga);
    }

    bool allocate(const View &shape, int type) {
        thunk.share(Py_None);
        if (!batch.before_allocating()) return false;
        const size_t *sizes = (const size_t *)shape.sizes;
        Array *made = pygpu_empty(shape.axes, sizes, type, GA_C_ORDER, context(), Py_None);
        if (!made && !batch.is_empty()) {  // The launch frees what little the batch keeps.
            PyErr_Clear();
            return batch.launch() && allocate(shape, type);
        }
        return thunk.give(made) == DONE;
    }

    // Copies the first input to the output.
    Outcome copy(Kind kind = COPY) {
        View pair[2];
        pair[0].set(array(0)->ga), pair[1].set(output()->ga);
        return run(loop(0), pair, 2, 1, kind);
    }
};

// ---- The ops

// The code goes on with the output's type, the input that it overwrites or -1, and a mask for each input's
// broadcastable axes.
static Outcome elemwise(Thunk &thunk) {
    Reader in(thunk);
    if (!in.is_usual) return UNUSUAL;
    const int type = in.at[0], overwritten = in.at[1], count = thunk.count();
    View &result = in.views[count];
    result.axes = in.views->axes;
    for (int axis = 0; axis < result.axes; axis++) {
        long size = 1;
        for (int i = 0; i < count; i++) {
            const long own = in.views[i].sizes[axis];
            if (size == 1) size = own;
            if (own != size && !(own == 1 && in.at[2 + i] >> axis & 1)) return UNUSUAL;
        }
        if (overwritten >= 0 && in.views[overwritten].sizes[axis] != size) return UNUSUAL;
        result.sizes[axis] = size;
    }
    if (overwritten >= 0) {
        thunk.share(thunk.input(overwritten));
        return run(in.loop(0), in.views, count, overwritten);
    }
    if (!in.contiguous_output_has(result, type) && !in.allocate(result, type)) return FAILED;
    result.set(in.output()->ga);
    return run(in.loop(0), in.views, count + 1, count);
}

static View sliced(const View &whole, const ssize_t *starts, const ssize_t *stops, const ssize_t *steps) {
    View part = whole;
    part.axes = 0;
    for (int i = 0; i < whole.axes; i++) {
        part.offset += starts[i] * whole.strides[i];
        if (!steps[i]) continue;
        const long reach = steps[i] > 0 ? stops[i] - starts[i] : starts[i] - stops[i];
        part.sizes[part.axes] = reach > 0 ? (reach - 1) / labs(steps[i]) + 1 : 0;
        part.strides[part.axes++] = steps[i] * whole.strides[i];
    }
    return part;
}

// The code goes on with the slices.
static Outcome subtensor(Thunk &thunk) {
    Reader in(thunk);
    ssize_t starts[MOST_AXES], stops[MOST_AXES], steps[MOST_AXES];
    if (in.is_usual) in.slices(in.views[0], starts, stops, steps);
    if (!in.is_usual) return UNUSUAL;
    const View part = sliced(in.views[0], starts, stops, steps);
    if (part.elements()) return thunk.give(viewing(in.array(0), part));
    return thunk.give(pygpu_index(in.array(0), starts, stops, steps)) == DONE ? DONE : unusual();
}

// The code goes on with whether it works in place, whether it sets and does not add, and the slices.
static Outcome inc_subtensor(Thunk &thunk) {
    Reader in(thunk);
    if (!in.is_usual) return UNUSUAL;
    const bool in_place = *in.at++, sets = *in.at++;
    ssize_t starts[MOST_AXES], stops[MOST_AXES], steps[MOST_AXES];
    View &whole = in.views[0], &value = in.views[1];
    in.slices(whole, starts, stops, steps);
    if (!in.is_usual || !value.broadcasts_to(sliced(whole, starts, stops, steps))) return UNUSUAL;
    if (in_place)
        thunk.share(in.array(0));
    else if (!in.allocate(whole, whole.type) || in.copy() == FAILED)
        return FAILED;
    whole.set(in.output()->ga);
    in.views[2] = sliced(whole, starts, stops, steps);
    return run(in.loop(1), &value, 2, 1, sets ? COPY : EXPRESSION);
}

// The code goes on with whether the value is zero.
static Outcome alloc(Thunk &thunk) {
    Reader in(thunk);
    View shape;
    in.shape(1, shape);
    if (!in.is_usual || !in.views->broadcasts_to(shape)) return UNUSUAL;
    if (in.output_has(shape, in.views->type)) return in.copy(*in.at ? EXPRESSION : COPY);
    return in.allocate(shape, in.views->type) ? in.copy(*in.at ? NEW_ZEROS : COPY) : FAILED;
}

// The code goes on with the output's type.
static Outcome alloc_empty(Thunk &thunk) {
    Reader in(thunk);
    View shape;
    in.shape(0, shape);
    if (!in.is_usual) return UNUSUAL;
    return outcome(in.output_has(shape, *in.at) || in.allocate(shape, *in.at));
}

static Outcome contiguous(Thunk &thunk) {
    Reader in(thunk);
    if (!in.is_usual) return UNUSUAL;
    if (GpuArray_IS_C_CONTIGUOUS(&in.array(0)->ga)) return thunk.share(in.array(0));
    const View &whole = in.views[0];
    return in.contiguous_output_has(whole, whole.type) || in.allocate(whole, whole.type) ? in.copy() : FAILED;
}

// The code goes on with the output's number of axes.
static Outcome reshape(Thunk &thunk) {
    Reader in(thunk);
    PyArrayObject *given = (PyArrayObject *)thunk.input(1);
    const int axes = *in.at;
    if (!in.is_usual || !PyArray_Check(given) || PyArray_NDIM(given) != 1 || PyArray_DIM(given, 0) != axes)
        return UNUSUAL;
    const int type = PyArray_TYPE(given);
    if (type != NPY_INT64 && type != NPY_INT32) return UNUSUAL;
    size_t sizes[MOST_AXES], known = 1;
    int open = -1;
    for (int i = 0; i < axes; i++) {
        const void *item = PyArray_GETPTR1(given, i);
        const long size = type == NPY_INT64 ? *(const npy_int64 *)item : *(const npy_int32 *)item;
        if (size == -1 && open < 0)
            open = i;
        else if (size > 0)
            known *= sizes[i] = size;
        else
            return UNUSUAL;
    }
    const size_t elements = in.views->elements();
    if (!elements || (open < 0 ? known != elements : elements % known)) return UNUSUAL;
    if (open >= 0) sizes[open] = elements / known;
    if (thunk.give(pygpu_reshape(in.array(0), axes, sizes, GA_C_ORDER, true, -1)) == DONE) return DONE;
    PyErr_Clear();  // No view has that shape.
    if (!in.allocate(in.views[0], in.views->type) || in.copy() == FAILED) return FAILED;
    return thunk.give(pygpu_reshape(in.output(), axes, sizes, GA_C_ORDER, true, -1));
}

// ---- Other thunks, which must not overtake the batch

static bool before(PyObject *object, bool is_written) {
    if (!PyObject_TypeCheck(object, &PyGpuArrayType)) return true;
    const GpuArray &array = ((Array *)object)->ga;
    if (array.nd > MOST_AXES) return batch.launch();
    View view;
    view.set(array);
    return batch.before(view, is_written);
}

// Runs one of Theano's compiled thunks, which is the extra. It touches only its inputs and outputs. The code
// tells which inputs it overwrites.
static Outcome compiled(Thunk &thunk) {
    if (!batch.is_empty()) {
        for (int i = 0; i < thunk.count(); i++)
            if (!before(thunk.input(i), thunk.code[i])) return FAILED;
        for (int i = 0; i < PyList_GET_SIZE(thunk.outputs); i++)
            if (!before(thunk.output(i), true)) return FAILED;
        if (!batch.before_allocating()) return FAILED;
    }
#if PY_MAJOR_VERSION >= 3
    void *function = PyCapsule_GetPointer(thunk.extra, NULL), *state = PyCapsule_GetContext(thunk.extra);
#else
    void *function = PyCObject_AsVoidPtr(thunk.extra), *state = PyCObject_GetDesc(thunk.extra);
#endif
    if (!((int (*)(void *))function)(state)) return DONE;
    // The state begins with a list, in which the thunk has left its exception.
    PyObject *left = *(PyObject **)state, *parts[3];
    for (int i = 0; i < 3; i++) {
        parts[i] = PyList_GET_ITEM(left, i);
        Py_INCREF(Py_None);
        PyList_SET_ITEM(left, i, Py_None);
    }
    if (parts[2] == Py_None) Py_CLEAR(parts[2]);
    PyErr_Restore(parts[0], parts[1], parts[2]);
    return FAILED;
}

// Runs a thunk that may touch anything.
static Outcome unknown(Thunk &) { return UNUSUAL; }

// A lazy thunk returns the inputs that it still needs. One with an extra is an IfElse that views its first
// branch, and the extra holds its inputs' cells of the compute map.
static PyObject *call_lazy(PyObject *capsule, PyObject *) {
    Thunk &thunk = *thunk_in(capsule);
    if (thunk.extra == Py_None) return batch.launch() ? PyObject_CallObject(thunk.theanos, NULL) : NULL;
    const auto is_computed = [&](int i) {
        return PyObject_IsTrue(PyList_GET_ITEM(PyList_GET_ITEM(thunk.extra, i), 0));
    };
    if (!is_computed(0)) return Py_BuildValue("[i]", 0);
    if (!before(thunk.input(0), false)) return NULL;
    const int outputs = PyList_GET_SIZE(thunk.outputs), is_first = PyObject_IsTrue(thunk.input(0));
    if (is_first < 0) return NULL;
    const int start = is_first ? 1 : 1 + outputs;
    for (int i = start; i < start + outputs; i++)
        if (!is_computed(i)) return Py_BuildValue("[i]", i);
    for (int i = 0; i < outputs; i++) {
        if (!is_first && !before(thunk.input(start + i), false)) return NULL;
        if (is_first) thunk.share(thunk.input(start + i), i);
    }
    if (!is_first) return batch.before_allocating() ? PyObject_CallObject(thunk.theanos, NULL) : NULL;
    thunk.mark_computed();
    return PyList_New(0);
}

static PyObject *make_lazy(PyObject *, PyObject *arguments) {
    static PyMethodDef method = {"thunk", call_lazy, METH_NOARGS, NULL};
    return bind(arguments, &method);
}

// No loop waits beyond the end of a machine's call. The context is not held for that long, though it would
// save calls: libgpuarray counts who holds it across all threads, so another thread would be left with none.
static PyObject *call_machine(PyObject *machine, PyObject *arguments, PyObject *options) {
    running_machines++;
    PyObject *result = Py_TYPE(machine)->tp_base->tp_call(machine, arguments, options);
    running_machines--;
    if (!batch.launch()) Py_CLEAR(result);
    return result;
}

static PyObject *take_over(PyObject *, PyObject *type) {
    ((PyTypeObject *)type)->tp_call = call_machine;
    Py_RETURN_NONE;
}

const Function FUNCTIONS[] = {
    {"elemwise", elemwise}, {"subtensor", subtensor},     {"inc_subtensor", inc_subtensor},
    {"alloc", alloc},       {"alloc_empty", alloc_empty}, {"contiguous", contiguous},
    {"reshape", reshape},   {"compiled", compiled},       {"unknown", unknown},
    {NULL, NULL},
};

PyMethodDef METHODS[] = {
    {"make", make, METH_VARARGS, NULL},
    {"make_lazy", make_lazy, METH_VARARGS, NULL},
    {"for_c", for_c, METH_O, NULL},
    {"take_over", take_over, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static bool before_theanos() { return batch.launch(); }

template <typename Pointer>
static void find(Pointer &function, const char *name) {
    function = (Pointer)gpuarray_get_extension(name);
}

static bool start() {
    find(cuda_wait, "cuda_wait"), find(cuda_record, "cuda_record");
    if (import_pygpu__gpuarray()) return false;
    shorten_rows();
    return true;
}
