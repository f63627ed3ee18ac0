"""Clipping gradients."""

from __future__ import absolute_import, division

import torch
from torch.nn import utils

from ... import MYPY
from .layer_calls import for_old_layers
from .next_instruction import instruction, outside_frame

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


def _gradients(parameters):
    # type: (Any) -> Any
    parameters = [parameters] if torch.is_tensor(parameters) else parameters
    return [grad for grad in (parameter.grad for parameter in parameters) if grad is not None]


def _wrap(names, old):
    # type: (Any, Any) -> None
    for name in names:
        for owner in (utils, utils.clip_grad):
            if hasattr(owner, name):
                for_old_layers(owner, name, old)


def _clip(inner, parameters, max_norm, norm_type=2, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> Any
    if args or kwargs:
        return inner(parameters, max_norm, norm_type, *args, **kwargs)
    grads, order = _gradients(parameters), float(norm_type)
    if not grads:
        return torch.tensor(0.0)
    device = grads[0].device
    together = hasattr(torch, "_foreach_clamp_min_") and hasattr(torch.ops.aten._foreach_mul_, "Tensor")
    together = together and all(grad.device == device and not grad.is_sparse for grad in grads)
    with torch.no_grad():
        if together:
            norms = torch._foreach_norm(grads, order)
        else:
            dense = [grad.coalesce()._values() if grad.is_sparse else grad for grad in grads]
            norms = [grad.norm(order).to(device) for grad in dense]
        total = torch.stack(norms).norm(order)
        factor = float(max_norm) / (total + 1e-6)
        factor = torch.where(factor < 1, factor, torch.ones_like(factor))
        if together:
            torch._foreach_mul_(grads, factor)
        else:
            for grad in grads:
                grad.mul_(factor.to(grad.device))
    return total


def clipping_by_nan(written_for):
    # type: (Release) -> None
    _wrap(("clip_grad_norm_", "clip_grad_norm"), _clip)


def _as_number(inner, parameters, max_norm, norm_type=2, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> Any
    total = inner(parameters, max_norm, norm_type, *args, **kwargs)
    # Reading the norm waits for the GPU, and most callers drop it.
    if float(norm_type) == float("inf") or instruction(outside_frame(), after=True)[0] == "POP_TOP":
        return total
    return float(total)


def gradient_norm_as_number(written_for):
    # type: (Release) -> None
    _wrap(("clip_grad_norm_", "clip_grad_norm"), _as_number)


def _clip_values(inner, parameters, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> None
    parameters = [parameters] if torch.is_tensor(parameters) else list(parameters)
    if _gradients(parameters):
        inner(parameters, *args, **kwargs)


def clipping_nothing(written_for):
    # type: (Release) -> None
    _wrap(("clip_grad_value_",), _clip_values)
