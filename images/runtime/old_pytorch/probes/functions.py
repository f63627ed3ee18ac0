"""Autograd Functions of the first style."""

from __future__ import absolute_import, division

import torch

from ... import MYPY
from .tensor_tools import gradient

if MYPY:
    from typing import Any  # noqa: F401


def legacy_functions():
    # type: () -> Any
    class Scale(torch.autograd.Function):  # type: ignore[misc]
        def __init__(self, factor):
            # type: (int) -> None
            super(Scale, self).__init__()
            self.factor = factor

        def forward(self, x):
            # type: (Any) -> Any
            self.save_for_backward(x)
            return x * self.factor

        def backward(self, given):
            # type: (Any) -> Any
            return given * self.saved_tensors[0] * -self.factor

    return gradient(Scale(3), [1, 2])


def none_as_zeros():
    # type: () -> Any
    methods = {"forward": staticmethod(lambda _, x: x * 2), "backward": staticmethod(lambda _, given: None)}
    stop = type("Stop", (torch.autograd.Function,), dict(methods, __module__=__name__))  # type: Any
    return gradient(stop.apply, [1])
