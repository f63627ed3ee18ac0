"""Single values, before 0.4 brought tensors of no dimensions.

A tensor gave a Python number, and a Variable gave a Variable of one element. The two are one class now. What
has a graph or comes from Variable() is a Variable, and anything else gives a number that can act as one.
"""

from __future__ import absolute_import

import torch
from torch.nn import functional

from ... import MYPY
from ..callers import is_old
from ..wrapping import behaviours, for_old_code, is_tuple, on_tensors, replace, replace_property
from .layer_calls import for_old_layers
from .variable_numbers import LOSSES, accept_as_variables, number
from .variables import copy_marks

if MYPY:
    from typing import Any, Iterator  # noqa: F401

    from ..table import Release  # noqa: F401

_REDUCTIONS = ("sum", "mean", "prod", "std", "var", "norm", "max", "min", "median", "mode", "kthvalue")
_WHOLE_REDUCTIONS = ("dot", "dist", "trace")
# Where the dimension comes among the arguments, after the tensor. It is otherwise first.
_DIM_POSITION = {"norm": 1, "kthvalue": 1}
_dim = torch.Tensor.dim
_Tensor = torch.Tensor


def _single(source, result):
    # type: (Any, Any) -> Any
    """Turn a tensor of no dimensions into what the old release gave."""
    if source._is_variable:
        return copy_marks(source, result.unsqueeze(0))
    if result.requires_grad and torch.is_grad_enabled():
        return result.unsqueeze(0)
    return number(result)


def _at_least_1d(result):
    # type: (Any) -> Any
    if isinstance(result, _Tensor):
        return result if _dim(result) else result.unsqueeze(0)
    if is_tuple(result) and not _dim(result[0]):
        return tuple(part.unsqueeze(0) for part in result)
    return result


def _wrap_indexing(old):
    # type: (Any) -> None
    plain = behaviours(_Tensor, "__getitem__")[0]

    def wrapper(self, index):
        # type: (Any, Any) -> Any
        return old(self, index) if is_old() else plain(self, index)

    replace(_Tensor, "__getitem__", wrapper, old)


def index_of_scalar(written_for):
    # type: (Release) -> None
    inner = behaviours(_Tensor, "__getitem__")[1]

    def getitem(self, index):
        # type: (Any, Any) -> Any
        try:
            return inner(self, index)
        except IndexError:
            if _dim(self) or not isinstance(index, int) or index != 0:
                raise
        return inner(self, Ellipsis)

    _wrap_indexing(getitem)


def elements_as_numbers(written_for):
    # type: (Release) -> None
    inner = behaviours(_Tensor, "__getitem__")[1]

    def getitem(self, index):
        # type: (Any, Any) -> Any
        result = inner(self, index)
        if _dim(result):
            return copy_marks(self, result) if self._is_variable or self._is_volatile else result
        if self.numel() == 1 and self.is_floating_point() and not (self.requires_grad or self._is_variable):
            return result.item()  # This is `loss.data[0]`, which is often saved, so it is a real float.
        return _single(self, result)

    def iterate(inner, self):
        # type: (Any, Any) -> Iterator[Any]
        if _dim(self) and (_dim(self) == 1 or self._is_variable):
            return (getitem(self, position) for position in range(len(self)))
        return inner(self)  # type: ignore[no-any-return]

    _wrap_indexing(getitem)
    for_old_code(_Tensor, "__iter__", iterate)
    accept_as_variables()


def _reduction(name):
    # type: (str) -> Any
    position = _DIM_POSITION.get(name, 0)

    def reduce(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        result = inner(*args, **kwargs)
        dim = args[position + 1] if len(args) > position + 1 else kwargs.get("dim")
        whole = name in _WHOLE_REDUCTIONS or dim is None or isinstance(dim, bool)
        if whole and args and isinstance(result, _Tensor) and not _dim(result):
            return _single(args[0], result)
        return _at_least_1d(result)

    return reduce


def _truth(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    result = inner(*args, **kwargs)
    return bool(result) if len(args) == 1 and not kwargs else result


def reductions_as_numbers(written_for):
    # type: (Release) -> None
    for name in _REDUCTIONS + _WHOLE_REDUCTIONS:
        on_tensors(name, _reduction(name))
    for name in ("any", "all"):
        for_old_code(_Tensor, name, _truth)


def _one_dimension(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    return _at_least_1d(inner(*args, **kwargs))


def _squeeze(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    return copy_marks(self, _at_least_1d(inner(self, *args, **kwargs)))


def _cat(inner, tensors, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    """Join any iterable, and also the few results that still come with no dimensions."""
    parts = [part.unsqueeze(0) if isinstance(part, _Tensor) and not _dim(part) else part for part in tensors]
    return inner(parts, *args, **kwargs)


def _format(inner, self, spec):
    # type: (Any, Any, str) -> Any
    return format(self.item(), spec) if spec and self.numel() == 1 else inner(self, spec)


def one_element_results(written_for):
    # type: (Release) -> None
    on_tensors("squeeze", _squeeze)
    for_old_code(torch, "cat", _cat)
    for name in LOSSES:
        for_old_layers(functional, name, _one_dimension)
    # Code that is a little later than it looks formats its losses as numbers.
    for_old_code(_Tensor, "__format__", _format)


class _EmptySize(tuple):  # type: ignore[type-arg]
    """It counts as having no dimensions, and can still be indexed by code that is later than it looks."""

    def __len__(self):
        # type: () -> int
        return 0

    def __eq__(self, other):
        # type: (Any) -> bool
        return isinstance(other, tuple) and (not other or other[:] == self[:])

    def __ne__(self, other):
        # type: (Any) -> bool
        return not self == other

    def __hash__(self):
        # type: () -> int
        return hash(())

    def __reduce__(self):
        # type: () -> Any
        return torch.Size, ((),)


def empty_has_no_dimensions(written_for):
    # type: (Release) -> None
    plain = _Tensor.size

    def size(self, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        if args or kwargs or self.numel() or not is_old():
            return plain(self, *args, **kwargs)
        return _EmptySize(plain(self))

    replace(_Tensor, "size", size)
    replace_property(
        _Tensor,
        "shape",
        lambda get: lambda self: get(self) if self.numel() or not is_old() else _EmptySize(get(self)),
    )
    for name in ("dim", "ndimension"):
        replace(_Tensor, name, lambda self: _dim(self) if self.numel() or not is_old() else 0)
