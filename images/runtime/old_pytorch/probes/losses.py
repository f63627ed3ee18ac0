import torch
from torch import nn
from torch.nn import functional

from ... import MYPY
from .layer_values import numbers, ramp, weight

if MYPY:
    from typing import Any  # noqa: F401


def all_targets_ignored():
    # type: () -> Any
    losses = nn.CrossEntropyLoss(ignore_index=1), nn.NLLLoss(torch.tensor([1.0, 0.0]))
    return str([numbers(loss(ramp(1, 2), torch.tensor([1]))) for loss in losses])


def class_weight_shape():
    # type: () -> Any
    return numbers(functional.nll_loss(ramp(1, 2), torch.tensor([1]), torch.ones(2, 1)))


def kl_div_targets():
    # type: () -> Any
    return str(numbers(nn.KLDivLoss(reduction="sum")(torch.tensor([-float("inf"), -1.0]), ramp(2))))


def l1_gradient_at_zero():
    # type: () -> Any
    parameter = weight(1.0)
    nn.L1Loss()(parameter, torch.ones(1)).backward()
    return numbers(parameter.grad)


def ranking_loss_shapes():
    # type: () -> Any
    return numbers(nn.MarginRankingLoss(1.0)(ramp(2, 1), torch.ones(2, 1), torch.ones(2)))


def cosine_loss_shapes():
    # type: () -> Any
    return numbers(nn.CosineEmbeddingLoss()(ramp(2, 2), torch.ones(2, 2), torch.ones(2, 1)))


def multilabel_dimension():
    # type: () -> Any
    return list(nn.MultiLabelSoftMarginLoss(reduction="none")(ramp(1, 2, 3), torch.ones(1, 2, 3)).shape)


def distance_dimension():
    # type: () -> Any
    return numbers(nn.PairwiseDistance()(ramp(1, 2, 2), torch.zeros(1, 2, 2)))


def cosine_epsilon():
    # type: () -> Any
    small = torch.tensor([[1e-5]])
    return numbers(nn.CosineSimilarity()(small, small))


def margin_loss_of_one():
    # type: () -> Any
    return list(nn.MultiLabelMarginLoss(reduction="none")(ramp(2), torch.tensor([0, -1])).shape)


def triplet_margin():
    # type: () -> Any
    return numbers(nn.TripletMarginLoss(0.0)(torch.zeros(1, 1), torch.ones(1, 1), torch.zeros(1, 1)))


def poisson_sum():
    # type: () -> Any
    return numbers(nn.PoissonNLLLoss(reduction="none")(torch.zeros(2), torch.ones(2)))
