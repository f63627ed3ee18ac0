"""Computes every Keras layer, activation, loss, metric and optimiser from the same weights.

`keras_parity.py OUT.npz [PATTERN]` writes the results of this backend, for a comparison with another's.
A case that the backend refuses is written as its error. The layers' cases are those of `verify --thorough`.
"""

import re
import sys
from functools import partial

import keras
import numpy as np
from dlstrata_runtime.hooks.keras_padding import pads_differently
from dlstrata_runtime.selftest.thorough import layer_cases, layer_models
from dlstrata_runtime.selftest.thorough.layer_cases import STEPS, VECTOR, Case, Layer
from dlstrata_runtime.selftest.thorough.layer_models import listed, uniform
from keras import backend as K
from keras import layers as L

CASES = {}


def portable(layer, weights):
    """Theano's kernels are flipped, as Keras documents. It turns the depthwise ones back by itself."""
    is_flipped = K.backend() == "theano" and type(layer).__name__.startswith("Conv")
    flip = keras.utils.conv_utils.convert_kernel
    return [flip(w) if is_flipped and w.ndim > 2 else w for w in weights]


def seed(model):
    for layer in model.layers:
        layer.set_weights(portable(layer, layer_models.weights_for(layer)))


def weights_of(model):
    return [w for layer in model.layers for w in portable(layer, layer.get_weights())]


def layer_case(case, make=None):
    """Return the outputs, and the weights after a step. A PReLU comes first, to show the input's gradient."""
    inputs = [L.Input(shape) for shape in case.shapes]
    before = inputs if case.masked else [L.PReLU()(one) for one in inputs]
    layer = make() if make else layer_models.made(case.layer)
    model = keras.Model(inputs, layer_models.applied(case, layer, before))
    pads = [pads_differently(layer, K.backend(), "tensorflow")]
    return pads + trained(model, layer_models.inputs(case), trains=case.layer.name not in NOISY)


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


EVERY = [case for cases in layer_cases.CASES.values() for case in cases]
NOISY = {case.layer.name for case in EVERY if case.noisy}
for case in EVERY:
    # Each case here also trains, and Embedding has its own below. Only TensorFlow has the CuDNN layers.
    if not case.training and not case.layer.name.startswith(("Embedding", "CuDNN")):
        CASES[case.label] = partial(layer_case, case)
for name in ("max_norm", "non_neg", "unit_norm", "min_max_norm"):
    case = Case(Layer("Dense", 3, kernel_constraint=name), [VECTOR])
    CASES[case.label] = partial(layer_case, case)


class OwnCell(L.SimpleRNNCell):
    """Its output is none of its states."""

    def call(self, inputs, states, training=None):
        output, states = super(OwnCell, self).call(inputs, states, training)
        return 2 * output + 1, states


for masked in (False, True):
    case = Case(Layer("RNN", "a cell of one's own"), [STEPS], masked)
    CASES[case.label] = partial(layer_case, case, lambda: L.RNN(OwnCell(3), return_sequences=True))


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
