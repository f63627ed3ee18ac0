"""Recurrent layers and packed sequences."""

from __future__ import absolute_import

import numbers

import torch
from torch import nn
from torch.nn.utils import rnn

from ... import MYPY
from ..wrapping import for_old_code
from .layer_calls import for_old_layers, running
from .next_instruction import instruction, outside_frame

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


def _pack(inner, input, lengths, *args, **kwargs):
    # type: (Any, Any, Any, *Any, **Any) -> Any
    lengths = (
        lengths.cpu()
        if torch.is_tensor(lengths)
        else torch.tensor([int(one) for one in lengths], device="cpu")
    )
    return inner(input, lengths, *args, **kwargs)


def lengths_on_gpu(written_for):
    # type: (Release) -> None
    for_old_layers(rnn, "pack_padded_sequence", _pack)


def _fields(self):
    # type: (Any) -> Any
    # Only `data, batch_sizes = packed` gets two, since anything else may count on all four.
    if self.sorted_indices is None and instruction(outside_frame()) == ("UNPACK_SEQUENCE", 2):
        return iter(self[:2])
    return tuple.__iter__(self)


def _from_pair(inner, cls, data, *args, **kwargs):
    # type: (Any, Any, Any, *Any, **Any) -> Any
    if isinstance(data, (list, tuple)) and not args and not kwargs:
        return inner(cls, *data)
    return inner(cls, data, *args, **kwargs)


def packed_pairs(written_for):
    # type: (Release) -> None
    rnn.PackedSequence.__iter__ = _fields
    for_old_code(rnn.PackedSequence, "__new__", _from_pair)
    rnn.PackedSequence.__new__ = staticmethod(vars(rnn.PackedSequence)["__new__"])


class _CurrentWeights(object):
    """It is not a property, since TorchScript would try to compile that."""

    def __get__(self, layer, cls=None):
        # type: (Any, Any, Any) -> Any
        state = {} if layer is None else vars(layer)
        if "_flat_weights" not in state:
            raise AttributeError("_flat_weights")
        weights, parameters = state["_flat_weights"], state["_parameters"]
        for index, name in enumerate(state["_flat_weights_names"][: len(weights)]):
            weights[index] = state.get(name, parameters.get(name, weights[index]))
        return weights

    def __set__(self, layer, weights):
        # type: (Any, Any, Any) -> None
        vars(layer)["_flat_weights"] = weights


def replaced_rnn_weights(written_for):
    # type: (Release) -> None
    if not hasattr(nn.RNNBase, "_update_flat_weights"):  # Releases from 2.0 notice the change themselves.
        nn.RNNBase._flat_weights = _CurrentWeights()


def _plain(value):
    # type: (Any) -> Any
    return int(value) if isinstance(value, numbers.Integral) and not isinstance(value, bool) else value


def _whole_sizes(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> None
    inner(self, *[_plain(one) for one in args], **{name: _plain(one) for name, one in kwargs.items()})


def _bias_comes_fourth(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> None
    if len(args) > 3 and not isinstance(args[3], str):
        args = args[:3] + (kwargs.pop("nonlinearity", "tanh"),) + args[3:]
    inner(self, *args, **kwargs)


def rnn_arguments(written_for):
    # type: (Release) -> None
    for_old_layers(nn.RNNBase, "__init__", _whole_sizes)
    if running() >= (2, 3):
        for_old_layers(nn.RNN, "__init__", _bias_comes_fourth)
