"""What a tensor shares with its aliases and copies."""

from __future__ import absolute_import, division

import copy

import torch
from torch.autograd import Variable

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def reshape_through_data():
    # type: () -> Any
    x = Variable(torch.zeros(1))
    x.data.resize_(2).copy_(torch.Tensor([1, 2]))
    return x.data.tolist()


def copies_without_gradient():
    # type: () -> Any
    x = Variable(torch.ones(1), requires_grad=True)
    x.sum().backward()
    return copy.deepcopy(x).grad is None
