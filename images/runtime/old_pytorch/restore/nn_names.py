"""Names that have left torch.nn, torch.optim, torch.hub and torch.utils."""

from __future__ import absolute_import

import itertools
import sys
from importlib import import_module

import torch
from torch import hub, nn, optim
from torch.nn import functional
from torch.utils import data

from ... import MYPY
from ..wrapping import add, add_module

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


_abc = import_module("collections.abc" if sys.version_info[0] > 2 else "collections")
_TYPES = {"container_abcs": _abc, "string_classes": (str, bytes), "int_classes": int}


def _download(url, dst, hash_prefix=None, progress=True):
    # type: (Any, Any, Any, Any) -> None
    hub.download_url_to_file(url, dst, hash_prefix, progress)


def _accumulate(iterable):
    # type: (Any) -> Any
    return itertools.accumulate(iterable)


def loader_internals(written_for):
    # type: (Release) -> None
    """Old projects copied DataLoader's source, with its imports, to change a few lines."""
    helpers = data._utils
    tensors = ("Double", "Float", "Half", "Long", "Int", "Short", "Char", "Byte")
    kinds = ("float64", "float32", "float16", "int64", "int32", "int16", "int8", "uint8")
    add_module(
        "torch.utils.data.dataloader",
        default_collate=helpers.collate.default_collate,
        numpy_type_map={kind: getattr(torch, name + "Tensor") for kind, name in zip(kinds, tensors)},
        pin_memory_batch=getattr(helpers.pin_memory, "pin_memory", None)
        or helpers.pin_memory.pin_memory_batch,
        ExceptionWrapper=helpers.ExceptionWrapper,
        ManagerWatchdog=helpers.worker.ManagerWatchdog,
        _use_shared_memory=False,
    )
    add_module("torch.utils.data.dataloader", **_TYPES)
    add_module("torch.utils.model_zoo", _download_url_to_file=_download, HASH_REGEX=hub.HASH_REGEX)


def _conv2d_forward(self, input, weight):
    # type: (Any, Any, Any) -> Any
    bias = (self.bias,) if self._conv_forward.__code__.co_argcount == 4 else ()
    return self._conv_forward(input, weight, *bias)


def conv2d_forward(written_for):
    # type: (Release) -> None
    add(nn.Conv2d, "conv2d_forward", _conv2d_forward)


def nn_helpers(written_for):
    # type: (Release) -> None
    add_module("torch.nn._VF")
    sys.modules["torch.nn._VF"] = nn._VF = torch._VF
    add(hub, "_download_url_to_file", _download)
    for name in ("instancenorm", "normalization"):
        add(getattr(nn.modules, name), "_BatchNorm", nn.modules.batchnorm._BatchNorm)


def _linear_with_bias():
    # type: () -> Any
    def start(self, in_features, out_features):
        # type: (Any, Any, Any) -> None
        nn.Linear.__init__(self, in_features, out_features)

    return type("_LinearWithBias", (nn.Linear,), {"__init__": start, "__module__": nn.Linear.__module__})


def nn_imports(written_for):
    # type: (Release) -> None
    add_module("torch.nn.modules.linear", _LinearWithBias=_linear_with_bias())
    add_module("torch.nn.modules.module", ModuleAttributeError=AttributeError)
    add_module("torch.nn.modules.utils", container_abcs=_abc)
    add_module("torch.utils.data._utils.collate", **_TYPES)
    add_module("torch.utils.data.sampler", _int_classes=int)


def optim_imports(written_for):
    # type: (Release) -> None
    optimizer = sys.modules["torch.optim.optimizer"]
    add_module("torch.optim.sgd", required=optimizer.required)
    add_module("torch.optim.adamw", Optimizer=optim.Optimizer)
    add_module("torch.optim.lr_scheduler", SAVE_STATE_WARNING="")
    add_module("torch.utils.data.dataset", _accumulate=_accumulate)
    add_module("torch.nn.utils.clip_grad", inf=float("inf"))
    add_module("torch.nn.functional", _pad=functional.pad, utils=nn.modules.utils)
    for name in ("dataloader", "dataset", "distributed", "sampler"):
        module = import_module("torch.utils.data." + name)
        for variable in ("T", "T_co"):
            if hasattr(module, "_" + variable):
                add(module, variable, getattr(module, "_" + variable))
