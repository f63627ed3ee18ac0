"""Turns a case into Keras's layers, with weights and inputs that are the same in every process."""

from __future__ import absolute_import

import keras
import numpy as np

from ... import MYPY
from .layer_cases import WORDS, Layer

if MYPY:
    from typing import Any, List, Sequence  # noqa: F401

    from ..backend import Array  # noqa: F401
    from .layer_cases import Case  # noqa: F401

_LAMBDAS = {
    "times_mean": lambda x: x * keras.backend.mean(x, axis=1, keepdims=True),
    "l2_normalize": lambda x: keras.backend.l2_normalize(x, axis=-1),
}


def uniform(shape, seed, low=-1.0, high=1.0):
    # type: (Any, int, float, float) -> Array
    return np.random.RandomState(seed).uniform(low, high, shape).astype("float32")


def listed(value):
    # type: (Any) -> List[Any]
    return list(value) if isinstance(value, (list, tuple)) else [value]


def made(value):
    # type: (Any) -> Any
    """Return Keras's layer for a Layer, and any other argument as it is."""
    if isinstance(value, list):
        return [made(item) for item in value]
    if not isinstance(value, Layer):
        return value
    if value.name == "Lambda":
        return keras.layers.Lambda(_LAMBDAS[value.arguments[0]], output_shape=lambda shape: shape)
    return getattr(keras.layers, value.name)(*map(made, value.arguments), **value.options)


def inputs(case):
    # type: (Case) -> List[Array]
    batch = 128 if case.noisy else 3
    arrays = [uniform((batch,) + shape, 20 + n) for n, shape in enumerate(case.shapes)]
    if case.masked or case.layer.name == "Masking":
        arrays[0][0, :2] = arrays[0][1, -2:] = arrays[0][2, 2] = 0
    return [np.floor(np.abs(arrays[0]) * WORDS)] if case.layer.name == "Embedding" else arrays


def applied(case, layer, tensors):
    # type: (Case, Any, Sequence[Any]) -> Any
    """Return the layer's output. Dense fills the masked steps, so that a layer which ignores them shows."""
    if case.masked:
        tensors = [keras.layers.TimeDistributed(keras.layers.Dense(4))(keras.layers.Masking()(tensors[0]))]
    return layer(list(tensors) if len(tensors) > 1 else tensors[0])


def weights_for(layer):
    # type: (Any) -> List[Array]
    weights = [uniform(w.shape, n, -0.5, 0.5) for n, w in enumerate(layer.get_weights())]
    if isinstance(layer, keras.layers.BatchNormalization):
        weights[-1] = np.abs(weights[-1]) + 0.5  # It is a variance.
    return weights
