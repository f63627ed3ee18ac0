"""What the probes of torch.nn and torch.optim share."""

import torch

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def numbers(values, digits=3):
    # type: (Any, Any) -> Any
    """Return a tensor's or a list's numbers, rounded and in a flat list."""
    if torch.is_tensor(values):
        values = values.detach().reshape(-1).tolist()
    return [round(float(value), digits) + 0.0 for value in values]


def ramp(*shape):
    # type: (*Any) -> Any
    count = 1
    for side in shape:
        count *= side
    return torch.tensor([float(index) for index in range(count)]).reshape(shape)


def weight(*values):
    # type: (*Any) -> Any
    return torch.nn.Parameter(torch.tensor(values))
