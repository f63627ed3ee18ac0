"""Lasagne's layers. Each function gets the network, the layer and its inputs."""

from __future__ import absolute_import, division

import functools
import re

import lasagne.nonlinearities
import numpy as np
import theano.tensor as T

from ... import MYPY
from ..network import Entry, require
from ..theano_model import is_shared
from . import common

if MYPY:
    from typing import Any, Dict, List, Optional, Sequence  # noqa: F401

    from ..network import Network, Value  # noqa: F401

_ACTIVATIONS = {"rectify": "relu", "identity": "linear", "linear": "linear", "softmax": "softmax"}
_ACTIVATIONS.update({name: name for name in ("sigmoid", "tanh", "elu", "softplus")})


def translate(net, layer, inputs):
    # type: (Network, Any, List[Value]) -> Value
    kind = re.sub(r"[123]D|DNN|MM|Layer$", "", type(layer).__name__)
    require(kind in _LAYERS and type(layer).__module__.startswith("lasagne."))
    require(all(map(is_shared, layer.params)))  # A parameter may be an expression.
    return _LAYERS[kind](net, layer, *inputs)  # type: ignore[no-any-return]


def _activation(function):
    # type: (Any) -> str
    names = [
        ours for name, ours in _ACTIVATIONS.items() if getattr(lasagne.nonlinearities, name, 0) is function
    ]
    names += ["tanh"] if function is T.tanh else ["sigmoid"] if function is T.nnet.sigmoid else []
    require(names)
    return names[0]


def _activated(net, layer, x):
    # type: (Network, Any, Value) -> Value
    if isinstance(layer.nonlinearity, lasagne.nonlinearities.LeakyRectify):
        return net.apply("leaky_relu", x, negative_slope=float(layer.nonlinearity.leakiness))
    return common.activated(net, x, _activation(layer.nonlinearity))


def _dense(net, layer, x):
    # type: (Network, Any, Value) -> Value
    leading = getattr(layer, "num_leading_axes", 1) % len(x.shape)
    x = net.apply("flatten", x, start_dim=leading) if len(x.shape) > leading + 1 else x
    return _activated(net, layer, common.linear(net, x, layer.W, layer.b))


