"""Takes what CNTK's own exporter wrote, which serves one sample at a time, and makes it serve a batch."""

import functools
import json
from typing import Any, Callable, Dict, List

import onnx
from onnx import helper, version_converter

from .onnx_graphs import Target, rename

_OPSET = 9  # The first with today's Scan.


def candidates(target: Target) -> List[Callable[[], Any]]:
    return [functools.partial(_batched, target, wrap) for wrap in (_at_once, _one_by_one)]


def _batched(target: Target, wrap: Any) -> Any:
    model = onnx.load("graph.onnx")
    with open("graph.json") as stream:
        variables = json.load(stream)
    if model.opset_import[0].version < _OPSET:
        model = version_converter.convert_version(model, _OPSET)
    graph = model.graph
    constants = {one.name for one in graph.initializer}
    kept = [one for one in graph.input if one.name not in constants]
    del graph.input[:], graph.value_info[:]
    graph.input.extend(kept)
    # CNTK 2.7 writes a variable's name, and earlier releases its id.
    rename(
        graph, {old: "cntk_" + name for name, uid, _ in variables for old in (name, name + "_Output", uid)}
    )
    inputs, outputs = target.inputs, target.outputs
    # CNTK puts a sequence's steps before the batch.
    batch_axes = {name: count - 1 for name, _, count in variables}
    nodes = wrap(graph, [one.name for one in inputs], [one.name for one in outputs], batch_axes)
    graph.CopyFrom(helper.make_graph(nodes, "model", inputs, outputs, graph.initializer))
    return model


def _at_once(graph: Any, inputs: List[str], outputs: List[str], axes: Dict[str, int]) -> List[Any]:
    if any(axes.values()):
        raise NotImplementedError("it has sequences")
    before = [helper.make_node("Identity", [name], ["cntk_" + name]) for name in inputs]
    return [
        *before,
        *graph.node,
        *(helper.make_node("Identity", ["cntk_" + name], [name]) for name in outputs),
    ]


def _one_by_one(graph: Any, inputs: List[str], outputs: List[str], axes: Dict[str, int]) -> List[Any]:
    nodes = [helper.make_node("Unsqueeze", ["one_" + n], ["cntk_" + n], axes=[axes[n]]) for n in inputs]
    nodes += graph.node
    nodes += [helper.make_node("Squeeze", ["cntk_" + n], ["one_" + n], axes=[axes[n]]) for n in outputs]
    sides = [[helper.make_empty_tensor_value_info("one_" + n) for n in names] for names in (inputs, outputs)]
    body = helper.make_graph(nodes, "sample", *sides)
    return [helper.make_node("Scan", inputs, outputs, body=body, num_scan_inputs=len(inputs))]
