"""Connects one tensor to another's consumers for a callable, as tf.keras does to read from a Dataset.

The C API has no callables, so the nodes that depend on such a tensor are copied, and read from the source.
Fetching the source first would take two steps, and an iterator would move on between them.
"""

import itertools

from .. import MYPY

if MYPY:
    from typing import Any, Dict, List, Sequence, Set, Tuple  # noqa: F401

_numbers = itertools.count()


def connect(graph, options):
    # type: (Any, Any) -> Tuple[List[Any], List[str], List[str]]
    """Return the copied nodes, and the fetches and targets that take the place of the callable's own."""
    suffix = "/connected_%d" % next(_numbers)
    sources = {
        graph.as_graph_element(_tensor_name(pair.to_tensor)).name: _tensor_name(pair.from_tensor)
        for pair in options.tensor_connection
    }
    fetches = [_tensor_name(name) for name in options.fetch]
    given = set(sources).union(map(_tensor_name, options.feed))
    roots = [graph.as_graph_element(name).op for name in fetches if name not in given]
    needed = _needed(roots + [graph.get_operation_by_name(name) for name in options.target], given)
    copied = _dependent(needed, set(sources), given)

    def renamed(name):
        # type: (str) -> str
        if name.startswith("^"):
            return name + suffix * (name[1:] in copied)
        name = _tensor_name(name)
        op, _, index = name.rpartition(":")
        return sources.get(name) or (
            "%s%s:%s" % (op, suffix, index) if op in copied and name not in given else name
        )

    nodes = [op.node_def for op in needed if op.name in copied]
    for node in nodes:
        node.name += suffix
        node.input[:] = [renamed(name) for name in node.input]
    return nodes, [renamed(name) for name in fetches], [renamed("^" + name)[1:] for name in options.target]


def _tensor_name(name):
    # type: (str) -> str
    return name if ":" in name else name + ":0"


def _before(op, given):
    # type: (Any, Set[str]) -> List[Any]
    return [tensor.op for tensor in op.inputs if tensor.name not in given] + list(op.control_inputs)


def _needed(roots, given):
    # type: (List[Any], Set[str]) -> Set[Any]
    """Return the ops that run when `roots` do, and the tensors in `given` have their values."""
    needed, pending = set(), list(roots)
    while pending:
        op = pending.pop()
        if op not in needed:
            needed.add(op)
            pending += _before(op, given)
    return needed


def _dependent(ops, connected, given):
    # type: (Set[Any], Set[str], Set[str]) -> Set[str]
    """Return the names of those ops that depend on a connected tensor."""
    after = {}  # type: Dict[Any, List[Any]]
    for op in ops:
        for earlier in _before(op, given):
            after.setdefault(earlier, []).append(op)
    found = set()  # type: Set[str]
    pending = [op for op in ops if any(tensor.name in connected for tensor in op.inputs)]
    while pending:
        op = pending.pop()
        if op.name not in found:
            found.add(op.name)
            pending += after.get(op, [])
    return found
