// Gathers elementwise loops, and launches them as one kernel. kernel.py writes that kernel, and describes its
// table.
//
// Threads of one launch cannot wait for each other. So a loop joins only if, wherever it or an earlier loop
// writes what the other touches, the same thread has that element in both. Everything here runs under the
// GIL.
#include <gpuarray/buffer.h>
#include <gpuarray/error.h>
#include <gpuarray/extension.h>
#include <gpuarray/kernel.h>

#include "layout.h"

// These are kernel.py's too. CUDA allows 4,096 bytes of parameters.
enum { WORDS = 640, THREADS = 256, KERNEL_AXES = 4, GROUP_HEAD = 3 };
// A longer loop takes more time than its launch, and gets a kernel of its own.
const long LONGEST_LOOP = 1 << 21;
// Waiting loops keep their buffers from being reused. Small ones are not watched, since the table holds few.
const size_t SMALL_BUFFER = 16 << 10, MOST_KEPT = 1 << 20;

static int (*cuda_wait)(gpudata *, int), (*cuda_record)(gpudata *, int);

class Batch {
   public:
    // Takes aligned views.
    static bool can_take(const View *views, int count) {
        if (views->axes > KERNEL_AXES || views->elements() > LONGEST_LOOP) return false;
        for (int i = 0; i < count; i++) {
            const Span span(views[i]);
            if (span.end - span.first > INT_MAX) return false;
        }
        return true;
    }

    // This and the following return false, with a Python error, if a launch failed.
    bool add(PyGpuKernelObject *wanted, int number, const View *views, int count, int written) {
        const int axes = views->axes, length = axes + count * (2 + axes);
        bool joins = wanted == kernel && used + GROUP_HEAD * (loops.size() + 1) + length <= WORDS;
        for (int i = 0; joins && i < count; i++) joins = !clashes(views[i], i == written);
        if (!joins && !launch()) return false;
        if (!kernel) Py_INCREF(kernel = wanted);

        loops.push_back({(unsigned)views->elements(), used, length});
        words[used++] = number << 8 | axes;
        for (int axis = axes - 1; axis > 0; axis--) words[used++] = views->sizes[axis];
        for (int i = 0; i < count; i++) {
            const View &view = views[i];
            words[used++] = view.address(), words[used++] = view.address() >> 32;
            for (int axis = axes - 1; axis >= 0; axis--) words[used++] = view.strides[axis];
            (i == written ? writes : reads).add(view);
            keep(view.data);
        }
        return true;
    }

    // Launches the batch if other work on this view must come after it.
    bool before(const View &view, bool is_written) {
        if (!kernel) return true;
        const Span span(view);
        return writes.overlap(span) || (is_written && reads.overlap(span)) ? launch() : true;
    }

    // Launches the batch if it keeps memory that Theano has let go, so that a model needs no more than it
    // did.
    bool before_allocating() {
        size_t kept = 0;
        for (const Large &one : large) {
            unsigned users = 0;
            gpudata_property(one.data, GA_BUFFER_PROP_REFCNT, &users);
            if (users == 1) kept += one.size;
        }
        return kept > MOST_KEPT ? launch() : true;
    }

    bool is_empty() const { return !kernel; }

    bool launch() {
        if (!kernel) return true;
        for (const Large &one : large) buffers.push_back(one.data);
        unsigned table[WORDS + KERNEL_AXES] = {};
        const size_t blocks = write_table(table), threads = THREADS;
        void *arguments[] = {table};
        // With a single stream, which is Theano's default, there is nothing to wait for or to record.
        const int access = GPUARRAY_CUDA_WAIT_READ | GPUARRAY_CUDA_WAIT_WRITE;
        int status = GA_NO_ERROR;
        for (gpudata *data : buffers) status = status ? status : cuda_wait(data, access);
        if (!status) status = GpuKernel_call(&kernel->k, 1, &blocks, &threads, 0, arguments);
        for (gpudata *data : buffers) status = status ? status : cuda_record(data, access);
        if (status) PyErr_SetString(PyExc_RuntimeError, GpuKernel_error(&kernel->k, status));
        for (gpudata *data : buffers) gpudata_release(data);
        buffers.clear(), large.clear(), loops.clear(), reads.clear(), writes.clear();
        used = 0;
        Py_CLEAR(kernel);
        return !status;
    }

   private:
    struct Loop {
        unsigned elements;
        int start, length;
    };

    struct Large {
        gpudata *data;
        size_t size;
    };

    struct Accesses {
        std::vector<Span> spans;
        std::vector<View> views;

        void add(const View &view) { spans.push_back(Span(view)), views.push_back(view); }
        void clear() { spans.clear(), views.clear(); }

        bool overlap(const Span &span) const {
            for (const Span &other : spans)
                if (other.overlaps(span)) return true;
            return false;
        }

        bool clash(const View &view, const Span &span) const {
            for (size_t i = 0; i < spans.size(); i++)
                if (spans[i].overlaps(span) && !in_step(views[i], view) && !side_by_side(views[i], view))
                    return true;
            return false;
        }
    };

    PyGpuKernelObject *kernel = NULL;
    std::vector<Loop> loops;
    unsigned words[WORDS];
    int used = 0;
    Accesses reads, writes;
    std::vector<gpudata *> buffers;
    std::vector<Large> large;

    bool clashes(const View &view, bool is_written) const {
        const Span span(view);
        return writes.clash(view, span) || (is_written && reads.clash(view, span));
    }

    void keep(gpudata *data) {
        size_t size = 0;
        gpudata_property(data, GA_BUFFER_PROP_SIZE, &size);
        if (size <= SMALL_BUFFER) {
            buffers.push_back(data);
        } else {
            for (const Large &one : large)
                if (one.data == data) return;
            large.push_back({data, size});
        }
        gpudata_retain(data);
    }

    // Groups the loops by their length, and returns the number of blocks.
    unsigned write_table(unsigned *table) {
        unsigned blocks = 0, at = 0;
        for (size_t first = 0; first < loops.size(); first++) {
            const unsigned elements = loops[first].elements;
            if (!elements) continue;
            unsigned *head = table + at;
            at += GROUP_HEAD;
            for (size_t i = first; i < loops.size(); i++) {
                if (loops[i].elements != elements) continue;
                std::copy_n(words + loops[i].start, loops[i].length, table + at);
                at += loops[i].length;
                loops[i].elements = 0;
            }
            head[0] = blocks += (elements + THREADS - 1) / THREADS, head[1] = at, head[2] = elements;
        }
        return blocks;
    }
};
