"""Masks, from when they were bytes."""

from __future__ import absolute_import

import sys

import torch

from ... import MYPY
from ..callers import is_old
from ..wrapping import behaviours, for_old_code, on_tensors, replace

if MYPY:
    from typing import Any, Callable, Set  # noqa: F401

    from ..table import Release  # noqa: F401

Tensor = torch.Tensor
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_PLAIN_INDICES = frozenset([int, slice, type(None), type(Ellipsis)])
_index_changes = []  # type: Any
_done = set()  # type: Set[str]


def _as_bytes(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    out = kwargs.pop("out", None)
    if out is not None and out.dtype is not torch.uint8:
        return inner(*args, out=out, **kwargs)
    result = inner(*args, **kwargs)
    if not isinstance(result, Tensor):
        return result
    if out is not None:
        return out.resize_(result.shape).copy_(result)
    return result.to(torch.uint8).contiguous()


def byte_comparisons(written_for):
    # type: (Release) -> None
    for name in _COMPARISONS:
        for_old_code(Tensor, "__%s__" % name, _as_bytes)
    for name in _COMPARISONS + ("isnan", "isinf", "isfinite", "isclose"):
        on_tensors(name, _as_bytes)
    # The releases that still take such masks warn at each use, on a card in a way that no filter reaches.
    byte_masks(written_for)
    change_indices("__getitem__", _as_mask)


def inverted_bytes(written_for):
    # type: (Release) -> None
    for_old_code(
        Tensor, "__invert__", lambda inner, self: 1 - self if self.dtype is torch.uint8 else inner(self)
    )


def bitwise_with_numbers(written_for):
    # type: (Release) -> None
    def old(inner, self, other):
        # type: (Any, Any, Any) -> Any
        return inner(self, bool(other) if self.dtype is torch.bool and isinstance(other, int) else other)

    for name in ("and", "or", "xor", "iand", "ior", "ixor"):
        for_old_code(Tensor, "__%s__" % name, old)


def _as_mask(value):
    # type: (Any) -> Any
    return value.bool() if isinstance(value, Tensor) and value.dtype is torch.uint8 else value


def _mask_at(place, keyword):
    # type: (int, str) -> Callable[..., Any]
    def old(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        if keyword in kwargs:
            kwargs[keyword] = _as_mask(kwargs[keyword])
        elif len(args) > place:
            args = args[:place] + (_as_mask(args[place]),) + args[place + 1 :]
        return inner(*args, **kwargs)

    return old


def byte_masks(written_for):
    # type: (Release) -> None
    if "masks" in _done:
        return
    _done.add("masks")
    for name in ("masked_fill", "masked_fill_", "masked_scatter", "masked_scatter_", "masked_select"):
        on_tensors(name, _mask_at(1, "mask"))
    for_old_code(torch, "where", _mask_at(0, "condition"))
    for_old_code(Tensor, "where", _mask_at(1, "condition"))

    def put(inner, input, indices, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        return inner(input, tuple(map(_as_mask, indices)), *args, **kwargs)

    on_tensors("index_put", put)
    on_tensors("index_put_", put)
    change_indices("__setitem__", _as_mask)


def _as_positions(index):
    # type: (Any) -> Any
    numpy = sys.modules.get("numpy")  # type: Any
    if numpy and isinstance(index, numpy.ndarray) and index.dtype == numpy.uint8:
        return index.astype(numpy.int64)
    truths = (bool, numpy.bool_) if numpy else bool
    if isinstance(index, list) and index and all(isinstance(each, truths) for each in index):
        return [int(each) for each in index]
    return index


def booleans_as_positions(written_for):
    # type: (Release) -> None
    change_indices("__getitem__", _as_positions)
    change_indices("__setitem__", _as_positions)


def change_indices(name, change):
    # type: (str, Callable[[Any], Any]) -> None
    """Pass old code's indices through a function, except for numbers and slices, which must stay fast."""
    plain, inner = behaviours(Tensor, name)
    simple, all_simple = _PLAIN_INDICES, _PLAIN_INDICES.issuperset
    direct = plain if inner in _index_changes else inner

    def as_old(self, index, *value):
        # type: (Any, Any, *Any) -> Any
        kind = type(index)
        if kind in simple or (kind is tuple and all_simple(map(type, index))):
            return direct(self, index, *value)
        return inner(self, tuple(map(change, index)) if kind is tuple else change(index), *value)

    def get(self, index):
        # type: (Any, Any) -> Any
        kind = type(index)
        if kind in simple or (kind is tuple and all_simple(map(type, index))) or not is_old():
            return plain(self, index)
        return as_old(self, index)

    if direct is plain:
        _index_changes.append(as_old)
    if direct is plain and name == "__getitem__":
        replace(Tensor, name, get, as_old)
    else:
        for_old_code(Tensor, name, lambda _, *args: as_old(*args))
