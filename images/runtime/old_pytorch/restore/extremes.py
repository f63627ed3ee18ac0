"""Which of several equal values counts as the largest or the smallest, and which gets the gradient."""

from __future__ import absolute_import

import math
import numbers

import torch

from ... import MYPY
from ..wrapping import behaviours, on_tensors

if MYPY:
    from typing import Any, Callable, Dict, Tuple  # noqa: F401

    from ..table import Release  # noqa: F401

Tensor = torch.Tensor
_largest = behaviours(torch, "max")[0]


def _dimension(args, kwargs):
    # type: (Tuple[Any, ...], Dict[str, Any]) -> Any
    dim = args[0] if args else kwargs.get("dim", kwargs.get("axis"))
    return int(dim) if isinstance(dim, numbers.Integral) else None


def _flipped(tensor, dim):
    # type: (Any, int) -> Any
    if tensor.dtype is torch.bool:  # Some releases cannot flip these.
        return tensor.byte().flip(dim).bool()
    return tensor.flip(dim)


def _has_nan(tensor):
    # type: (Any) -> bool
    """The first NaN has always won."""
    return tensor.dtype.is_floating_point and math.isnan(_largest(tensor).item())


def _took_last(tensor):
    # type: (Any) -> bool
    """The CPU's kernel for contiguous tensors did. A card's choice depended on its threads, and is left."""
    return bool(tensor.dim() and tensor.numel() and tensor.device.type == "cpu" and tensor.is_contiguous())


def last_of_ties(written_for):
    # type: (Release) -> None
    def extreme(inner, input, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        dim = _dimension(args, kwargs)
        if dim is None or not _took_last(input):
            return inner(input, *args, **kwargs)
        result = inner(_flipped(input, dim), *args, **kwargs)
        if _has_nan(result[0]):
            return inner(input, *args, **kwargs)
        positions = torch.rsub(result[1], input.size(dim) - 1)
        if kwargs.get("out") is not None:
            positions = result[1].copy_(positions)
        return type(result)((result[0], positions))

    on_tensors("max", extreme)
    on_tensors("min", extreme)


def last_position_of_ties(written_for):
    # type: (Release) -> None
    def position(extreme):
        # type: (Any) -> Callable[..., Any]
        def old(inner, input, *args, **kwargs):
            # type: (Any, Any, *Any, **Any) -> Any
            values, dim = input.detach(), _dimension(args, kwargs)
            keepdim = args[1] if args[1:] else kwargs.get("keepdim", False)
            if dim is None:
                values, dim, keepdim = values.reshape(-1), 0, False
            if written_for >= (1, 3):  # From then on, the layout made no difference.
                values = values.contiguous()
            if not _took_last(values) or "out" in kwargs:
                return inner(input, *args, **kwargs)
            best, positions = extreme(_flipped(values, dim), dim, keepdim)
            if _has_nan(best):
                return extreme(values, dim, keepdim)[1]
            return torch.rsub(positions, values.size(dim) - 1)

        return old

    on_tensors("argmax", position(torch.max))
    on_tensors("argmin", position(torch.min))


class _ToEveryTie(torch.autograd.Function):  # type: ignore[misc]
    """Passes an extreme value on, and gives its whole gradient to each element that equals it."""

    @staticmethod
    def forward(context, tensor, extreme):
        # type: (Any, Any, Any) -> Any
        context.save_for_backward(tensor == extreme)
        return extreme.clone()

    @staticmethod
    def backward(context, gradient):
        # type: (Any, Any) -> Any
        (tied,) = context.saved_tensors
        return torch.where(tied, gradient, torch.zeros_like(gradient)), None


def _needs_gradient(*tensors):
    # type: (*Any) -> bool
    # A trace could not be saved with a Python function in it.
    wanted = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    return bool(wanted) and not torch._C._get_tracing_state()


def whole_gradient_to_ties(written_for):
    # type: (Release) -> None
    def extreme(inner, input, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        if args or kwargs or not _needs_gradient(input):
            return inner(input, *args, **kwargs)
        return _ToEveryTie.apply(input, inner(input.detach()))

    on_tensors("max", extreme)
    on_tensors("min", extreme)


def gradient_to_first_tie(written_for):
    # type: (Release) -> None
    def extreme(inner, input, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        if args or kwargs or not _needs_gradient(input):
            return inner(input, *args, **kwargs)
        return inner(input.reshape(-1), 0)[0]

    on_tensors("max", extreme)
    on_tensors("min", extreme)


def whole_gradient_to_largest(written_for):
    # type: (Release) -> None
    def norm(inner, input, p="fro", dim=None, keepdim=False, *args, **kwargs):
        # type: (Any, Any, Any, Any, bool, *Any, **Any) -> Any
        if p != float("inf") or args or kwargs or not _needs_gradient(input):
            return inner(input, p, dim, keepdim, *args, **kwargs)
        shape = inner(input.detach(), p, dim, keepdim).shape
        return _ToEveryTie.apply(input.abs(), inner(input.detach(), p, dim, True)).reshape(shape)

    on_tensors("norm", norm)


def _of_pairs(names, choose):
    # type: (str, Callable[[Any, Any, Any], Any]) -> None
    """`choose` takes two tensors and the comparison by which the first wins, and may return None."""

    def old(wins):
        # type: (Any) -> Callable[..., Any]
        def extreme(inner, input, *args, **kwargs):
            # type: (Any, Any, *Any, **Any) -> Any
            other = (args[0] if args else kwargs.get("other")) if len(args) + len(kwargs) == 1 else None
            alike = isinstance(other, Tensor) and (other.dtype, other.device) == (input.dtype, input.device)
            result = choose(input, other, wins) if alike and input.dtype.is_floating_point else None
            return inner(input, *args, **kwargs) if result is None else result

        return extreme

    for name in names.split():
        on_tensors(name, old(torch.gt if name.startswith("max") else torch.lt))


def second_of_pair_with_nan(written_for):
    # type: (Release) -> None
    _of_pairs("max min", lambda first, second, wins: torch.where(wins(first, second), first, second))


def second_of_tied_pair(written_for):
    # type: (Release) -> None
    def choose(first, second, wins):
        # type: (Any, Any, Any) -> Any
        if written_for < (1, 5) or not _needs_gradient(
            first, second
        ):  # The row above has seen to the former.
            return None
        return torch.where(wins(first, second) | (first != first), first, second)

    _of_pairs("max min maximum minimum", choose)


def norm_drops_dimensions(written_for):
    # type: (Release) -> None
    def norm(inner, input, p="fro", dim=None, keepdim=False, *args, **kwargs):
        # type: (Any, Any, Any, Any, bool, *Any, **Any) -> Any
        return inner(input, p, dim, keepdim and (dim is not None or p == "nuc"), *args, **kwargs)

    on_tensors("norm", norm)


def last_position_of_mode(written_for):
    # type: (Release) -> None
    def mode(inner, input, dim=-1, keepdim=False, **kwargs):
        # type: (Any, Any, int, bool, **Any) -> Any
        result = inner(input, dim, keepdim, **kwargs)
        if not input.dim() or not input.numel():
            return result
        tied = input == (result[0] if keepdim else result[0].unsqueeze(dim))
        positions = (tied.long().cumsum(dim) * tied.long()).max(dim, keepdim)[1]
        if "out" in kwargs:
            return type(result)((result[0], result[1].copy_(positions)))
        values = input.gather(dim, positions if keepdim else positions.unsqueeze(dim))
        return type(result)((values if keepdim else values.squeeze(dim), positions))

    on_tensors("mode", mode)
