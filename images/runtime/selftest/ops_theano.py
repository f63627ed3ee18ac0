"""The checks' computations in Theano. Where they ran shows in the compiled graph."""

from __future__ import absolute_import

import os

import theano
from theano import tensor
from theano.tensor.signal.pool import pool_2d

from .. import MYPY
from .backend import Computation, Skip

if MYPY:
    from typing import Any, List  # noqa: F401

    from .backend import (
        Array,  # noqa: F401
        Placement,  # noqa: F401
    )

_CUDNN = os.environ["DLSTRATA_MODE"] == "theano-gpu-dnn"
_DOT = "Dot|Gemm|Gemv"
# By the shapes, Theano may compute a convolution with the op that is named after one of its gradients.
_CONV = "GpuDnnConv(Grad[WI])?$" if _CUDNN else "CorrMM(_grad(Weights|Inputs))?$"
_POOL = "GpuDnnPool$" if _CUDNN else "^(Gpu)?Pool$"
_CONV_GRADIENTS = (
    ("GpuDnnConvGradW", "GpuDnnConvGradI") if _CUDNN else ("CorrMM_gradWeights", "CorrMM_gradInputs")
)


def take_the_gpu():
    # type: () -> None
    """Theano took it at the import."""


def placement(function):
    # type: (Any) -> Placement
    found = []
    for node in function.maker.fgraph.toposort():
        name = type(node.op).__name__
        found.append((name, name.startswith("Gpu")))
        if name == "Scan":
            found += placement(node.op.fn)
    return found


def _computation(outputs, *needs):
    # type: (List[Any], *str) -> Computation
    function = theano.function([], outputs)
    return Computation(function, lambda: placement(function), *needs)


def _on_cpu_only(what):
    # type: (str) -> None
    if theano.config.device != "cpu":
        raise Skip("Theano has %s on a device only through scikit-cuda" % what)


def exp(values):
    # type: (Array) -> Computation
    return _computation([tensor.exp(theano.shared(values))], "Elemwise")


def matmul(left, right):
    # type: (Array, Array) -> Computation
    return _computation([tensor.dot(theano.shared(left), theano.shared(right))], _DOT)


def conv2d(images, kernels):
    # type: (Array, Array) -> Computation
    return _computation(
        [tensor.nnet.conv2d(theano.shared(images), theano.shared(kernels), filter_flip=False)], _CONV
    )


def max_pool(images):
    # type: (Array) -> Computation
    return _computation([pool_2d(theano.shared(images), (2, 2), ignore_border=True)], _POOL)


def rnn(steps, inward, recurrent):
    # type: (Array, Array, Array) -> Computation
    if theano.config.device.startswith("opencl"):
        raise Skip("Theano's scan does not work on OpenCL; give Keras RNNs unroll=True")
    inward, recurrent = theano.shared(inward), theano.shared(recurrent)
    states, _ = theano.scan(
        lambda step, state: tensor.tanh(step.dot(inward) + state.dot(recurrent)),
        sequences=theano.shared(steps),
        outputs_info=tensor.zeros((steps.shape[1], recurrent.shape[0])),
    )
    return _computation([states], _DOT)


def gradients(images, kernels):
    # type: (Array, Array) -> Computation
    inputs = [theano.shared(images), theano.shared(kernels)]
    cost = tensor.tanh(tensor.nnet.conv2d(*inputs, filter_flip=False)).sum()
    return _computation(theano.grad(cost, inputs), *_CONV_GRADIENTS)


def fft(signals):
    # type: (Array) -> Computation
    _on_cpu_only("FFT")
    from theano.tensor.fft import rfft

    halves = rfft(theano.shared(signals))
    return _computation([halves[..., 0], halves[..., 1]], "RFFT")


def cholesky(matrix):
    # type: (Array) -> Computation
    _on_cpu_only("Cholesky")
    from theano.tensor.slinalg import cholesky as factor

    return _computation([factor(theano.shared(matrix))], "Cholesky")


def of_keras(model, inputs):
    # type: (Any, Array) -> Computation
    """The graph that the model last trained or predicted with."""
    # A Sequential model of Keras 0.3 has the last name.
    names = ("train_function", "predict_function", "_predict")
    function = next(getattr(model, name) for name in names if getattr(model, name, None)).function
    return Computation(lambda: [], lambda: placement(function), _CONV, _POOL, _DOT)


def of_recurrent(model, inputs):
    # type: (Any, Array) -> Computation
    return Computation(lambda: [], of_keras(model, inputs).placement, _DOT)
