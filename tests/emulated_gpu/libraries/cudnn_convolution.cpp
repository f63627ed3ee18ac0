// cuDNN's convolutions, as matrix products over unfolded samples, and its choice of an algorithm.
#include <algorithm>

#include "tensor.h"

Values convolve(Pass pass, const Tensor &x, const Tensor &w, const Tensor &y, Window window) {
    std::copy(&w.sizes[2], &w.sizes[5], window.sizes);
    const std::vector<int> taps = window.taps(x, y);
    const int groups = x.sizes[1] / w.sizes[1], channels = w.sizes[1];
    const int filters = w.sizes[0] / groups, rows = channels * window.size(), positions = y.positions();
    const double one = 1, zero = 0;
    Values outputs = pass == FORWARD ? Values(y.size()) : y.read();
    Values inputs = pass == BACKWARD_DATA ? Values(x.size()) : x.read();
    Values weights = pass == BACKWARD_FILTER ? Values(w.size()) : w.read();
    Values unfolded(long(rows) * positions);
    const auto gemm = BLAS(dgemm_);

    for (long part = 0; part < x.sizes[0] * groups; part++) {
        double *output = &outputs[part * filters * positions],
               *weight = &weights[part % groups * filters * rows];
        const auto for_each_tap = [&](auto action) {
            double *cell = unfolded.data();
            for (long channel = part * channels; channel < (part + 1) * channels; channel++) {
                double *input = &inputs[channel * x.positions()];
                for (int tap : taps) action(*cell++, tap < 0 ? nullptr : input + tap);
            }
        };
        if (pass == BACKWARD_DATA) {
            gemm("N", "T", &positions, &rows, &filters, &one, output, &positions, weight, &rows, &zero,
                 unfolded.data(), &positions);
            for_each_tap([](double &cell, double *input) {
                if (input) *input += cell;
            });
            continue;
        }
        for_each_tap([](double &cell, double *input) { cell = input ? *input : 0; });
        if (pass == FORWARD)
            gemm("N", "N", &positions, &filters, &rows, &one, unfolded.data(), &positions, weight, &rows,
                 &zero, output, &positions);
        else
            gemm("T", "N", &rows, &filters, &positions, &one, unfolded.data(), &positions, output, &positions,
                 &one, weight, &rows);
    }
    return std::move(pass == FORWARD ? outputs : pass == BACKWARD_DATA ? inputs : weights);
}

