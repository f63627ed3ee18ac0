"""Computes every Keras layer, activation, loss, metric and optimiser from the same weights.

`keras_parity.py OUT.npz [PATTERN]` writes the results of this backend, for a comparison with another's.
A case that the backend refuses is written as its error.
"""

import re
import sys
from functools import partial

import keras
import numpy as np
from dlstrata_runtime.hooks.keras_padding import pads_differently
from keras import backend as K
from keras import layers as L

VECTOR, STEPS, IMAGE, VOLUME = (6,), (5, 4), (7, 6, 3), (5, 4, 6, 2)
FIRST = {"data_format": "channels_first"}
CASES = {}


def uniform(shape, seed, low=-1.0, high=1.0):
    return np.random.RandomState(seed).uniform(low, high, shape).astype("float32")


def portable(layer, weights):
    """Theano's kernels are flipped, as Keras documents. It turns the depthwise ones back by itself."""
    is_flipped = K.backend() == "theano" and type(layer).__name__.startswith("Conv")
    flip = keras.utils.conv_utils.convert_kernel
    return [flip(w) if is_flipped and w.ndim > 2 else w for w in weights]


def seed(model):
    for layer in model.layers:
        weights = [uniform(w.shape, n, -0.5, 0.5) for n, w in enumerate(layer.get_weights())]
        if isinstance(layer, L.BatchNormalization):
            weights[-1] = np.abs(weights[-1]) + 0.5
        layer.set_weights(portable(layer, weights))


def weights_of(model):
    return [w for layer in model.layers for w in portable(layer, layer.get_weights())]


def listed(value):
    return value if isinstance(value, list) else [value]


def layer_case(make, shapes, masked, trains):
    """Return the outputs, and the weights after a step. A PReLU comes first, to show the input's gradient."""
    inputs = [L.Input(shape) for shape in shapes]
    arrays = [uniform((3,) + shape, n + 20) for n, shape in enumerate(shapes)]
    if masked:
        arrays[0][0, :2] = arrays[0][1, -2:] = arrays[0][2, 2] = 0
        before = [L.TimeDistributed(L.Dense(4))(L.Masking()(inputs[0]))]
    else:
        before = [L.PReLU()(one) for one in inputs]
    model = keras.Model(inputs, make()(before if len(before) > 1 else before[0]))
    pads = [pads_differently(model.layers[-1], K.backend(), "tensorflow")]
    return pads + trained(model, arrays, trains)


def trained(model, arrays, trains=True):
    seed(model)
    outputs = listed(model.predict_on_batch(arrays))
    if not trains:
        return outputs
    model.compile(keras.optimizers.SGD(1.0), "mse")
    try:
        loss = model.train_on_batch(arrays, [uniform(output.shape, 9) for output in outputs])
    except ValueError:  # What a backend cannot train, it may still predict.
        return outputs
    return outputs + listed(loss) + weights_of(model)


def add(name, shapes, *arguments, **options):
    masked, trains = options.pop("masked", False), options.pop("trains", True)
    words = [str(a) for a in arguments] + ["%s=%s" % pair for pair in sorted(options.items())]
    label = "%s(%s)%s on %s" % (name, ", ".join(words), " masked" * masked, shapes)
    make = partial(getattr(L, name), *arguments, **options)
    CASES[label] = partial(layer_case, make, listed(shapes), masked, trains)


def wrapped(label, make, shape=STEPS, masked=False):
    CASES[label + " masked" * masked] = partial(layer_case, make, [shape], masked, True)


for name in [
    "softmax",
    "elu",
    "selu",
    "softplus",
    "softsign",
    "relu",
    "tanh",
    "sigmoid",
    "hard_sigmoid",
    "exponential",
    "linear",
]:
    add("Activation", VECTOR, name)
add("Activation", STEPS, "softmax")
add("Activation", IMAGE, "softmax")
for name in ("LeakyReLU", "ELU", "ThresholdedReLU"):
    add(name, VECTOR, 0.3)
add("ReLU", VECTOR, max_value=0.5, negative_slope=0.1, threshold=0.2)
add("ReLU", VECTOR, max_value=0.5)
add("Softmax", STEPS, axis=1)
add("Softmax", IMAGE, axis=1)
add("PReLU", IMAGE, shared_axes=[1, 2])
add("Dense", VECTOR, 3)
add("Dense", STEPS, 3)
for name in ("l1", "l2"):
    add("Dense", VECTOR, 3, kernel_regularizer=name, activity_regularizer=name)
for name in ("max_norm", "non_neg", "unit_norm", "min_max_norm"):
    add("Dense", VECTOR, 3, kernel_constraint=name)
