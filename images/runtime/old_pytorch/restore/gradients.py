"""What a backward pass accepted, and which values it used."""

from __future__ import absolute_import

import sys

import torch

from ... import MYPY
from ..callers import is_old
from ..wrapping import behaviours, for_old_code, on_tensors, replace

if MYPY:
    from typing import Any, Callable, Tuple  # noqa: F401

    from ..table import Release  # noqa: F401

Tensor = torch.Tensor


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
            # It gives the same values and gradients, but keeps its input for them.
            return threshold(input, 0, 0) if input.requires_grad and not input.is_sparse else inner(input)

        def wrapper(*args, **kwargs):
            # type: (*Any, **Any) -> Any
            if is_old() or sys._getframe(1).f_globals is layers:
                return as_old(*args, **kwargs)
            return plain(*args, **kwargs)

        replace(owner, "relu", wrapper, as_old)

    for owner in (torch, Tensor, functional):
        wrap(owner)


def _loosened(pieces, remake):
    # type: (Any, Callable[[], Any]) -> Any
    autograd = getattr(torch._C, "_autograd", None)  # type: Any
    if not hasattr(autograd, "_set_creation_meta"):
        return remake()
    for piece in pieces:
        autograd._set_creation_meta(piece, autograd.CreationMeta.DEFAULT)
    return pieces


def _records(tensor):
    # type: (Any) -> bool
    return bool(tensor.requires_grad and not tensor.is_leaf and torch.is_grad_enabled())


def writable_pieces(written_for):
    # type: (Release) -> None
    def cut(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        pieces = inner(*args, **kwargs)
        if not args or not _records(args[0]):
            return pieces

        def remake():
            # type: () -> Any
            dim, start, parts = args[2] if args[2:] else kwargs.get("dim", 0), 0, []
            for piece in pieces:
                parts.append(args[0].narrow(dim, start, piece.size(dim)))
                start += piece.size(dim)
            return tuple(parts)

        return _loosened(pieces, remake)

    on_tensors("chunk", cut)
    on_tensors("split", cut)


def writable_rows(written_for):
    # type: (Release) -> None
    def rows(inner, self):
        # type: (Any, Any) -> Any
        if not self.dim() or not _records(self):
            return inner(self)
        # Each row is taken when its turn comes, since a write to the last may have changed the graph.
        return (self.select(0, row) for row in range(self.size(0)))

    for_old_code(Tensor, "__iter__", rows)
