// cuDNN's LSTM, with one layer and one direction, on floats and on sequences of equal length. TensorFlow 2.14
// calls it through the interface of cuDNN 7, and 2.20 through that of cuDNN 8.
#include <algorithm>
#include <cmath>

#include "tensor.h"

#if CUDNN_MAJOR >= 8

// The gates are input, forget, candidate and output. The weights are a matrix for each gate's input, one for
// each gate's state, and then the eight biases.
struct cudnnRNNStruct {
    int inputs, units;

    long offset(int index, bool bias) const {
        if (bias) return 4L * units * (inputs + units) + index * units;
        return index < 4 ? 1L * index * units * inputs : 4L * units * inputs + (index - 4L) * units * units;
    }
    size_t bytes() const { return sizeof(float) * offset(8, true); }
    // For each step and sample, the reserve has the gates, the cell, and then the gates' gradients.
    size_t reserve_bytes(int steps, int batch) const { return sizeof(float) * steps * batch * 9 * units; }
};

struct cudnnRNNDataStruct {
    int steps, batch;
    bool batch_major;

    // Rows are counted step by step. This gives a row's place in the caller's arrays.
    long at(long row) const { return batch_major ? row % batch * steps + row / batch : row; }
};

namespace {

using Lstm = cudnnRNNStruct;
using Sequence = cudnnRNNDataStruct;

const float *floats(const void *data) { return static_cast<const float *>(data); }
float *floats(void *data) { return static_cast<float *>(data); }
float value_or_zero(const void *data, long index) { return data ? floats(data)[index] : 0; }

cudnnStatus_t forward(const Lstm &lstm, Sequence shape, const void *x, const void *hx, const void *cx,
                      const void *weights, void *y, void *hy, void *cy, void *reserve) {
    const int n = lstm.units;
    const float *w = floats(weights);
    for (int sample = 0; sample < shape.batch; sample++) {
        Values h(n), c(n), gates(4 * n);
        for (int j = 0; j < n; j++) {
            h[j] = value_or_zero(hx, sample * n + j);
            c[j] = value_or_zero(cx, sample * n + j);
        }
        for (long row = sample; row < shape.steps * shape.batch; row += shape.batch) {
            for (int g = 0; g < 4 * n; g++) {
                double sum = w[lstm.offset(0, true) + g] + w[lstm.offset(4, true) + g];
                for (int k = 0; k < lstm.inputs; k++)
                    sum += w[g * lstm.inputs + k] * floats(x)[shape.at(row) * lstm.inputs + k];
                for (int k = 0; k < n; k++) sum += w[lstm.offset(4, false) + g * n + k] * h[k];
                gates[g] = g / n == 2 ? std::tanh(sum) : 1 / (1 + std::exp(-sum));
            }
            for (int j = 0; j < n; j++) {
                c[j] = gates[n + j] * c[j] + gates[j] * gates[2 * n + j];
                floats(y)[shape.at(row) * n + j] = h[j] = gates[3 * n + j] * std::tanh(c[j]);
            }
            if (!reserve) continue;
            std::copy(c.begin(), c.end(),
                      std::copy(gates.begin(), gates.end(), floats(reserve) + row * 9 * n));
        }
        if (hy) std::copy(h.begin(), h.end(), floats(hy) + sample * n);
        if (cy) std::copy(c.begin(), c.end(), floats(cy) + sample * n);
    }
    note("cuDNN LSTM%s", "");
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t backward_data(const Lstm &lstm, Sequence shape, const void *dy, const void *dhy,
                            const void *dcy, const void *weights, const void *cx, void *dx, void *dhx,
                            void *dcx, void *reserve) {
    const int n = lstm.units;
    const float *w = floats(weights);
    for (int sample = 0; sample < shape.batch; sample++) {
        Values dh(n), dc(n);
        for (int j = 0; j < n; j++) {
            dh[j] = value_or_zero(dhy, sample * n + j);
            dc[j] = value_or_zero(dcy, sample * n + j);
        }
        for (long row = (shape.steps - 1L) * shape.batch + sample; row >= 0; row -= shape.batch) {
            float *kept = floats(reserve) + row * 9 * n, *d = kept + 5 * n;
            for (int j = 0; j < n; j++) {
                const double i = kept[j], f = kept[n + j], g = kept[2 * n + j], o = kept[3 * n + j];
                const double squashed = std::tanh(kept[4 * n + j]),
                             out = dh[j] + floats(dy)[shape.at(row) * n + j];
                const double before = row < shape.batch ? value_or_zero(cx, sample * n + j)
                                                        : kept[(4 - 9 * shape.batch) * n + j];
                dc[j] += out * o * (1 - squashed * squashed);
                d[j] = dc[j] * g * i * (1 - i);
                d[n + j] = dc[j] * before * f * (1 - f);
                d[2 * n + j] = dc[j] * i * (1 - g * g);
                d[3 * n + j] = out * squashed * o * (1 - o);
                dc[j] *= f;
            }
            Values dinput(lstm.inputs);
            dh.assign(n, 0);
            for (int g = 0; g < 4 * n; g++) {
                for (int k = 0; k < lstm.inputs; k++) dinput[k] += d[g] * w[g * lstm.inputs + k];
                for (int k = 0; k < n; k++) dh[k] += d[g] * w[lstm.offset(4, false) + g * n + k];
            }
            std::copy(dinput.begin(), dinput.end(), floats(dx) + shape.at(row) * lstm.inputs);
        }
        if (dhx) std::copy(dh.begin(), dh.end(), floats(dhx) + sample * n);
        if (dcx) std::copy(dc.begin(), dc.end(), floats(dcx) + sample * n);
    }
    return CUDNN_STATUS_SUCCESS;
}

// Like cuDNN, this adds to the gradients that are there.
cudnnStatus_t backward_weights(const Lstm &lstm, Sequence shape, const void *x, const void *hx, const void *y,
                               void *gradients, const void *reserve) {
    const int n = lstm.units;
    float *dw = floats(gradients);
    for (long row = 0; row < shape.steps * shape.batch; row++)
        for (int g = 0; g < 4 * n; g++) {
            const float d = floats(reserve)[(row * 9 + 5) * n + g];
            for (int k = 0; k < lstm.inputs; k++)
                dw[g * lstm.inputs + k] += d * floats(x)[shape.at(row) * lstm.inputs + k];
            for (int k = 0; k < n; k++) {
                const float h = row < shape.batch ? value_or_zero(hx, row * n + k)
                                                  : floats(y)[shape.at(row - shape.batch) * n + k];
                dw[lstm.offset(4, false) + g * n + k] += d * h;
            }
            dw[lstm.offset(0, true) + g] += d;
            dw[lstm.offset(4, true) + g] += d;
        }
    return CUDNN_STATUS_SUCCESS;
}

template <typename Value, typename Given>
cudnnStatus_t give(Value *result, Given value) {
    if (result) *result = value;
    return CUDNN_STATUS_SUCCESS;
}

std::array<int, 3> part_shape(const Lstm &lstm, int index, bool bias) {
    return {1, lstm.units, bias ? 1 : index < 4 ? lstm.inputs : lstm.units};
}

void *part(const Lstm &lstm, const void *weights, int index, bool bias) {
    return reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(weights) +
                                    sizeof(float) * lstm.offset(index, bias));
}

}  // namespace

