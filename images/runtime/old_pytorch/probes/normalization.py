import torch
from torch import nn

from ... import MYPY
from .layer_values import numbers, ramp

if MYPY:
    from typing import Any  # noqa: F401


def batch_norm_weights():
    # type: () -> Any
    return len(set(numbers(nn.BatchNorm2d(8).weight, 9))) > 1


def batch_norm_untracked():
    # type: () -> Any
    layer = nn.BatchNorm1d(1).eval()
    layer.weight.data.fill_(1)
    layer.track_running_stats = False
    return numbers(layer(ramp(2, 1)))


def instance_norm_of_one():
    # type: () -> Any
    return numbers(nn.InstanceNorm2d(1)(torch.ones(2, 1, 1, 1)))


def group_norm_of_one():
    # type: () -> Any
    return numbers(nn.GroupNorm(1, 1)(torch.ones(1, 1, 1, 1)), 2)
