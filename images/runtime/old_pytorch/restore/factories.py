"""The types and values of new tensors."""

from __future__ import absolute_import, division

import numbers
import sys

import torch

from ... import MYPY
from ..wrapping import for_old_code

if MYPY:
    from typing import Any, Callable, Dict  # noqa: F401

    from ..table import Release  # noqa: F401


def _has_no_type(kwargs):
    # type: (Dict[str, Any]) -> bool
    return kwargs.get("dtype") is None and kwargs.get("out") is None


def float_full(written_for):
    # type: (Release) -> None
    def full(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        if _has_no_type(kwargs) and not isinstance(
            args[1] if args[1:] else kwargs.get("fill_value"), complex
        ):
            kwargs["dtype"] = torch.get_default_dtype()
        return inner(*args, **kwargs)

    for_old_code(torch, "full", full)


def _holds(data, name):
    # type: (Any, str) -> bool
    """Tell whether nested lists hold an array or a tensor of that type, which has always set the result's."""
    if isinstance(data, (bool, numbers.Number)) or type(data).__name__ in ("bool", "bool_"):
        return False
    if isinstance(data, torch.Tensor) or type(data).__name__ == "ndarray":
        return str(data.dtype).endswith(name)
    return any(_holds(each, name) for each in data)


def _infer_otherwise(name, old_type):
    # type: (str, Callable[[], Any]) -> None
    def make(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        result = inner(*args, **kwargs)
        if result.dtype is not getattr(torch, name) or args[1:] or not _has_no_type(kwargs):
            return result
        if _holds(args[0] if args else kwargs["data"], name):
            return result
        return inner(*args, **dict(kwargs, dtype=old_type()))

    for_old_code(torch, "tensor", make)
    for_old_code(torch, "as_tensor", make)


def booleans_as_bytes(written_for):
    # type: (Release) -> None
    _infer_otherwise("bool", lambda: torch.uint8)


def numpy_numbers_as_floats(written_for):
    # type: (Release) -> None
    def arange(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        numpy = sys.modules.get("numpy")  # type: Any
        # On Python 2.7, NumPy's integers are Python's too.
        given = [each for each in list(args) + list(kwargs.values()) if not isinstance(each, int)]
        if numpy and _has_no_type(kwargs) and any(isinstance(each, numpy.integer) for each in given):
            kwargs["dtype"] = torch.get_default_dtype()
        return inner(*args, **kwargs)

    _infer_otherwise("float64", torch.get_default_dtype)
    for_old_code(torch, "arange", arange)


def hundred_steps(written_for):
    # type: (Release) -> None
    def spaced(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        if len(args) < 3 and kwargs.get("steps") is None:
            kwargs["steps"] = 100
        return inner(*args, **kwargs)

    for_old_code(torch, "linspace", spaced)
    for_old_code(torch, "logspace", spaced)


def linspace_from_start(written_for):
    # type: (Release) -> None
    def linspace(inner, start, end, steps=100, **kwargs):
        # type: (Any, Any, Any, Any, **Any) -> Any
        result = inner(start, end, steps, **kwargs)
        if steps > 1 and result.dtype in (torch.float32, torch.float64):
            # The last bit matters, since code makes indices by truncating these.
            first, last = torch.tensor([float(start), float(end)], dtype=result.dtype, device="cpu")
            counts = torch.arange(int(steps), dtype=result.dtype, device=result.device)
            result.data.copy_(
                (counts * ((last - first) / (int(steps) - 1)).item() + first.item()).view_as(result)
            )
        return result

    for_old_code(torch, "linspace", linspace)


def reversed_uniform(written_for):
    # type: (Release) -> None
    def uniform(inner, self, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        if len(args) == 2 and args[1] < args[0]:
            return inner(self, **kwargs).mul_(args[1] - args[0]).add_(args[0])
        return inner(self, *args, **kwargs)

    for_old_code(torch.Tensor, "uniform_", uniform)