def _convolution(net, layer, x):
    # type: (Network, Any, Value) -> Value
    require(not layer.untie_biases)
    flips, window = getattr(layer, "flip_filters", True), np.ravel(layer.filter_size).tolist()
    if layer.pad in ("same", "full"):
        pairs = [(n // 2, (n - 1) // 2) if layer.pad == "same" else (n - 1, n - 1) for n in window]
    else:
        pairs = [(n, n) for n in np.broadcast_to(layer.pad, len(window)).tolist()]
    kernel, strides = Entry([layer.W], lambda a: common.flipped(a, flips)), np.ravel(layer.stride).tolist()
    groups = getattr(layer, "num_groups", 1)
    made = common.convolution(net, x, kernel, layer.b, [[one] for one in pairs], strides, [1], groups)
    return _activated(net, layer, made)


def _transposed(net, layer, x):
    # type: (Network, Any, Value) -> Value
    require(not layer.untie_biases and getattr(layer, "output_size", None) is None)
    crops = layer.crop
    if crops in ("same", "full"):
        crops = [n // 2 if crops == "same" else n - 1 for n in layer.filter_size]
    kernel = Entry([layer.W], lambda a: common.flipped(a, not layer.flip_filters))
    made = common.transposed_convolution(net, x, kernel, layer.b, [(n, n) for n in crops], layer.stride)
    return _activated(net, layer, made)


def _nin(net, layer, x):
    # type: (Network, Any, Value) -> Value
    rank = len(x.shape) - 2
    require(not layer.untie_biases and 1 <= rank <= 3)
    kernel = Entry([layer.W], lambda a: a.T.reshape(a.shape[::-1] + (1,) * rank))
    return _activated(net, layer, common.convolution(net, x, kernel, layer.b, [[(0, 0)]] * rank, [1], [1]))


def _pooling(net, layer, x):
    # type: (Network, Any, Value) -> Value
    keeps_rest, mode = not getattr(layer, "ignore_border", True), getattr(layer, "mode", "max")
    require(len(x.shape) == len(layer.pool_size) + 2 and (mode == "max" or not keeps_rest))
    padding = [[(n, n)] for n in layer.pad]
    return common.pooling(net, x, mode, layer.pool_size, layer.stride, padding, keeps_rest)


def _global_pooling(net, layer, x):
    # type: (Network, Any, Value) -> Value
    require(layer.pool_function in (T.mean, T.max))
    return net.apply("mean" if layer.pool_function is T.mean else "amax", x, dim=list(range(2, len(x.shape))))


def _dropout(net, layer, x):
    # type: (Network, Any, Value) -> Value
    shared = [axis % len(x.shape) for axis in getattr(layer, "shared_axes", ())]
    require(isinstance(layer.p, (int, float)))
    if shared or not layer.rescale:
        return net.call("SharedDropout", [x], p=layer.p, dims=shared, rescale=bool(layer.rescale))
    return net.call("Dropout", [x], p=layer.p)


def _batch_norm(net, layer, x):
    # type: (Network, Any, Value) -> Value
    axes = [axis for axis in range(len(x.shape)) if axis not in layer.axes]
    require(len(axes) == 1 and hasattr(layer, "inv_std") and isinstance(layer.alpha, float))
    epsilon = float(layer.epsilon)
    variance = Entry([layer.inv_std], lambda a: a.astype(float) ** -2 - epsilon, False)
    statistics = {"running_mean": Entry([layer.mean], None, False), "running_var": variance}
    size, weights = x.shape[axes[0]], [layer.gamma, layer.beta]
    return common.batch_norm(net, x, axes[0], size, weights, statistics, eps=epsilon, momentum=layer.alpha)


def _concatenation(net, layer, *values):
    # type: (Network, Any, *Value) -> Value
    require(getattr(layer, "cropping", None) is None)
    return net.apply("cat", *values, dim=layer.axis)


def _sum(net, layer, *values):
    # type: (Network, Any, *Value) -> Value
    require(getattr(layer, "cropping", None) is None)
    terms = [x if n == 1 else net.apply("scale", x, factor=float(n)) for x, n in zip(values, layer.coeffs)]
    return functools.reduce(functools.partial(net.apply, "sum"), terms)


def _reshape(net, layer, x):
    # type: (Network, Any, Value) -> Value
    require(all(isinstance(one, int) for one in layer.shape[1:]))
    if layer.shape[0] == [0]:
        return net.apply("reshape", x, shape=list(layer.shape[1:]))
    require(isinstance(layer.shape[0], int))
    return net.apply("view", x, shape=list(layer.shape))


def _dimshuffle(net, layer, x):
    # type: (Network, Any, Value) -> Value
    require("x" not in layer.pattern and len(layer.pattern) == len(x.shape))
    return net.apply("permute", x, dims=list(layer.pattern))


def _slice(net, layer, x):
    # type: (Network, Any, Value) -> Value
    require(isinstance(layer.slice, int))
    return net.apply("select", x, dim=layer.axis, index=layer.slice)


def _pad(net, layer, x):
    # type: (Network, Any, Value) -> Value
    require(isinstance(layer.val, (int, float)))
    widths = (
        [layer.width] * (len(x.shape) - layer.batch_ndim) if isinstance(layer.width, int) else layer.width
    )
    return common.pad(net, x, [np.broadcast_to(one, 2) for one in widths], layer.val)


def _upscale(net, layer, x):
    # type: (Network, Any, Value) -> Value
    require(getattr(layer, "mode", "repeat") == "repeat")
    return net.call("Upsample", [x], scale_factor=common.compact(layer.scale_factor))


def _recurrent(net, layer, x, mask=None, *initial):
    # type: (Network, Any, Value, Optional[Value], *Value) -> Value
    kind = {"LSTMLayer": "LSTM", "GRULayer": "GRU", "RecurrentLayer": "RNN"}[type(layer).__name__]
    starts = [layer.hid_init] + ([layer.cell_init] if kind == "LSTM" else [])
    require(not initial and layer.gradient_steps == -1 and len(x.shape) == 3 and all(map(is_shared, starts)))
    first = []  # type: List[Value]
    if layer.learn_init or any(one.get_value().any() for one in starts):
        for part, one in zip(("hid_init", "cell_init"), starts):
            first.append(
                net.call("InitialState", [x], {"weight": Entry([one])}, part, size=one.get_value().size)
            )
    state, settings = {"LSTM": _lstm, "GRU": _gru, "RNN": _rnn}[kind](layer)
    require("softmax" not in settings.values())
    if layer.backwards:
        x, mask = net.apply("reversed", x), mask and net.apply("reversed", mask)
    clip = float(layer.grad_clipping or 0)
    outputs, last = common.recurrent(net, kind, x, mask, first, state, clip=clip, **settings)
    if getattr(layer, "only_return_final", False):
        return last[0]  # type: ignore[no-any-return]
    return net.apply("reversed", outputs) if layer.backwards else outputs


def _gates(layer, names, make):
    # type: (Any, Sequence[str], Any) -> Dict[str, Entry]
    stems = {"weight_ih_l0": "W_in_to_", "weight_hh_l0": "W_hid_to_", "bias_ih_l0": "b_"}
    return {key: Entry([getattr(layer, stem + name) for name in names], make) for key, stem in stems.items()}


def _same(layer, *names):
    # type: (Any, *str) -> str
    found = {_activation(getattr(layer, "nonlinearity" + name)) for name in names}
    require(len(found) == 1)
    return found.pop()


def _lstm(layer):
    # type: (Any) -> Any
    state = _gates(layer, ("ingate", "forgetgate", "cell", "outgate"), common.stacked)
    if layer.peepholes:
        weights = [getattr(layer, "W_cell_to_" + name) for name in ("ingate", "forgetgate", "outgate")]
        state["peephole"] = Entry(weights, lambda *arrays: np.stack(arrays))
    gates = _same(layer, "_ingate", "_forgetgate", "_outgate")
    peepholes = layer.peepholes and ("late" if lasagne.__version__ == "0.1" else True)
    return state, {
        "activation": _same(layer, "", "_cell"),
        "gate_activation": gates,
        "peepholes": peepholes,
    }


def _gru(layer):
    # type: (Any) -> Any
    """Its update gate says how much is new, and PyTorch's how much stays. So its weights are negated."""
    require(_same(layer, "_resetgate", "_updategate") == "sigmoid")
    names = ("resetgate", "updategate", "hidden_update")
    return _gates(layer, names, lambda r, u, n: common.stacked(r, -u, n)), {
        "activation": _same(layer, "_hid")
    }


def _rnn(layer):
    # type: (Any) -> Any
    weights = {"weight_ih_l0": layer.W_in_to_hid, "weight_hh_l0": layer.W_hid_to_hid, "bias_ih_l0": layer.b}
    state = {key: Entry([one], np.transpose) for key, one in weights.items() if one is not None}
    return state, {"activation": _same(layer, "")}


_LAYERS = {
    "Dense": _dense,
    "Nonlinearity": _activated,
    "Conv": _convolution,
    "TransposedConv": _transposed,
    "NIN": _nin,
    "Pool": _pooling,
    "MaxPool": _pooling,
    "GlobalPool": _global_pooling,
    "Upscale": _upscale,
    "Dropout": _dropout,
    "GaussianNoise": lambda net, layer, x: net.call("GaussianNoise", [x], std=float(layer.sigma)),
    "BatchNorm": _batch_norm,
    "Embedding": lambda net, layer, x: common.embedding(net, x, layer.W),
    "Concat": _concatenation,
    "ElemwiseSum": _sum,
    "Flatten": lambda net, layer, x: net.apply("flatten", x, start_dim=layer.outdim - 1),
    "Reshape": _reshape,
    "Dimshuffle": _dimshuffle,
    "Slice": _slice,
    "Pad": _pad,
    "LSTM": _recurrent,
    "GRU": _recurrent,
    "Recurrent": _recurrent,
}  # type: Dict[str, Any]
