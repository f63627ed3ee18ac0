"""The types and values of new tensors."""

from __future__ import absolute_import, division

import numpy
import torch

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def float_full():
    # type: () -> Any
    return str(torch.full((1,), 1).dtype)


def booleans_as_bytes():
    # type: () -> Any
    return (torch.tensor([True, False]) + torch.tensor([True, True])).tolist()


def numpy_numbers_as_floats():
    # type: () -> Any
    return [str(torch.tensor([numpy.float64(1)]).dtype), str(torch.arange(numpy.int32(2)).dtype)]


def hundred_steps():
    # type: () -> Any
    return [len(torch.linspace(0, 1)), len(torch.logspace(0, 1))]


def linspace_from_start():
    # type: () -> Any
    return torch.linspace(0, 12, 38).long().tolist()[-1]


def reversed_uniform():
    # type: () -> Any
    return [1 <= each <= 2 for each in torch.zeros(2).uniform_(2, 1).tolist()]
