"""Wraps arithmetic whose old behaviour is today's for float32, so that training hardly pays for it."""

from __future__ import absolute_import

import torch

from ... import MYPY
from ..callers import is_old
from ..wrapping import behaviours, for_old_code, replace

if MYPY:
    from typing import Any, Callable, Set  # noqa: F401

_same_for_floats = set()  # type: Set[Any]


def on_operators(names, old):
    # type: (str, Callable[..., Any]) -> None
    for name in names.split():
        _wrap(torch.Tensor, name, old)


def on_functions(names, old):
    # type: (str, Callable[..., Any]) -> None
    """Wrap both torch.NAME and Tensor.NAME."""
    for name in names.split():
        _wrap(torch, name, old)
        _wrap(torch.Tensor, name, old)


def _wrap(owner, name, old):
    # type: (Any, str, Callable[..., Any]) -> None
    if not hasattr(owner, name):
        return
    plain, inner = behaviours(owner, name)
    if inner is not plain and inner not in _same_for_floats:
        for_old_code(owner, name, old)
        return
    float32 = torch.float32

    def as_old(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        return old(inner, *args, **kwargs)

    def operator(self, other):
        # type: (Any, Any) -> Any
        if self.dtype is float32 is getattr(other, "dtype", float32) or not is_old():
            return plain(self, other)
        return old(inner, self, other)

    def function(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        floats = args and getattr(args[0], "dtype", None) is float32 is getattr(args[-1], "dtype", float32)
        if (floats and "other" not in kwargs) or not is_old():
            return plain(*args, **kwargs)
        return old(inner, *args, **kwargs)

    _same_for_floats.add(as_old)
    replace(owner, name, operator if name.startswith("__") else function, as_old)
