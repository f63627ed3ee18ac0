"""Numbers that stand for a single value which 0.3 gave either as a number or as a Variable.

Each is a real int or float. Where code uses it as only a Variable could be used, it turns into one.
"""

from __future__ import absolute_import

import sys
import weakref

import torch
from torch.nn import functional

from ... import MYPY
from ..wrapping import for_old_code
from .layer_calls import for_old_layers

if MYPY:
    from typing import Any, Dict  # noqa: F401

LOSSES = [name for name in dir(functional) if name.endswith("_loss") or "cross_entropy" in name] + ["kl_div"]
# The functions that take no number, and to which code gives a Variable of one element.
_FUNCTIONS = "cat stack sqrt log exp abs sign clamp pow max min sum mean add mul div squeeze unsqueeze"
_LAYERS = ["embedding", "relu", "softplus", "sigmoid"]
_OPERATORS = "add sub mul div truediv floordiv mod pow"
# These libraries ask an object for `shape` or `mean` to tell an array from a number.
_DUCK_TYPERS = ("numpy", "scipy", "pandas", "matplotlib", "sklearn", "h5py", "tqdm")


class _Number(object):
    def __getattr__(self, name):
        # type: (str) -> Any
        asker = sys._getframe(1).f_globals.get("__name__", "")
        if name.startswith("_") or asker.partition(".")[0] in _DUCK_TYPERS or not hasattr(torch.Tensor, name):
            raise AttributeError("%r object has no attribute %r" % (type(self.item()).__name__, name))
        return getattr(self._variable(), name)

    def _variable(self):
        # type: (Any) -> Any
        base = self._base and self._base()
        if base is None or self._offset >= base.storage_offset() + base.numel():
            variable = torch.tensor([self.item()], dtype=self._dtype, device=self._device)
        else:  # An element of a Variable was a view of it, through which code may write.
            variable = base.data.as_strided((1,), (1,), self._offset)
        variable._is_variable = True
        return variable

    def item(self):
        # type: (Any) -> Any
        return self.real

    def __reduce_ex__(self, protocol):
        # type: (Any) -> Any
        return type(self.real), (self.real,)


class _Float(_Number, float):
    pass


class _Int(_Number, int):
    pass


_CLASSES = {float: _Float, int: _Int, bool: _Int, type(sys.maxsize + 1): _Int}  # type: Dict[type, Any]


def _make(value, dtype, device):
    # type: (Any, Any, Any) -> Any
    made = _CLASSES[type(value)](value)
    made._dtype, made._device, made._base = dtype, device, None
    return made


def number(tensor):
    # type: (Any) -> Any
    """Return the number in a tensor of no dimensions."""
    made = _make(tensor.item(), tensor.dtype, tensor.device)
    if tensor._base is not None:  # A strong reference would keep a whole batch alive for one number.
        made._base, made._offset = weakref.ref(tensor._base), tensor.storage_offset()
    return made


def _operator(name):
    # type: (str) -> Any
    def operate(self, *others):
        # type: (Any, *Any) -> Any
        value = self.real
        if others and isinstance(others[0], float):
            value = float(value)
        result = getattr(value, name)(*others)
        if type(result) not in _CLASSES or (not isinstance(result, float) and abs(result) > sys.maxsize):
            return result
        dtype = self._dtype
        if not dtype.is_floating_point:
            dtype = torch.float32 if isinstance(result, float) else torch.int64
        return _make(result, dtype, self._device)

    return operate


for _name in ["__%s%s__" % (side, name) for name in _OPERATORS.split() for side in ("", "r")] + ["__neg__"]:
    if hasattr(float, _name):
        setattr(_Number, _name, _operator(_name))


def _as_variables(value):
    # type: (Any) -> Any
    if isinstance(value, _Number):
        return value._variable()
    if isinstance(value, (list, tuple)) and any(isinstance(part, _Number) for part in value):
        return [_as_variables(part) for part in value]
    return value


def _retry(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    try:
        return inner(*args, **kwargs)
    except TypeError:
        changed = [_as_variables(argument) for argument in args]
        if all(new is old for new, old in zip(changed, args)):
            raise
    return inner(*changed, **kwargs)


def accept_as_variables():
    # type: () -> None
    for name in _FUNCTIONS.split():
        for_old_code(torch, name, _retry)
    for name in LOSSES + _LAYERS:
        for_old_layers(functional, name, _retry)