namespace {

// Every algorithm computes the same, but each wants a workspace of its own size, which callers must provide.
const int GREEDY = 2, FIRST_UNSUPPORTED = 4;
const size_t NO_LIMIT = SIZE_MAX;

size_t workspace_of(int algorithm) { return algorithm == GREEDY ? 1ul << 40 : algorithm * 1024; }

// The three passes' structures have one layout.
using Ranked = cudnnConvolutionFwdAlgoPerf_t;

// As real ones may, the ranking begins with a failure, and then with an algorithm that fits no card.
int rank_algorithms(int wanted, int *count, Ranked *ranking, size_t limit) {
    *count = 0;
    if (limit != NO_LIMIT) note("cuDNN timed its algorithms");
    for (int algorithm : {FIRST_UNSUPPORTED, GREEDY, 1, 0}) {
        const bool works = algorithm < FIRST_UNSUPPORTED;
        if (*count == wanted || (limit != NO_LIMIT && (!works || workspace_of(algorithm) > limit))) continue;
        Ranked &entry = ranking[(*count)++] = {};
        entry.algo = cudnnConvolutionFwdAlgo_t(algorithm);
        entry.status = works ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
        entry.time = works ? *count : -1;
        entry.memory = workspace_of(algorithm);
        entry.determinism = CUDNN_DETERMINISTIC;
    }
    return CUDNN_STATUS_SUCCESS;
}

// Checks the arguments as the real library does, and then convolves.
cudnnStatus_t run(Pass pass, const Tensor &x, const Tensor &w, const Tensor &y,
                  cudnnConvolutionDescriptor_t convolution, int algorithm, size_t workspace,
                  const void *alpha, const void *beta) {
    Window window;
    int dimensions, groups;
    cudnnConvolutionMode_t mode;
    cudnnDataType_t type;
    CUDNN(cudnnGetConvolutionNdDescriptor)(convolution, 3, &dimensions, window.padding, window.steps,
                                           window.dilation, &mode, &type);
    CUDNN(cudnnGetConvolutionGroupCount)(convolution, &groups);
#if CUDNN_MAJOR >= 8
    cudnnMathType_t math;
    CUDNN(cudnnGetConvolutionMathType)(convolution, &math);
    if (math != CUDNN_FMA_MATH && setting("NVIDIA_TF32_OVERRIDE", 1)) note("cuDNN may use TF32");
#endif
    window.flipped = mode == CUDNN_CONVOLUTION;
    bool fits = x.sizes[0] == y.sizes[0] && x.sizes[1] == w.sizes[1] * groups && y.sizes[1] == w.sizes[0];
    for (int k = 0; k < dimensions; k++) {
        const long reach = (w.sizes[2 + k] - 1) * window.dilation[k] + 1;
        fits &= y.sizes[2 + k] == 1 + (x.sizes[2 + k] + 2 * window.padding[k] - reach) / window.steps[k];
    }
    if (!fits || workspace < workspace_of(algorithm)) return CUDNN_STATUS_BAD_PARAM;
    return (pass == FORWARD         ? y
            : pass == BACKWARD_DATA ? x
                                    : w)
        .write(convolve(pass, x, w, y, window), alpha, beta);
}

}  // namespace

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t, const void *alpha, cudnnTensorDescriptor_t x_shape,
                                      const void *x, cudnnFilterDescriptor_t w_shape, const void *w,
                                      cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t algorithm, void *, size_t workspace,
                                      const void *beta, cudnnTensorDescriptor_t y_shape, void *y) {
    return run(FORWARD, {x_shape, x}, {w_shape, w}, {y_shape, y}, convolution, algorithm, workspace, alpha,
               beta);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t, const void *alpha, cudnnFilterDescriptor_t w_shape,
                                           const void *w, cudnnTensorDescriptor_t y_shape, const void *dy,
                                           cudnnConvolutionDescriptor_t convolution,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void *, size_t workspace,
                                           const void *beta, cudnnTensorDescriptor_t x_shape, void *dx) {
    return run(BACKWARD_DATA, {x_shape, dx}, {w_shape, w}, {y_shape, dy}, convolution, algorithm, workspace,
               alpha, beta);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t, const void *alpha,
                                             cudnnTensorDescriptor_t x_shape, const void *x,
                                             cudnnTensorDescriptor_t y_shape, const void *dy,
                                             cudnnConvolutionDescriptor_t convolution,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void *,
                                             size_t workspace, const void *beta,
                                             cudnnFilterDescriptor_t w_shape, void *dw) {
    return run(BACKWARD_FILTER, {x_shape, x}, {w_shape, dw}, {y_shape, dy}, convolution, algorithm, workspace,
               alpha, beta);
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t, const void *alpha, cudnnTensorDescriptor_t x_shape, const void *x,
    cudnnFilterDescriptor_t w_shape, const void *w, cudnnConvolutionDescriptor_t convolution,
    cudnnConvolutionFwdAlgo_t algorithm, void *, size_t workspace, const void *z_factor,
    cudnnTensorDescriptor_t z_shape, const void *z, cudnnTensorDescriptor_t bias_shape, const void *bias,
    cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t y_shape, void *y) {
    const Tensor output(y_shape, y);
    if (output.factor(z_factor)) output.write(Tensor(z_shape, z).read());
    TRY(run(FORWARD, {x_shape, x}, {w_shape, w}, output, convolution, algorithm, workspace, alpha, z_factor));
    output.blend(Tensor(bias_shape, bias).read_broadcast(output), 1, 1);
    cudnnActivationMode_t mode;
    cudnnNanPropagation_t propagation;
    double ceiling;
    CUDNN(cudnnGetActivationDescriptor)(activation, &mode, &propagation, &ceiling);
    Values values = output.read();
    if (mode == CUDNN_ACTIVATION_RELU)  // The only other mode that this call takes is the identity.
        for (double &value : values) value = std::max(value, 0.0);
    return output.write(values);
}

// The queries ignore their descriptors, so one definition serves all three passes, past the header's types.
#define QUERY(name, ...)                                             \
    extern "C" int query_##name(void *, __VA_ARGS__) __asm__(#name); \
    int query_##name(void *, __VA_ARGS__)
#define DESCRIPTORS void *, void *, void *, void *
#define QUERIES(pass)                                                                                        \
    QUERY(cudnnGetConvolution##pass##WorkspaceSize, DESCRIPTORS, int algorithm, size_t *size) {              \
        *size = workspace_of(algorithm);                                                                     \
        return algorithm < FIRST_UNSUPPORTED ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;            \
    }                                                                                                        \
    QUERY(cudnnGetConvolution##pass##Algorithm, DESCRIPTORS, int preference, size_t limit, int *algorithm) { \
        enum { NO_WORKSPACE, FASTEST, WITHIN_LIMIT };                                                        \
        *algorithm = preference == FASTEST || (preference == WITHIN_LIMIT && limit >= workspace_of(1));      \
        return CUDNN_STATUS_SUCCESS;                                                                         \
    }                                                                                                        \
    QUERY(cudnnGetConvolution##pass##AlgorithmMaxCount, int *count) {                                        \
        *count = 4;                                                                                          \
        return CUDNN_STATUS_SUCCESS;                                                                         \
    }                                                                                                        \
    QUERY(cudnnGetConvolution##pass##Algorithm_v7, DESCRIPTORS, int wanted, int *count, Ranked *ranking) {   \
        return rank_algorithms(wanted, count, ranking, NO_LIMIT);                                            \
    }                                                                                                        \
    QUERY(cudnnFindConvolution##pass##AlgorithmEx, DESCRIPTORS, void *, void *, void *, int wanted,          \
          int *count, Ranked *ranking, void *, size_t limit) {                                               \
        return rank_algorithms(wanted, count, ranking, limit);                                               \
    }
QUERIES(Forward)
QUERIES(BackwardData)
QUERIES(BackwardFilter)
