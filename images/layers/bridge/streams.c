// The bridge loads TensorFlow 2 through this library, so that these functions take the place of the driver's.
//
// TensorFlow 1's streams wait for CUDA's default stream, and it for them. Many custom ops rely on that, and
// launch their kernels there. Newer versions make streams that do not wait, and such an op would read its
// input before it is written. This has no effect on 2.14, which binds these names itself, and loads no such
// ops.

#include <dlfcn.h>

enum { WAITS_FOR_THE_DEFAULT_STREAM = 0 };

static void *driver(const char *name) { return dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name); }

int cuStreamCreate(void *stream, unsigned flags) {
    int (*create)(void *, unsigned) = driver("cuStreamCreate");
    return create(stream, WAITS_FOR_THE_DEFAULT_STREAM);
}

int cuStreamCreateWithPriority(void *stream, unsigned flags, int priority) {
    int (*create)(void *, unsigned, int) = driver("cuStreamCreateWithPriority");
    return create(stream, WAITS_FOR_THE_DEFAULT_STREAM, priority);
}
