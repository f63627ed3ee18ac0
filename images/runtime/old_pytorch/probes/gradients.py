"""What a backward pass accepted, and which values it used."""

from __future__ import absolute_import, division

import torch
from torch.autograd import Variable

from ... import MYPY
from .tensor_tools import gradient

if MYPY:
    from typing import Any  # noqa: F401


def broadcast_gradients():
    # type: () -> Any
    x = Variable(torch.ones(2), requires_grad=True)
    x.sum().backward(torch.Tensor([-1]))
    return x.grad.data.tolist()


def relu_keeps_input():
    # type: () -> Any
    return gradient(lambda x: torch.nn.ReLU()(x).add_(x), [-1, 1])


def writable_pieces():
    # type: () -> Any
    return gradient(lambda x: sum(piece.mul_(3) for piece in (x * 1).chunk(2)), [1, 2])


def writable_rows():
    # type: () -> Any
    return gradient(lambda x: torch.stack([row.mul_(3) for row in x * 1]), [[1], [2]])