add("ActivityRegularization", VECTOR, 0.1, 0.2)
add("Flatten", IMAGE)
add("Flatten", IMAGE, **FIRST)
add("Reshape", IMAGE, (-1, 9))
add("Permute", IMAGE, (3, 1, 2))
add("RepeatVector", VECTOR, 3)
wrapped("Lambda", lambda: L.Lambda(lambda x: x * K.mean(x, axis=1, keepdims=True)))
wrapped("Lambda l2_normalize", lambda: L.Lambda(lambda x: K.l2_normalize(x, axis=-1)))
for name in ("Dropout", "GaussianNoise", "GaussianDropout", "AlphaDropout", "SpatialDropout1D"):
    add(name, STEPS, 0.3, trains=False)
add("SpatialDropout2D", IMAGE, 0.3, trains=False)
add("SpatialDropout3D", VOLUME, 0.3, trains=False)
for shape, axis in ((VECTOR, -1), (STEPS, -1), (IMAGE, -1), (IMAGE, 1)):
    add("BatchNormalization", shape, axis=axis, momentum=0.5)
add("BatchNormalization", IMAGE, epsilon=0.3, momentum=0.5)
add("BatchNormalization", IMAGE, center=False, scale=False, momentum=0.5)

for rank, shape in (("1D", STEPS), ("2D", IMAGE), ("3D", VOLUME)):
    for layout in ({}, FIRST):
        for kind in ("Max", "Average"):
            add("Global%sPooling%s" % (kind, rank), shape, **layout)
            for size, strides, padding in ((2, 2, "valid"), (2, 2, "same"), (3, 2, "same"), (3, 1, "same")):
                add("%sPooling%s" % (kind, rank), shape, size, strides, padding, **layout)
        for size, strides, padding in ((2, 1, "valid"), (2, 1, "same"), (3, 2, "same"), (2, 2, "same")):
            names = ["Conv" + rank] + ["Conv%sTranspose" % rank] * (rank != "1D")
            names += ["SeparableConv" + rank] * (rank != "3D")
            for name in names:
                add(name, shape, 2, size, strides=strides, padding=padding, **layout)
            if rank == "2D":
                add("DepthwiseConv2D", shape, size, (strides,) * 2, padding, depth_multiplier=2, **layout)
        add("Conv" + rank, shape, 2, 2, dilation_rate=2, padding="same", **layout)
        if rank != "1D" or not layout:
            add("UpSampling" + rank, shape, 2, **layout)
            uneven = (1, 0) if rank == "1D" else ((1, 0),) * int(rank[0])
            add("ZeroPadding" + rank, shape, uneven, **layout)
            add("Cropping" + rank, shape, uneven, **layout)
for size, strides in ((2, 1), (4, 1), (4, 2), (5, 1), (5, 2), (3, 3), (5, 3), (4, 4)):
    add("AveragePooling2D", (8, 9, 2), size, strides, "same")
    add("MaxPooling2D", (8, 9, 2), size, strides, "same")
    add("AveragePooling1D", (8, 3), size, strides, "same")
    add("AveragePooling3D", (8, 9, 5, 2), size, strides, "same")
    add("Conv2D", (8, 9, 2), 2, size, strides=strides, padding="same")
add("Conv2DTranspose", IMAGE, 2, 4, strides=2, padding="same")
add("Conv2DTranspose", IMAGE, 2, 3, dilation_rate=2, padding="same")
add("SeparableConv2D", IMAGE, 2, 3, dilation_rate=2, padding="same")
add("DepthwiseConv2D", IMAGE, 3, dilation_rate=(2, 2), padding="same")
add("Conv1D", STEPS, 2, 3, padding="causal")
add("SeparableConv2D", IMAGE, 2, 3, depth_multiplier=2)
add("UpSampling2D", IMAGE, 2, interpolation="bilinear")
add("LocallyConnected1D", STEPS, 2, 2)
add("LocallyConnected2D", IMAGE, 2, 2)
add("LocallyConnected2D", IMAGE, 2, 2, strides=2, **FIRST)

for name in ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"):
    add(name, [STEPS, STEPS])
add("Add", [STEPS, (4,)])
add("Concatenate", [STEPS, STEPS], axis=1)
add("Dot", [VECTOR, VECTOR], 1)
add("Dot", [VECTOR, VECTOR], 1, normalize=True)
for axes in (1, 2):
    add("Dot", [STEPS, STEPS], axes)
add("Dot", [STEPS, STEPS], 2, normalize=True)

