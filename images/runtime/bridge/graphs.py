"""Translates a graph of TensorFlow 1.15's into a GraphDef that TensorFlow 2 runs alike."""

from tensorflow.core.framework import graph_pb2
from tensorflow.python.framework import device, dtypes

from .. import MYPY
from . import cudnn_rnn, kernels, py_func
from .fallback import NativeKernel, NativeSession, cannot_run

if MYPY:
    from typing import Any, Dict, Iterable, List, Optional, Set, Tuple  # noqa: F401

    from . import Spelling  # noqa: F401

# tf.data's Options, with optimization_options.apply_default_optimizations set to false.
_NO_OPTIMIZATIONS = b"\x1a\x02\x08\x00"


class Translator(object):
    """Translates the nodes of one graph for one Session, as the graph grows."""

    def __init__(self, graph):
        # type: (Any) -> None
        self.graph = graph
        self.native = NativeSession()
        self._functions = []  # type: List[Any]  # The PyFuncs hold them only weakly.
        self._moved = set()  # type: Set[bytes]

    def translate(self, nodes, function_names):
        # type: (Iterable[Any], Iterable[str]) -> Any
        """Return a GraphDef with these NodeDefs and these functions of the graph."""
        result = graph_pb2.GraphDef(node=nodes, versions=self.graph.graph_def_versions)
        self._rewrite(result.node, lambda name, _, index: "%s:%d" % (name, index))
        for name in function_names:
            function = self.graph._functions[name]
            definition = result.library.function.add()
            definition.CopyFrom(function.definition)
            _rename_outputs(definition, self._rewrite(definition.node_def, lambda *parts: "%s:%s:%d" % parts))
            if function.grad_func_name:
                result.library.gradient.add(function_name=name, gradient_func=function.grad_func_name)
        return result

    def _rewrite(self, nodes, output):
        # type: (Any, Spelling) -> Dict[str, str]
        """Rewrite nodes in place. Return the new names of their outputs, as a function's body spells them."""
        renamed = {}  # type: Dict[str, str]
        for node in list(nodes):
            if node.op == "EagerPyFunc":
                self._move_to_cpu(node)
            elif not (node.op in py_func.OPS or node.op in self.graph._functions) and kernels.only_in_1(node):
                renamed.update(self._fall_back(node))
            elif "Dataset" in node.op and "output_types" in node.attr and self._has_side_effects(node):
                _stop_read_ahead(node, nodes, output)
            elif node.op in cudnn_rnn.STEP_OPS and cudnn_rnn.is_needed():
                cudnn_rnn.give_sequence_lengths(node, nodes, output)
            elif node.op in cudnn_rnn.WEIGHT_OPS and cudnn_rnn.is_needed():
                renamed.update(self._call_python(node, cudnn_rnn.weight_converter(self._with_defaults(node))))
        for node in nodes if self._moved else ():
            if "_class" in node.attr:
                colocated = node.attr["_class"].list.s
                colocated[:] = [name for name in colocated if name not in self._moved]
        return renamed

    def _move_to_cpu(self, node):
        # type: (Any) -> None
        """Place a node on the CPU, without the nodes that were to go wherever it goes."""
        node.device = (
            device.DeviceSpec.from_string(node.device).replace(device_type="CPU", device_index=0).to_string()
        )
        if "_class" in node.attr:
            del node.attr["_class"]
        self._moved.add(b"loc:@" + node.name.encode())

    def _with_defaults(self, node):
        # type: (Any) -> Any
        """Return a copy of a node that has all of its attributes."""
        copy = type(node)()
        copy.CopyFrom(node)
        for attribute in self.graph._get_op_def(node.op).attr:
            if attribute.name not in copy.attr:
                copy.attr[attribute.name].CopyFrom(attribute.default_value)
        return copy

    def _signature(self, node):
        # type: (Any) -> Tuple[List[Any], List[Any], List[str]]
        """Return the types of a node's inputs and of its outputs, and the outputs' names."""
        op, node = self.graph._get_op_def(node.op), self._with_defaults(node)
        inputs, outputs = _arguments(op.input_arg, node), _arguments(op.output_arg, node)
        return [kind for _, kind in inputs], [kind for _, kind in outputs], [name for name, _ in outputs]

    def _fall_back(self, node):
        # type: (Any) -> Dict[str, str]
        """Let 1.15's kernel run a node. If it cannot, the node fails, but only when it is run."""
        original = self._with_defaults(node)
        inputs, outputs, _ = self._signature(node)
        cause = _obstacle(original, inputs + outputs)
        if cause is None:
            return self._call_python(node, NativeKernel(self.native, original, inputs, outputs))
        if not inputs and any(kind._is_ref_dtype for kind in outputs):
            raise cannot_run(node.op, cause)  # Its consumers would accept nothing in its place.
        renamed = self._call_python(node, _refusal(node.op, cause))
        # It reads no input, which could fail first and hide the cause.
        node.input[:] = sorted({"^" + name.lstrip("^").partition(":")[0] for name in node.input})
        del node.attr["Tin"].list.type[:]
        return renamed

    def _call_python(self, node, function):
        # type: (Any, Any) -> Dict[str, str]
        """Turn a node into a PyFunc with the same inputs and outputs. Return the outputs' new names."""
        inputs, outputs, names = self._signature(node)
        self._functions.append(function)
        self._move_to_cpu(node)
        node.op = "PyFunc" if self.graph._get_op_def(node.op).is_stateful else "PyFuncStateless"
        node.ClearField("attr")
        node.attr["token"].s = py_func.token_of(function)
        for name, kinds in (("Tin", inputs), ("Tout", outputs)):
            node.attr[name].list.SetInParent()
            node.attr[name].list.type.extend(kind.base_dtype.as_datatype_enum for kind in kinds)
        return {"%s:%s" % (node.name, name): "%s:output:%d" % (node.name, i) for i, name in enumerate(names)}

    def _has_side_effects(self, node):
        # type: (Any) -> bool
        functions = (self.graph._functions.get(value.func.name) for value in node.attr.values())
        is_dataset = [argument.name for argument in self.graph._get_op_def(node.op).output_arg] == ["handle"]
        return is_dataset and any(f and f.definition.signature.is_stateful for f in functions)


