"""Arithmetic and random streams that changed by 1.0."""

import torch
from torch.autograd import Variable
from torch.nn import functional
from torch.utils.data import DataLoader

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def halves_round_away():
    # type: () -> Any
    return torch.Tensor([0.5, -2.5, 1.4]).round().tolist()


def no_gradient_at_bound():
    # type: () -> Any
    x = Variable(torch.Tensor([0, 1]), requires_grad=True)
    x.clamp(min=0).sum().backward()
    return x.grad.data.tolist()


def integer_sums_keep_type():
    # type: () -> Any
    return torch.IntTensor([[1, 2]]).sum(1).type().split(".")[-1]


def first_of_ties():
    # type: () -> Any
    return torch.ones(2, 3).cpu().max(1)[1].view(-1).tolist()


def pooling_skips_padding():
    # type: () -> Any
    return functional.avg_pool2d(Variable(torch.ones(1, 1, 2, 2)), 2, 2, 1).data.view(-1).tolist()


def normal_stream():
    # type: () -> Any
    torch.manual_seed(1)
    return [round(value, 3) for value in torch.FloatTensor(20).normal_().tolist()[:2]]


def loader_draws_no_seed():
    # type: () -> Any
    torch.manual_seed(1)
    return next(iter(DataLoader(list(range(6)), 6, shuffle=True))).tolist()
