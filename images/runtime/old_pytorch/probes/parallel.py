import inspect
from importlib import import_module

from torch import nn

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def replica_parameters():
    # type: () -> Any
    """Copies on one device stand in for those on two cards."""
    replicate, broadcast = (
        import_module("torch.nn.parallel.replicate"),
        import_module("torch.nn.parallel._functions").Broadcast,
    )
    messages, before = replicate.comm, replicate.comm.broadcast_coalesced
    broadcast.apply = staticmethod(lambda devices, *tensors: [one * 1 for _ in devices for one in tensors])
    messages.broadcast_coalesced = lambda tensors, devices: [list(tensors) for _ in devices]
    try:
        return len(list(nn.parallel.replicate(nn.Linear(1, 1), [0, 1])[1].parameters()))
    finally:
        del broadcast.apply
        messages.broadcast_coalesced = before


def local_rank():
    # type: () -> Any
    launch = import_module("torch.distributed.launch")
    if not hasattr(
        launch, "get_args_parser"
    ):  # The launcher of that time could not be asked without starting.
        return "--local_rank=" in inspect.getsource(launch)
    arguments = import_module("torch.distributed.run").config_from_args(launch.parse_args(["train.py"]))[2]
    return any(one.startswith("--local_rank=") for one in arguments)
