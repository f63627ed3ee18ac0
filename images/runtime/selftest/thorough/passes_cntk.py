"""Forward and backward passes in CNTK. A graph runs on one device, which its results name."""

from __future__ import absolute_import

import cntk
import numpy as np

from ... import MYPY
from .rnn_reference import FEATURES, UNITS

if MYPY:
    from typing import Any, Dict, List, Tuple  # noqa: F401

    from ..backend import (
        Array,  # noqa: F401
        Placement,  # noqa: F401
    )
    from .cudnn_rnns import Outcome  # noqa: F401
    from .rnn_reference import Network  # noqa: F401


def _run(outputs, wanted, feed, slopes):
    # type: (List[Any], List[Any], Dict[Any, Array], List[Array]) -> Tuple[List[Array], Placement]
    """CNTK goes back from one root, so that is the sum of each output times its slope."""
    arriving = [
        cntk.input_variable(s.shape[len(o.dynamic_axes) :], dynamic_axes=o.dynamic_axes)
        for o, s in zip(outputs, slopes)
    ]
    terms = [cntk.reduce_sum(o * slope, cntk.Axis.all_axes()) for o, slope in zip(outputs, arriving)]
    cost = sum(terms[1:], terms[0])
    copies = [cntk.alias(output).output for output in outputs]
    whole = cntk.combine(copies + [cost])
    feed = dict(list(feed.items()) + list(zip(arriving, slopes)))
    state, values = whole.forward(feed, copies + [cost.output], {cost.output}, as_numpy=False)
    on_gpu = values[cost.output].device.type() == cntk.device.DeviceKind.GPU
    results = [values[copy].asarray() for copy in copies]
    gradients = whole.backward(state, {cost.output: np.ones(cost.shape, "float32")}, set(wanted))
    results += [np.array(gradients[one]) for one in wanted]
    ops = cntk.logging.graph.depth_first_search(
        cntk.combine(copies), lambda node: isinstance(node, cntk.Function), depth=-1
    )
    return results, [(op.op_name, on_gpu) for op in ops if op.op_name not in ("Combine", "NoOp")]


def reset():
    # type: () -> None
    """CNTK keeps no graph of its own."""


def keras_input(shape):
    # type: (Tuple[int, ...]) -> Any
    import keras

    tensor = cntk.input_variable(shape, needs_gradient=True)
    return keras.Input(shape, tensor=tensor)


def of_model(model, wanted, arrays, slopes):
    # type: (Any, List[Any], List[Array], List[Array]) -> Tuple[List[Array], Placement]
    return _run(model.outputs, wanted, dict(zip(model.inputs, arrays)), slopes)


def of_cudnn_rnn(network):
    # type: (Network) -> Outcome
    """CNTK's op starts from states of zeros, and gives only the outputs."""
    network.states = [np.zeros_like(state) for state in network.states]
    network.slopes[1:] = network.states
    name = {"tanh": "rnnTanh", "relu": "rnnReLU"}.get(network.kind, network.kind)
    inputs = cntk.sequence.input_variable(FEATURES, needs_gradient=True)
    weights = cntk.parameter(init=network.packed().reshape(-1, UNITS))
    output = cntk.optimized_rnnstack(inputs, weights, UNITS, network.layers, network.directions == 2, name)
    feed = {inputs: np.ascontiguousarray(network.inputs.swapaxes(0, 1))}
    slopes = [np.ascontiguousarray(network.slopes[0].swapaxes(0, 1))]
    (outputs, of_weights, of_inputs), placement = _run([output], [weights, inputs], feed, slopes)
    got = [np.swapaxes(outputs, 0, 1), of_weights.ravel(), of_inputs.swapaxes(0, 1)]
    return got, network.outputs()[:1] + network.gradients()[:2], placement
