"""Masks, from when they were bytes."""

from __future__ import absolute_import, division

import torch

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def byte_comparisons():
    # type: () -> Any
    x = torch.Tensor([1, 2, 3])
    return [((x > 1) + (x > 2)).tolist(), (1 - x.eq(2)).tolist(), x[x > 2].tolist()]


def inverted_bytes():
    # type: () -> Any
    return (~torch.Tensor([0, 1]).byte()).tolist()


def bitwise_with_numbers():
    # type: () -> Any
    return str(((torch.Tensor([0, 1]) > 0) ^ 1).tolist())


def byte_masks():
    # type: () -> Any
    x, mask = torch.Tensor([1, 2]), torch.Tensor([0, 1]).byte()
    selected = x.masked_select(mask)
    x[mask] = 5
    return [selected.tolist(), x.masked_fill_(1 - mask, 7).tolist()]


def booleans_as_positions():
    # type: () -> Any
    return torch.Tensor([5, 7])[[True, False]].tolist()
