// cuDNN's RNNs on floats, through the interface of cuDNN 7 and through that of cuDNN 8. The real library
// keeps the descriptors, and says where each weight lies, which it can do with no card. So the layout is
// NVIDIA's.
#include <algorithm>
#include <map>
#include <mutex>

#include "recurrent.h"

namespace {

using Shape = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;

const float *floats(const void *data) { return static_cast<const float *>(data); }
float *floats(void *data) { return static_cast<float *>(data); }

cudnnStatus_t lacking(const char *what) { return cudnnStatus_t(missing(what, CUDNN_STATUS_NOT_SUPPORTED)); }

cudnnStatus_t give(size_t *result, size_t value) {
    if (result) *result = value;
    return CUDNN_STATUS_SUCCESS;
}

// The real library would seed a descriptor's states with a kernel, so the rates are kept here.
float &dropout_rate(cudnnDropoutDescriptor_t dropout) {
    static std::map<cudnnDropoutDescriptor_t, float> rates;
    static std::mutex mutex;
    const std::lock_guard<std::mutex> lock(mutex);
    return rates[dropout];
}

// The layout of a batch of sequences.
struct Batch {
    int steps, size, features;
    bool batch_major;
    std::vector<int> lengths;

    long count() const { return long(steps) * size * features; }
    long row(int step, int sample) const {
        return batch_major ? sample * steps + step : step * size + sample;
    }

    Vectors read(const void *data, int sample, int width) const {
        Vectors found;
        for (int t = 0; t < lengths[sample]; t++)
            found.emplace_back(floats(data) + row(t, sample) * width,
                               floats(data) + (row(t, sample) + 1) * width);
        return found;
    }

    // Every caller here asks for zeros after a sequence's end.
    void write(void *data, int sample, int width, Vectors values) const {
        values.resize(steps, Values(width));
        for (int t = 0; t < steps; t++)
            std::copy(values[t].begin(), values[t].end(), floats(data) + row(t, sample) * width);
    }
};

// The arrays of a call. Its states are by cell, sample and unit, and a null pointer stands for zeros.
struct Arrays {
    const void *steps, *states, *memories;
};

struct Call {
    Network network;
    Batch batch;
    float dropout;

    // The reserve holds the input, and then the weights' gradients, which the pass for the data computes.
    size_t reserve_bytes() const { return sizeof(float) * (batch.count() + network.size); }
    int outputs() const { return network.units * network.directions; }
    long at(int cell, int sample) const { return (long(cell) * batch.size + sample) * network.units; }
    bool has_memory() const { return network.mode == CUDNN_LSTM; }

    Signals read(Arrays arrays, int sample, int width) const {
        const auto by_cell = [&](const void *data) {
            Vectors found(network.cells.size(), Values(network.units));
            for (size_t c = 0; data && c < found.size(); c++)
                std::copy_n(floats(data) + at(c, sample), network.units, found[c].begin());
            return found;
        };
        return {batch.read(arrays.steps, sample, width), by_cell(arrays.states),
                by_cell(has_memory() ? arrays.memories : nullptr)};
    }

    void write(Arrays arrays, int sample, int width, const Signals &signals) const {
        const auto by_cell = [&](const void *data, const Vectors &values) {
            for (size_t c = 0; data && c < values.size(); c++)
                std::copy(values[c].begin(), values[c].end(),
                          floats(const_cast<void *>(data)) + at(c, sample));
        };
        batch.write(const_cast<void *>(arrays.steps), sample, width, signals.steps);
        by_cell(arrays.states, signals.states);
        by_cell(has_memory() ? arrays.memories : nullptr, signals.memories);
    }

    cudnnStatus_t forward(Arrays inputs, const void *weights, Arrays results, void *reserve) const {
        if (reserve && dropout && network.layers > 1) return lacking("dropout between an RNN's layers");
        if (reserve) std::copy_n(floats(inputs.steps), batch.count(), floats(reserve));
        for (int sample = 0; sample < batch.size; sample++)
            write(results, sample, outputs(),
                  Passage(network, floats(weights)).forward(read(inputs, sample, batch.features)));
        const char *names[] = {"ReLU", "tanh", "LSTM", "GRU"};
        note("cuDNN %s", names[network.mode]);
        return CUDNN_STATUS_SUCCESS;
    }

