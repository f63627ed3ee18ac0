"""Computes the commonest nodes of Theano 1.0's graphs with code that is compiled once, and not for each node.

The graphs stay as Theano made them, and so do the numbers. On a card, many such nodes then share one launch.
"""

from __future__ import absolute_import

import os
import sys

from ... import MYPY
from ...errors import USAGE, Refusal

if MYPY:
    from typing import Any, Callable, Dict, List, Optional  # noqa: F401

    from .extension import Recipe  # noqa: F401

_writers = {}  # type: Dict[type, Callable[[Any], Optional[Recipe]]]


def is_wanted():
    # type: () -> bool
    value = os.environ.get("DLSTRATA_THEANO_TUNING", "").strip() or "1"
    if value not in ("0", "1"):
        raise Refusal(USAGE, "DLSTRATA_THEANO_TUNING must be 0 or 1, and is '%s'." % value)
    return value == "1"


def recipe(node):
    # type: (Any) -> Optional[Recipe]
    """Return how we compute the node, or None if that is left to Theano. So is any subclass of its ops."""
    write = _writers.get(type(node.op))
    return write(node) if write else None


def install(theano, on_cuda):
    # type: (Any, bool) -> None
    from . import integers

    _writers[theano.tensor.Elemwise] = integers.elemwise
    if on_cuda and sys.modules["pygpu"].__version__ == "0.7.6":
        from . import convolutions, gpu, machine

        _writers.update(gpu.WRITERS)
        machine.install()
        convolutions.install()
    original = theano.gof.Op.make_c_thunk

    def make_c_thunk(op, node, storage_map, compute_map, no_recycling):
        # type: (Any, Any, Any, Any, Any) -> Any
        found = None if no_recycling else recipe(node)
        if not found:
            return original(op, node, storage_map, compute_map, no_recycling)
        made = []  # type: List[Any]

        def theanos():
            # type: () -> None
            if not made:
                made.append(original(op, node, storage_map, compute_map, no_recycling))
            made[0]()

        return found.thunk(node, storage_map, compute_map, theanos)

    theano.gof.Op.make_c_thunk = make_c_thunk
