"""The keys of a module's state, as they were before 0.4."""

import copy
from collections import OrderedDict

import torch
from torch import nn
from torch.autograd import Variable

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def no_batch_counter():
    # type: () -> Any
    layer = nn.BatchNorm1d(2)
    layer.load_state_dict(layer.state_dict())
    return sorted(layer.state_dict())


def instance_norm_statistics():
    # type: () -> Any
    layer = nn.InstanceNorm1d(1)
    layer.load_state_dict({"running_mean": torch.ones(1), "running_var": torch.ones(1)})
    layer.train(False)
    return [round(value, 3) for value in layer(Variable(torch.Tensor([[[2, 4]]]))).data.view(-1).tolist()]


def dotted_names():
    # type: () -> Any
    model = nn.Module()
    model.add_module("norm.1", nn.PReLU())
    model.block = nn.Sequential(OrderedDict([("conv.1", nn.PReLU())]))
    model.load_state_dict(model.state_dict())
    return sorted(model.state_dict())


def pickled_early_layers():
    # type: () -> Any
    layer = nn.InstanceNorm1d(1)
    vars(layer).pop("track_running_stats", None)
    layer.train(False)
    output = copy.deepcopy(layer)(Variable(torch.Tensor([[[2, 4]]])))
    return [round(value, 3) for value in output.data.view(-1).tolist()]
