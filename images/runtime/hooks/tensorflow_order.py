"""Makes the writes of one TensorFlow run wait for the ops that read the old values.

TensorFlow runs ops in any order that their edges allow. An op cannot gain an edge once a Session has it, and
other runs may share it, so a write that must wait is replaced by a copy, as is all that follows it.
"""

from __future__ import absolute_import

import re
from collections import OrderedDict, defaultdict

from .. import MYPY
from .tensorflow_step import ENTER, EXIT, MERGE, NEXT_ITERATION, SWITCH, in_order, nodes_for

if MYPY:
    from typing import Any, Container, Dict, Iterator, List, Sequence, Set, Tuple  # noqa: F401

    from .tensorflow_step import Node  # noqa: F401

_WRITE = re.compile(r"(Resource)?(Assign|Scatter|(Sparse)?Apply|StridedSliceAssign)")
# These have finished with their inputs when they end. Any other op may hand on a view of the variable.
_COMPUTES = re.compile(
    r"(Add|AddV2|Sub|Mul|Div|RealDiv|FloorDiv|FloorMod|Pow|Square|Sqrt|Abs|Sign|Maximum|Minimum|Equal"
    r"|NotEqual|(Less|Greater)(Equal)?|BiasAdd|(Batch)?MatMul(V2)?|(Resource)?Gather(V2)?|ReadVariableOp"
    r"|Conv[23]D\w*|DepthwiseConv\w*|FusedBatchNorm\w*|CudnnRNN(Backprop)?(V\d)?)$"
)
_READS_NO_VALUE = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike", "VariableShape")
_STAYS = 1  # The bit for the results and the loops, which are never replaced.


def ordered(update, results, fed):
    # type: (Any, Sequence[Any], Container[str]) -> Any
    """Return an op that does what `update` does with no race, or `update` itself if it has none.

    The ops `results` run with it, and `fed` has the names of the fed tensors. A read that the code put after
    a write stays there, and a write that a result needs is left alone.
    """
    nodes = nodes_for([update] + list(results), fed)
    order = _Order(nodes, results)
    for variable, writes in order.writes.items():
        for earlier, later in zip(writes, writes[1:]):
            order.take_turns(variable, earlier, later)
    for variable, writes in order.writes.items():
        for write in filter(order.can_move, writes):
            order.wait_for_readers(variable, write)
    return order.rebuild().get(update, update)


