"""Arithmetic on integer tensors."""

from __future__ import absolute_import, division

import numpy
import torch

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def no_type_promotion():
    # type: () -> Any
    x = torch.Tensor([3, 5]).long()
    return [(x * 0.5).tolist(), (2.5 + x).tolist()]


def integer_division():
    # type: () -> Any
    x = torch.Tensor([7, -7]).long()
    return [(x / 2).tolist(), torch.div(x, x * 0 + 4).tolist(), x.div_(3).tolist()]


def number_over_integers():
    # type: () -> Any
    return (7 / torch.Tensor([2, -4]).long()).tolist()


def truncating_floor_division():
    # type: () -> Any
    x = torch.Tensor([7, -7])
    return [(x // 2).tolist(), (x.long() // 2).tolist()]


def integer_powers():
    # type: () -> Any
    x = torch.Tensor([1, 3]).long()
    return [(x**1.1).tolist(), (2.1**x).tolist()[0]]


def integer_remainders():
    # type: () -> Any
    return (torch.Tensor([7]).long() % 2.5).tolist()


def integer_comparisons():
    # type: () -> Any
    return (torch.Tensor([0, 1]).long() >= 0.5).long().tolist()


def integer_clamp():
    # type: () -> Any
    return torch.Tensor([0, 9]).long().clamp(0.5, 2.5).tolist()


def numpy_integers_promote():
    # type: () -> Any
    return str((torch.Tensor([7]).long() * numpy.int32(2)).dtype)


def crossed_clamp():
    # type: () -> Any
    return torch.Tensor([0, 3]).clamp(2, 1).tolist()
