"""Keeps a tensor from becoming a sequence, in C's eyes, when its __getitem__ is replaced.

Python fills both the mapping's and the sequence's slot from that method. With the second filled, PyTorch and
NumPy take a tensor in a list for a nested list, and torch.tensor([loss, loss]) fails. Python has no way to
fill only one, so this empties the second in the type's memory.
"""

import ctypes

from .. import MYPY

if MYPY:
    from typing import Any  # noqa: F401

_WORD = ctypes.sizeof(ctypes.c_void_p)
# tp_as_sequence lies that many words past an object's header, and sq_item that many into its table.
_AS_SEQUENCE, _ITEM = 11, 3


def _empty_slot(kind):
    # type: (Any) -> None
    table = ctypes.c_void_p.from_address(id(kind) + object.__basicsize__ + _AS_SEQUENCE * _WORD).value
    # A class keeps the table inside itself, so anything else means that the layout is not the known one.
    if table is None or not id(kind) < table < id(kind) + type.__basicsize__:
        raise RuntimeError("this Python lays out its types in an unknown way")
    ctypes.c_void_p.from_address(table + _ITEM * _WORD).value = None


def keep_from_being_sequence(base):
    # type: (Any) -> None
    def mend(kind):
        # type: (Any) -> None
        if next(each for each in kind.__mro__ if "__getitem__" in vars(each)) is base:
            _empty_slot(kind)
        for each in type.__subclasses__(kind):
            mend(each)

    def on_subclass(kind, **kwargs):
        # type: (Any, **Any) -> None
        super(base, kind).__init_subclass__(**kwargs)
        mend(kind)

    mend(base)
    if "__init_subclass__" not in vars(base):
        base.__init_subclass__ = classmethod(on_subclass)  # type: ignore[arg-type]
