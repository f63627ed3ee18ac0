"""Theano's scan, which is every recurrent layer, as an ONNX Loop."""

from typing import Dict, List

from onnx import helper

from .onnx_graphs import declare
from .theano_nodes import Converter, Node, Op, held_as


def _scan(b: Converter, node: Node) -> List[str]:
    """Scan takes its length, the sequences, the states' buffers, the other outputs' lengths, and the rest.

    A state's buffer begins with its initial value, and comes back with the value after each step.
    """
    given, body = node.properties, node.properties["body"]
    if any(given[key] for key in ("n_mit_mot", "n_mit_sot", "n_shared_outs", "as_while")):
        raise NotImplementedError("A scan with several taps, updates or a condition has no counterpart here")
    steps, *others = node.names
    sequences, others = others[: given["n_seqs"]], others[given["n_seqs"] :]
    buffers, rest = others[: given["n_sit_sot"]], others[given["n_sit_sot"] + given["n_nit_sot"] :]
    types = [held_as(one.dtype) for one in node.outputs]

    outer, b.nodes = b.nodes, []
    step, goes_on, states = b.name("step"), b.name("goes_on"), [b.name("state") for _ in buffers]
    results = b.graph(body, [*(b("Gather", one, step) for one in sequences), *states, *rest])
    inputs = [declare(step, "int64", []), declare(goes_on, bool, [])]
    inputs += [declare(name, dtype, None) for name, dtype in zip(states, types)]
    outputs = [declare(b("Identity", goes_on), bool, [])]
    for count in (len(states), len(results)):  # The states to carry on, and then all values to collect.
        outputs += [declare(b.cast(name, dtype), dtype, None) for name, dtype in zip(results[:count], types)]
    loop, b.nodes = helper.make_graph(b.nodes, b.name("scan"), inputs, outputs), outer

    initial = [b("Gather", one, 0) for one in buffers]
    collected = b.several(len(outputs) - 1, "Loop", steps, True, *initial, body=loop)[len(states) :]
    whole = [b("Concat", b("Unsqueeze", a, [0]), c, axis=0) for a, c in zip(initial, collected)]
    return whole + collected[len(states) :]


OPS: Dict[str, Op] = {"Scan": _scan}
