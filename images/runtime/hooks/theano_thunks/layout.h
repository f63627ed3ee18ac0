// Describes which bytes an elementwise loop touches, and in which order.
#include <gpuarray/array.h>
#include <gpuarray/util.h>

#include <algorithm>

enum { MOST_AXES = 8, MOST_ARRAYS = 64 };

// An array without its Python object. It owns nothing.
struct View {
    gpudata *data;
    long offset;
    int type, axes;
    long sizes[MOST_AXES], strides[MOST_AXES];

    void set(const GpuArray &array, int first_axis = 0) {
        data = array.data, offset = array.offset, type = array.typecode, axes = array.nd - first_axis;
        for (int i = 0; i < axes; i++)
            sizes[i] = array.dimensions[first_axis + i], strides[i] = array.strides[first_axis + i];
    }

    // The result points into this view.
    GpuArray array() {
        GpuArray array = GpuArray();
        array.data = data, array.offset = offset, array.typecode = type, array.nd = axes;
        array.dimensions = (size_t *)sizes, array.strides = strides, array.flags = GA_WRITEABLE;
        GpuArray_fix_flags(&array);
        return array;
    }

    long element_size() const { return type == GA_FLOAT ? sizeof(float) : gpuarray_get_elsize(type); }

    long elements() const {
        long count = 1;
        for (int i = 0; i < axes; i++) count *= sizes[i];
        return count;
    }

    // libgpuarray promises that a buffer begins with its address on the card.
    long address() const { return *(long *)data + offset; }

    bool broadcasts_to(const View &target) const {
        for (int i = 0; i < axes; i++)
            if (sizes[i] != 1 && sizes[i] != target.sizes[i + target.axes - axes]) return false;
        return true;
    }
};

// Gives all views the written one's shape, with as few axes as can be. The axes are put in the order of its
// memory, so that neighbouring threads write neighbouring addresses.
static void align(View *views, int count, int written) {
    const View target = views[written];
    int order[MOST_AXES], axes = 0;
    for (int i = 0; i < target.axes; i++) {
        if (target.sizes[i] == 1) continue;
        int at = axes++;
        for (; at && labs(target.strides[order[at - 1]]) < labs(target.strides[i]); at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
    long strides[MOST_ARRAYS][MOST_AXES], sizes[MOST_AXES];
    int kept = 0;
    for (int i = 0; i < axes; i++) {
        const long size = target.sizes[order[i]];
        bool joins = kept > 0;
        for (int v = 0; v < count; v++) {
            const int own = order[i] - (target.axes - views[v].axes);
            strides[v][kept] = own < 0 || views[v].sizes[own] == 1 ? 0 : views[v].strides[own];
            joins = joins && strides[v][kept - 1] == strides[v][kept] * size;
        }
        if (joins) {
            for (int v = 0; v < count; v++) strides[v][kept - 1] = strides[v][kept];
            sizes[kept - 1] *= size;
        } else {
            sizes[kept++] = size;
        }
    }
    for (int v = 0; v < count; v++) {
        View &view = views[v];
        view.axes = std::max(kept, 1), view.sizes[0] = 1, view.strides[0] = view.element_size();
        for (int i = 0; i < kept; i++) view.sizes[i] = sizes[i], view.strides[i] = strides[v][i];
    }
}

struct Span {
    long first, end;

    // The bytes from the lowest element to the highest, along the axes from `axis` on.
    explicit Span(const View &view, int axis = 0) : first(view.address()), end(first) {
        for (; axis < view.axes; axis++)
            (view.strides[axis] < 0 ? first : end) += (view.sizes[axis] - 1) * view.strides[axis];
        end += view.element_size();
    }

    bool overlaps(const Span &other) const { return first < other.end && other.first < end; }
};

// Joins the axes that follow each other in memory, and keeps their order.
static View joined(View view) {
    int last = 0;
    for (int i = 1; i < view.axes; i++) {
        const bool joins = view.strides[last] == view.strides[i] * view.sizes[i];
        const long size = view.sizes[i] * (joins ? view.sizes[last] : 1);
        last += !joins;
        view.sizes[last] = size, view.strides[last] = view.strides[i];
    }
    view.axes = last + 1;
    return view;
}

static bool same_axes(const View &a, const View &b) {
    bool same = a.axes == b.axes;
    for (int i = 0; same && i < a.axes; i++) same = a.sizes[i] == b.sizes[i] && a.strides[i] == b.strides[i];
    return same;
}

// Tells whether each thread has the same element of two aligned views.
static bool in_step(const View &one, const View &other) {
    if (one.address() != other.address() || one.type != other.type) return false;
    return same_axes(one, other) || same_axes(joined(one), joined(other));
}

// Tells whether the views are different columns of one matrix, as an LSTM's gates are.
static bool side_by_side(const View &a, const View &b) {
    const long row = a.strides[0];
    if (row <= 0 || row != b.strides[0]) return false;
    const Span left(a, 1), right(b, 1);
    const long distance = ((right.first - left.first) % row + row) % row;
    return left.end - left.first <= distance && distance + right.end - right.first <= row;
}
