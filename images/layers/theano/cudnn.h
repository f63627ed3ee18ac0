/* Lets Theano 1.0.5, which was written for cuDNN 7, compile against cuDNN 8 and 9.
 *
 * Theano's dnn.include_path names this folder and cuda.include_path the one with the real cudnn.h; Theano
 * searches them in that order. The macros at the end reroute Theano's calls, and the library is untouched.
 */
#ifndef DLSTRATA_CUDNN_H
#define DLSTRATA_CUDNN_H

#include_next <cudnn.h>

#if CUDNN_MAJOR >= 8

#include <stdlib.h>
#include <string.h>

/* Removed in cuDNN 8. Theano uses only this one of each enum's three values. */
enum cudnnConvolutionFwdPreference_t { CUDNN_CONVOLUTION_FWD_SPECIFY_WORKSPACE_LIMIT = 2 };
enum cudnnConvolutionBwdDataPreference_t { CUDNN_CONVOLUTION_BWD_DATA_SPECIFY_WORKSPACE_LIMIT = 2 };
enum cudnnConvolutionBwdFilterPreference_t { CUDNN_CONVOLUTION_BWD_FILTER_SPECIFY_WORKSPACE_LIMIT = 2 };

namespace dlstrata {

/* To Theano, CUDNN_DEFAULT_MATH means full precision. Since cuDNN 8 it lets Ampere and later round float32
 * to TF32's 10 bits, an error near 1e-3, and CUDNN_FMA_MATH has the old meaning. NVIDIA_TF32_OVERRIDE=1
 * trades the precision for speed. */
static inline cudnnMathType_t math_for(cudnnMathType_t asked) {
    const char *tf32 = getenv("NVIDIA_TF32_OVERRIDE");
    return asked == CUDNN_DEFAULT_MATH && !(tf32 && strcmp(tf32, "1") == 0) ? CUDNN_FMA_MATH : asked;
}

static inline cudnnStatus_t set_math(cudnnConvolutionDescriptor_t conv, cudnnMathType_t asked) {
    return cudnnSetConvolutionMathType(conv, math_for(asked));
}

/* Theano falls back to a plain algorithm on exactly CUDNN_STATUS_NOT_SUPPORTED, which cuDNN 9 subdivides. */
static inline cudnnStatus_t plain_status(cudnnStatus_t status) {
#if CUDNN_MAJOR >= 9
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return CUDNN_STATUS_NOT_SUPPORTED;
#endif
    return status;
}

/* The forward pass and both gradients each take two operands and give a result, in this order. */
template <typename A, typename B, typename Result, typename Algo, typename Perf> struct Pass {
    typedef cudnnStatus_t (*Workspace)(cudnnHandle_t, A, B, cudnnConvolutionDescriptor_t, Result, Algo, size_t *);
    typedef cudnnStatus_t (*Rank)(cudnnHandle_t, A, B, cudnnConvolutionDescriptor_t, Result, int, int *, Perf *);
    typedef cudnnStatus_t (*Time)(cudnnHandle_t, A, const void *, B, const void *, cudnnConvolutionDescriptor_t,
                                  Result, void *, int, int *, Perf *, void *, size_t);

    /* Each algorithm can be listed once per math type. */
    enum { MOST = 32 };

    /* Whether a listed algorithm works within the limit under the math type that Theano will run it with.
     * The listed size may belong to another math type, so it is asked for again. */
    template <Workspace workspace>
    static bool fits(cudnnHandle_t handle, A a, B b, cudnnConvolutionDescriptor_t conv, Result result,
                     cudnnMathType_t math, size_t limit, Perf *listed) {
        return listed->status == CUDNN_STATUS_SUCCESS && set_math(conv, math) == CUDNN_STATUS_SUCCESS &&
               workspace(handle, a, b, conv, result, listed->algo, &listed->memory) == CUDNN_STATUS_SUCCESS &&
               listed->memory <= limit;
    }

    /* algo=guess_*. The _v7 calls list the best first, but know no limit and list failures too. Theano runs
     * a guessed algorithm with default math, whatever the data type. */
    template <Rank rank, Workspace workspace>
    static cudnnStatus_t guess(cudnnHandle_t handle, A a, B b, cudnnConvolutionDescriptor_t conv, Result result,
                               int /* preference */, size_t limit, Algo *algo) {
        Perf listed[MOST];
        int count = 0;
        cudnnStatus_t status = set_math(conv, CUDNN_DEFAULT_MATH);
        if (status == CUDNN_STATUS_SUCCESS) status = rank(handle, a, b, conv, result, MOST, &count, listed);
        if (status != CUDNN_STATUS_SUCCESS) return status;
        for (int i = 0; i < count; i++) {
            if (fits<workspace>(handle, a, b, conv, result, CUDNN_DEFAULT_MATH, limit, &listed[i])) {
                *algo = listed[i].algo;
                return CUDNN_STATUS_SUCCESS;
            }
        }
        return CUDNN_STATUS_NOT_SUPPORTED;
    }

    /* algo=time_*. Theano asks for one entry, and trusts its size without reading its status. It allows
     * tensor cores beforehand for float16 alone, and only then adopts the entry's math type. */
    template <Time measure, Workspace workspace>
    static cudnnStatus_t timed(cudnnHandle_t handle, A a, const void *a_data, B b, const void *b_data,
                               cudnnConvolutionDescriptor_t conv, Result result, void *result_data, int wanted,
                               int *returned, Perf *best, void *scratch, size_t limit) {
        Perf listed[MOST];
        int count = 0;
        cudnnMathType_t before;
        *returned = 0;
        cudnnStatus_t status = cudnnGetConvolutionMathType(conv, &before);
        if (status != CUDNN_STATUS_SUCCESS) return status;
        const bool half = before == CUDNN_TENSOR_OP_MATH;
        if (!half) status = set_math(conv, CUDNN_DEFAULT_MATH);
        if (status == CUDNN_STATUS_SUCCESS)
            status = measure(handle, a, a_data, b, b_data, conv, result, result_data, MOST, &count, listed,
                             scratch, limit);
        if (status != CUDNN_STATUS_SUCCESS) return status;
        for (int i = 0; i < count && *returned < wanted; i++) {
            const cudnnMathType_t math = half ? listed[i].mathType : CUDNN_DEFAULT_MATH;
            if (fits<workspace>(handle, a, b, conv, result, math, limit, &listed[i]))
                best[(*returned)++] = listed[i];
        }
        return *returned ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
    }
};

typedef Pass<cudnnTensorDescriptor_t, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t,
             cudnnConvolutionFwdAlgo_t, cudnnConvolutionFwdAlgoPerf_t> Forward;
typedef Pass<cudnnFilterDescriptor_t, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t,
             cudnnConvolutionBwdDataAlgo_t, cudnnConvolutionBwdDataAlgoPerf_t> BackwardData;
typedef Pass<cudnnTensorDescriptor_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t,
             cudnnConvolutionBwdFilterAlgo_t, cudnnConvolutionBwdFilterAlgoPerf_t> BackwardFilter;

#if CUDNN_MAJOR == 8
/* cuDNN 7's cudnnSetRNNDescriptor was _v6 under another name. cuDNN 9 has none of that RNN interface. */
static inline cudnnStatus_t set_rnn(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, int hidden_size, int layers,
                                    cudnnDropoutDescriptor_t dropout, cudnnRNNInputMode_t input,
                                    cudnnDirectionMode_t direction, cudnnRNNMode_t cell, cudnnRNNAlgo_t algo,
                                    cudnnDataType_t precision) {
    cudnnStatus_t status = cudnnSetRNNDescriptor_v6(handle, rnn, hidden_size, layers, dropout, input, direction,
                                                    cell, algo, precision);
    if (status != CUDNN_STATUS_SUCCESS || precision != CUDNN_DATA_FLOAT) return status;
    return cudnnSetRNNMatrixMathType(rnn, math_for(CUDNN_DEFAULT_MATH));
}
#define cudnnSetRNNDescriptor dlstrata::set_rnn
#endif

} /* namespace dlstrata */

