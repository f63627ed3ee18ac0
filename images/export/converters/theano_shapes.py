"""Theano's ops that make, shape, index and join arrays."""

from typing import Any, Dict, Iterator, List, Optional, Tuple

import numpy as np
from onnx import numpy_helper

from .theano_nodes import Converter, Node, Op, Value, held_as

_END = 2**62
_UNCHANGED = ("Rebroadcast", "ScalarFromTensor", "TensorFromScalar", "SpecifyShape", "Assert", "ViewOp")
_ONLY_FOR_GRADIENTS = ("ZeroGrad", "DisconnectedGrad", "ConsiderConstant", "GradClip", "GradScale")


def _dimshuffle(b: Converter, node: Node) -> str:
    order, name = node.properties["new_order"], node.names[0]
    kept = [axis for axis in order if axis != "x"]
    dropped = [axis for axis in range(node.inputs[0].ndim) if axis not in kept]
    if dropped:
        name = b("Squeeze", name, dropped)
    if kept != sorted(kept):
        name = b("Transpose", name, perm=[sorted(kept).index(axis) for axis in kept])
    added = [position for position, axis in enumerate(order) if axis == "x"]
    return b("Unsqueeze", name, added) if added else name


def _alloc(b: Converter, node: Node) -> str:
    value = b.as_type(node.inputs[0], node.outputs[0].dtype)
    made = b("Expand", value, b.vector(*node.names[1:]))
    if value in b.constants and not b.constants[value].any():
        b.zeros.add(made)
    return made


def _alloc_empty(b: Converter, node: Node) -> str:
    zero = numpy_helper.from_array(np.zeros(1, held_as(node.outputs[0].dtype)))
    made = b("ConstantOfShape", b.vector(*node.names), value=zero)
    b.zeros.add(made)
    return made


def _parts(node: Node, given: List[Value]) -> Iterator[Tuple[int, Any]]:
    """Yield each axis with its index, or with its start, stop and step."""
    values = iter(given)
    for axis, used in enumerate(node.properties["indices"]):
        yield axis, next(values) if used is None else [next(values) if one else None for one in used]


def _take(b: Converter, name: str, node: Node, given: List[Value]) -> str:
    # From the last axis on, since an index removes its axis.
    for axis, part in reversed(list(_parts(node, given))):
        if isinstance(part, Value):
            name = b("Gather", name, part.name, axis=axis)
        elif any(part):
            start, stop, step = part
            stride = int(b.known(step, "A slice's step")) if step else 1
            first, last = (0, _END) if stride > 0 else (_END, -_END)
            bounds = b.vector(start.name if start else first), b.vector(stop.name if stop else last)
            name = b("Slice", name, *bounds, [axis], [stride])
    return name


def _padding(b: Converter, node: Node) -> Optional[List[int]]:
    """Return where a block starts, if the node only puts it into zeros."""
    whole, block = node.inputs[:2]
    if whole.name not in b.zeros or block.ndim != whole.ndim:
        return None
    if any(a and not c for a, c in zip(block.broadcastable, whole.broadcastable)):
        return None
    starts = [0] * whole.ndim
    for axis, part in _parts(node, node.inputs[2:]):
        if isinstance(part, Value) or part[2] or (part[0] and b.constants.get(part[0].name, -1) < 0):
            return None
        starts[axis] = int(b.constants[part[0].name]) if part[0] else 0
    return starts


def _put(b: Converter, node: Node) -> str:
    whole, block = node.names[0], b.as_type(node.inputs[1], node.inputs[0].dtype)
    shape, starts = b("Shape", whole), _padding(b, node)
    if starts is not None:
        return b("Pad", block, b.vector(starts, b("Sub", b("Sub", shape, b("Shape", block)), starts)))
    # Indexing an array of positions tells where each value goes.
    positions = _take(b, b("Reshape", b("Range", 0, b("Size", whole), 1), shape), node, node.inputs[2:])
    flat = [b("Reshape", one, [-1]) for one in (whole, positions, b("Expand", block, b("Shape", positions)))]
    if not node.properties["set_instead_of_inc"]:  # A slice has no position twice.
        flat[2] = b("Add", b("Gather", *flat[:2]), flat[2])
    return b("Reshape", b("ScatterElements", *flat), shape)


def _advanced_subtensor(b: Converter, node: Node) -> str:
    indices = node.inputs[1:]
    if not all(one.dtype and one.dtype != "bool" for one in indices):
        raise NotImplementedError("An index that mixes arrays with slices or masks has no counterpart here")
    shape = b("Shape", b("Max", *(one.name for one in indices)))  # The one to which they broadcast.
    columns = [b("Unsqueeze", b("Expand", one.name, shape), [-1]) for one in indices]
    return b("GatherND", node.names[0], b("Concat", *columns, axis=-1))


def _join(b: Converter, node: Node) -> str:
    parts = [b.as_type(one, node.outputs[0].dtype) for one in node.inputs[1:]]
    return b("Concat", *parts, axis=int(b.known(node.inputs[0], "The axis of a join")))


def _split(b: Converter, node: Node) -> List[str]:
    axis = int(b.known(node.inputs[1], "The axis of a split"))
    return b.several(len(node.outputs), "Split", node.names[0], node.names[2], axis=axis)


def _make_vector(b: Converter, node: Node) -> str:
    return b.vector(*(b.as_type(one, node.outputs[0].dtype) for one in node.inputs))


def _unchanged(b: Converter, node: Node) -> str:
    return node.names[0]


OPS: Dict[str, Op] = {
    **dict.fromkeys((*_UNCHANGED, *_ONLY_FOR_GRADIENTS), _unchanged),
    "DimShuffle": _dimshuffle,
    "Shape": lambda b, node: b("Shape", node.names[0]),
    "Shape_i": lambda b, node: b("Gather", b("Shape", node.names[0]), node.properties["i"]),
    "Reshape": lambda b, node: b("Reshape", *node.names),
    "Flatten": lambda b, node: b("Reshape", node.names[0], [0] * (node.properties["outdim"] - 1) + [-1]),
    "Alloc": _alloc,
    "AllocEmpty": _alloc_empty,
    "ARange": lambda b, node: b("Range", *(b.as_type(one, node.outputs[0].dtype) for one in node.inputs)),
    "MakeVector": _make_vector,
    "Join": _join,
    "Split": _split,
    "Subtensor": lambda b, node: _take(b, node.names[0], node, node.inputs[1:]),
    "IncSubtensor": _put,
    "AdvancedSubtensor1": lambda b, node: b("Gather", *node.names),
    "AdvancedSubtensor": _advanced_subtensor,
}
FOR_TRAINING: Dict[str, Op] = {
    **dict.fromkeys(_ONLY_FOR_GRADIENTS[:3], lambda b, node: b("StopGradient", node.names[0])),
    "GradClip": lambda b, node: b(
        "ClipGradient",
        node.names[0],
        *(float(node.properties[f"clip_{end}_bound"]) for end in ("lower", "upper")),
    ),
    "GradScale": lambda b, node: b("ScaleGradient", node.names[0], float(node.properties["multiplier"])),
}