class _Order(object):
    """Collects the missing edges. Each write has a bit, and a set of writes is the sum of their bits."""

    def __init__(self, nodes, results):
        # type: (Dict[Any, Node], Sequence[Any]) -> None
        self.writes = OrderedDict()  # type: Dict[Node, List[Node]]
        self._nodes = nodes
        self._bits = {}  # type: Dict[Node, int]
        self._waits = defaultdict(list)  # type: Dict[Node, List[Any]]
        self._inputs = defaultdict(dict)  # type: Dict[Node, Dict[int, Any]]
        forwards = in_order(nodes.values())
        for node in sorted(forwards, key=lambda node: node.op._id):
            variable = _WRITE.match(node.type) and _is_variable(node.inputs[0]) and _origin(node.op)
            if variable in nodes:
                self._bits[node] = 2 << len(self._bits)
                self.writes.setdefault(nodes[variable], []).append(node)
        staying = [nodes[op] for op in results] + [
            node for node in forwards if node.type in ENTER + EXIT + NEXT_ITERATION
        ]
        self._follows, self._leads_to, self._precedes = (defaultdict(int, self._bits) for _ in range(3))
        for node in staying:
            self._leads_to[node] |= _STAYS
        _spread(self._follows, forwards, "after")
        _spread(self._leads_to, forwards[::-1], "before")
        # A Merge does not wait for the branch that is not taken.
        _spread(self._precedes, forwards[::-1], "before", stop=MERGE)
        self._followed = dict(self._follows)  # This stays as the code had it.

    def can_move(self, node):
        # type: (Node) -> bool
        return not self._leads_to[node] & _STAYS

    def _wait(self, node, earlier):
        # type: (Node, Node) -> None
        self._waits[node].append(earlier.op)
        node.before.append(earlier)
        earlier.after.append(node)
        self._follows[node] |= self._follows[earlier]
        _spread(self._follows, [node], "after")

    def take_turns(self, variable, earlier, later):
        # type: (Node, Node, Node) -> None
        """Order two writes of one variable, as by a shared layer. The later one starts from the earlier."""
        is_ordered = self._follows[later] & self._bits[earlier] or self._follows[earlier] & self._bits[later]
        if is_ordered or not self.can_move(later) or not later.can_wait_for(earlier):
            return
        self._wait(later, earlier)
        own = self._only_for(later)
        is_repeat = sorted(node.type for node in own) == sorted(node.type for node in self._only_for(earlier))
        if is_repeat and later.type in ("Assign", "AssignVariableOp"):
            return  # A weight that a model lists twice takes one step, as on Theano.
        views = [variable]
        for view in views:
            for reader, place in view.users:
                if reader in own and reader is not later and reader.can_wait_for(earlier):
                    self._wait(reader, earlier)
                    if view.type == "Identity" and view.inputs[0].op is variable.op:
                        self._inputs[reader][place] = view.inputs[0]  # The view may keep the old buffer.
                elif reader.type == "Identity" or (reader.type in SWITCH and place == 0):
                    views.append(reader)

    def _only_for(self, write):
        # type: (Node) -> Set[Node]
        """Return a write, and the nodes that nothing else needs."""
        found, todo = {write}, [write]
        while todo:
            for node in todo.pop().before:
                if node not in found and self._leads_to[node] == self._leads_to[write]:
                    found.add(node)
                    todo.append(node)
        return found

    def wait_for_readers(self, variable, write):
        # type: (Node, Node) -> None
        """Follow the variable's value until it has been used, and make the write wait for that."""
        bit = self._bits[write]
        todo = [(node, place, False) for node, place in variable.users]
        seen = set()  # type: Set[Tuple[Node, int, bool]]
        while todo:
            node, place, is_used = step = todo.pop()
            if step in seen or node is write or node.type in _READS_NO_VALUE:
                continue
            seen.add(step)
            if node in self._bits and place > 0 and not is_used:
                if node not in self.writes[variable] and self._copy_input(node, place, write):
                    continue
                is_used = True
            if self._follows[node] & bit:
                continue
            is_used = is_used or _computes(node)
            if is_used and self._precedes[node] & bit:
                continue
            if not is_used and node.type.startswith("StackPush"):
                # A loop keeps views of its first state for the gradient, which pops them much later.
                todo.extend((user, index, False) for user, index in self._nodes[_origin(node.op)].users)
            if (is_used or not node.users) and write.can_wait_for(node):
                if node not in write.before:
                    self._wait(write, node)
            elif is_used:
                todo.extend((later, -1, True) for later in node.after)
            else:
                todo.extend((user, index, False) for user, index in node.users)

    def _copy_input(self, other, place, write):
        # type: (Node, int, Node) -> bool
        """Give another write a copy of the variable in place of a view, so that two variables can swap."""
        view = other.inputs[place]
        follows = any(self._follows[node] for node in other.before if node.op is view.op)
        is_ordered = self._followed[other] & self._bits[write] or self._precedes[other] & self._bits[write]
        if follows or is_ordered or not (self.can_move(other) and write.can_wait_for(other)):
            return False
        if view.dtype.base_dtype.name in ("string", "resource") or other.branches:
            return False
        if place not in self._inputs[other]:
            with view.graph.control_dependencies(None), view.graph.colocate_with(view.op):
                self._inputs[other][place] = view & True if view.dtype.base_dtype.name == "bool" else view * 1
        self._waits[write].append(self._inputs[other][place].op)
        return True

    def rebuild(self):
        # type: () -> Dict[Any, Any]
        """Return the replacement of each op that changes."""
        changed = defaultdict(int, dict.fromkeys(list(self._waits) + list(self._inputs), 1))
        _spread(changed, list(changed), "after")
        new = {}  # type: Dict[Any, Any]
        for node in in_order(changed):
            op, graph = node.op, node.op.graph
            needed = {one.op for one in node.before}  # The others are fed.
            inputs = [self._inputs[node].get(place, tensor) for place, tensor in enumerate(node.inputs)]
            inputs = [
                new[x.op].outputs[x.value_index] if x.op in new and x.op in needed else x for x in inputs
            ]
            waits = [new.get(one, one) for one in list(op.control_inputs) + self._waits[node]]
            kinds, attributes = [x.dtype for x in op.outputs], dict(op.node_def.attr)
            with graph.control_dependencies(None), graph.control_dependencies(waits):
                with graph.name_scope(None), graph.device(None), graph.device(op.device):
                    name = op.name + "_ordered"
                    new[op] = graph.create_op(
                        op.type, inputs, kinds, name=name, attrs=attributes, op_def=op.op_def
                    )
        return new


def _spread(bits, start, direction, stop=()):
    # type: (Dict[Node, int], List[Node], str, Container[str]) -> None
    """Hand each node's bits on to all that comes after it, or before it."""
    todo, waiting = list(start), set(start)
    for node in todo:
        waiting.remove(node)
        for other in () if node.type in stop else getattr(node, direction):
            if bits[node] & ~bits[other]:
                bits[other] |= bits[node]
                if other not in waiting:
                    waiting.add(other)
                    todo.append(other)


def _is_variable(tensor):
    # type: (Any) -> bool
    return bool(tensor.dtype != tensor.dtype.base_dtype or tensor.dtype.name == "resource")


def _origin(op):
    # type: (Any) -> Any
    """Return the op of the variable that an op's first input refers to."""
    while len(op.inputs) and _is_variable(op.inputs[0]):
        op = op.inputs[0].op
    return op


def _computes(node):
    # type: (Node) -> bool
    if node.type == "Cast":
        return bool(node.inputs[0].dtype.base_dtype != node.op.outputs[0].dtype)
    return bool(_COMPUTES.match(node.type))
