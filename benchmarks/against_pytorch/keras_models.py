"""The models in Keras 2, with channels last, as its users write them."""

from typing import Any, Dict, List

import keras
import numpy as np
from dlstrata_runtime.selftest.models import portable
from keras import layers, optimizers

from . import workloads
from .side import Skip
from .workloads import EPSILON, Array, Convnet, Lstm, Resnet


def build(size: Any, has_dropout: bool) -> Any:
    """Return the compiled model, with its first weights."""
    builder = _Builder()
    if isinstance(size, Lstm):
        first = layers.Input((size.length,), dtype="int32")
        last, optimizer = builder.lstm(first, size), _adam()
    else:
        first = layers.Input((size.side, size.side, size.channels))
        if isinstance(size, Convnet):
            last = builder.convnet(first, size, has_dropout)
            optimizer = optimizers.Adadelta(1.0, 0.95, epsilon=EPSILON)
        else:
            last = builder.resnet(first, size)
            optimizer = optimizers.SGD(workloads.LEARNING_RATE, workloads.MOMENTUM)
    model = keras.models.Model(first, last)
    model.set_weights(portable([array for one in model.layers for array in builder.drawn.get(one.name, [])]))
    model.compile(optimizer, "binary_crossentropy" if isinstance(size, Lstm) else "categorical_crossentropy")
    return model


def _adam() -> Any:
    adam = optimizers.Adam(0.001, epsilon=EPSILON)
    if hasattr(keras.backend, "set_value"):
        keras.backend.set_value(adam.iterations, workloads.ADAM_STEPS)
    else:  # Keras 3
        adam.iterations.assign(workloads.ADAM_STEPS)
    return adam


class _Builder:
    def __init__(self) -> None:
        self._weights = workloads.Weights()
        self.drawn: Dict[str, List[Array]] = {}

    def _apply(self, layer: Any, x: Any, weights: List[Array]) -> Any:
        self.drawn[layer.name] = weights
        return layer(x)

    def _dense(self, x: Any, units: int, activation: str) -> Any:
        weights = self._weights.linear(_width(x), units)
        return self._apply(layers.Dense(units, activation=activation), x, weights)

    def _conv(self, x: Any, width: int, side: int, **options: Any) -> Any:
        weights = self._weights.linear(side, side, _width(x), width)
        return self._apply(layers.Conv2D(width, side, **options), x, weights)

    def _normed(self, x: Any, width: int, side: int, stride: int = 1, ends_block: bool = False) -> Any:
        x = self._conv(x, width, side, strides=stride, padding="same" if side == 3 else "valid")
        weights = [*self._weights.norm(width, ends_block), np.zeros(width), np.ones(width)]
        return self._apply(layers.BatchNormalization(epsilon=workloads.NORM_EPSILON), x, weights)

    def convnet(self, x: Any, size: Convnet, has_dropout: bool) -> Any:
        x = self._conv(self._conv(x, 32, 3, activation="relu"), 64, 3, activation="relu")
        x = layers.MaxPooling2D(2)(x)
        x = layers.Dropout(0.25)(x) if has_dropout else x
        x = self._dense(layers.Flatten()(x), 128, "relu")
        x = layers.Dropout(0.5)(x) if has_dropout else x
        return self._dense(x, size.classes, "softmax")

    def lstm(self, x: Any, size: Lstm) -> Any:
        x = self._apply(layers.Embedding(size.words, size.units), x, self._weights.embedding(size))
        weights = self._weights.lstm(size)
        if size.biases == 1:
            layer = layers.LSTM(size.units, recurrent_activation="sigmoid")
        elif keras.backend.backend() == "tensorflow" and hasattr(layers, "CuDNNLSTM"):
            layer = layers.CuDNNLSTM(size.units)
            # This layer holds each gate's matrix transposed.
            weights[:2] = [np.hstack([gate.T for gate in np.hsplit(kernel, 4)]) for kernel in weights[:2]]
        else:
            raise Skip("Keras has CuDNNLSTM only on TensorFlow 1")
        return self._dense(self._apply(layer, x, weights), 1, "sigmoid")

    def resnet(self, x: Any, size: Resnet) -> Any:
        """Build the ResNet of keras.applications, which cannot be made small."""
        x = _relu(self._normed(layers.ZeroPadding2D(3)(x), size.width, 7, 2))
        x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
        for width, stride, projects in size.blocks():
            branch = _relu(self._normed(_relu(self._normed(x, width, 1, stride)), width, 3))
            branch = self._normed(branch, 4 * width, 1, ends_block=True)
            x = _relu(layers.add([branch, self._normed(x, 4 * width, 1, stride) if projects else x]))
        return self._dense(layers.GlobalAveragePooling2D()(x), size.classes, "softmax")


def _relu(x: Any) -> Any:
    return layers.Activation("relu")(x)


def _width(x: Any) -> int:
    return int((x._keras_shape if hasattr(x, "_keras_shape") else x.shape)[-1])
