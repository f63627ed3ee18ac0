"""What a backward pass accepted, and which values it used."""

from __future__ import absolute_import

import sys

import torch

from ... import MYPY
from ..callers import is_old
from ..wrapping import behaviours, for_old_code, replace

if MYPY:
    from typing import Any, Callable, Dict, Set, Tuple  # noqa: F401

    from ..table import Release  # noqa: F401

Tensor = torch.Tensor
_tracing = torch._C._get_tracing_state
_CALLS_TO_WATCH = 300
# Both go by the id of a function's code, since its hash is slow. The first keeps the code alive.
_watched = {}  # type: Dict[int, Any]
_readers = set()  # type: Set[int]


def _several(value):
    # type: (Any) -> Tuple[Any, ...]
    return (value,) if isinstance(value, Tensor) else tuple(value)


def before_backward(prepare):
    # type: (Callable[[Any, Any], Any]) -> None
    """`prepare` takes the outputs and their gradients, or None, and returns the gradients to use."""

    def old(outputs_name, place, gradients_name):
        # type: (str, int, str) -> Callable[..., Any]
        def run(inner, *args, **kwargs):
            # type: (Any, *Any, **Any) -> Any
            outputs = _several(args[0] if args else kwargs.pop(outputs_name))
            given = args[place] if len(args) > place else kwargs.get(gradients_name)
            gradients = prepare(outputs, None if given is None else _several(given))
            args = (outputs,) + args[1:]
            if len(args) > place:
                args = args[:place] + (gradients,) + args[place + 1 :]
            elif given is not None:
                kwargs[gradients_name] = gradients
            return inner(*args, **kwargs)

        return run

    def method(inner, self, gradient=None, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        gradients = prepare((self,), (gradient,))
        return inner(self, gradients[0], *args, **kwargs)

    for_old_code(torch.autograd, "backward", old("tensors", 1, "grad_tensors"))
    for_old_code(torch.autograd, "grad", old("outputs", 2, "grad_outputs"))
    for_old_code(Tensor, "backward", method)


def _summed(gradient, output):
    # type: (Any, Any) -> Any
    if not isinstance(gradient, Tensor) or gradient.dim() < output.dim() or gradient.shape == output.shape:
        return gradient
    fits = all(size in (1, given) for size, given in zip(reversed(output.shape), reversed(gradient.shape)))
    return gradient.sum_to_size(output.shape) if fits else gradient


def broadcast_gradients(written_for):
    # type: (Release) -> None
    def prepare(outputs, gradients):
        # type: (Any, Any) -> Any
        if gradients is None or len(gradients) != len(outputs):
            return gradients
        return tuple(map(_summed, gradients, outputs))

    before_backward(prepare)


def relu_keeps_input(written_for):
    # type: (Release) -> None
    threshold, functional = torch.threshold, torch.nn.functional
    layers = vars(torch.nn.modules.activation)

    def wrap(owner):
        # type: (Any) -> None
        plain, inner = behaviours(owner, "relu")

        def as_old(input, inplace=False):
            # type: (Any, bool) -> Any
            if inplace:
                return inner(input, inplace)
            # A trace must be the same with and without gradients.
            if not input.requires_grad or input.is_sparse or _tracing():
                return inner(input)
            return threshold(input, 0, 0)  # Its values and gradients are the same, but it keeps its input.

        def wrapper(*args, **kwargs):
            # type: (*Any, **Any) -> Any
            if is_old() or sys._getframe(1).f_globals is layers:
                return as_old(*args, **kwargs)
            return plain(*args, **kwargs)

        replace(owner, "relu", wrapper, as_old)

    for owner in (torch, Tensor, functional):
        wrap(owner)


def _is_recorded(tensor):
    # type: (Any) -> bool
    return tensor.grad_fn is not None and torch.is_grad_enabled() and not _tracing()


def _watch(code, tensor):
    # type: (Any, Any) -> None
    """Learn whether what a function cuts is ever written to, since allowing that slows a small step."""
    watched = _watched.setdefault(id(code), (code, []))[1]
    if watched is None:
        return
    counter = tensor.detach()
    counter.data = tensor.new_empty(0)  # It still counts the tensor's writes, and keeps no memory.
    watched.append((counter, counter._version))
    if len(watched) >= _CALLS_TO_WATCH:
        _watched[id(code)] = (code, None)
        if all(each._version == version for each, version in watched):
            _readers.add(id(code))  # If it does write one day, PyTorch raises its error.


def _wrap_cut(owner, name):
    # type: (Any, str) -> None
    plain, inner = behaviours(owner, name)

    def as_old(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        pieces = inner(*args, **kwargs)
        if not args or not _is_recorded(args[0]):
            return pieces
        # Only views that are made one by one may be written to.
        dim = args[2] if args[2:] else kwargs.get("dim", 0)
        sizes = [piece.size(dim) for piece in pieces]
        return tuple(args[0].narrow(dim, sum(sizes[:place]), size) for place, size in enumerate(sizes))

    def wrapper(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        code = sys._getframe(1).f_code
        if id(code) in _readers or not is_old():
            return plain(*args, **kwargs)
        if args and _is_recorded(args[0]):
            _watch(code, args[0])
        return as_old(*args, **kwargs)

    replace(owner, name, wrapper, as_old)


def writable_pieces(written_for):
    # type: (Release) -> None
    for owner in (torch, Tensor):
        _wrap_cut(owner, "chunk")
        _wrap_cut(owner, "split")


def writable_rows(written_for):
    # type: (Release) -> None
    def rows(inner, self):
        # type: (Any, Any) -> Any
        if not self.dim() or not _is_recorded(self):
            return inner(self)
        # Each row is taken when its turn comes, since a write to the last may have changed the graph.
        return (self.select(0, row) for row in range(self.size(0)))

    for_old_code(Tensor, "__iter__", rows)
