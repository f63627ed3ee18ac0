"""Which values a backward pass uses."""

from __future__ import absolute_import, division

import torch
from torch.autograd import Variable

from ... import MYPY
from .tensor_tools import gradient

if MYPY:
    from typing import Any  # noqa: F401


def saved_data_stays():
    # type: () -> Any
    def twice(x):
        # type: (Any) -> Any
        factor = Variable(torch.Tensor([2]))
        first = x * factor
        factor.data = torch.Tensor([3])
        second = x * factor
        factor.data = torch.Tensor([10])
        return first + second

    return gradient(twice, [1])
