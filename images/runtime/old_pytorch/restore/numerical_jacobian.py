"""The helper with which projects test their own layers' gradients."""

from __future__ import absolute_import, division

import itertools
import sys

import torch

from ... import MYPY
from ..wrapping import for_old_code

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


def _jacobian(inner, fn, input, target=None, eps=1e-3):
    # type: (Any, Any, Any, Any, Any) -> Any
    """Return central differences, nested as the target is. `fn` gets the input itself, not a tuple."""
    outputs = fn(input).numel()

    def of(item):
        # type: (Any) -> Any
        if not torch.is_tensor(item):
            parts = (
                [part for part in map(of, item) if part is not None]
                if isinstance(item, (list, tuple))
                else []
            )
            return type(item)(parts) if parts else None
        if not (item.is_floating_point() and item.requires_grad):
            return None
        values, rows = item.data, torch.zeros(item.numel(), outputs, dtype=item.dtype)
        for row, index in enumerate(itertools.product(*map(range, item.shape))):
            value, ends = values[index].item(), []
            for moved in (value - eps, value + eps):
                values[index] = moved
                ends.append(fn(input).detach().clone())
            values[index] = value
            rows[row] = ((ends[1] - ends[0]) / (2 * eps)).reshape(-1)
        return rows

    return of(input if target is None else target)


def numerical_jacobian(written_for):
    # type: (Release) -> None
    for_old_code(sys.modules["torch.autograd.gradcheck"], "get_numerical_jacobian", _jacobian)
