"""Finds the models, layers and tensors in whatever a project's function returned."""

from __future__ import absolute_import

from ... import MYPY

if MYPY:
    from typing import Any, Iterator, Tuple  # noqa: F401

    from ..model import Named  # noqa: F401

_FRAMEWORKS = ("keras", "tf_keras", "lasagne", "theano", "tensorflow", "tensorflow_core", "cntk", "numpy")
_DEEPEST = 3


def is_a(value, package, *names):
    # type: (Any, str, *str) -> bool
    """Tell whether one of a value's classes has one of the names, and comes from that package."""
    return any(kind.__name__ in names and package in kind.__module__ for kind in type(value).__mro__)


def parts(value):
    # type: (Any) -> Named
    """Return the value and all that it holds, each with its key or its attribute's name."""
    return list(_parts("", value, _DEEPEST))


def _parts(name, value, depth):
    # type: (str, Any, int) -> Iterator[Tuple[str, Any]]
    yield name, value
    if isinstance(value, (list, tuple)):
        inner = [(name, one) for one in value]
    elif isinstance(value, dict):
        inner = [(str(key), one) for key, one in value.items()]
    elif any(kind.__module__.partition(".")[0] in _FRAMEWORKS for kind in type(value).__mro__):
        inner = []
    else:
        is_an_object = type(value).__name__ not in ("module", "function", "type")
        inner = sorted(getattr(value, "__dict__", {}).items()) if is_an_object else []
    for key, one in inner if depth else ():
        for found in _parts(key, one, depth - 1):
            yield found


def distinct(named):
    # type: (Named) -> Named
    return [pair for n, pair in enumerate(named) if not any(pair[1] is one for _, one in named[:n])]
