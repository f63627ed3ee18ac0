"""Describes the part of a TensorFlow graph that one run computes: its edges, branches and loops."""

from __future__ import absolute_import

from .. import MYPY

if MYPY:
    from typing import Any, Container, Dict, FrozenSet, Iterable, List, Tuple  # noqa: F401

SWITCH, MERGE = ("Switch", "RefSwitch"), ("Merge", "RefMerge")
ENTER, EXIT = ("Enter", "RefEnter"), ("Exit", "RefExit")
NEXT_ITERATION = ("NextIteration", "RefNextIteration")


class Node(object):
    """One op. TensorFlow is slow to answer questions about it, so the answers are kept."""

    def __init__(self, op):
        # type: (Any) -> None
        self.op, self.type, self.inputs = op, op.type, list(op.inputs)
        self.before = []  # type: List[Node]
        self.after = []  # type: List[Node]
        # Each node that takes one of its outputs, and the place of that input.
        self.users = []  # type: List[Tuple[Node, int]]
        # It runs only if each of these predicates has this value.
        self.branches = frozenset()  # type: FrozenSet[Tuple[str, int]]
        self.loop_depth = 0

    def can_wait_for(self, other):
        # type: (Node) -> bool
        """Tell whether `other` runs once whenever this does. What waits for a skipped op is skipped too."""
        is_plain = other.type not in SWITCH and not other.loop_depth and not self.loop_depth
        return is_plain and other.branches <= self.branches


def nodes_for(targets, fed):
    # type: (Iterable[Any], Container[str]) -> Dict[Any, Node]
    """Return the node of each op that the target ops need, when the tensors of these names are fed."""
    nodes = {op: Node(op) for op in targets}
    todo = list(nodes.values())
    while todo:
        node = todo.pop()
        edges = [(tensor.op, place) for place, tensor in enumerate(node.inputs) if tensor.name not in fed]
        for op, place in edges + [(op, -1) for op in node.op.control_inputs]:
            if op not in nodes:
                nodes[op] = Node(op)
                todo.append(nodes[op])
            node.before.append(nodes[op])
            nodes[op].after.append(node)
            if place >= 0:
                nodes[op].users.append((node, place))
    for node in in_order(nodes.values()):
        _place(node)
    return nodes


def in_order(nodes):
    # type: (Iterable[Node]) -> List[Node]
    """Sort nodes so that each comes after those of them that it needs, apart from a loop's way back."""
    nodes = sorted(nodes, key=lambda node: node.op._id)
    missing = dict.fromkeys(nodes, 0)
    for node in nodes:
        missing[node] = sum(one in missing and one.type not in NEXT_ITERATION for one in node.before)
    found = [node for node in nodes if not missing[node]]
    for node in found:
        for later in () if node.type in NEXT_ITERATION else node.after:
            if later in missing:
                missing[later] -= 1
                if not missing[later]:
                    found.append(later)
    return found


def _place(node):
    # type: (Node) -> None
    """Find the branches and loops around a node. TensorFlow's own record of them leaves out gradients."""
    before = [one for one in node.before if one.type not in NEXT_ITERATION]
    node.loop_depth = max([0] + [one.loop_depth for one in before])
    node.loop_depth += (node.type in ENTER) - (node.type in EXIT)
    edges = [_branches_between(one, node) for one in before]
    branches = frozenset(branch for edge in edges for branch in edge)
    if node.type in MERGE:  # It ends the branches of a predicate when it has an input from each.
        sides = {(name, side) for edge in edges for name, side in edge if (name, 1 - side) not in edge}
        branches -= {(name, side) for name, side in sides if (name, 1 - side) in sides}
    node.branches = branches


def _branches_between(source, node):
    # type: (Node, Node) -> FrozenSet[Tuple[str, int]]
    if source.type not in SWITCH:
        return source.branches
    predicate = source.inputs[1]
    while predicate.op.type == "Identity":
        predicate = predicate.op.inputs[0]
    if predicate.op.type == "LoopCond":
        return source.branches
    return source.branches | {(predicate.name, x.value_index) for x in node.inputs if x.op is source.op}
