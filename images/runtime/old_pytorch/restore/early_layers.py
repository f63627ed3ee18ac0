"""Layers, as they were before 1.0."""

from __future__ import absolute_import, division

import math

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn

from ... import MYPY
from ..callers import is_old_module
from .layer_calls import for_old_layers
from .next_instruction import outside_frame

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401

_LINEAR_MODES = ("linear", "bilinear", "trilinear")


def upsample_corners(written_for):
    # type: (Release) -> None
    def upsample(inner, input, size=None, scale_factor=None, mode="nearest", align_corners=None):
        # type: (Any, Any, Any, Any, str, Any) -> Any
        if align_corners is None and mode in _LINEAR_MODES:
            align_corners = True
        return inner(input, size, scale_factor, mode, align_corners)

    def build(inner, self, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        inner(self, *args, **kwargs)
        if self.align_corners is None and self.mode in _LINEAR_MODES:
            self.align_corners = True

    for_old_layers(functional, "upsample", upsample)
    for_old_layers(nn.Upsample, "__init__", build)


def dropout_off_by_default(written_for):
    # type: (Release) -> None
    def dropout(inner, input, p=0.5, training=None, inplace=False):
        # type: (Any, Any, float, Any, bool) -> Any
        if training is None:  # PyTorch's own layers count on the later default.
            training = not is_old_module(outside_frame().f_globals.get("__name__", ""))
        return inner(input, p, training, inplace)

    for name in ("dropout", "dropout2d", "dropout3d"):
        for_old_layers(functional, name, dropout)


def convolution_initial_weights(written_for):
    # type: (Release) -> None
    """The same random numbers are drawn as before, so it is enough to scale them."""

    def scale(inner, self, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        inner(self, *args, **kwargs)
        factor = math.sqrt(self.weight.size(1) / self.in_channels) if self.in_channels else 1
        for parameter in (self.weight, self.bias):
            if parameter is not None and factor != 1:
                parameter.data.mul_(factor)

    for_old_layers(nn.modules.conv._ConvNd, "reset_parameters", scale)


def sequence_lengths_as_lists(written_for):
    # type: (Release) -> None
    """A sequence's batch_sizes stays a tensor, as PyTorch needs, but its elements are numbers."""

    def pad(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        padded, lengths = inner(*args, **kwargs)
        return padded, lengths.tolist()

    def new(cls, data, batch_sizes=None, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        if isinstance(batch_sizes, list):
            batch_sizes = torch.tensor(batch_sizes, dtype=torch.int64, device="cpu")
        return plain(cls, data, batch_sizes, *args, **kwargs)

    plain = rnn.PackedSequence.__new__
    rnn.PackedSequence.__new__ = staticmethod(new)
    for_old_layers(rnn, "pad_packed_sequence", pad)