    cudnnStatus_t backward_data(Arrays gradients, const void *weights, const void *hx, const void *cx,
                                Arrays results, void *reserve) const {
        float *weight_gradients = floats(reserve) + batch.count();
        std::fill_n(weight_gradients, network.size, 0);
        for (int sample = 0; sample < batch.size; sample++) {
            Passage passage(network, floats(weights));
            passage.forward(read({reserve, hx, cx}, sample, batch.features));
            write(results, sample, batch.features,
                  passage.backward(read(gradients, sample, outputs()), weight_gradients));
        }
        return CUDNN_STATUS_SUCCESS;
    }

    // Like cuDNN, this adds to the gradients that are there.
    cudnnStatus_t backward_weights(void *gradients, const void *reserve) const {
        for (long i = 0; i < network.size; i++) floats(gradients)[i] += floats(reserve)[batch.count() + i];
        return CUDNN_STATUS_SUCCESS;
    }
};

float *const ORIGIN = reinterpret_cast<float *>(4096);  // The library only adds offsets to it.

// Completes a call whose batch and number of weights are known. `locate` finds a matrix and its bias.
template <typename Locate>
cudnnStatus_t describe(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, Call &call, Locate locate) {
    Network &network = call.network;
    cudnnDropoutDescriptor_t dropout;
    cudnnRNNInputMode_t input;
    cudnnDirectionMode_t direction;
    cudnnRNNAlgo_t algorithm;
    cudnnDataType_t type;
    int projected = 0;
#if CUDNN_MAJOR >= 9
    TRY(CUDNN(cudnnGetRNNDescriptor_v8)(rnn, &algorithm, &network.mode, nullptr, &direction, &input, nullptr,
                                        &type, nullptr, nullptr, &network.units, &projected, &network.layers,
                                        &dropout, nullptr));
#else
#if CUDNN_MAJOR == 8  // This one reads a descriptor that either interface has set.
    const auto get = CUDNN(cudnnGetRNNDescriptor_v6);
#else
    const auto get = CUDNN(cudnnGetRNNDescriptor);
#endif
    int unused;
    TRY(get(handle, rnn, &network.units, &network.layers, &dropout, &input, &direction, &network.mode,
            &algorithm, &type));
    TRY(CUDNN(cudnnGetRNNProjectionLayers)(handle, rnn, &projected, &unused));
#endif
    if (type != CUDNN_DATA_FLOAT || input != CUDNN_LINEAR_INPUT || (projected && projected != network.units))
        return lacking("an RNN that is not on floats, skips its input or has a projection");
    call.dropout = dropout_rate(dropout);
    network.directions = direction == CUDNN_BIDIRECTIONAL ? 2 : 1;
    for (int c = 0; c < network.layers * network.directions; c++) {
        Cell cell{c < network.directions ? call.batch.features : call.outputs(), {}, {}};
        for (int id = 0; id < 2 * network.gates(); id++) {
            void *matrix, *bias;
            TRY(locate(c, id, &matrix, &bias));
            cell.matrices.push_back(floats(matrix) - ORIGIN);
            cell.biases.push_back(floats(bias) - ORIGIN);
        }
        network.cells.push_back(cell);
    }
    return CUDNN_STATUS_SUCCESS;
}

}  // namespace

#define DESCRIBED(...) \
    Call call{};       \
    TRY(describe(handle, rnn, call, __VA_ARGS__))

cudnnStatus_t cudnnDropoutGetStatesSize(cudnnHandle_t, size_t *size) { return give(size, 1024); }

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t dropout, cudnnHandle_t, float rate, void *,
                                        size_t, unsigned long long) {
    dropout_rate(dropout) = rate;
    return CUDNN_STATUS_SUCCESS;
}

#if CUDNN_MAJOR >= 8

using Sequences = cudnnRNNDataDescriptor_t;