def _obstacle(node, types):
    # type: (Any, List[Any]) -> Optional[str]
    """Return why 1.15's kernel cannot stand in for a node, or None if it can."""
    if any(kind == dtypes.variant or kind._is_ref_dtype for kind in types):
        return "it shares a variable, a reader, a dataset or a list with other ops"
    return None if kernels.has_kernel_in_1(node) else "TensorFlow 1.15 has no CPU kernel for it"


def _refusal(op, cause):
    # type: (str, str) -> Any
    def refuse(inputs):
        # type: (List[Any]) -> List[Any]
        raise cannot_run(op, cause)

    return refuse


def _arguments(arguments, node):
    # type: (Any, Any) -> List[Tuple[str, Any]]
    """Return the name and the type of each of a node's inputs or outputs, with its lists spread out."""
    found = []
    for argument in arguments:
        if argument.type_list_attr:
            numbers = list(node.attr[argument.type_list_attr].list.type)
        else:
            count = node.attr[argument.number_attr].i if argument.number_attr else 1
            numbers = [argument.type or node.attr[argument.type_attr].type] * count
        for index, kind in enumerate(map(dtypes.as_dtype, numbers)):
            found.append(("%s:%d" % (argument.name, index), kind._as_ref if argument.is_ref else kind))
    return found


def _rename_outputs(function, renamed):
    # type: (Any, Dict[str, str]) -> None
    for node in function.node_def if renamed else ():
        node.input[:] = [renamed.get(name, name) for name in node.input]
    for key, name in list(function.ret.items()):
        function.ret[key] = renamed.get(name, name)


def _stop_read_ahead(node, nodes, output):
    # type: (Any, Any, Spelling) -> None
    """Wrap a dataset in options that turn off TensorFlow 2's own prefetching.

    Otherwise it would read a variable, or call a generator, before the step that should come first.
    """
    inner = nodes.add()
    inner.CopyFrom(node)
    inner.name += "/without_options"
    node.op = "OptionsDataset"
    node.input[:] = [output(inner.name, "handle", 0)]
    for name in set(node.attr) - {"output_types", "output_shapes"}:
        del node.attr[name]
    node.attr["serialized_options"].s = _NO_OPTIMIZATIONS
