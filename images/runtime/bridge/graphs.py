"""Translates a graph of TensorFlow 1.15's into a GraphDef that TensorFlow 2 runs alike."""

from tensorflow.core.framework import graph_pb2
from tensorflow.python.framework import device, dtypes

from .. import MYPY, manifest
from . import kernels, py_func, rewrites
from .fallback import NativeKernel, NativeSession, cannot_run

if MYPY:
    from typing import Any, Dict, Iterable, List, Optional, Set, Tuple  # noqa: F401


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
        # type: (Any, rewrites.Spelling) -> Dict[str, str]
        """Rewrite nodes in place. Return the new names of their outputs, as a function's body spells them."""
        renamed = {}  # type: Dict[str, str]
        for node in list(nodes):
            if node.op == "EagerPyFunc":
                self._move_to_cpu(node)
            elif not (node.op in py_func.OPS or node.op in self.graph._functions) and kernels.only_in_1(node):
                renamed.update(self._fall_back(node))
            elif "Dataset" in node.op and "output_types" in node.attr and self._has_side_effects(node):
                rewrites.stop_read_ahead(node, nodes, output)
            elif node.op in rewrites.CUDNN_RNN_OPS and int(manifest.load()["cudnn"].split(".")[0]) >= 9:
                rewrites.give_sequence_lengths(node, nodes, output)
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

    def _fall_back(self, node):
        # type: (Any) -> Dict[str, str]
        """Turn a node into a PyFunc that runs 1.15's kernel."""
        original = type(node)()
        original.CopyFrom(node)
        op = self.graph._get_op_def(node.op)
        for attribute in op.attr:
            if attribute.name not in original.attr:
                original.attr[attribute.name].CopyFrom(attribute.default_value)
        inputs = [kind for _, kind in _arguments(op.input_arg, original)]
        outputs = _arguments(op.output_arg, original)
        output_types = [kind for _, kind in outputs]
        cause = _obstacle(original, inputs + output_types)
        if cause is None:
            function = NativeKernel(self.native, original, inputs, output_types)  # type: Any
        elif not inputs and any(kind._is_ref_dtype for kind in output_types):
            raise cannot_run(node.op, cause)  # Its consumers would accept nothing in its place.
        else:
            # It fails only if it is run. It reads no input, which could fail first and hide the cause.
            function, inputs = _refusal(node.op, cause), []
            node.input[:] = sorted({"^" + name.lstrip("^").partition(":")[0] for name in node.input})
        self._functions.append(function)

        self._move_to_cpu(node)
        node.op = "PyFunc" if op.is_stateful or cause else "PyFuncStateless"
        node.ClearField("attr")
        node.attr["token"].s = py_func.token_of(function)
        for name, kinds in (("Tin", inputs), ("Tout", output_types)):
            node.attr[name].list.SetInParent()
            node.attr[name].list.type.extend(kind.base_dtype.as_datatype_enum for kind in kinds)
        return {
            "%s:%s" % (node.name, name): "%s:output:%d" % (node.name, index)
            for index, (name, _) in enumerate(outputs)
        }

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
