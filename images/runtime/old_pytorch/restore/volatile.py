"""Volatile Variables, from which no graph was built.

The flag spread through every operation. Here it spreads through modules, so where it is lost a graph is built
that nothing uses. That costs memory and changes no number.
"""

from __future__ import absolute_import

import threading

import torch

from ... import MYPY
from ..callers import is_old

if MYPY:
    from typing import Any, Iterator  # noqa: F401

    from ..table import Release  # noqa: F401


class _Thread(threading.local):
    inside = False  # Whether the graph is off because a module was given volatile inputs.


_thread = _Thread()
_plain_call = []  # type: Any
torch.Tensor._is_volatile = False


def mark(variable, volatile):
    # type: (Any, bool) -> None
    """Set the flag of a Variable that has no graph."""
    variable._is_volatile = bool(volatile)
    if volatile and not _plain_call:
        _watch_modules()
    elif not volatile and _thread.inside:
        # A forward pass may wrap a frozen network's features anew, and train the layers that follow.
        _thread.inside = False
        torch.set_grad_enabled(True)


def _tensors(value):
    # type: (Any) -> Iterator[Any]
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (tuple, list, dict)):
        for part in value.values() if isinstance(value, dict) else value:
            for tensor in _tensors(part):
                yield tensor


def _needs_no_graph(module, inputs):
    # type: (Any, Any) -> bool
    flags = [tensor._is_volatile for tensor in _tensors(inputs)]
    if not any(flags):
        return False
    if isinstance(module, torch.nn.DataParallel):  # Its copies cannot turn the graph on again.
        return all(flags) and not module.training
    # Each output of PyTorch's own layers depends on every input. That is not known of other modules.
    return all(flags) or type(module).__module__.startswith("torch.nn.")


def _watch_modules():
    # type: () -> None
    """Wrap the call of modules. That waits for the first volatile Variable, since it slows them."""
    plain = torch.nn.Module.__call__
    _plain_call.append(plain)

    def __call__(self, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        first = args[0] if args else None
        if not (isinstance(first, torch.Tensor) and first._is_volatile and torch.is_grad_enabled()):
            return plain(self, *args, **kwargs)
        if not _needs_no_graph(self, (args, kwargs)):
            return plain(self, *args, **kwargs)
        _thread.inside = True
        try:
            with torch.no_grad():
                result = plain(self, *args, **kwargs)
            if _thread.inside:
                for tensor in _tensors(result):
                    if not tensor.requires_grad:
                        tensor._is_volatile = True
            return result
        finally:
            _thread.inside = False

    torch.nn.Module.__call__ = __call__


def _cut(variable):
    # type: (Any) -> None
    """Drop the graph that was built where the flag was lost."""
    if variable.grad_fn is None:
        return
    if variable._base is None:
        variable.detach_()
    else:  # A view cannot be detached in place.
        variable.register_hook(torch.zeros_like)


def volatile(written_for):
    # type: (Release) -> None
    def get(self):
        # type: (Any) -> bool
        return bool(self._is_volatile or (_thread.inside and is_old()))

    def put(self, value):
        # type: (Any, bool) -> None
        _cut(self)
        mark(self, value)

    torch.Tensor.volatile = property(get, put)
