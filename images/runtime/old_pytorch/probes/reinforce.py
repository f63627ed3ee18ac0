"""Stochastic functions."""

import torch
from torch.autograd import Variable

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def reinforce():
    # type: () -> Any
    probabilities = Variable(torch.Tensor([[0, 1]]), requires_grad=True)
    action = probabilities.multinomial(1)
    action.reinforce(2.0)
    torch.autograd.backward([action], [None])
    return [[round(value, 4) for value in row] for row in probabilities.grad.data.tolist()]
