// The bridge loads TensorFlow 2 through this library, so that its calls of these functions come here first.
// Version 2.20 needs them. Version 2.14 binds the names itself, loads no custom ops, and has no such fault.

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

static void *real(const char *library, const char *name) { return dlsym(dlopen(library, RTLD_LAZY), name); }

// TensorFlow 1's streams wait for CUDA's default stream, and it for them. Many custom ops rely on that, and
// launch their kernels there. TensorFlow 2's do not wait, so such an op would read its input too early.
enum { WAITS_FOR_THE_DEFAULT_STREAM = 0 };

int cuStreamCreate(void *stream, unsigned flags) {
    int (*create)(void *, unsigned) = real("libcuda.so.1", __func__);
    return create(stream, WAITS_FOR_THE_DEFAULT_STREAM);
}

int cuStreamCreateWithPriority(void *stream, unsigned flags, int priority) {
    int (*create)(void *, unsigned, int) = real("libcuda.so.1", __func__);
    return create(stream, WAITS_FOR_THE_DEFAULT_STREAM, priority);
}

// TensorFlow takes the two addresses for offsets, although it passes `weights` that are not at address 0.
// tf.contrib.cudnn_rnn would abort as it initialises, saves or restores its weights.
int cudnnGetRNNWeightParams(void *handle, void *rnn, int layer, size_t size, uintptr_t weights, int part,
                            void *matrix_shape, uintptr_t *matrix, void *bias_shape, uintptr_t *bias) {
    __typeof__(&cudnnGetRNNWeightParams) get = real("libcudnn.so.9", __func__);
    const int status = get(handle, rnn, layer, size, weights, part, matrix_shape, matrix, bias_shape, bias);
    if (matrix && *matrix) *matrix -= weights;
    if (bias && *bias) *bias -= weights;
    return status;
}
