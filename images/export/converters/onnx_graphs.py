"""Helpers for writing and changing ONNX graphs."""

import itertools
from typing import Any, Dict, Iterator, List, Mapping, NamedTuple, Optional, Sequence, Tuple

import numpy as np
from onnx import helper, numpy_helper

OPSET = 18
# The opset from which each op takes its last input as such. Before it, that is an attribute with this name.
_AS_INPUT = dict.fromkeys(("ReduceMax", "ReduceMin", "ReduceProd"), (18, "axes"))
_AS_INPUT |= dict.fromkeys(("ReduceSum", "Squeeze", "Unsqueeze"), (13, "axes")) | {"Split": (13, "split")}
_OPPOSITES = {"LessOrEqual": "Greater", "GreaterOrEqual": "Less"}


class Target(NamedTuple):
    """What a converter is to make."""

    stem: str  # Of the loader's files.
    inputs: List[Any]
    outputs: List[Any]
    opset: int = OPSET
    is_for_training: bool = False  # Then ops that only change the gradient are kept, as ops of our own.


class Unconvertible(Exception):
    def __init__(self, message: str, before: str = "") -> None:
        super().__init__(message)
        self.before = before  # The name of a tensor that the op reads.


def rename(graph: Any, new: Mapping[str, str]) -> None:
    for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
        value.name = new.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [new.get(name, name) for name in node.input]
        node.output[:] = [new.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename(attribute.g, new)


def spell_out_sigmoids(graph: Any) -> bool:
    """Tell whether there were any. ONNX Runtime's own is accurate to 1e-7 of 1, and so not near 0."""
    nodes = []
    for node in graph.node:
        if node.op_type != "Sigmoid":
            nodes.append(node)
            continue
        one, *parts = (f"{node.output[0]}/{name}" for name in ("one", "negative", "power", "sum"))
        nodes.append(
            helper.make_node("Constant", [], [one], value=numpy_helper.from_array(np.ones((), "float32")))
        )
        steps = [("Neg", node.input), ("Exp", parts[:1]), ("Add", [parts[1], one]), ("Reciprocal", parts[2:])]
        nodes += [
            helper.make_node(op, given, [made]) for (op, given), made in zip(steps, [*parts, *node.output])
        ]
    has_changed = len(nodes) > len(graph.node)
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return has_changed


def declare(name: str, dtype: Any, shape: Optional[Sequence[Any]]) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def ends(shapes: List[Any], runs: List[Any]) -> Tuple[List[Any], List[Any]]:
    """Declare the model's inputs and outputs, with the sizes that the runs show to be fixed."""
    inputs, outputs = [], []
    for n, (array, shape) in enumerate(zip(runs[0].inputs, shapes)):
        sizes = [size or (f"input_{n}_axis_{axis}" if axis else "batch") for axis, size in enumerate(shape)]
        inputs.append(declare(f"dlstrata_input_{n}", array.dtype, sizes))
    is_fixed = all(all(shape[1:]) for shape in shapes)
    for n, (first, second) in enumerate(zip(runs[0].outputs, runs[1].outputs)):
        sizes = [a if a == b and is_fixed else None for a, b in zip(first.shape, second.shape)]
        outputs.append(declare(f"dlstrata_output_{n}", first.dtype, sizes))
    return inputs, outputs


class Builder:
    """Collects nodes. Their inputs are names, or values that become constants."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: List[Any] = []
        self.constants: Dict[str, Any] = {}
        self._numbers = itertools.count()

    def name(self, stem: str) -> str:
        return f"{stem}:{next(self._numbers)}"

    def constant(self, value: Any) -> str:
        array, name = np.asarray(value), self.name("constant")
        self.constants[name] = array.astype(
            "float32" if array.dtype.kind == "f" and array.size else array.dtype
        )
        return name

    def several(self, count: int, op: str, *inputs: Any, **attributes: Any) -> List[str]:
        names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        if op in _AS_INPUT and self.opset < _AS_INPUT[op][0]:
            attributes[_AS_INPUT[op][1]] = self.constants[names.pop()].tolist()
        outputs = [self.name(op) for _ in range(count)]
        self.nodes.append(helper.make_node(op, names, outputs, **attributes))
        return outputs

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node as opset 18 has it, or the nodes that stand for it in an earlier one."""
        if op == "Shape" and attributes and self.opset < 15:
            return self("Slice", self(op, *inputs), [attributes.get("start", 0)], [attributes.get("end", 99)])
        if op in _OPPOSITES and self.opset < 12:
            return self("Not", self(_OPPOSITES[op], *inputs))
        if op in ("Max", "Min") and self.opset < 12 and len(inputs) == 2:  # They take no integers there.
            return self("Where", self("Greater" if op == "Max" else "Less", *inputs), *inputs)
        return self.several(1, op, *inputs, **attributes)[0]

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def model(self, inputs: List[Any], outputs: List[Any], values: List[str]) -> Any:
        """Return the model whose declared outputs have these values."""
        for output, value in zip(outputs, values):
            self.nodes.append(
                helper.make_node("Cast", [value], [output.name], to=output.type.tensor_type.elem_type)
            )
        used = {output.name for output in outputs}
        nodes = _needed(self.nodes, used)
        constants = [numpy_helper.from_array(v, name) for name, v in self.constants.items() if name in used]
        graph = helper.make_graph(nodes, "model", inputs, outputs, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, producer_name="dlstrata")


def _needed(nodes: Sequence[Any], used: Any) -> List[Any]:
    """Return the nodes on which the names in `used` depend, and add the names that they read."""
    kept = []
    for node in reversed(nodes):
        if used.intersection(node.output):
            kept.append(node)
            used.update(_read_by(node))
    return kept[::-1]


def _read_by(node: Any) -> Iterator[str]:
    yield from node.input
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        for inner in body.node:
            yield from _read_by(inner)
