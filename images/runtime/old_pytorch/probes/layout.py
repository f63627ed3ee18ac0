"""How results lie in memory."""

from __future__ import absolute_import, division

import torch

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def contiguous_copies():
    # type: () -> Any
    return torch.Tensor([[1, 2], [3, 4]]).t().clone().resize_(4).tolist()


def view_of_results():
    # type: () -> Any
    x = torch.Tensor([[1, 2], [3, 4]]).t()
    return (x > 2)[:2].view(-1).long().tolist()


def shift_in_place():
    # type: () -> Any
    x = torch.Tensor([1, 2, 3])
    x[:-1] = x[1:]
    return x.tolist()