static cudnnStatus_t describe(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, Call &call, Sequences shape) {
    Batch &batch = call.batch;
    cudnnDataType_t type;
    cudnnRNNDataLayout_t layout;
    double padding;
    batch.lengths.resize(1 << 16);
    TRY(CUDNN(cudnnGetRNNDataDescriptor)(shape, &type, &layout, &batch.steps, &batch.size, &batch.features,
                                         batch.lengths.size(), batch.lengths.data(), &padding));
    batch.batch_major = layout == CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED;
    if (layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED && batch.lengths[batch.size - 1] != batch.steps)
        return lacking("packed sequences");
    size_t bytes;
    TRY(CUDNN(cudnnGetRNNWeightSpaceSize)(handle, rnn, &bytes));
    call.network.size = bytes / sizeof(float);
    static thread_local Shape part;
    if (!part) TRY(CUDNN(cudnnCreateTensorDescriptor)(&part));
    return describe(handle, rnn, call, [&](int cell, int id, void **matrix, void **bias) {
        return CUDNN(cudnnGetRNNWeightParams)(handle, rnn, cell, bytes, ORIGIN, id, part, matrix, part, bias);
    });
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                        cudnnForwardMode_t mode, Sequences shape, size_t *workspace,
                                        size_t *reserve) {
    DESCRIBED(shape);
    give(workspace, 0);
    return give(reserve, mode == CUDNN_FWD_MODE_TRAINING ? call.reserve_bytes() : 0);
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, cudnnForwardMode_t mode,
                              const int32_t[], Sequences shape, const void *x, Sequences, void *y, Shape,
                              const void *hx, void *hy, Shape, const void *cx, void *cy, size_t,
                              const void *w, size_t, void *, size_t, void *reserve) {
    DESCRIBED(shape);
    return call.forward({x, hx, cx}, w, {y, hy, cy}, mode == CUDNN_FWD_MODE_TRAINING ? reserve : nullptr);
}

cudnnStatus_t cudnnRNNBackwardData_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, const int32_t[],
                                      Sequences, const void *, const void *dy, Sequences shape, void *dx,
                                      Shape, const void *hx, const void *dhy, void *dhx, Shape,
                                      const void *cx, const void *dcy, void *dcx, size_t, const void *w,
                                      size_t, void *, size_t, void *reserve) {
    DESCRIBED(shape);
    return call.backward_data({dy, dhy, dcy}, w, hx, cx, {dx, dhx, dcx}, reserve);
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, cudnnWgradMode_t,
                                         const int32_t[], Sequences shape, const void *, Shape, const void *,
                                         Sequences, const void *, size_t, void *dw, size_t, void *, size_t,
                                         void *reserve) {
    DESCRIBED(shape);
    return call.backward_weights(dw, reserve);
}

#endif
#if CUDNN_MAJOR <= 8

static cudnnStatus_t describe(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, Call &call, int steps,
                              const Shape *shapes) {
    const Index sizes = Tensor(shapes[0], nullptr).sizes;
    if (Tensor(shapes[steps - 1], nullptr).sizes != sizes) return lacking("packed sequences");
    call.batch = {steps, int(sizes[0]), int(sizes[1]), false, std::vector<int>(sizes[0], steps)};
    size_t bytes;
    TRY(CUDNN(cudnnGetRNNParamsSize)(handle, rnn, shapes[0], &bytes, CUDNN_DATA_FLOAT));
    const int all[] = {int(call.network.size = bytes / sizeof(float)), 1, 1};
    static thread_local Filter whole, part;
    for (Filter *filter : {&whole, &part})
        if (!*filter) TRY(CUDNN(cudnnCreateFilterDescriptor)(filter));
    TRY(CUDNN(cudnnSetFilterNdDescriptor)(whole, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 3, all));
    return describe(handle, rnn, call, [&](int cell, int id, void **matrix, void **bias) {
        TRY(CUDNN(cudnnGetRNNLinLayerMatrixParams)(handle, rnn, cell, shapes[0], whole, ORIGIN, id, part,
                                                   matrix));
        return CUDNN(cudnnGetRNNLinLayerBiasParams)(handle, rnn, cell, shapes[0], whole, ORIGIN, id, part,
                                                    bias);
    });
}

cudnnStatus_t cudnnGetRNNWorkspaceSize(cudnnHandle_t, cudnnRNNDescriptor_t, int, const Shape *,
                                       size_t *size) {
    return give(size, 1024);
}

