"""Layers, as they were before 1.0."""

import torch
from torch import nn
from torch.autograd import Variable
from torch.nn import functional
from torch.nn.utils import rnn

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def upsample_corners():
    # type: () -> Any
    x = Variable(torch.Tensor([[[[0, 3], [0, 3]]]]))
    results = nn.Upsample(scale_factor=2, mode="bilinear")(x), functional.upsample(x, (4, 4), mode="bilinear")
    return [[round(value, 4) for value in result.data[0, 0, 0].tolist()] for result in results]


def dropout_off_by_default():
    # type: () -> Any
    x = Variable(torch.ones(1, 50, 1, 1))
    return [min(drop(x).data.view(-1).tolist()) for drop in (functional.dropout, functional.dropout2d)]


def convolution_initial_weights():
    # type: () -> Any
    layers = nn.Conv2d(100, 100, 1, groups=10), nn.ConvTranspose2d(100, 10, 1), nn.Conv2d(100, 10, 1)
    return [round(float(layer.weight.data.max()), 2) for layer in layers]


def sequence_lengths_as_lists():
    # type: () -> Any
    packed = rnn.PackedSequence(Variable(torch.ones(3, 2)), [2, 1])
    return rnn.pad_packed_sequence(nn.GRU(2, 2)(packed)[0])[1] + [5]
