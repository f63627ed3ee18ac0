"""Gives an old behaviour to the layers that old code runs, since they call PyTorch's functions for it."""

import sys
import types

from ... import MYPY
from .. import callers, table
from ..wrapping import behaviours, for_old_code, replace

if MYPY:
    from typing import Any, Dict  # noqa: F401


# These act for whoever runs them.
_LAYERS = (
    "torch.nn.",
    "torch.optim.",
    "torch.distributions.",
    "torch.utils.data.",
    "torchvision.models.",
    "torchvision.ops.",
    "torchvision.transforms.",
    "torchvision.utils.",
    __name__.rpartition(".")[0] + ".schedulers.",  # It has the base class's old methods.
)
# These may stand between a layer and the code that runs it.
_BETWEEN = ("torch.", "torchvision.", __name__.rsplit(".", 2)[0] + ".")
_OLD, _NEW, _LAYER, _PASSING = range(4)
_kinds = {}  # type: Dict[Any, int]
_scripted = {}  # type: Dict[Any, Any]


def _kind(name):
    # type: (str) -> Any
    if callers.is_old_module(name):
        return _OLD
    if (name + ".").startswith(_LAYERS):
        return _LAYER
    is_standard = callers._verdicts.get(name) is None
    return _PASSING if is_standard or (name + ".").startswith(_BETWEEN) else _NEW


def acts_for_old_code():
    # type: () -> bool
    """Tell whether the function that asks this was called by old code, or by a layer that old code runs."""
    if callers.is_old(3):
        return True
    frame = sys._getframe(1).f_back  # type: Any
    in_layer = False
    while frame is not None:
        name = frame.f_globals.get("__name__") or ""
        try:
            kind = _kinds[name]
        except KeyError:
            kind = _kinds[name] = _kind(name)
        if kind == _LAYER:
            in_layer = True
        elif kind != _PASSING or not in_layer:
            return kind == _OLD
        frame = frame.f_back
    return in_layer  # DataParallel's threads have no frame of the project's.


def for_old_layers(owner, name, old):
    # type: (Any, str, Any) -> None
    """Do as for_old_code does, also for the calls of a layer, optimiser or loader that old code runs."""
    scripted = _scripted.get(getattr(owner, name)) if isinstance(owner, types.ModuleType) else None
    for_old_code(owner, name, old, acts_for_old_code)
    if scripted:
        script_as(getattr(owner, name), scripted)


def for_all_code(owner, name, changed):
    # type: (Any, str, Any) -> None
    """Send every call to `changed(inner, *args, **kwargs)`. It is for changes that cannot harm later code."""
    for_new, for_old = behaviours(owner, name)

    def as_old(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        return changed(for_old, *args, **kwargs)

    def wrapper(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        return changed(for_old if for_old is for_new or acts_for_old_code() else for_new, *args, **kwargs)

    replace(owner, name, wrapper, None if for_old is for_new else as_old)


def with_default(position, name, value):
    # type: (Any, str, Any) -> Any
    """Return an old behaviour that gives an argument another default."""

    def old(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        if len(args) <= position:
            kwargs.setdefault(name, value)
        return inner(*args, **kwargs)

    return old


def script_as(wrapper, function):
    # type: (Any, Any) -> None
    """Make TorchScript, which never runs a wrapper, compile this function in its place."""
    if isinstance(wrapper.__wrapped__, types.FunctionType):
        _scripted[wrapper] = function
        wrapper.__prepare_scriptable__ = lambda: function
        setattr(wrapper, "__original_fn", function)


def running():
    # type: () -> Any
    return table.release(sys.modules["torch"].__version__)


def is_tracing():
    # type: () -> bool
    return sys.modules["torch"]._C._get_tracing_state() is not None
