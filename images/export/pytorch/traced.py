"""Writes an ONNX graph as the body of a torch.nn.Module, op by op."""

import re
from typing import Any, Dict, List, Tuple

import numpy as np
import torch
from onnx import helper, numpy_helper

from . import source, traced_ops
from .source import Names

_MOST_INLINE = 16  # A constant with more values is kept with the weights.


class Traced:
    def __init__(self, model: Any, weights: Dict[str, Tuple[int, ...]], shares_ties: bool) -> None:
        """The graph's last inputs are the `weights`, which are given by their names and shapes."""
        self.shares_ties, self._names = shares_ties, Names(weights)
        self.buffers: Dict[str, Any] = {}
        self.constants: Dict[str, Any] = {}
        self._texts: Dict[str, str] = {"": "None"}
        self._lines: List[str] = []
        self._depth = 2
        self._members = [
            f"self.{name} = nn.Parameter(torch.zeros({shape}))" for name, shape in weights.items()
        ]
        count = len(model.graph.input) - len(weights)
        inputs = ["x"] if count == 1 else [self._names.new(f"x_{n + 1}") for n in range(count)]
        outputs = self._graph(model.graph, [*inputs, *(f"self.{name}" for name in weights)])
        self.line(f"return {', '.join(outputs)}")
        members = "".join(f"        {line}\n" for line in ["super().__init__()", *self._members])
        self.body = '    """It was traced from the original, op by op."""\n\n'
        self.body += f"    def __init__(self):\n{members}\n" if self._members else ""
        self.body += "\n".join([f"    def forward(self, {', '.join(inputs)}):", *self._lines])

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    def tensor(self, name: str) -> str:
        if name not in self._texts:
            array, own = self.constants[name], self._names.new("constant")
            value = torch.from_numpy(
                np.array(array, "float32" if array.dtype.kind == "f" else None, order="C")
            )
            if 0 < array.size <= _MOST_INLINE:
                made = f"torch.tensor({source.literal(_plain(array))}, dtype={value.dtype}), persistent=False"
            else:
                made, self.buffers[own] = f"torch.zeros({array.shape}, dtype={value.dtype})", value
            self._members.append(f"self.register_buffer('{own}', {made})")
            self._texts[name] = f"self.{own}"
        return self._texts[name]

    def plain(self, name: str) -> str:
        """Return the text of a tensor as Python's numbers."""
        if name in self.constants:
            return source.literal(_plain(self.constants[name]))
        return f"{self.tensor(name)}.tolist()" if name else "None"

    def operands(self, names: List[str]) -> List[str]:
        """A single number may stand as it is beside a tensor."""
        is_number = [name in self.constants and not self.constants[name].ndim for name in names]
        return [
            f"({self.plain(n)})" if one and not all(is_number) else self.tensor(n)
            for n, one in zip(names, is_number)
        ]

    def _graph(self, graph: Any, inputs: List[str]) -> List[str]:
        self.constants |= {one.name: numpy_helper.to_array(one) for one in graph.initializer}
        self._texts |= zip((one.name for one in graph.input), inputs)
        for node in graph.node:
            settings = {one.name: helper.get_attribute_value(one) for one in node.attribute}
            if node.op_type == "Constant":
                self.constants[node.output[0]] = numpy_helper.to_array(settings["value"])
            elif node.op_type == "Identity" and node.input[0] in self.constants:
                self.constants[node.output[0]] = self.constants[node.input[0]]
            elif node.op_type in ("Loop", "Scan", "If"):
                outputs = {"Loop": self._loop, "Scan": self._scan, "If": self._if}[node.op_type](
                    node, settings
                )
                self._texts |= zip(node.output, outputs)
            else:
                self._assign(node, traced_ops.expression(self, node, settings))
        return [self.tensor(one.name) for one in graph.output]

    def _assign(self, node: Any, text: str) -> None:
        if re.fullmatch(r"[\w.]+", text):
            self._texts[node.output[0]] = text
            return
        stem = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", node.op_type).lower()
        names = [self._names.new(stem) for _ in node.output]
        self.line(f"{', '.join(names)}{',' * (node.op_type == 'Split')} = {text}")
        self._texts |= zip(node.output, names)

    def _loop(self, node: Any, settings: Dict[str, Any]) -> List[str]:
        body, (count, condition, *initial) = settings["body"], node.input
        goes_on = self._variable("goes_on", self.tensor(condition) if condition else "torch.tensor(True)")
        states = [goes_on, *(self._variable("state", self.tensor(name)) for name in initial)]
        lists, counter = (
            [self._variable("steps", "[]") for _ in body.output[len(states) :]],
            self._names.new("time"),
        )
        self.line(f"for {counter} in range({f'int({self.tensor(count)})' if count else '2**62'}):")
        self._depth += 1
        self.line(f"if not {goes_on}: break")
        now = self._variable("now", f"torch.tensor({counter}, device={goes_on}.device)")
        return self._end_loop(states, lists, self._graph(body, [now, *states]))[1:]

    def _scan(self, node: Any, settings: Dict[str, Any]) -> List[str]:
        if any(any(value) for name, value in settings.items() if name.startswith("scan_")):
            raise NotImplementedError("a traced layer has a loop that runs backwards, or along another axis")
        body, count = settings["body"], len(node.input) - settings["num_scan_inputs"]
        states = [self._variable("state", self.tensor(name)) for name in node.input[:count]]
        lists = [self._variable("steps", "[]") for _ in body.output[count:]]
        items = [self._names.new("now") for _ in node.input[count:]]
        self.line(f"for {', '.join(items)}, in zip({', '.join(map(self.tensor, node.input[count:]))}):")
        self._depth += 1
        return self._end_loop(states, lists, self._graph(body, [*states, *items]))

    def _end_loop(self, states: List[str], lists: List[str], results: List[str]) -> List[str]:
        for name, value in zip(lists, results[len(states) :]):
            self.line(f"{name}.append({value})")
        if states:
            self.line(f"{', '.join(states)} = {', '.join(results[: len(states)])}")
        self._depth -= 1
        return [*states, *(self._variable("stacked", f"torch.stack({name})") for name in lists)]

    def _if(self, node: Any, settings: Dict[str, Any]) -> List[str]:
        names = [self._names.new("chosen") for _ in node.output]
        for head, branch in ((f"if {self.tensor(node.input[0])}:", "then_branch"), ("else:", "else_branch")):
            self.line(head)
            self._depth += 1
            results = self._graph(settings[branch], [])
            self.line(f"{', '.join(names)} = {', '.join(results)}")
            self._depth -= 1
        return names

    def _variable(self, stem: str, text: str) -> str:
        name = self._names.new(stem)
        self.line(f"{name} = {text}")
        return name


def _plain(array: Any) -> Any:
    """A float32 is written with the fewest digits that give it back."""
    return array.astype(str).astype(float).tolist() if array.dtype == "float32" else array.tolist()
