from importlib import import_module

import torch

from ... import MYPY
from .layer_values import numbers

if MYPY:
    from typing import Any  # noqa: F401


def numerical_jacobian():
    # type: () -> Any
    jacobian = import_module("torch.autograd.gradcheck").get_numerical_jacobian
    return numbers(
        jacobian(lambda input: input.mul(3), torch.ones(1, dtype=torch.float64, requires_grad=True))
    )
