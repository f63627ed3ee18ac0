import torch
from torch.nn import utils

from ... import MYPY
from .layer_values import numbers, weight

if MYPY:
    from typing import Any  # noqa: F401


def _with_gradient(*values):
    # type: (*Any) -> Any
    parameter = weight(*values)
    parameter.grad = torch.tensor(values)
    return parameter


def clipping_by_nan():
    # type: () -> Any
    good = _with_gradient(3.0)
    utils.clip_grad_norm_([good, _with_gradient(float("nan"))], 1)
    return str(numbers(good.grad))


def gradient_norm_as_number():
    # type: () -> Any
    return type(utils.clip_grad_norm_([_with_gradient(3.0, 4.0)], 1)).__name__


def clipping_nothing():
    # type: () -> Any
    return utils.clip_grad_value_([weight(1.0)], 1)
