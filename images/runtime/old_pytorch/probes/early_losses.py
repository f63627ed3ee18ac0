"""Losses and distances, as they were before 1.0."""

import torch
from torch import nn
from torch.autograd import Variable
from torch.nn import functional

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def losses_pair_elements():
    # type: () -> Any
    column, row = Variable(torch.Tensor([[1], [2]])), Variable(torch.Tensor([1, 2]))
    return [float(loss(column, row).data.sum()) for loss in (nn.MSELoss(), functional.smooth_l1_loss)]


def distance_as_column():
    # type: () -> Any
    x = Variable(torch.ones(2, 3))
    return [
        list(distance(x, x * 2).size()) for distance in (functional.pairwise_distance, nn.PairwiseDistance())
    ]


def multilabel_by_element():
    # type: () -> Any
    loss = nn.MultiLabelSoftMarginLoss(size_average=False)
    return round(float(loss(Variable(torch.zeros(1, 2)), Variable(torch.ones(1, 2))).data.sum()), 3)


def size_average_attribute():
    # type: () -> Any
    return [nn.MSELoss().size_average, nn.NLLLoss(size_average=False).size_average]


def numbers_as_weights():
    # type: () -> Any
    loss = functional.binary_cross_entropy_with_logits(torch.zeros(2), torch.Tensor([1, 0]), pos_weight=3.0)
    return round(float(loss), 3)
