"""Helpers for writing and changing ONNX graphs."""

import itertools
from typing import Any, Dict, List, Mapping, Optional, Sequence

import numpy as np
from onnx import helper, numpy_helper

OPSET = 18
_IR_VERSION = 8  # The one that came with that opset. A newer one would shut out older runtimes.


def rename(graph: Any, new: Mapping[str, str]) -> None:
    for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
        value.name = new.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [new.get(name, name) for name in node.input]
        node.output[:] = [new.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename(attribute.g, new)


def declare(name: str, dtype: Any, shape: Optional[Sequence[Any]]) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def ends(task: Dict[str, Any], runs: List[Any]) -> List[List[Any]]:
    """Declare the model's inputs and outputs, with the sizes that the runs show to be fixed."""
    inputs, outputs = [], []
    for n, (array, shape) in enumerate(zip(runs[0].inputs, task["shapes"])):
        shape = [None] * array.ndim if shape is None else shape
        sizes = [size or (f"input_{n}_axis_{axis}" if axis else "batch") for axis, size in enumerate(shape)]
        inputs.append(declare(f"dlstrata_input_{n}", array.dtype, sizes))
    is_fixed = all(shape is not None and all(shape[1:]) for shape in task["shapes"])
    for n, (first, second) in enumerate(zip(runs[0].outputs, runs[1].outputs)):
        sizes = [a if a == b and is_fixed else None for a, b in zip(first.shape, second.shape)]
        outputs.append(declare(f"dlstrata_output_{n}", first.dtype, sizes))
    return [inputs, outputs]


class Builder:
    """Collects nodes. Their inputs are names, or values that become constants."""

    def __init__(self) -> None:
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
        outputs = [self.name(op) for _ in range(count)]
        self.nodes.append(helper.make_node(op, names, outputs, **attributes))
        return outputs

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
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
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="dlstrata"
        )


def _needed(nodes: Sequence[Any], used: Any) -> List[Any]:
    """Return the nodes on which the names in `used` depend, and add the names that they read."""
    kept = []
    for node in reversed(nodes):
        if used.intersection(node.output):
            kept.append(node)
            used.update(node.input)
            for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
                used.update(name for inner in body.node for name in inner.input)
    return kept[::-1]