cudnnStatus_t cudnnGetRNNTrainingReserveSize(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, int steps,
                                             const Shape *shapes, size_t *size) {
    DESCRIBED(steps, shapes);
    return give(size, call.reserve_bytes());
}

cudnnStatus_t cudnnRNNForwardInference(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, int steps,
                                       const Shape *shapes, const void *x, Shape, const void *hx, Shape,
                                       const void *cx, Filter, const void *w, const Shape *, void *y, Shape,
                                       void *hy, Shape, void *cy, void *, size_t) {
    DESCRIBED(steps, shapes);
    return call.forward({x, hx, cx}, w, {y, hy, cy}, nullptr);
}

cudnnStatus_t cudnnRNNForwardTraining(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, int steps,
                                      const Shape *shapes, const void *x, Shape, const void *hx, Shape,
                                      const void *cx, Filter, const void *w, const Shape *, void *y, Shape,
                                      void *hy, Shape, void *cy, void *, size_t, void *reserve, size_t) {
    DESCRIBED(steps, shapes);
    return call.forward({x, hx, cx}, w, {y, hy, cy}, reserve);
}

cudnnStatus_t cudnnRNNBackwardData(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, int steps, const Shape *,
                                   const void *, const Shape *, const void *dy, Shape, const void *dhy, Shape,
                                   const void *dcy, Filter, const void *w, Shape, const void *hx, Shape,
                                   const void *cx, const Shape *shapes, void *dx, Shape, void *dhx, Shape,
                                   void *dcx, void *, size_t, void *reserve, size_t) {
    DESCRIBED(steps, shapes);
    return call.backward_data({dy, dhy, dcy}, w, hx, cx, {dx, dhx, dcx}, reserve);
}

cudnnStatus_t cudnnRNNBackwardWeights(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, int steps,
                                      const Shape *shapes, const void *, Shape, const void *, const Shape *,
                                      const void *, const void *, size_t, Filter, void *dw,
                                      const void *reserve, size_t) {
    DESCRIBED(steps, shapes);
    return call.backward_weights(dw, reserve);
}

#endif
#if CUDNN_MAJOR == 8

// These take sequences of unequal lengths. Their arguments for attention are reserved, and always null.
#define UNUSED_PAIR Sequences, void *
#define ATTENTION Sequences, const void *, UNUSED_PAIR, UNUSED_PAIR, UNUSED_PAIR

cudnnStatus_t cudnnRNNForwardInferenceEx(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, Sequences shape,
                                         const void *x, Shape, const void *hx, Shape, const void *cx, Filter,
                                         const void *w, Sequences, void *y, Shape, void *hy, Shape, void *cy,
                                         ATTENTION, void *, size_t) {
    DESCRIBED(shape);
    return call.forward({x, hx, cx}, w, {y, hy, cy}, nullptr);
}

cudnnStatus_t cudnnRNNForwardTrainingEx(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, Sequences shape,
                                        const void *x, Shape, const void *hx, Shape, const void *cx, Filter,
                                        const void *w, Sequences, void *y, Shape, void *hy, Shape, void *cy,
                                        ATTENTION, void *, size_t, void *reserve, size_t) {
    DESCRIBED(shape);
    return call.forward({x, hx, cx}, w, {y, hy, cy}, reserve);
}

cudnnStatus_t cudnnRNNBackwardDataEx(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, Sequences, const void *,
                                     Sequences, const void *dy, Sequences, const void *, Shape,
                                     const void *dhy, Shape, const void *dcy, Filter, const void *w, Shape,
                                     const void *hx, Shape, const void *cx, Sequences shape, void *dx, Shape,
                                     void *dhx, Shape, void *dcx, UNUSED_PAIR, void *, size_t, void *reserve,
                                     size_t) {
    DESCRIBED(shape);
    return call.backward_data({dy, dhy, dcy}, w, hx, cx, {dx, dhx, dcx}, reserve);
}

cudnnStatus_t cudnnRNNBackwardWeightsEx(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, Sequences shape,
                                        const void *, Shape, const void *, Sequences, const void *, void *,
                                        size_t, Filter, void *dw, void *reserve, size_t) {
    DESCRIBED(shape);
    return call.backward_weights(dw, reserve);
}

#endif
