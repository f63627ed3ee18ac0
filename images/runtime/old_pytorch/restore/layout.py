"""How results lie in memory, and which tensors share it."""

from __future__ import absolute_import

import weakref

import torch

from ... import MYPY
from ..callers import is_old
from ..refusal import refuse
from ..wrapping import behaviours, for_old_code, on_tensors, replace, storage_of
from .holders import shares_memory

if MYPY:
    from typing import Any, Dict, Set  # noqa: F401

    from ..table import Release  # noqa: F401

Tensor = torch.Tensor
_watches = {}  # type: Dict[int, Any]
_viewers = set()  # type: Set[str]


def contiguous_copies(written_for):
    # type: (Release) -> None
    def copy(inner, input, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        if input.layout is torch.strided and not input.is_contiguous():
            kwargs.setdefault("memory_format", torch.contiguous_format)
        return inner(input, *args, **kwargs)

    for name in ("empty", "zeros", "ones", "full", "rand", "randn", "randint"):
        for_old_code(torch, name + "_like", copy)
    on_tensors("clone", copy)
    view_of_results(written_for)  # Conversions, too, have kept the layout since then.


def _watched_copy(tensor, owner):
    # type: (Any, Any) -> Any
    """Return a copy in place of a view, and stop the program if it proves to need the two to be one."""
    from torch.multiprocessing.reductions import StorageWeakRef

    copy = tensor.contiguous()
    written, source = copy.detach(), weakref.ref(owner)
    fresh, version = copy._version, owner._version  # Some releases count the copying as a write.
    storage = StorageWeakRef(storage_of(owner))

    def check(reference):
        # type: (Any) -> None
        del _watches[id(reference)]
        alive = source()
        is_lost = written._version != fresh and not storage.expired()
        if is_lost or (alive is not None and alive._version != version):
            refuse(
                "view-of-results",
                "a view had to be a copy, since this release lays the tensor out otherwise, and then "
                "one of the two was written to",
            )

    reference = weakref.ref(copy, check)
    _watches[id(reference)] = reference
    return copy


def _viewable(tensor):
    # type: (Any) -> Any
    """Return a tensor in the layout that its old release gave it, or None if it has that."""
    owner = tensor if tensor._base is None else tensor._base
    if owner.is_contiguous():
        return None
    if torch._C._get_tracing_state():
        return tensor.contiguous()
    # A new result's memory is its own, though its graph may have saved it.
    if owner is tensor and (tensor.grad_fn is not None or not shares_memory(tensor)):
        tensor.data = tensor.data.contiguous()
        return tensor
    return _watched_copy(tensor, owner)


def _wrap_view(name):
    # type: (str) -> None
    plain, inner = behaviours(Tensor, name)

    def old(inner, self, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        try:
            return inner(self, *args, **kwargs)
        except RuntimeError as error:
            tensor = _viewable(self) if "stride" in str(error) else None
            if tensor is None:
                raise
        return inner(tensor, *args, **kwargs)

    def wrapper(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        try:
            return plain(*args, **kwargs)
        except RuntimeError:
            if not is_old():
                raise
        return old(inner, *args, **kwargs)

    if inner is plain:
        replace(Tensor, name, wrapper, lambda *args, **kwargs: old(inner, *args, **kwargs))
    else:
        for_old_code(Tensor, name, old)


def view_of_results(written_for):
    # type: (Release) -> None
    for name in {"view", "view_as"} - _viewers:
        _viewers.add(name)
        _wrap_view(name)


def shift_in_place(written_for):
    # type: (Release) -> None
    def lies_after(source, target):
        # type: (Any, Any) -> bool
        # The old loop went forwards, so only such a source was read before it was overwritten.
        return bool(source.shape == target.shape and source.data_ptr() > target.data_ptr())

    def copy(inner, self, source, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        try:
            return inner(self, source, *args, **kwargs)
        except RuntimeError as error:
            if "single memory location" not in str(error) or not lies_after(source, self):
                raise
        return inner(self, source.clone(), *args, **kwargs)

    def put(inner, self, index, value):
        # type: (Any, Any, Any, Any) -> Any
        try:
            return inner(self, index, value)
        except RuntimeError as error:
            if "single memory location" not in str(error) or self[index]._base is None:
                raise
            if not lies_after(value, self[index]):
                raise
        return inner(self, index, value.clone())

    for_old_code(Tensor, "copy_", copy)
    for_old_code(Tensor, "__setitem__", put)
