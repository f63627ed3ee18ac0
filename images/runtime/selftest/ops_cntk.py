"""The checks' computations in CNTK. A graph runs on one device, which its results name."""

from __future__ import absolute_import

import cntk
import numpy as np

from .. import MYPY
from .backend import Computation, Skip

if MYPY:
    from typing import Any, Callable, List  # noqa: F401

    from .backend import (
        Array,  # noqa: F401
        Placement,  # noqa: F401
    )


def take_the_gpu():
    # type: () -> None
    cntk.use_default_device()


def _placement(function, batch):
    # type: (Any, Any) -> Placement
    feed = dict.fromkeys(function.arguments, batch)
    device = function.eval(feed, as_numpy=False).device
    on_gpu = device.type() == cntk.device.DeviceKind.GPU
    ops = cntk.logging.graph.depth_first_search(
        function, lambda node: isinstance(node, cntk.Function), depth=-1
    )
    return [(op.op_name, on_gpu) for op in ops]


def _computation(build, batch, need, variable=cntk.input_variable):
    # type: (Callable[[Any], Any], Array, str, Callable[..., Any]) -> Computation
    """Feed the data as an input, since CNTK would cache a result that depends only on parameters."""
    x = variable(batch.shape[1:] if variable is cntk.input_variable else batch.shape[2:])
    function, value = build(x), cntk.Value.create(x, batch)
    return Computation(
        lambda: [np.asarray(function.eval({x: value}))], lambda: _placement(function, value), need
    )


def _conv2d(images, kernels):
    # type: (Any, Any) -> Any
    return cntk.convolution(kernels, images, auto_padding=[False])


def exp(values):
    # type: (Array) -> Computation
    whole = _computation(cntk.exp, values[None], "Exp")
    return Computation(lambda: [whole.run()[0][0]], whole.placement, "Exp")


def matmul(left, right):
    # type: (Array, Array) -> Computation
    return _computation(lambda x: cntk.times(x, cntk.parameter(init=right)), left, "Times")


def conv2d(images, kernels):
    # type: (Array, Array) -> Computation
    return _computation(lambda x: _conv2d(x, cntk.parameter(init=kernels)), images, "Convolution")


def max_pool(images):
    # type: (Array) -> Computation
    return _computation(lambda x: cntk.pooling(x, cntk.MAX_POOLING, (2, 2), (2, 2)), images, "Pooling")


def rnn(steps, inward, recurrent):
    # type: (Array, Array, Array) -> Computation
    w, u = cntk.parameter(init=inward), cntk.parameter(init=recurrent)
    cell = cntk.layers.Recurrence(lambda state, step: cntk.tanh(cntk.times(step, w) + cntk.times(state, u)))
    by_batch = _computation(
        cell, np.ascontiguousarray(steps.swapaxes(0, 1)), "", cntk.sequence.input_variable
    )
    return Computation(lambda: [by_batch.run()[0].swapaxes(0, 1)], by_batch.placement, "PastValue", "^Times$")


def gradients(images, kernels):
    # type: (Array, Array) -> Computation
    x, w = cntk.input_variable(images.shape[1:], needs_gradient=True), cntk.parameter(init=kernels)
    cost = cntk.reduce_sum(cntk.tanh(_conv2d(x, w)))

    def run():
        # type: () -> List[Array]
        found = cost.grad({x: images}, wrt=[x, w])
        return [found[x], found[w]]

    return Computation(run, lambda: _placement(cost, images), "Convolution")


def fft(signals):
    # type: (Array) -> Computation
    raise Skip("CNTK has no FFT")


def cholesky(matrix):
    # type: (Array) -> Computation
    raise Skip("CNTK has no Cholesky")


def of_keras(model, inputs):
    # type: (Any, Array) -> Computation
    return Computation(
        lambda: [], lambda: _placement(model.output, inputs), "Convolution", "Pooling", "^Times$"
    )


def of_recurrent(model, inputs):
    # type: (Any, Array) -> Computation
    return Computation(lambda: [], of_keras(model, inputs).placement, "PastValue", "^Times$")
