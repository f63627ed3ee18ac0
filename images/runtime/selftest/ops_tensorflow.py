"""The checks' computations in TensorFlow. Where they ran shows in the graph's partitions."""

from __future__ import absolute_import

import tensorflow

from .. import MYPY, versions
from .backend import Computation, Skip

if MYPY:
    from typing import Any, Callable, Dict, List  # noqa: F401

    from .backend import (
        Array,  # noqa: F401
        Placement,  # noqa: F401
    )

_VERSION = versions.series("tensorflow")
# Graphs and sessions are the one way that every version has.
tf = tensorflow.compat.v1 if _VERSION >= (1, 14) else tensorflow


def take_the_gpu():
    # type: () -> None
    tf.Session(graph=tf.Graph()).close()


def _placement(session, outputs, feed):
    # type: (Any, Any, Dict[Any, Array]) -> Placement
    metadata = tf.RunMetadata()
    session.run(outputs, feed, options=tf.RunOptions(output_partition_graphs=True), run_metadata=metadata)
    return [
        (node.op, "gpu:" in node.device.lower()) for graph in metadata.partition_graphs for node in graph.node
    ]


def _computation(build, arrays, *needs):
    # type: (Callable[..., List[Any]], List[Array], *str) -> Computation
    with tf.Graph().as_default():
        # These are variables, since constants would be folded on the CPU.
        outputs = build(*[tf.Variable(array) for array in arrays])
        session = tf.Session()
        session.run(tf.global_variables_initializer())
    return Computation(lambda: session.run(outputs), lambda: _placement(session, outputs, {}), *needs)


def _channels_last(images):
    # type: (Any) -> Any
    return tf.transpose(images, (0, 2, 3, 1))  # the only layout of the CPU kernels


def _channels_first(images):
    # type: (Any) -> Any
    return tf.transpose(images, (0, 3, 1, 2))


def _conv2d(images, kernels):
    # type: (Any, Any) -> Any
    return _channels_first(
        tf.nn.conv2d(_channels_last(images), tf.transpose(kernels, (2, 3, 1, 0)), [1] * 4, "VALID")
    )


def exp(values):
    # type: (Array) -> Computation
    return _computation(lambda x: [tf.exp(x)], [values], "^Exp$")


def matmul(left, right):
    # type: (Array, Array) -> Computation
    return _computation(lambda a, b: [tf.matmul(a, b)], [left, right], "MatMul")


def conv2d(images, kernels):
    # type: (Array, Array) -> Computation
    return _computation(lambda x, w: [_conv2d(x, w)], [images, kernels], "Conv2D")


def max_pool(images):
    # type: (Array) -> Computation
    window = [1, 2, 2, 1]
    return _computation(
        lambda x: [_channels_first(tf.nn.max_pool(_channels_last(x), window, window, "VALID"))],
        [images],
        "MaxPool",
    )


def rnn(steps, inward, recurrent):
    # type: (Array, Array, Array) -> Computation
    def build(x, w, u):
        # type: (Any, Any, Any) -> List[Any]
        first = tf.zeros((steps.shape[1], len(recurrent)))
        return [
            tf.scan(
                lambda state, step: tf.tanh(tf.matmul(step, w) + tf.matmul(state, u)), tf.identity(x), first
            )
        ]

    return _computation(build, [steps, inward, recurrent], "MatMul")


def gradients(images, kernels):
    # type: (Array, Array) -> Computation
    return _computation(
        lambda x, w: tf.gradients(tf.reduce_sum(tf.tanh(_conv2d(x, w))), [x, w]),
        [images, kernels],
        "Conv2DBackpropFilter",
        "Conv2DBackpropInput",
    )


def fft(signals):
    # type: (Array) -> Computation
    if _VERSION < (1, 3):
        raise Skip("TensorFlow before 1.3 has no FFT on the CPU")

    def build(x):
        # type: (Any) -> List[Any]
        half = tf.fft(tf.complex(x, tf.zeros_like(x)))[:, : signals.shape[1] // 2 + 1]
        return [tf.real(half), tf.imag(half)]

    return _computation(build, [signals], "FFT")


def cholesky(matrix):
    # type: (Array) -> Computation
    if _VERSION < (1, 3):
        raise Skip("TensorFlow before 1.3 has no Cholesky on a GPU")
    return _computation(lambda a: [tf.cholesky(a)], [matrix], "Cholesky")


def of_keras(model, inputs):
    # type: (Any, Array) -> Computation
    from keras import backend

    def placement():
        # type: () -> Placement
        if _VERSION < (2,):
            # Keras before 2.1 gives its learning phase no default.
            feed = {model.input: inputs, backend.learning_phase(): False}
            return _placement(backend.get_session(), model.output, feed)
        found, value = [], tensorflow.constant(inputs)
        for layer in model.layers[1:]:
            if "RNN" in type(layer).__name__:  # Keras 2.3's RNN runs only in graph mode.
                value = tensorflow.zeros((len(inputs), layer.units))
                continue
            value = layer(value)
            found.append((type(layer).__name__, "gpu:" in value.backing_device.lower()))
        return found

    if _VERSION >= (2,) and hasattr(backend, "eager"):  # Keras 2.3 would build a graph
        placement = backend.eager(placement)
    return Computation(lambda: [], placement, "Conv2D", "MaxPool", "MatMul|Dense")


def of_recurrent(model, inputs):
    # type: (Any, Array) -> Computation
    from keras import backend

    if _VERSION < (2,):
        return Computation(lambda: [], of_keras(model, inputs).placement, "MatMul")

    def placement():
        # type: () -> Placement
        """Take one step of the cell, since only an eager result tells its device."""
        layer = model.layers[-1]
        states = [tensorflow.zeros((len(inputs), layer.units))] * (2 if type(layer).__name__ == "LSTM" else 1)
        value = layer.cell.call(tensorflow.constant(inputs[:, 0]), states)[0]
        return [(type(layer.cell).__name__, "gpu:" in value.backing_device.lower())]

    return Computation(
        lambda: [], backend.eager(placement) if hasattr(backend, "eager") else placement, "Cell"
    )