cudnnStatus_t cudnnCreateRNNDescriptor(cudnnRNNDescriptor_t *lstm) { return give(lstm, new Lstm); }
cudnnStatus_t cudnnCreateRNNDataDescriptor(cudnnRNNDataDescriptor_t *shape) {
    return give(shape, new Sequence);
}
SUCCEEDS(cudnnDestroyRNNDescriptor)
SUCCEEDS(cudnnDestroyRNNDataDescriptor)

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t lstm, cudnnRNNAlgo_t, cudnnRNNMode_t mode,
                                       cudnnRNNBiasMode_t, cudnnDirectionMode_t direction,
                                       cudnnRNNInputMode_t, cudnnDataType_t type, cudnnDataType_t,
                                       cudnnMathType_t, int32_t inputs, int32_t units, int32_t,
                                       int32_t layers, cudnnDropoutDescriptor_t, uint32_t) {
    if (mode != CUDNN_LSTM || direction != CUDNN_UNIDIRECTIONAL || type != CUDNN_DATA_FLOAT || layers != 1)
        return static_cast<cudnnStatus_t>(
            missing("an RNN other than a plain LSTM", CUDNN_STATUS_NOT_SUPPORTED));
    return give(lstm, Lstm{inputs, units});
}

cudnnStatus_t cudnnSetRNNDataDescriptor(cudnnRNNDataDescriptor_t shape, cudnnDataType_t,
                                        cudnnRNNDataLayout_t layout, int steps, int batch, int,
                                        const int lengths[], void *) {
    if (std::count(lengths, lengths + batch, steps) != batch)
        return static_cast<cudnnStatus_t>(missing("padded sequences", CUDNN_STATUS_NOT_SUPPORTED));
    return give(shape, Sequence{steps, batch, layout == CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED});
}

