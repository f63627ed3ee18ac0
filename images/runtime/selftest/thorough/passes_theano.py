"""Forward and backward passes in Theano. The inputs are shared variables, since those start on the GPU."""

from __future__ import absolute_import

from collections import OrderedDict

import numpy as np
import theano
from theano.tensor import as_tensor_variable, patternbroadcast

from ... import MYPY
from ..backend import Skip
from .rnn_reference import BATCH, FEATURES, UNITS, packed

if MYPY:
    from typing import Any, Dict, List, Tuple  # noqa: F401

    from ..backend import (
        Array,  # noqa: F401
        Placement,  # noqa: F401
    )
    from .cudnn_rnns import Outcome  # noqa: F401
    from .rnn_reference import Network  # noqa: F401

_PLUMBING = ("HostFromGpu", "GpuFromHost", "DeepCopyOp", "ViewOp", "Rebroadcast")


def _placement(function):
    # type: (Any) -> Placement
    """Return the ops that computed arrays of floats. Shapes and lone numbers stay on the host in any mode."""
    found = []  # type: Placement
    for node in function.maker.fgraph.toposort():
        name, kinds = type(node.op).__name__, [output.type for output in node.outputs]
        arrays = [
            k
            for k in kinds
            if getattr(k, "dtype", "") == "float32" and not all(getattr(k, "broadcastable", ()))
        ]
        if name == "Scan":
            found += _placement(node.op.fn)
        elif arrays and name not in _PLUMBING:
            found.append((name, type(arrays[0]).__name__ == "GpuArrayType"))
    return found


def _run(outputs, wanted, slopes, losses, givens):
    # type: (List[Any], List[Any], List[Array], List[Any], Dict[Any, Any]) -> Tuple[List[Array], Placement]
    arriving = [
        (output, patternbroadcast(as_tensor_variable(theano.shared(slope)), output.broadcastable))
        for output, slope in zip(outputs, slopes)
    ]
    if losses:  # A known gradient would take the place of what a loss on that output adds to it.
        gradients = theano.grad(sum(losses) + sum((out * slope).sum() for out, slope in arriving), wanted)
    else:
        gradients = theano.grad(None, wanted, known_grads=OrderedDict(arriving))
    function = theano.function([], outputs + gradients, givens=givens)
    return [np.asarray(result) for result in function()], _placement(function)


def reset():
    # type: () -> None
    """Theano keeps no graph of its own."""


def keras_input(shape):
    # type: (Tuple[int, ...]) -> Any
    import keras

    return keras.Input(shape)


def of_model(model, wanted, arrays, slopes):
    # type: (Any, List[Any], List[Array], List[Array]) -> Tuple[List[Array], Placement]
    givens = {tensor: theano.shared(array) for tensor, array in zip(model.inputs, arrays)}
    return _run(model.outputs, wanted, slopes, model.losses, givens)


def of_cudnn_rnn(network):
    # type: (Network) -> Outcome
    from theano.gpuarray import dnn

    if dnn.version() >= 90000:
        raise Skip("Theano's RNN ops need calls that cuDNN 9 has dropped")
    block = dnn.RNNBlock("float32", UNITS, network.layers, network.mode, direction_mode=network.direction)
    weights = theano.shared(np.zeros(block.get_param_size([BATCH, FEATURES]), "float32"))

    def parts(vector):
        # type: (Any) -> List[Any]
        """Return views of the matrices and then of the biases, where cuDNN says that they are."""
        views = [
            v for cell in range(network.cells) for v in block.split_params(vector, cell, [BATCH, FEATURES])
        ]
        return [matrix.T for matrix in views[::2]] + views[1::2]

    for view, values in zip(parts(weights), network.matrices + network.biases):
        view[...] = values
    given = [theano.shared(array) for array in [network.inputs] + network.states]
    outputs = [as_tensor_variable(output) for output in block.apply(weights, *given)]
    got, placement = _run(outputs, [weights] + given, network.slopes, [], {})
    got[len(outputs)] = packed([np.asarray(view) for view in parts(theano.shared(got[len(outputs)]))])
    return got, network.outputs() + network.gradients(), placement
