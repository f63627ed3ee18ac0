import torch
from torch import nn

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def sorted_module_dict():
    # type: () -> Any
    return list(nn.ModuleDict({"b": nn.ReLU(), "a": nn.ReLU()}))


def sequential_names():
    # type: () -> Any
    layers = nn.Sequential(nn.ReLU(), nn.Linear(1, 1, bias=False))
    del layers[0]
    return list(layers.state_dict())


def train_with_number():
    # type: () -> Any
    return bool(nn.ReLU().train(0).training)


def parameter_dict_keys():
    # type: () -> Any
    parameters = nn.ParameterDict()
    try:
        parameters[1] = None
    except TypeError:
        return len(parameters)


def pretrained_embedding():
    # type: () -> Any
    return nn.Embedding.from_pretrained(torch.ones(2, 1), True, True).sparse
