import torch
from torch import nn

from ... import MYPY
from .layer_values import numbers

if MYPY:
    from typing import Any  # noqa: F401


def bce_target_range():
    # type: () -> Any
    return numbers(nn.BCELoss()(torch.tensor([0.75]), torch.tensor([1.2])))


def bce_floor():
    # type: () -> Any
    return numbers(nn.BCELoss()(torch.zeros(1), torch.ones(1)))


def bce_target_shape():
    # type: () -> Any
    return numbers(nn.BCELoss()(torch.tensor([[0.25], [0.5]]), torch.tensor([1.0, 0.0])))
