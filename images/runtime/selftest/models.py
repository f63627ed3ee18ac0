"""The Keras models of the checks and the benchmark, on Keras 0.3 to 3, each with its twin in NumPy."""

from __future__ import absolute_import, division

import keras
import keras.models
import keras.optimizers
import numpy as np
from keras import layers

from .. import MYPY, versions
from . import reference

if MYPY:
    from typing import Any, List  # noqa: F401

    Array = Any

_MAJOR = versions.series("keras")[0]
BACKEND = keras.backend.backend() if _MAJOR else keras.backend._BACKEND
# Until 1.1, Keras took images as channels first unless each layer was told otherwise.
_LAYOUT = {"dim_ordering": "tf"} if _MAJOR < 2 else {}


def _conv(filters, activation):
    # type: (int, str) -> Any
    if _MAJOR < 2:
        return layers.Convolution2D(filters, 3, 3, activation=activation, **_LAYOUT)
    return layers.Conv2D(filters, (3, 3), activation=activation)


def chain(shape, *stack):
    # type: (Any, *Any) -> Any
    if _MAJOR == 0:  # It has no functional models, and predicts only once it is compiled.
        stack[0].set_input_shape((None,) + shape)
        model = keras.models.Sequential(list(stack))
        model.compile("sgd", "mse")
        return model
    first = last = layers.Input(shape=shape)
    for layer in stack:
        last = layer(last)
    return keras.models.Model(first, last)


def portable(weights):
    # type: (List[Array]) -> List[Array]
    """Convert weights to or from this backend's layout.

    Theano flips convolution kernels; the others do not.
    """
    flips = BACKEND == "theano"
    return [w[::-1, ::-1].copy() if flips and w.ndim == 4 else w for w in weights]


def small():
    # type: () -> Any
    """Convolution, pooling, an RNN and a dense layer, with the same weights everywhere."""
    model = chain(
        (8, 8, 2),
        _conv(3, "tanh"),
        layers.MaxPooling2D((2, 2), **_LAYOUT),
        layers.Reshape((3, 9)),
        layers.SimpleRNN(5, **({"unroll": True} if _MAJOR else {})),  # OpenCL has no scan
        layers.Dense(4, activation="softmax"),
    )
    random = np.random.RandomState(7)
    model.set_weights(
        portable([random.uniform(-0.5, 0.5, w.shape).astype("float32") for w in model.get_weights()])
    )
    return model


def gated(kind, weights, unroll):
    # type: (str, List[Array], bool) -> Any
    """An LSTM or a GRU that gives every step. Its weights are given as Keras 2 holds them."""
    inward, recurrent, _ = weights
    options = {"inner_activation" if _MAJOR < 2 else "recurrent_activation": "sigmoid"}  # type: Any
    if _MAJOR:
        options["unroll"] = unroll
    if kind == "GRU" and versions.series("keras") >= (2, 2):
        options["reset_after"] = False  # TensorFlow's own Keras changed this default.
    model = chain((4, len(inward)), getattr(layers, kind)(len(recurrent), return_sequences=True, **options))
    if _MAJOR < 2:  # Each gate has its own three arrays, and the LSTM's cell comes before its forget gate.
        order = [0, 2, 1, 3] if kind == "LSTM" else [0, 1, 2]
        parts = [np.split(array, len(order), axis=-1) for array in weights]
        weights = [part[gate] for gate in order for part in parts]
    model.set_weights(weights)
    return model


def reloaded(model, path):
    # type: (Any, str) -> Any
    """Save a model and load it again."""
    if _MAJOR:
        model.save(path)
        return keras.models.load_model(path)
    model.save_weights(path)
    loaded = keras.models.model_from_json(model.to_json())
    loaded.load_weights(path)
    return loaded


def small_in_numpy(images, kernel, kernel_bias, inward, recurrent, rnn_bias, dense, dense_bias):
    # type: (Array, Array, Array, Array, Array, Array, Array, Array) -> Array
    pooled = reference.max_pool(
        np.tanh(reference.convolve(images.transpose(0, 3, 1, 2), kernel, kernel_bias))
    )
    steps = pooled.transpose(2, 0, 3, 1).reshape(3, len(images), 9)
    return reference.softmax(reference.rnn(steps, inward, recurrent, rnn_bias)[-1].dot(dense) + dense_bias)


def convnet():
    # type: () -> Any
    """The MNIST convnet that installation guides time."""
    model = chain(
        (28, 28, 1),
        _conv(32, "relu"),
        _conv(64, "relu"),
        layers.MaxPooling2D((2, 2), **_LAYOUT),
        layers.Dropout(0.25),
        layers.Flatten(),
        layers.Dense(128, activation="relu"),
        layers.Dropout(0.5),
        layers.Dense(10, activation="softmax"),
    )
    # The rate is given because TensorFlow's own Keras lowered its default to 0.001.
    model.compile(keras.optimizers.Adadelta(1.0), "categorical_crossentropy")
    return model
