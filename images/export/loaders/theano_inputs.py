"""Tells what the input of a Theano graph takes, from the ops that read it."""

from __future__ import absolute_import, division

import numpy as np
import theano
from theano.gof import graph

from .. import MYPY
from .model import Input

if MYPY:
    from typing import Any, Dict, Iterator, List, Optional, Tuple  # noqa: F401

    Axes = List[Optional[int]]  # For each axis of a variable, the axis of the input that it is.


def described(name, variable, outputs):
    # type: (str, Any, List[Any]) -> Input
    sizes = [1 if one else None for one in variable.broadcastable]  # type: List[Optional[int]]
    found = Input(name, variable.dtype, sizes)
    for node, position, axes in _readers({variable: list(range(variable.ndim))}, outputs):
        kind = type(node.op).__name__
        if kind in ("AdvancedSubtensor", "AdvancedSubtensor1", "Subtensor") and position:
            rows = _shape(node.inputs[0])[_indexed_axis(node, position) :][:1]
            found.tokens = min([size for size in rows + [found.tokens] if size] or [0])
        for axis, size in _needed(node, position, len(axes)):
            own = axes[axis]
            if own is not None and size:
                sizes[own] = sizes[own] or int(size)
    found.shape = sizes
    return found


def _indexed_axis(node, position):
    # type: (Any, int) -> int
    """Each part of a slice that is given takes an input of its own."""
    slices = getattr(node.op, "idx_list", None)
    if slices is None:
        return position - 1
    parts = [[x.start, x.stop, x.step] if isinstance(x, slice) else [x] for x in slices]
    return [axis for axis, own in enumerate(parts) for one in own if one is not None][position - 1]


def _readers(followed, outputs):
    # type: (Dict[Any, Axes], List[Any]) -> Iterator[Tuple[Any, int, Axes]]
    """Yield each node that gets the input's axes, with their place among its inputs."""
    for node in graph.io_toposort(list(followed), outputs):
        for position, one in enumerate(node.inputs):
            if one not in followed:
                continue
            axes, kind, result = followed[one], type(node.op).__name__, node.outputs[0]
            yield node, position, axes
            if kind == "DimShuffle":
                followed[result] = [None if axis == "x" else axes[axis] for axis in node.op.new_order]
            elif kind in ("Elemwise", "Rebroadcast", "ScalarFromTensor", "Assert"):
                followed[result] = axes
            elif kind in ("Reshape", "Flatten") and not position:
                followed[result] = axes if result.ndim == one.ndim else [None] * result.ndim
            elif kind == "Subtensor" and not position and result.ndim == one.ndim:
                followed[result] = [None] * len(node.op.idx_list) + axes[len(node.op.idx_list) :]
            elif kind == "Scan":
                for found in _in_a_loop(node, position, axes):
                    yield found


class _Step(object):
    """A node of a loop's body, whose inputs are the variables that they stand for outside it."""

    def __init__(self, node, outer):
        # type: (Any, Dict[Any, Any]) -> None
        self.op, self.inputs = node.op, [outer.get(one, one) for one in node.inputs]


def _in_a_loop(node, position, axes):
    # type: (Any, int, Axes) -> Iterator[Tuple[Any, int, Axes]]
    op = node.op
    if 1 <= position <= op.n_seqs:
        outer = dict(zip(op.inner_non_seqs(op.inputs), op.outer_non_seqs(node.inputs)))
        for inner, place, own in _readers({op.inputs[position - 1]: axes[1:]}, op.outputs):
            yield _Step(inner, outer), place, own


def _shape(variable):
    # type: (Any) -> List[Optional[int]]
    """Return the shape of a weight, or of what is computed from weights alone."""
    if all(hasattr(one, "get_value") or isinstance(one, graph.Constant) for one in graph.inputs([variable])):
        return [int(size) for size in theano.function([], variable.shape, theano.Mode("py", None))()]
    return [None] * variable.ndim


def _needed(node, position, count):
    # type: (Any, int, int) -> List[Tuple[int, Optional[int]]]
    """Return the axes of one of a node's inputs whose sizes the node fixes, each with that size."""
    kind = type(node.op).__name__
    if kind == "Dot":
        return [(0 if position else -1, _shape(node.inputs[1 - position])[-1 if position else 0])]
    if kind in ("AbstractConv2d", "AbstractConv3d", "ConvOp") and not position:
        given = list(getattr(node.op, "imshp", None) or ())
        given = [getattr(node.op, "bsize", None)] + given if kind == "ConvOp" else given
        return list(enumerate(given[:count])) + [(1, _shape(node.inputs[1])[1])]
    if kind == "Reshape" and not position and count == 2:
        sizes = [_constant(node.inputs[1][n]) for n in range(node.op.ndim)]
        if all(size > 0 for size in sizes[1:]):
            return [(0, max(sizes[0], 0)), (1, int(np.prod(sizes[1:])))]
    return []


def _constant(variable):
    # type: (Any) -> int
    try:
        return int(theano.get_scalar_constant_value(variable))
    except theano.tensor.NotScalarConstantError:
        return 0
