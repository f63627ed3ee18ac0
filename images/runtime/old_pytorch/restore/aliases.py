"""What `.data` and detach() share with their tensor."""

from __future__ import absolute_import

import weakref

import torch

from ... import MYPY
from ..callers import is_old
from ..wrapping import for_old_code, replace_property

if MYPY:
    from typing import Any, Dict, Tuple  # noqa: F401

    from ..table import Release  # noqa: F401

Tensor = torch.Tensor
_RESHAPERS = "resize_ resize_as_ set_ squeeze_ unsqueeze_ t_ transpose_ as_strided_"
# An alias's id -> weak references to it and to its tensor. An attribute would be saved with the alias.
_owners = {}  # type: Dict[int, Tuple[Any, Any]]


def _remember(alias, owner):
    # type: (Any, Any) -> Any
    if owner.is_sparse and not owner.requires_grad:
        return owner  # A write to a sparse alias replaces only its own values, so grad.data.zero_() is lost.
    key, forget = id(alias), _owners.pop
    known = _owners.get(id(owner))
    first = known[1] if known and known[1]() is not None else weakref.ref(owner)
    _owners[key] = (weakref.ref(alias, lambda _: forget(key, None)), first)
    return alias


def _place(tensor):
    # type: (Any) -> Any
    return tensor.device, tensor.dtype, tensor.data_ptr(), tensor.shape


def _reshape(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    known = _owners.get(id(self))
    if known is None or self.is_sparse or self.requires_grad:
        return inner(self, *args, **kwargs)
    # Most releases lock the shape of an alias.
    free = self.new().set_(self)
    owner = known[1]()
    is_linked = owner is not None and _place(owner) == _place(self)  # It may have other data by now.
    inner(free, *args, **kwargs)
    for tensor in (self, owner) if is_linked else (self,):
        tensor.data = free
    return self


def reshape_through_data(written_for):
    # type: (Release) -> None
    def getter(get):
        # type: (Any) -> Any
        return lambda self: _remember(get(self), self) if is_old() else get(self)

    replace_property(Tensor, "data", getter=getter)
    for_old_code(Tensor, "detach", lambda inner, self: _remember(inner(self), self))
    for name in _RESHAPERS.split():
        for_old_code(Tensor, name, _reshape)


def copies_without_gradient(written_for):
    # type: (Release) -> None
    def copy(inner, self, memo):
        # type: (Any, Any, Any) -> Any
        known = id(self) in memo
        result = inner(self, memo)
        if not known:
            result.grad = None
        return result

    for_old_code(Tensor, "__deepcopy__", copy)
