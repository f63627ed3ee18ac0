"""The right answers, in float64 NumPy. Images are (batch, channel, row, column)."""

from __future__ import absolute_import, division

import numpy as np

from .. import MYPY

if MYPY:
    from typing import Any, Callable, List, Sequence  # noqa: F401

    Array = Any


class Wrong(Exception):
    """A check found a wrong result, as opposed to crashing."""


def wide(arrays):
    # type: (Sequence[Array]) -> List[Array]
    return [np.array(array, dtype="float64") for array in arrays]


def conv2d(images, kernels):
    # type: (Array, Array) -> Array
    """Valid cross-correlation; kernels are (out, in, row, column)."""
    height, width = kernels.shape[2:]
    rows, columns = images.shape[2] - height + 1, images.shape[3] - width + 1
    return sum(
        np.einsum("bchw,oc->bohw", images[:, :, i : i + rows, j : j + columns], kernels[:, :, i, j])
        for i in range(height)
        for j in range(width)
    )


def max_pool(images):
    # type: (Array) -> Array
    batch, channels, rows, columns = images.shape
    return images.reshape(batch, channels, rows // 2, 2, columns // 2, 2).max(axis=(3, 5))


def rnn(steps, inward, recurrent, bias=0):
    # type: (Array, Array, Array, Array) -> Array
    """Every state of a tanh RNN; steps are (time, batch, feature)."""
    states = [np.zeros((steps.shape[1], len(recurrent)))]
    for step in steps:
        states.append(np.tanh(step.dot(inward) + states[-1].dot(recurrent) + bias))
    return np.array(states[1:])


def sigmoid(values):
    # type: (Array) -> Array
    return 1 / (1 + np.exp(-values))


def lstm(steps, inward, recurrent, bias):
    # type: (Array, Array, Array, Array) -> Array
    """Every output of an LSTM. Its gates are in the order input, forget, cell, output."""
    outputs = [np.zeros((steps.shape[1], len(recurrent)))]
    cell = outputs[0]
    for step in steps:
        i, f, c, o = np.split(step.dot(inward) + outputs[-1].dot(recurrent) + bias, 4, axis=1)
        cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(c)
        outputs.append(sigmoid(o) * np.tanh(cell))
    return np.array(outputs[1:])


def gru(steps, inward, recurrent, bias):
    # type: (Array, Array, Array, Array) -> Array
    """Every output of a GRU that resets before its product. Its gates are in the order update, reset, new."""
    outputs = [np.zeros((steps.shape[1], len(recurrent)))]
    to_update, to_reset, to_new = np.split(recurrent, 3, axis=1)
    for step in steps:
        state, (z, r, new) = outputs[-1], np.split(step.dot(inward) + bias, 3, axis=1)
        z, r = sigmoid(z + state.dot(to_update)), sigmoid(r + state.dot(to_reset))
        outputs.append(z * state + (1 - z) * np.tanh(new + (r * state).dot(to_new)))
    return np.array(outputs[1:])


def softmax(scores):
    # type: (Array) -> Array
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def convolve(images, kernel, bias):
    # type: (Array, Array, Array) -> Array
    """A convolutional layer whose kernel is in Keras's layout."""
    return conv2d(images, kernel.transpose(3, 2, 0, 1)) + bias[:, None, None]


def convnet(images, *weights):
    # type: (Array, *Array) -> Array
    """The benchmark's convnet, with images and weights in Keras's layout."""
    maps = np.maximum(0, convolve(images.transpose(0, 3, 1, 2), *weights[0:2]))
    maps = max_pool(np.maximum(0, convolve(maps, *weights[2:4])))
    hidden = np.maximum(0, maps.transpose(0, 2, 3, 1).reshape(len(images), -1).dot(weights[4]) + weights[5])
    return softmax(hidden.dot(weights[6]) + weights[7])


def gradients(function, arrays):
    # type: (Callable[..., float], List[Array]) -> List[Array]
    """Compute gradients by central differences, which is independent of every backend's own method."""
    step = 1e-6
    found = [np.zeros_like(array) for array in arrays]
    for array, gradient in zip(arrays, found):
        for index in np.ndindex(*array.shape):
            middle = array[index]
            array[index] = middle + step
            above = function(*arrays)
            array[index] = middle - step
            gradient[index] = (above - function(*arrays)) / (2 * step)
            array[index] = middle
    return found


def compare(got, expected, tolerance, source="NumPy"):
    # type: (Sequence[Array], Sequence[Array], float, str) -> float
    """The worst error, relative to the largest value of its array."""
    if [np.shape(a) for a in got] != [np.shape(a) for a in expected]:
        raise Wrong(
            "shapes %s, but %s has %s" % ([np.shape(a) for a in got], source, [np.shape(a) for a in expected])
        )
    error = float(np.max([np.abs(a - b).max() / (np.abs(b).max() or 1) for a, b in zip(got, expected)]))
    if not error <= tolerance:  # NaN too
        raise Wrong("off by a relative %.1e from %s; the limit is %.0e" % (error, source, tolerance))
    return error
