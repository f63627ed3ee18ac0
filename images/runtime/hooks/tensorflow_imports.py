"""Replaces the ops that the device cannot run in a graph that is imported. Every tensor keeps its name."""

from __future__ import absolute_import

import copy
import functools

from tensorflow.core.framework import graph_pb2
from tensorflow.python.framework import dtypes, importer, ops
from tensorflow.python.ops import array_ops, gradients

from .. import MYPY
from . import no_gpu, tensorflow_cudnn, tensorflow_fused, tensorflow_ops

if MYPY:
    from typing import Any, Callable, Dict, List, Tuple  # noqa: F401

_import = importer.import_graph_def
_BACKPROP = "CudnnRNNBackprop"
_DECIDING = ("data_format", "dilations", "explicit_paddings", "padding", "strides", "T")


def install(on_cpu):
    # type: (Callable[[], bool]) -> None
    names = ("import_graph_def", "import_graph_def_for_function")  # The second is for a SavedModel's.
    originals = [getattr(importer, name) for name in names if hasattr(importer, name)]
    no_gpu.replace("tensorflow", [(original, _wrap(original, on_cpu)) for original in originals])


def _wrap(original, on_cpu):
    # type: (Any, Callable[[], bool]) -> Any
    @functools.wraps(original)
    def import_graph_def(graph_def, *arguments, **options):
        # type: (Any, *Any, **Any) -> Any
        loops = []  # type: List[Any]
        if isinstance(graph_def, graph_pb2.GraphDef):
            graph_def = _with_portable_functions(tensorflow_fused.split(graph_def), on_cpu())
            names = _to_replace(graph_def.node, original is not _import, on_cpu())
            graph_def, loops = _portable(graph_def, names)
        result = original(graph_def, *arguments, **options)
        for loop in loops:
            _restore(loop)
        return result

    return import_graph_def


def _to_replace(nodes, in_function, is_on_cpu):
    # type: (Any, bool, bool) -> List[str]
    names = []
    for node in nodes:
        if node.op.startswith("CudnnRNN"):
            # Those in a function belong to TensorFlow 2's LSTM and GRU, which have a plain version too.
            names += [node.name] if is_on_cpu and not in_function else []
        elif node.op in tensorflow_ops.FUNCTIONS:
            given = {name: node.attr[name] for name in _DECIDING if name in node.attr}
            known = {name: value.s or list(value.list.i) or value.type for name, value in given.items()}
            names += [node.name] if tensorflow_ops.rule(node.op, known, is_on_cpu) else []
    return names


def _with_portable_functions(graph_def, is_on_cpu):
    # type: (Any, bool) -> Any
    found = [_to_replace(function.node_def, True, is_on_cpu) for function in graph_def.library.function]
    if not any(found):
        return graph_def
    result = copy.deepcopy(graph_def)
    for function, names in zip(result.library.function, found):
        for name in names:
            _replace_in_function(function, name, graph_def.versions)
    return result


def _replace_in_function(function, name, versions):
    # type: (Any, str, Any) -> None
    """Replace a node in a graph of its own, and copy the result back in a function's spelling."""
    index = [node.name for node in function.node_def].index(name)
    old, alone = copy.deepcopy(function.node_def[index]), graph_pb2.GraphDef(versions=versions)
    node = alone.node.add(name=name, op=old.op, device=old.device)
    for key in (key for key in old.attr if not key.startswith("_")):
        node.attr[key].CopyFrom(old.attr[key])
    outside = {}
    for one, source in zip(tensorflow_ops.definition(old.op).input_arg, old.input):
        stub = alone.node.add(name="%s/given_%s" % (name, one.name), op="Placeholder")
        stub.attr["dtype"].type = one.type or old.attr[one.type_attr].type or dtypes.int32.as_datatype_enum
        node.input.append(stub.name)
        outside[stub.name] = source
    new = {node.name: node for node in _portable(alone, [name])[0].node if node.name not in outside}

    def spelt(tensor):
        # type: (str) -> str
        source, _, number = tensor.partition(":")
        return _output(new[source], int(number or 0)) if source in new else outside.get(source, tensor)

    del function.node_def[index]
    for node in new.values():
        node.input[:] = [spelt(tensor) for tensor in node.input] + list(old.input[len(outside) :])
    count = len(tensorflow_ops.definition(old.op).output_arg)
    renamed = {_output(old, number): _output(new[name], number) for number in range(count)}
    for node in function.node_def:
        node.input[:] = [renamed.get(tensor, tensor) for tensor in node.input]
    function.ret.update({key: renamed.get(tensor, tensor) for key, tensor in function.ret.items()})
    function.node_def.extend(new[key] for key in sorted(new))


def _output(node, number):
    # type: (Any, int) -> str
    """Spell a node's output as a function does. The ops here have either one list of outputs or no list."""
    names = [one.name for one in tensorflow_ops.definition(node.op).output_arg]
    return "%s:%s:%d" % ((node.name, names[0], number) if len(names) == 1 else (node.name, names[number], 0))


