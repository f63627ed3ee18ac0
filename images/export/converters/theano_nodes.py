"""Walks a Theano graph, as loaders/theano_graph.py wrote it."""

from typing import Any, Callable, Dict, List, Mapping, NamedTuple, Set, Tuple, Union

import numpy as np

from .onnx_graphs import Builder


def held_as(dtype: str) -> str:
    """Return the type that stands for one of Theano's. Runtimes lack many ops for any but these two."""
    return "float32" if dtype.startswith("float") else "int64"


class Value(NamedTuple):
    name: str
    dtype: str
    broadcastable: List[bool]

    @property
    def ndim(self) -> int:
        return len(self.broadcastable)


class Node(NamedTuple):
    inputs: List[Value]
    outputs: List[Value]  # They have no names yet.
    properties: Dict[str, Any]

    @property
    def names(self) -> List[str]:
        return [one.name for one in self.inputs]


Op = Callable[["Converter", Node], Union[str, List[str]]]


class Converter(Builder):
    def __init__(self, ops: Mapping[str, Op], constants: Mapping[str, Any], opset: int) -> None:
        super().__init__(opset)
        self._ops = ops
        self.constants = {name: array.astype(held_as(array.dtype.name)) for name, array in constants.items()}
        self.zeros: Set[str] = set()  # The arrays that are known to hold nothing else.
        self.shapes: Dict[str, List[int]] = {}  # Of what is computed from learnt weights alone.

    def graph(self, graph: Dict[str, Any], inputs: List[str]) -> List[str]:
        """Add a graph's nodes, and return the names of its outputs."""
        names = {variable["name"]: name for variable, name in zip(graph["inputs"], inputs)}

        def values(variables: List[Dict[str, Any]]) -> List[Value]:
            self.shapes.update(
                (names[v["name"]], v["shape"]) for v in variables if v["name"] in names and v["shape"]
            )
            return [Value(names.get(v["name"], v["name"]), v["dtype"], v["broadcastable"]) for v in variables]

        for node in graph["nodes"]:
            if node["op"] not in self._ops:
                raise NotImplementedError(f"Theano's {node['op']} has no counterpart here")
            made = self._ops[node["op"]](
                self, Node(values(node["inputs"]), values(node["outputs"]), node["properties"])
            )
            names.update(zip((v["name"] for v in node["outputs"]), [made] if isinstance(made, str) else made))
        return [one.name for one in values(graph["outputs"])]

    def as_type(self, value: Value, dtype: str) -> str:
        if held_as(value.dtype) == held_as(dtype):
            return value.name
        if value.name in self.constants:
            return self.constant(self.constants[value.name].astype(held_as(dtype)))
        return self.cast(value.name, held_as(dtype))

    def known(self, value: Value, what: str) -> Any:
        if value.name not in self.constants:
            raise NotImplementedError(f"{what} depends on the model's inputs")
        return self.constants[value.name]

    def vector(self, *parts: Any) -> str:
        """Join integers, the names of integer scalars and vectors, and lists of integers."""
        values = [self.constants.get(p) if isinstance(p, str) else p for p in parts]
        if parts and all(one is not None for one in values):
            return self.constant(np.concatenate([np.ravel(one) for one in values]))
        names = [
            self("Reshape", p, [-1]) if isinstance(p, str) else np.array(p, "int64").ravel() for p in parts
        ]
        return self("Concat", *names, axis=0) if names else self.constant(np.zeros(0, "int64"))


def axes_of(node: Node) -> Tuple[int, ...]:
    axis = node.properties["axis"]
    return tuple(range(node.inputs[0].ndim) if axis is None else np.ravel(axis).tolist())
