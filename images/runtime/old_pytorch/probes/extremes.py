"""Which of several equal values counts as the largest, and which gets the gradient."""

from __future__ import absolute_import, division

import torch

from ... import MYPY
from .tensor_tools import gradient

if MYPY:
    from typing import Any  # noqa: F401


def last_of_ties():
    # type: () -> Any
    x = torch.Tensor([[1, 3, 3, 1]]).cpu()
    return [x.max(1)[1].tolist(), torch.min(x, 1)[1].tolist()]


def last_position_of_ties():
    # type: () -> Any
    x = torch.Tensor([1, 3, 3, 1]).cpu()
    return [x.argmax().item(), x.argmin(0).item()]


def last_position_of_mode():
    # type: () -> Any
    return torch.ones(1, 100).cpu().mode(1)[1].view(-1).tolist()


def whole_gradient_to_ties():
    # type: () -> Any
    return gradient(lambda x: x.max(), [3, 1, 3])


def gradient_to_first_tie():
    # type: () -> Any
    return gradient(lambda x: x.max(), [3, 1, 3])


def whole_gradient_to_largest():
    # type: () -> Any
    return gradient(lambda x: x.norm(float("inf")), [3, 1, -3])


def second_of_pair_with_nan():
    # type: () -> Any
    return [str(each) for each in torch.max(torch.Tensor([float("nan")]), torch.Tensor([1])).tolist()]


def second_of_tied_pair():
    # type: () -> Any
    return gradient(lambda x: torch.max(x, x.detach() * 0), [0, 1])


def norm_drops_dimensions():
    # type: () -> Any
    return list(torch.ones(2, 2).norm(2, keepdim=True).shape)