def _portable(graph_def, names):
    # type: (Any, List[str]) -> Tuple[Any, List[Any]]
    """Return a GraphDef with these nodes replaced, and the loops that were added to it.

    The replacements are built in a copy of the graph, where the inputs' shapes are known.
    """
    if not names:
        return graph_def, []
    with ops.Graph().as_default() as graph:
        try:
            _import(graph_def, name="")
        except ValueError:  # It is broken, or it is only a part. The real import reports that.
            return graph_def, []
        old, steps = set(graph.get_operations()), {}  # type: Tuple[Any, Dict[Any, Any]]
        chosen = sorted(map(graph.get_operation_by_name, names), key=lambda op: op.type.startswith(_BACKPROP))
        outputs = {}
        for op in chosen:
            try:
                outputs[op.name] = _rebuild(op, steps)
            except (NotImplementedError, ValueError):  # It stays, since the script may never run it.
                continue
        added = [op.node_def for op in graph.get_operations() if op not in old]

    result = copy.deepcopy(graph_def)
    ends = {tensors[0].op.name: (name, tensors) for name, tensors in outputs.items() if tensors}
    for index in reversed(range(len(result.node))):
        if outputs.get(result.node[index].name):
            del result.node[index]
    result.node.extend(added)
    for node in result.node[len(result.node) - len(added) :]:
        if node.name in ends:
            node.name, tensors = ends[node.name]
            shapes = [tensor.get_shape().as_proto() for tensor in tensors if tensor.op is tensors[0].op]
            node.attr["_output_shapes"].list.shape.extend(shapes)
    moved = {
        "%s:%d" % (name, index): tensor.name
        for name, tensors in outputs.items()
        for index, tensor in enumerate(tensors)
        if tensor.op is not tensors[0].op
    }
    for node in result.node if moved else ():
        node.input[:] = [moved.get(name, name) for name in node.input]
    if steps and graph._functions:  # TensorFlow 2 keeps a loop's body in a function.
        result.library.CopyFrom(graph.as_graph_def().library)
    return result, graph.get_collection(ops.GraphKeys.WHILE_CONTEXT)


def _rebuild(op, steps):
    # type: (Any, Dict[Any, Any]) -> List[Any]
    """Build an op again, and return the new outputs. `steps` has the inputs and outputs of each RNN."""
    with ops.name_scope(op.name + "/rebuilt/"), ops.device(op.device):
        with ops.control_dependencies(op.control_inputs):
            copies = [array_ops.identity(tensor) for tensor in op.inputs]
        # One input of an RNN may depend on another, and its gradient must not follow that path.
        inputs = copies if op.type in tensorflow_cudnn.STEP_OPS else list(op.inputs)
        with ops.control_dependencies(copies[:1]):  # This keeps the new ops in the op's own loop or branch.
            arguments, rest = {}, iter(inputs)
            for one in op.op_def.input_arg:
                count = op.get_attr(str(one.number_attr)) if one.number_attr else 0
                arguments[one.name] = [next(rest) for _ in range(count)] if count else next(rest)
            if op.type.startswith(_BACKPROP):
                outputs = _gradients(arguments, steps)
            else:
                function = tensorflow_ops.FUNCTIONS[op.type]
                given = [name for name in function.parameters if name in op.node_def.attr]
                arguments.update((name, op.get_attr(name)) for name in given)
                result = function(**arguments)
                outputs = tensorflow_ops.flat(list(result) if isinstance(result, tuple) else [result])
            if op.type in tensorflow_cudnn.STEP_OPS:
                steps[op] = inputs[:4], outputs[:3]
            return tensorflow_ops.identity(outputs, "result") if outputs else []


def _gradients(arguments, steps):
    # type: (Dict[str, Any], Dict[Any, Any]) -> List[Any]
    """Differentiate the forward op's replacement. There is none to find for a gradient inside a loop."""
    forward = arguments["reserve_space"].op
    if forward not in steps:
        return []
    inputs, outputs = steps[forward]
    count = 3 if forward.get_attr("rnn_mode") == b"lstm" else 2
    given = [arguments[name + "_backprop"] for name in ("output", "output_h", "output_c")]
    found = gradients.gradients(outputs[:count], inputs, given[:count])
    return [array_ops.zeros_like(x) if slope is None else slope for x, slope in zip(inputs, found)]


def _restore(loop):
    # type: (Any) -> None
    """Tell the graph of a loop that was imported, as a meta graph would. Its gradient needs that."""
    graph, saved = ops.get_default_graph(), loop.to_proto()
    pivot = saved.pivot_name.partition(":")[0]
    name = next(op.name for op in reversed(graph.get_operations()) if op.name.endswith(pivot))
    restored = type(loop).from_proto(saved, import_scope=name[: -len(pivot)].rstrip("/") or None)
    graph.add_to_collection(ops.GraphKeys.WHILE_CONTEXT, restored)
