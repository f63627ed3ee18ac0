"""Names under torch that have moved or gone, and arguments that are spelled otherwise."""

from __future__ import absolute_import

import io
import itertools
import sys
import types
from importlib import import_module

import torch

from ... import MYPY
from .. import syntax
from ..wrapping import add, add_module, for_old_code, on_tensors, renamed

if MYPY:
    from typing import Any, Callable, Iterator  # noqa: F401

    from ..table import Release  # noqa: F401


def async_keyword(written_for):
    # type: (Release) -> None
    syntax.install()


def _with_metaclass(meta, *bases):
    # type: (Any, *Any) -> Any
    return meta("Base", bases or (object,), {})


def _raise_from(error, cause):
    # type: (Any, Any) -> None
    error.__cause__ = cause
    raise error


def six_module(written_for):
    # type: (Release) -> None
    """Releases dropped its names one by one, and then the module."""
    if sys.version_info[0] == 2:
        return
    builtins = import_module("builtins")
    six = add_module("torch._six", PY2=False, PY3=True, PY37=sys.version_info[:2] == (3, 7))
    for name, value in {
        "FileNotFoundError": builtins.FileNotFoundError,
        "StringIO": io.StringIO,
        "builtins": builtins,
        "container_abcs": import_module("collections.abc"),
        "exec_": vars(builtins)["exec"],
        "get_function_from_type": lambda cls, name: getattr(cls, name, None),
        "imap": map,
        "inf": float("inf"),
        "int_classes": int,
        "istuple": lambda value: isinstance(value, tuple),
        "nan": float("nan"),
        "queue": import_module("queue"),
        "raise_from": _raise_from,
        "string_classes": (str, bytes),
        "with_metaclass": _with_metaclass,
    }.items():
        add(six, name, value)


later_six_module = last_six_module = six_module


def tensor_module(written_for):
    # type: (Release) -> None
    # The attribute torch.tensor must stay the function.
    module = sys.modules.setdefault("torch.tensor", types.ModuleType("torch.tensor"))
    vars(module).setdefault("Tensor", torch.Tensor)


def _tensors(value, only_requiring_grad=False):
    # type: (Any, bool) -> Iterator[Any]
    if isinstance(value, torch.Tensor):
        return iter([value] if value.requires_grad or not only_requiring_grad else [])
    parts = value if hasattr(value, "__iter__") and not isinstance(value, str) else ()
    return itertools.chain.from_iterable(_tensors(each, only_requiring_grad) for each in parts)


def _zero_gradients(x):
    # type: (Any) -> None
    for tensor in _tensors(x):
        if tensor.grad is not None:
            tensor.grad.detach_().zero_()


def gradcheck_helpers(written_for):
    # type: (Release) -> None
    add_module("torch.autograd.gradcheck", zero_gradients=_zero_gradients, iter_tensors=_tensors)


def _non_contiguous(tensor):
    # type: (Any) -> Any
    if tensor.numel() <= 1:
        return tensor.clone()
    return tensor.new_empty(tensor.shape + (2,))[..., 0].copy_(tensor.detach()).data


def testing_helpers(written_for):
    # type: (Release) -> None
    names = ["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
    testing = add_module("torch.testing", make_non_contiguous=_non_contiguous)
    if written_for < (1, 1):  # Each later release had more.
        add(testing, "get_all_dtypes", lambda: [])
        for_old_code(testing, "get_all_dtypes", lambda inner: [getattr(torch, name) for name in names])
    for name in ("rand_like", "randn_like"):
        vars(testing).setdefault(name, getattr(torch, name))


def accumulate(written_for):
    # type: (Release) -> None
    add_module("torch._utils", _accumulate=itertools.accumulate)


def first_arguments(written_for):
    # type: (Release) -> None
    def unique(inner, input, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        # The third argument is now return_counts.
        if len(args) == 3 and not isinstance(args[2], bool):
            return inner(input, *args[:2], dim=args[2], **kwargs)
        return inner(input, *args, **kwargs)

    on_tensors("unique", unique)
    for name in ("scatter", "scatter_add"):
        on_tensors(name, renamed("source", "src"))
    for name in ("index_add", "index_copy", "masked_scatter"):
        on_tensors(name, renamed("tensor", "source"))


def scalar_scatter(written_for):
    # type: (Release) -> None
    def scatter(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        if len(args) == 4 and isinstance(args[3], torch.Tensor) and not args[3].dim():
            args = args[:3] + (args[3].to(args[0]).expand_as(args[2]),)
        return inner(*args, **kwargs)

    on_tensors("scatter", scatter)
    on_tensors("scatter_", scatter)
