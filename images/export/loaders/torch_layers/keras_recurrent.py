"""Keras's recurrent layers."""

from __future__ import absolute_import

from importlib import import_module

import numpy as np

from ... import MYPY
from ..network import Entry, require
from . import common
from .keras_layers import activation, setting

if MYPY:
    from typing import Any, Dict, List, Sequence  # noqa: F401

    from ..network import Value  # noqa: F401
    from .keras_walk import Walk  # noqa: F401

# PyTorch's layer, and its gates with the letters of Keras 1 and the places of Keras 2.
_KINDS = {
    "LSTM": ("LSTM", "ifco", (0, 1, 2, 3)),
    "GRU": ("GRU", "rzh", (1, 0, 2)),
    "SimpleRNN": ("RNN", "", (0,)),
}


def _state(walk, layer):
    # type: (Walk, Any) -> Dict[str, Entry]
    (_, letters, order), cell = _KINDS[type(layer).__name__], getattr(layer, "cell", layer)

    def entry(weight, row=None):
        # type: (Any, Any) -> Entry
        def make(array):
            # type: (Any) -> Any
            gates = np.split(array if row is None else array[row], len(order), -1)
            return common.stacked(*[gates[n] for n in order])

        return Entry([weight], make)

    names = ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0")
    if letters and hasattr(cell, "W_" + letters[0]):
        weights = [[getattr(cell, "%s_%s" % (stem, letter)) for letter in letters] for stem in "WUb"]
        return {name: Entry(own, common.stacked) for name, own in zip(names, weights)}
    kernel, inner, bias = (
        setting(cell, *own) for own in (("kernel", "W"), ("recurrent_kernel", "U"), ("bias", "b"))
    )
    state = {names[0]: entry(kernel), names[1]: entry(inner)}
    if bias is not None and walk.net.framework.value(bias).ndim == 2:
        state.update(bias_ih_l0=entry(bias, 0), bias_hh_l0=entry(bias, 1))
    elif bias is not None:
        state.update(bias_ih_l0=entry(bias))
    return state


def _recurrent(walk, layer, x, *initial):
    # type: (Walk, Any, Value, *Value) -> List[Value]
    return _one_way(walk, layer, x, initial, "")


def _one_way(walk, layer, x, initial, part):
    # type: (Walk, Any, Value, Sequence[Value], str) -> List[Value]
    net, name = walk.net, type(layer).__name__
    require(name in _KINDS and "keras" in type(layer).__module__ and not getattr(layer, "time_major", False))
    require(not import_module("dlstrata_runtime.hooks.keras_states").gives_state(layer))
    # What a masked first step gives then depends on the release.
    require(not (initial and x.mask))
    settings = {"activation": activation(layer.activation)}  # type: Dict[str, Any]
    if name != "SimpleRNN":
        settings["gate_activation"] = activation(setting(layer, "recurrent_activation", "inner_activation"))
    if name == "GRU":
        settings["reset_after"] = bool(getattr(layer, "reset_after", False))
    require("softmax" not in settings.values())
    settings["input_dropout"] = setting(layer, "dropout", "dropout_W") or 0
    settings["state_dropout"] = setting(layer, "recurrent_dropout", "dropout_U") or 0
    steps, mask = net.plain(x), x.mask
    if layer.go_backwards:
        steps, mask = net.apply("reversed", steps), mask and net.apply("reversed", mask)
    kind, state = _KINDS[name][0], _state(walk, layer)
    outputs, states = common.recurrent(net, kind, steps, mask, list(initial), state, part, **settings)
    if mask and getattr(layer, "zero_output_for_mask", False):
        require(layer.return_sequences)
        outputs = net.apply("masked", outputs, mask)
    return [outputs if layer.return_sequences else states[0]] + (
        states if setting(layer, "return_state") else []
    )


def _bidirectional(walk, layer, x, *initial):
    # type: (Walk, Any, Value, *Value) -> List[Value]
    net, half = walk.net, len(initial) // 2
    forward = _one_way(walk, layer.forward_layer, x, initial[:half], "forward")
    backward = _one_way(walk, layer.backward_layer, x, initial[half:], "backward")
    both = [forward[0], net.apply("reversed", backward[0]) if layer.return_sequences else backward[0]]
    if layer.merge_mode == "concat":
        both = [net.apply("cat", *both, dim=-1)]
    elif layer.merge_mode:
        both = [net.apply("mul" if layer.merge_mode == "mul" else "sum", *both)]
        both = [net.apply("scale", both[0], factor=0.5)] if layer.merge_mode == "ave" else both
    return both + forward[1:] + backward[1:]


LAYERS = dict.fromkeys(_KINDS, _recurrent)  # type: Dict[str, Any]
LAYERS["Bidirectional"] = _bidirectional
