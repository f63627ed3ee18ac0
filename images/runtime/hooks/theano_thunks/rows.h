// Gives pygpu's arrays a short way for `array[i]`, which scan takes for each of its arrays in each step.
// pygpu's own way raises and catches an exception, among much else. It still serves every other index.

static PyMappingMethods pygpus;

// Returns what pygpu_index would, with half of its allocations.
static PyGpuArrayObject *viewing(PyGpuArrayObject *whole, const View &part) {
    return pygpu_fromgpudata(part.data, part.offset, part.type, part.axes, (const size_t *)part.sizes,
                             part.strides, whole->context, GpuArray_ISWRITEABLE(&whole->ga), whole->base,
                             (PyObject *)Py_TYPE(whole));
}

// Returns the row, or NULL with no error if this way does not serve.
static PyGpuArrayObject *row(PyObject *object, PyObject *key) {
    const GpuArray &array = ((PyGpuArrayObject *)object)->ga;
#if PY_MAJOR_VERSION < 3
    if (!PyInt_CheckExact(key) && !PyLong_CheckExact(key)) return NULL;
#else
    if (!PyLong_CheckExact(key)) return NULL;
#endif
    const ssize_t number = PyNumber_AsSsize_t(key, NULL);
    if (!array.nd || array.nd > MOST_AXES || number < 0 || (size_t)number >= array.dimensions[0]) return NULL;
    View view;
    view.set(array, 1);
    view.offset += number * array.strides[0];
    PyGpuArrayObject *found = viewing((PyGpuArrayObject *)object, view);
    if (!found) PyErr_Clear();
    return found;
}

static PyObject *get_item(PyObject *object, PyObject *key) {
    PyGpuArrayObject *found = row(object, key);
    return found ? (PyObject *)found : pygpus.mp_subscript(object, key);
}

static int set_item(PyObject *object, PyObject *key, PyObject *value) {
    const PyGpuArrayObject *source = (PyGpuArrayObject *)value;
    PyGpuArrayObject *target = value && Py_TYPE(value) == &PyGpuArrayType ? row(object, key) : NULL;
    const bool is_done =
        target && target->context == source->context && target->ga.typecode == source->ga.typecode &&
        GpuArray_IS_C_CONTIGUOUS(&source->ga) && !GpuArray_setarray(&target->ga, &source->ga);
    Py_XDECREF(target);
    return is_done ? 0 : pygpus.mp_ass_subscript(object, key, value);
}

static void shorten_rows() {
    pygpus = *PyGpuArrayType.tp_as_mapping;
    PyGpuArrayType.tp_as_mapping->mp_subscript = get_item;
    PyGpuArrayType.tp_as_mapping->mp_ass_subscript = set_item;
}
