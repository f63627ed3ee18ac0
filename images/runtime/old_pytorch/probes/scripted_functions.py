"""Functions under torch.jit.script."""

from __future__ import absolute_import, division

import torch

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


# TorchScript reads type comments, and takes a parameter that has none for a tensor.
def _divide(dividend, divisor):
    return dividend / divisor


def scripted_functions():
    # type: () -> Any
    return torch.jit.script(_divide)(torch.tensor([7]), torch.tensor([2])).tolist()
