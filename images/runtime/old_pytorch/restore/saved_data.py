"""A graph keeps the values that it used, when a tensor is later given other `.data`.

Later releases save the tensor itself and not an alias, so the backward pass would see the new values. Code
does this for spectral normalisation and for quantised weights.
"""

from __future__ import absolute_import

import threading

import torch

from ... import MYPY
from ..callers import is_old
from ..wrapping import replace_property
from .gradients import before_backward
from .holders import holders

if MYPY:
    from typing import Any, Dict, Iterator, Tuple  # noqa: F401

    from ..table import Release  # noqa: F401

Tensor = torch.Tensor
# A tensor's id -> the tensor, and the data that it had when a graph saved it
_replaced = {}  # type: Dict[int, Tuple[Any, Any]]
_thread = threading.local()


def _may_be_saved(tensor):
    # type: (Any) -> bool
    """Tell whether something holds a tensor, besides Python and the node that adds up its gradient."""
    return bool(holders(tensor) > 1 + (tensor.requires_grad and tensor.is_leaf))


def _unpack(saved):
    # type: (Tuple[Any, int]) -> Any
    if saved[0]._version != saved[1]:  # PyTorch leaves this check to the hooks.
        raise RuntimeError("a tensor that a gradient needs has been modified by an inplace operation")
    return saved[0]


def _save_aliases():
    # type: () -> None
    """Make this thread's graphs save aliases from now on. That is slower, so it waits for the need."""
    if not getattr(_thread, "saves_aliases", False):
        _thread.saves_aliases = True
        hooks = torch.autograd.graph.saved_tensors_hooks(
            lambda tensor: (tensor.detach(), tensor._version), _unpack
        )
        hooks.__enter__()


def _saved(outputs):
    # type: (Any) -> Iterator[Tuple[Any, Any]]
    """Yield each tensor that a graph has saved, with its slot."""
    seen, nodes = set(), [each.grad_fn for each in outputs if isinstance(each, Tensor)]
    while nodes:
        node = nodes.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        nodes += [each for each, _ in node.next_functions]
        for name in [name for name in dir(type(node)) if name.startswith("_raw_saved_")]:
            try:
                tensors = getattr(node, "saved_tensors" if name == "_raw_saved_tensors" else name[4:], None)
                slots = getattr(node, name)
            except RuntimeError:  # The backward pass says what is wrong.
                continue
            for pair in zip(tensors or (), slots) if isinstance(slots, tuple) else [(tensors, slots)]:
                yield pair


def _pin(slot, data):
    # type: (Any, Any) -> None
    slot.register_hooks(lambda _: data, lambda pinned: pinned)


def _forget_unsaved():
    # type: () -> None
    for key, (tensor, _) in list(_replaced.items()):
        if not _may_be_saved(tensor):
            _replaced.pop(key, None)


def _pin_replaced(outputs, gradients):
    # type: (Any, Any) -> Any
    _forget_unsaved()
    for tensor, slot in _saved(outputs) if _replaced else ():
        known = _replaced.get(id(tensor))
        if known:
            _pin(slot, known[1])
    return gradients


def saved_data_stays(written_for):
    # type: (Release) -> None
    def setter(put):
        # type: (Any) -> Any
        def wrapper(self, value):
            # type: (Any, Any) -> None
            if _may_be_saved(self) and is_old():
                if id(self) not in _replaced:
                    _forget_unsaved()
                    _replaced[id(self)] = (self, self.detach())
                _save_aliases()
            put(self, value)

        return wrapper

    replace_property(Tensor, "data", setter=setter)
    before_backward(_pin_replaced)
