// The bridge loads TensorFlow 2 through this library, so that its calls of these functions come here first.
// Version 2.14 binds the names itself, but no custom op can be built for it.

#include <dlfcn.h>

static void *driver(const char *name) { return dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name); }

// TensorFlow 1's streams wait for CUDA's default stream, and it for them. Many custom ops rely on that, and
// launch their kernels there. TensorFlow 2's do not wait, so such an op would read its input too early.
enum { WAITS_FOR_THE_DEFAULT_STREAM = 0 };

int cuStreamCreate(void *stream, unsigned flags) {
    int (*create)(void *, unsigned) = driver(__func__);
    return create(stream, WAITS_FOR_THE_DEFAULT_STREAM);
}

int cuStreamCreateWithPriority(void *stream, unsigned flags, int priority) {
    int (*create)(void *, unsigned, int) = driver(__func__);
    return create(stream, WAITS_FOR_THE_DEFAULT_STREAM, priority);
}