for masked in (False, True):
    for name in ("SimpleRNN", "GRU", "LSTM"):
        add(name, STEPS, 3, masked=masked)
        add(name, STEPS, 3, masked=masked, return_sequences=True, return_state=True)
        add(name, STEPS, 3, masked=masked, return_sequences=True, go_backwards=True)
        add(name, STEPS, 3, masked=masked, return_sequences=True, unroll=True)
    add("GRU", STEPS, 3, masked=masked, reset_after=True)
    wrapped("Bidirectional", lambda: L.Bidirectional(L.LSTM(3, return_sequences=True)), masked=masked)
    wrapped("stacked cells", lambda: L.RNN([L.LSTMCell(3), L.LSTMCell(2)]), masked=masked)
    wrapped("stacked GRUs", lambda: L.RNN([L.GRUCell(3), L.GRUCell(3)]), masked=masked)
    wrapped("TimeDistributed", lambda: L.TimeDistributed(L.Dense(3)), masked=masked)
    add("GlobalAveragePooling1D", STEPS, masked=masked)
add("LSTM", STEPS, 3, implementation=2)
add("ConvLSTM2D", VOLUME, 2, 3, padding="same", return_sequences=True)


class OwnCell(L.SimpleRNNCell):
    """Its output is none of its states."""

    def call(self, inputs, states, training=None):
        output, states = super(OwnCell, self).call(inputs, states, training)
        return 2 * output + 1, states


for masked in (False, True):
    wrapped("a cell of one's own", lambda: L.RNN(OwnCell(3), return_sequences=True), masked=masked)


def embedding():
    model = keras.Sequential([L.Embedding(7, 3, mask_zero=True, input_length=4), L.LSTM(2)])
    return trained(model, np.array([[0, 0, 3, 6], [1, 2, 2, 0], [5, 4, 3, 1]]))


def stateful():
    model = keras.Sequential([L.LSTM(2, stateful=True, batch_input_shape=(3,) + STEPS)])
    seed(model)
    return [a for n in range(3) for a in trained(model, uniform((3,) + STEPS, n))]


def classifier(shape=VECTOR):
    model = keras.Sequential([L.Dense(4, activation="softmax", input_shape=shape)])
    seed(model)
    labels = np.random.RandomState(3).randint(0, 4, (5,) + shape[:-1])
    return model, uniform((5,) + shape, 1), labels


def loss_case(name, shape, is_metric):
    model, x, labels = classifier(shape)
    y = labels[..., None] if "sparse" in name else np.eye(4, dtype="float32")[labels]
    other = "sparse_categorical_crossentropy" if "sparse" in name else "mse"

    def top_2(truth, scores):
        return keras.metrics.get(name)(truth, scores, k=2)

    metrics = ["mae", top_2 if "top_k" in name else name] if is_metric else []
    model.compile(keras.optimizers.SGD(1.0), other if is_metric else name, metrics=metrics)
    weights = uniform(5, 2, 0.5, 2)
    results = listed(model.test_on_batch(x, y)) + listed(model.train_on_batch(x, y, sample_weight=weights))
    return results + weights_of(model)


def optimiser_case(name, options):
    model, x, labels = classifier()
    model.compile(getattr(keras.optimizers, name)(**options), "categorical_crossentropy")
    start = weights_of(model)
    for _ in range(4):
        model.train_on_batch(x, np.eye(4, dtype="float32")[labels])
    return [after - before for after, before in zip(weights_of(model), start)]


CASES.update({"Embedding": embedding, "stateful LSTM": stateful})
LOSSES = """mse mae mape msle squared_hinge hinge categorical_hinge logcosh categorical_crossentropy
sparse_categorical_crossentropy binary_crossentropy kld poisson cosine_proximity"""
METRICS = """binary_accuracy categorical_accuracy sparse_categorical_accuracy top_k_categorical_accuracy
sparse_top_k_categorical_accuracy"""
for name in LOSSES.split() + METRICS.split():
    for shape in (VECTOR, STEPS)[: 1 if "top_k" in name else 2]:
        CASES["%s on %s" % (name, shape)] = partial(loss_case, name, shape, name in METRICS.split())
for name, options in [
    *((name, {}) for name in ("SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam")),
    *((name, {"decay": 0.5}) for name in ("SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax")),
    ("SGD", {"momentum": 0.9}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("SGD", {"clipnorm": 0.1, "lr": 1}),
    ("SGD", {"clipvalue": 0.02, "lr": 1}),
    ("Adam", {"amsgrad": True}),
]:
    CASES["optimiser %s %s" % (name, sorted(options.items()))] = partial(optimiser_case, name, options)

if __name__ == "__main__":
    results = {}
    for label, case in CASES.items():
        if re.search("".join(sys.argv[2:]), label):
            print(label, flush=True)  # In case the backend crashes.
            try:
                results.update(("%s|%d" % (label, n), np.array(a)) for n, a in enumerate(case()))
            except Exception as error:
                results[label + "|error"] = np.array("%s: %s" % (type(error).__name__, str(error)[:200]))
            if K.backend() == "tensorflow":
                K.clear_session()
    np.savez(sys.argv[1], **results)
