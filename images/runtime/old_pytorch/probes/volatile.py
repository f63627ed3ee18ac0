"""Volatile Variables."""

import torch
from torch.autograd import Variable

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def volatile():
    # type: () -> Any
    layer = torch.nn.Linear(2, 2)
    output = layer(Variable(torch.ones(1, 2), volatile=True))
    seen = [output.requires_grad, output.volatile]
    target = layer(Variable(torch.ones(1, 2), volatile=True) * 2).sum(1)
    target.volatile = False
    (target * Variable(torch.ones(1), requires_grad=True)).sum().backward()
    return seen + [None if layer.bias.grad is None else "has a gradient"]
