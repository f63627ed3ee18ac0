"""Training on several cards."""

from __future__ import absolute_import

import sys

from torch import nn

from ... import MYPY
from .later_imports import when_imported
from .layer_calls import for_all_code, for_old_layers

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


def _replicate(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    replicas = inner(*args, **kwargs)
    for layer in (layer for replica in replicas for layer in replica.modules()):
        if isinstance(layer._parameters, dict):  # A scripted layer keeps its own.
            for name, copy in getattr(layer, "_former_parameters", {}).items():
                layer._parameters[name] = copy
                vars(layer).pop(name, None)
    return replicas


def replica_parameters(written_for):
    # type: (Release) -> None
    for owner in (nn.parallel, sys.modules["torch.nn.parallel.data_parallel"]):
        for_old_layers(owner, "replicate", _replicate)


def _with_underscore(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    config, command, arguments = inner(*args, **kwargs)
    return config, command, [one.replace("--local-rank=", "--local_rank=") for one in arguments]


def local_rank(written_for):
    # type: (Release) -> None
    # The launcher is PyTorch's own code, but only the old script sees the result.
    when_imported(
        "torch.distributed.run", lambda run: for_all_code(run, "config_from_args", _with_underscore)
    )