#define cudnnSetConvolutionMathType dlstrata::set_math

/* A macro is not expanded within itself, nor a function-like one without arguments, so the names on the
 * right are the library's. */
#define DLSTRATA_GUESS(pass) \
    dlstrata::pass::guess<cudnnGetConvolution##pass##Algorithm_v7, cudnnGetConvolution##pass##WorkspaceSize>
#define cudnnGetConvolutionForwardAlgorithm DLSTRATA_GUESS(Forward)
#define cudnnGetConvolutionBackwardDataAlgorithm DLSTRATA_GUESS(BackwardData)
#define cudnnGetConvolutionBackwardFilterAlgorithm DLSTRATA_GUESS(BackwardFilter)

#define DLSTRATA_TIMED(pass) \
    dlstrata::pass::timed<cudnnFindConvolution##pass##AlgorithmEx, cudnnGetConvolution##pass##WorkspaceSize>
#define cudnnFindConvolutionForwardAlgorithmEx(...) DLSTRATA_TIMED(Forward)(__VA_ARGS__)
#define cudnnFindConvolutionBackwardDataAlgorithmEx(...) DLSTRATA_TIMED(BackwardData)(__VA_ARGS__)
#define cudnnFindConvolutionBackwardFilterAlgorithmEx(...) DLSTRATA_TIMED(BackwardFilter)(__VA_ARGS__)

#define cudnnGetConvolutionForwardWorkspaceSize(...) \
    dlstrata::plain_status(cudnnGetConvolutionForwardWorkspaceSize(__VA_ARGS__))
#define cudnnGetConvolutionBackwardDataWorkspaceSize(...) \
    dlstrata::plain_status(cudnnGetConvolutionBackwardDataWorkspaceSize(__VA_ARGS__))
#define cudnnGetConvolutionBackwardFilterWorkspaceSize(...) \
    dlstrata::plain_status(cudnnGetConvolutionBackwardFilterWorkspaceSize(__VA_ARGS__))

#endif /* CUDNN_MAJOR >= 8 */
#endif
