"""Counts what holds a tensor, or its memory, inside PyTorch."""

from __future__ import absolute_import

import ctypes

import torch

from ... import MYPY
from ..wrapping import storage_of

if MYPY:
    from typing import Any  # noqa: F401


def _count(address):
    # type: (int) -> int
    """Read a count that PyTorch does not offer. It lies just after the C++ object's table of methods."""
    return ctypes.c_uint32.from_address(address + ctypes.sizeof(ctypes.c_void_p)).value


def holders(tensor):
    # type: (Any) -> int
    return int(tensor._use_count()) if hasattr(tensor, "_use_count") else _count(tensor._cdata)


def shares_memory(tensor):
    # type: (Any) -> bool
    storage = storage_of(tensor)  # This and the tensor make two.
    return bool(getattr(torch._C, "_storage_Use_Count", _count)(storage._cdata) > 2)
