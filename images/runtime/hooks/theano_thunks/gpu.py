"""Writes the code from which gpu.cpp computes elementwise ops, copies and slices on a card."""

from __future__ import absolute_import

import functools

from theano import gof
from theano.gpuarray import basic_ops, elemwise, subtensor
from theano.gpuarray.type import GpuArrayType

from ... import MYPY
from .extension import Recipe
from .kernel import Loop

if MYPY:
    from typing import Any, Callable, Dict, List, Optional, Tuple  # noqa: F401

    Parts = Optional[Tuple[List[int], List[Loop]]]

_MOST_AXES, _MOST_ARRAYS = 8, 64  # as in layout.h
_ABSENT, _CONSTANT, _INPUT = range(3)


def _context(node):
    # type: (Any) -> Any
    return node.outputs[0].type.context


def _assignment(node, source, expression="a = b"):
    # type: (Any, Any, str) -> Loop
    dtypes = [source.dtype, node.outputs[0].dtype]
    return Loop(_context(node), expression, ["b", "a"], dtypes, 1, "+=" in expression)


def _elemwise(node):
    # type: (Any) -> Parts
    op, output = node.op, node.outputs[0]
    op.prepare_node(node, None, None, "c")
    preamble, expression = op._generate_op_string(node)
    if "\\" in preamble + expression:  # Theano's own module would read it as an escape.
        return None
    names, (result,) = op._get_vnames(node)
    arrays, overwritten = list(node.inputs), op.inplace_pattern.get(0, -1)
    if overwritten < 0:
        names, arrays = names + [result], arrays + [output]
    dtypes = [one.dtype for one in arrays]
    loop = Loop(_context(node), expression, names, dtypes, names.index(result), overwritten >= 0, preamble)
    masks = [sum(int(flag) << axis for axis, flag in enumerate(one.broadcastable)) for one in node.inputs]
    return [output.type.typecode, overwritten] + masks, [loop]


def _slices(node, first):
    # type: (Any, int) -> List[int]
    """Write the index of each axis. Those that are not constants are the inputs from `first` on."""
    inputs = iter(range(first, len(node.inputs)))

    def index(entry):
        # type: (Any) -> List[int]
        if entry is None:
            return [_ABSENT, 0]
        return [_INPUT, next(inputs)] if isinstance(entry, gof.Type) else [_CONSTANT, entry]

    code, entries = [], list(node.op.idx_list)  # type: List[int], List[Any]
    for entry in entries + [slice(None)] * (node.inputs[0].ndim - len(entries)):
        if isinstance(entry, slice):
            start, stop, step = index(entry.start), index(entry.stop), index(entry.step)
            code += [1] + step + start + stop
        else:
            code += [0] + index(entry)
    return code


def _subtensor(node):
    # type: (Any) -> Parts
    return (_slices(node, 1), []) if node.inputs[0].ndim else None


def _inc_subtensor(node):
    # type: (Any) -> Parts
    op, (whole, value) = node.op, node.inputs[:2]
    loops = [
        _assignment(node, whole),
        _assignment(node, value, "a = b" if op.set_instead_of_inc else "a += b"),
    ]
    return [op.inplace, op.set_instead_of_inc] + _slices(node, 2), loops


def _alloc(node):
    # type: (Any) -> Parts
    value, is_zero = node.inputs[0], node.op.memset_0  # Theano then clears the sign of a negative zero.
    loop = _assignment(node, value, "a = 0" if is_zero else "a = b")
    return ([is_zero], [loop]) if value.ndim <= node.outputs[0].ndim else None


def _alloc_empty(node):
    # type: (Any) -> Parts
    return [node.outputs[0].type.typecode], []


def _contiguous(node):
    # type: (Any) -> Parts
    return [], [_assignment(node, node.inputs[0])]


def _reshape(node):
    # type: (Any) -> Parts
    return [node.op.ndim], [_assignment(node, node.inputs[0])]


def _recipe(write, node):
    # type: (Callable[[Any], Parts], Any) -> Optional[Recipe]
    arrays = [one for one in node.inputs if isinstance(one.type, GpuArrayType)]
    if _context(node).kind != b"cuda" or len(arrays) >= _MOST_ARRAYS:
        return None
    if any(one.ndim > _MOST_AXES or one.dtype.startswith("complex") for one in arrays + node.outputs):
        return None
    parts = write(node)
    if not parts:
        return None
    head = [len(arrays)] + [number for one in arrays for number in (one.type.typecode, one.ndim)]
    return Recipe("gpu", write.__name__[1:], head + parts[0], (_context(node),) + tuple(parts[1]))


WRITERS = {
    kind: functools.partial(_recipe, write)
    for kind, write in [
        (elemwise.GpuElemwise, _elemwise),
        (subtensor.GpuSubtensor, _subtensor),
        (subtensor.GpuIncSubtensor, _inc_subtensor),
        (basic_ops.GpuAlloc, _alloc),
        (basic_ops.GpuAllocEmpty, _alloc_empty),
        (basic_ops.GpuContiguous, _contiguous),
        (basic_ops.GpuReshape, _reshape),
    ]
}  # type: Dict[type, Callable[[Any], Optional[Recipe]]]
