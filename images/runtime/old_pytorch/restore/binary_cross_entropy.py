"""Binary cross-entropy at the ends of its range, and the targets that it took."""

from __future__ import absolute_import, division

import math

import torch
from torch.nn import functional

from ... import MYPY
from .layer_calls import for_old_layers, is_tracing
from .losses import reduced, reduction_of

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


_EPSILON = 1e-12


def _both_sides(input):
    # type: (Any) -> Any
    """Return -log(x) and -log(1 - x) from PyTorch's kernel, which stops at inputs outside 0 to 1."""
    kernel = torch._C._nn.binary_cross_entropy
    return kernel(input, torch.ones_like(input), None, 0), kernel(input, torch.zeros_like(input), None, 0)


def _weighted(loss, weight, reduction):
    # type: (Any, Any, Any) -> Any
    return reduced(loss if weight is None else loss * weight, reduction)


def _any_target(inner, input, target, weight=None, size_average=None, reduce=None, reduction="mean"):
    # type: (Any, Any, Any, Any, Any, Any, Any) -> Any
    if target.shape != input.shape or target.dtype != input.dtype:
        return inner(input, target, weight, size_average, reduce, reduction)
    if_true, if_false = _both_sides(input)
    loss = target * if_true + (1 - target) * if_false
    return _weighted(loss, weight, reduction_of(size_average, reduce, reduction))


def bce_target_range(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "binary_cross_entropy", _any_target)


def _floored(input, target, shifted):
    # type: (Any, Any, Any) -> Any
    if_true, if_false = _both_sides(input)
    if shifted:
        if_true, if_false = -(input + _EPSILON).log(), -(1 - input + _EPSILON).log()
    else:
        worst = -math.log(_EPSILON)
        if_true, if_false = if_true.masked_fill(input == 0, worst), if_false.masked_fill(input == 1, worst)
    return target * if_true + (1 - target) * if_false


class _Floored(torch.autograd.Function):  # type: ignore[misc]
    """The old gradient is not quite that of the old value."""

    @staticmethod
    def forward(context, input, target, shifted):
        # type: (Any, Any, Any, Any) -> Any
        context.save_for_backward(input, target)
        return _floored(input, target, shifted)

    @staticmethod
    def backward(context, grad):
        # type: (Any, Any) -> Any
        input, target = context.saved_tensors
        return grad * (input - target) / ((1 - input + _EPSILON) * (input + _EPSILON)), None, None


def bce_floor(written_for):
    # type: (Release) -> None
    shifted = written_for < (0, 4)

    def loss(inner, input, target, weight=None, size_average=None, reduce=None, reduction="mean"):
        # type: (Any, Any, Any, Any, Any, Any, Any) -> Any
        # The old releases rejected all of these.
        if target.shape != input.shape or target.dtype != input.dtype or target.requires_grad:
            return inner(input, target, weight, size_average, reduce, reduction)
        if input.dtype == torch.float16:  # Epsilon would vanish.
            return loss(inner, input.float(), target.float(), weight, size_average, reduce, reduction).half()
        each = (_floored if is_tracing() else _Floored.apply)(input, target, shifted)
        return _weighted(each, weight, reduction_of(size_average, reduce, reduction))

    for_old_layers(functional, "binary_cross_entropy", loss)


def _any_shape(inner, input, target, weight=None, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> Any
    if target.shape != input.shape and target.numel() == input.numel():
        if weight is not None:
            weight = torch.broadcast_tensors(weight, target)[0].reshape(input.shape)
        target = target.reshape(input.shape)
    return inner(input, target, weight, *args, **kwargs)


def bce_target_shape(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "binary_cross_entropy", _any_shape)
