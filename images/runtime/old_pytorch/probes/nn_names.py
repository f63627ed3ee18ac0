from importlib import import_module

import torch
from torch import nn

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def _has(*paths):
    # type: (*Any) -> Any
    return all(hasattr(import_module(path.rpartition(".")[0]), path.rpartition(".")[2]) for path in paths)


def loader_internals():
    # type: () -> Any
    return _has("torch.utils.data.dataloader.numpy_type_map", "torch.utils.model_zoo._download_url_to_file")


def conv2d_forward():
    # type: () -> Any
    return list(nn.Conv2d(1, 1, 1).conv2d_forward(torch.ones(1, 1, 2, 2), torch.ones(1, 1, 2, 2)).shape)


def nn_helpers():
    # type: () -> Any
    return _has("torch.nn._VF")


def nn_imports():
    # type: () -> Any
    return _has("torch.nn.modules.utils.container_abcs")


def optim_imports():
    # type: () -> Any
    return _has("torch.optim.sgd.required", "torch.utils.data.dataset._accumulate")