cudnnStatus_t cudnnGetRNNDescriptor_v8(cudnnRNNDescriptor_t lstm, cudnnRNNAlgo_t *, cudnnRNNMode_t *,
                                       cudnnRNNBiasMode_t *, cudnnDirectionMode_t *, cudnnRNNInputMode_t *,
                                       cudnnDataType_t *, cudnnDataType_t *, cudnnMathType_t *, int32_t *,
                                       int32_t *units, int32_t *projected, int32_t *,
                                       cudnnDropoutDescriptor_t *, uint32_t *) {
    give(projected, lstm->units);
    return give(units, lstm->units);
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t, cudnnRNNDescriptor_t lstm, size_t *size) {
    return give(size, lstm->bytes());
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t, cudnnRNNDescriptor_t lstm, int32_t, size_t,
                                      const void *weights, int32_t index,
                                      cudnnTensorDescriptor_t matrix_shape, void **matrix,
                                      cudnnTensorDescriptor_t bias_shape, void **bias) {
    for (const bool is_bias : {false, true}) {
        const auto sizes = part_shape(*lstm, index, is_bias);
        const int strides[] = {sizes[1] * sizes[2], sizes[2], 1};
        if (const auto shape = is_bias ? bias_shape : matrix_shape)
            TRY(CUDNN(cudnnSetTensorNdDescriptor)(shape, CUDNN_DATA_FLOAT, 3, sizes.data(), strides));
        give(is_bias ? bias : matrix, part(*lstm, weights, index, is_bias));
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t, cudnnRNNDescriptor_t lstm, cudnnForwardMode_t mode,
                                        cudnnRNNDataDescriptor_t shape, size_t *workspace, size_t *reserve) {
    give(workspace, 0);
    return give(reserve,
                mode == CUDNN_FWD_MODE_TRAINING ? lstm->reserve_bytes(shape->steps, shape->batch) : 0);
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t, cudnnRNNDescriptor_t lstm, cudnnForwardMode_t mode,
                              const int32_t[], cudnnRNNDataDescriptor_t shape, const void *x,
                              cudnnRNNDataDescriptor_t, void *y, cudnnTensorDescriptor_t, const void *hx,
                              void *hy, cudnnTensorDescriptor_t, const void *cx, void *cy, size_t,
                              const void *w, size_t, void *, size_t, void *reserve) {
    return forward(*lstm, *shape, x, hx, cx, w, y, hy, cy,
                   mode == CUDNN_FWD_MODE_TRAINING ? reserve : nullptr);
}

cudnnStatus_t cudnnRNNBackwardData_v8(cudnnHandle_t, cudnnRNNDescriptor_t lstm, const int32_t[],
                                      cudnnRNNDataDescriptor_t shape, const void *, const void *dy,
                                      cudnnRNNDataDescriptor_t, void *dx, cudnnTensorDescriptor_t,
                                      const void *, const void *dhy, void *dhx, cudnnTensorDescriptor_t,
                                      const void *cx, const void *dcy, void *dcx, size_t, const void *w,
                                      size_t, void *, size_t, void *reserve) {
    return backward_data(*lstm, *shape, dy, dhy, dcy, w, cx, dx, dhx, dcx, reserve);
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t, cudnnRNNDescriptor_t lstm, cudnnWgradMode_t,
                                         const int32_t[], cudnnRNNDataDescriptor_t shape, const void *x,
                                         cudnnTensorDescriptor_t, const void *hx, cudnnRNNDataDescriptor_t,
                                         const void *y, size_t, void *dw, size_t, void *, size_t,
                                         void *reserve) {
    return backward_weights(*lstm, *shape, x, hx, y, dw, reserve);
}

#endif
#if CUDNN_MAJOR == 8

using Shape = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;

static Sequence sequence(int steps, const Shape *descriptors) {
    return {steps, static_cast<int>(Tensor(descriptors[0], nullptr).sizes[0]), false};
}

cudnnStatus_t cudnnGetRNNDescriptor_v6(cudnnHandle_t, cudnnRNNDescriptor_t lstm, int *units, int *,
                                       cudnnDropoutDescriptor_t *, cudnnRNNInputMode_t *,
                                       cudnnDirectionMode_t *, cudnnRNNMode_t *, cudnnRNNAlgo_t *,
                                       cudnnDataType_t *) {
    return give(units, lstm->units);
}

cudnnStatus_t cudnnGetRNNProjectionLayers(cudnnHandle_t, cudnnRNNDescriptor_t lstm, int *projected, int *) {
    return give(projected, lstm->units);
}

cudnnStatus_t cudnnGetRNNParamsSize(cudnnHandle_t, cudnnRNNDescriptor_t lstm, Shape, size_t *size,
                                    cudnnDataType_t) {
    return give(size, lstm->bytes());
}

static cudnnStatus_t describe(const Lstm &lstm, const void *weights, int index, bool bias, Filter shape,
                              void **data) {
    give(data, part(lstm, weights, index, bias));
    const auto sizes = part_shape(lstm, index, bias);
    return CUDNN(cudnnSetFilterNdDescriptor)(shape, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 3, sizes.data());
}

cudnnStatus_t cudnnGetRNNLinLayerMatrixParams(cudnnHandle_t, cudnnRNNDescriptor_t lstm, int, Shape, Filter,
                                              const void *w, int index, Filter shape, void **data) {
    return describe(*lstm, w, index, false, shape, data);
}

cudnnStatus_t cudnnGetRNNLinLayerBiasParams(cudnnHandle_t, cudnnRNNDescriptor_t lstm, int, Shape, Filter,
                                            const void *w, int index, Filter shape, void **data) {
    return describe(*lstm, w, index, true, shape, data);
}

cudnnStatus_t cudnnGetRNNWorkspaceSize(cudnnHandle_t, cudnnRNNDescriptor_t, int, const Shape *,
                                       size_t *size) {
    return give(size, 0);
}

cudnnStatus_t cudnnGetRNNTrainingReserveSize(cudnnHandle_t, cudnnRNNDescriptor_t lstm, int steps,
                                             const Shape *shapes, size_t *size) {
    return give(size, lstm->reserve_bytes(steps, sequence(steps, shapes).batch));
}

cudnnStatus_t cudnnRNNForwardInference(cudnnHandle_t, cudnnRNNDescriptor_t lstm, int steps,
                                       const Shape *shapes, const void *x, Shape, const void *hx, Shape,
                                       const void *cx, Filter, const void *w, const Shape *, void *y, Shape,
                                       void *hy, Shape, void *cy, void *, size_t) {
    return forward(*lstm, sequence(steps, shapes), x, hx, cx, w, y, hy, cy, nullptr);
}

cudnnStatus_t cudnnRNNForwardTraining(cudnnHandle_t, cudnnRNNDescriptor_t lstm, int steps,
                                      const Shape *shapes, const void *x, Shape, const void *hx, Shape,
                                      const void *cx, Filter, const void *w, const Shape *, void *y, Shape,
                                      void *hy, Shape, void *cy, void *, size_t, void *reserve, size_t) {
    return forward(*lstm, sequence(steps, shapes), x, hx, cx, w, y, hy, cy, reserve);
}

cudnnStatus_t cudnnRNNBackwardData(cudnnHandle_t, cudnnRNNDescriptor_t lstm, int steps, const Shape *shapes,
                                   const void *, const Shape *, const void *dy, Shape, const void *dhy, Shape,
                                   const void *dcy, Filter, const void *w, Shape, const void *, Shape,
                                   const void *cx, const Shape *, void *dx, Shape, void *dhx, Shape,
                                   void *dcx, void *, size_t, void *reserve, size_t) {
    return backward_data(*lstm, sequence(steps, shapes), dy, dhy, dcy, w, cx, dx, dhx, dcx, reserve);
}

cudnnStatus_t cudnnRNNBackwardWeights(cudnnHandle_t, cudnnRNNDescriptor_t lstm, int steps,
                                      const Shape *shapes, const void *x, Shape, const void *hx,
                                      const Shape *, const void *y, const void *, size_t, Filter, void *dw,
                                      const void *reserve, size_t) {
    return backward_weights(*lstm, sequence(steps, shapes), x, hx, y, dw, reserve);
}

#endif
