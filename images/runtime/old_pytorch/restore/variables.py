"""Variables, which were a class apart from tensors until 0.4."""

from __future__ import absolute_import

import torch
from torch.autograd import Variable

from ... import MYPY
from ..callers import is_old
from ..wrapping import add, for_old_code
from .next_instruction import instruction, outside_frame
from .volatile import mark

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401

# What Variable() returns is marked, and these methods pass the marks on. The rest are too hot to wrap.
_CONVERSIONS = ("cuda", "cpu", "float", "long", "type")
torch.Tensor._is_variable = False


def copy_marks(source, result):
    # type: (Any, Any) -> Any
    if source._is_variable:
        result._is_variable = True
    if source._is_volatile:
        result._is_volatile = True
    return result


def _convert(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    result = inner(self, *args, **kwargs)
    return copy_marks(self, result) if isinstance(result, torch.Tensor) else result


def variable_class(written_for):
    # type: (Release) -> None
    plain = Variable.__new__

    def new(cls, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        if not is_old():
            return plain(cls, *args, **kwargs)
        return _wrap(*args, **kwargs)

    def _wrap(data=None, requires_grad=False, volatile=False):
        # type: (Any, bool, bool) -> Any
        if not isinstance(data, torch.Tensor):
            result = plain(Variable, data)
        elif data.grad_fn is not None and not requires_grad and not volatile:
            # Variable() refused a Variable, so the code took this one for a tensor by its class.
            return data
        else:
            result = data.data  # Writes to the wrapped tensor were not counted as writes to the Variable.
        if requires_grad and result.is_floating_point():
            result.requires_grad = True
        result._is_variable = True
        mark(result, volatile)
        return result

    def equals(cls, other):
        # type: (Any, Any) -> bool
        return cls is other or (cls is Variable and other is torch.Tensor and is_old())

    def differs(cls, other):
        # type: (Any, Any) -> bool
        return not (cls is other or (cls is Variable and other is torch.Tensor and is_old()))

    Variable.__new__ = staticmethod(new)
    # A state is repackaged by asking `type(h) == Variable`.
    meta = type(Variable)  # type: Any
    meta.__eq__, meta.__ne__, meta.__hash__ = equals, differs, type.__hash__
    for_old_code(
        torch, "is_tensor", lambda inner, obj: inner(obj) and not (obj.requires_grad or obj._is_variable)
    )
    for name in _CONVERSIONS:
        for_old_code(torch.Tensor, name, _convert)
    add(torch, "_TensorBase", torch.Tensor)


def contiguous_in_place(written_for):
    # type: (Release) -> None
    def contiguous(inner, self, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        result = inner(self, *args, **kwargs)
        # A plain tensor was left as it was. Code that drops the result must have meant a Variable.
        if result is not self and instruction(outside_frame(), after=True)[0] == "POP_TOP":
            self.data = result.data
        return result

    for_old_code(torch.Tensor, "contiguous", contiguous)
