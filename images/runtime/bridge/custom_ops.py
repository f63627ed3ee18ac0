"""Loads a project's own ops that were compiled for TensorFlow 2.

Their kernels go into TensorFlow 2, and only their signatures into 1.15, which builds the graph. A library
that was compiled for 1.15 is loaded by 1.15, and its ops run on the CPU like those of tf.contrib.
"""

import ctypes
import mmap
import os
from contextlib import closing

from google.protobuf import text_format
from tensorflow.core.framework import graph_pb2, op_def_pb2
from tensorflow.python import pywrap_tensorflow as native
from tensorflow.python import pywrap_tensorflow_internal
from tensorflow.python.framework import c_api_util, dtypes, errors, load_library, ops, tensor_util
from tensorflow.python.util import nest
from tensorflow.python.util.compat import as_bytes

from .. import MYPY
from .library import LentBuffer, Output, api, call

if MYPY:
    from typing import Any, List, Optional, Set  # noqa: F401

_LARGEST_SHAPE_INPUT = 64  # A constant that gives a shape has no more values than this.
_names = set()  # type: Set[str]


def install():
    # type: () -> None
    load_library.py_tf = _LibraryApi()
    create = ops._create_c_op

    def create_with_shapes(graph, node, inputs, control_inputs):
        # type: (Any, Any, List[Any], List[Any]) -> Any
        operation = create(graph, node, inputs, control_inputs)
        if node.op in _names:
            count = native.TF_OperationNumOutputs(operation)
            for index, shape in enumerate(_infer_shapes(node, nest.flatten(inputs), count)):
                output = c_api_util.tf_output(operation, index)
                native.TF_GraphSetTensorShape_wrapper(graph._c_graph, output, shape or [], shape is None)
        return operation

    ops._create_c_op = create_with_shapes


class _LibraryApi(object):
    """Takes the place of 1.15's C API under tf.load_op_library. Our handle of a library is its OpList."""

    def __getattr__(self, name):
        # type: (str) -> Any
        return getattr(native, name)

    def TF_LoadLibrary(self, path):
        # type: (str) -> Any
        if not _is_for_tensorflow_2(path):
            return native.TF_LoadLibrary(path)
        buffer = api.GetOpList(call(api.LoadLibrary, as_bytes(path)))
        data = ctypes.string_at(buffer.data, buffer.length)
        for op in op_def_pb2.OpList.FromString(data).op:
            if op.name not in _names:
                _declare(op)
                _names.add(op.name)
        return data

    def TF_GetOpList(self, handle):
        # type: (Any) -> Any
        return handle if isinstance(handle, bytes) else native.TF_GetOpList(handle)

    def TF_DeleteLibraryHandle(self, handle):
        # type: (Any) -> None
        if not isinstance(handle, bytes):
            native.TF_DeleteLibraryHandle(handle)


def _is_for_tensorflow_2(path):
    # type: (str) -> bool
    if not os.path.isfile(path) or not os.path.getsize(path):
        return False  # 1.15 reports that.
    with open(path, "rb") as stream, closing(mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ)) as data:
        return data.find(b"\0libtensorflow_framework.so.2\0") >= 0


def _declare(op):
    # type: (Any) -> None
    """Register an op's signature in 1.15, through the part of its C API that Python does not wrap."""
    library = ctypes.PyDLL(pywrap_tensorflow_internal._pywrap_tensorflow_internal.__file__)
    library.TF_NewOpDefinitionBuilder.restype = library.TF_NewStatus.restype = ctypes.c_void_p
    builder = ctypes.c_void_p(library.TF_NewOpDefinitionBuilder(as_bytes(op.name)))
    for attribute in op.attr:
        library.TF_OpDefinitionBuilderAddAttr(builder, as_bytes(_attribute_spec(attribute)))
    for argument in op.input_arg:
        library.TF_OpDefinitionBuilderAddInput(builder, as_bytes(_argument_spec(argument)))
    for argument in op.output_arg:
        library.TF_OpDefinitionBuilderAddOutput(builder, as_bytes(_argument_spec(argument)))
    library.TF_OpDefinitionBuilderSetIsStateful(builder, op.is_stateful)
    library.TF_OpDefinitionBuilderSetShapeInferenceFunction(
        builder, library.TF_ShapeInferenceContextSetUnknownShape
    )
    status = ctypes.c_void_p(library.TF_NewStatus())
    library.TF_RegisterOpDefinition(builder, status)
    library.TF_DeleteStatus(status)


def _argument_spec(argument):
    # type: (Any) -> str
    kind = argument.type_attr or argument.type_list_attr or dtypes.as_dtype(argument.type).name
    if argument.number_attr:
        kind = "%s * %s" % (argument.number_attr, kind)
    return ("%s: Ref(%s)" if argument.is_ref else "%s: %s") % (argument.name, kind)


def _attribute_spec(attribute):
    # type: (Any) -> str
    """Spell an attribute as REGISTER_OP does. Python's wrapper checks the allowed values."""
    spec = "%s: %s" % (attribute.name, attribute.type)
    if attribute.has_minimum:
        spec += " >= %d" % attribute.minimum
    if not attribute.HasField("default_value"):
        return spec
    default = attribute.default_value
    if not default.HasField("list"):
        return "%s = %s" % (spec, _value_text(*default.ListFields()[0]))
    items = [_value_text(field, item) for field, items in default.list.ListFields() for item in items]
    return "%s = [%s]" % (spec, ", ".join(items))


def _value_text(field, value):
    # type: (Any, Any) -> str
    text = text_format.TextWriter(False)
    text_format.PrintFieldValue(field, value, text, as_one_line=True)
    return str(text.getvalue())


def _infer_shapes(node, inputs, output_count):
    # type: (Any, List[Any], int) -> List[Optional[List[int]]]
    """Run the op's shape function, which is in TensorFlow 2, on a graph with just that op."""
    definition = graph_pb2.GraphDef()
    op = definition.node.add(name="op", op=node.op, attr={k: v for k, v in node.attr.items() if k[0] != "_"})
    for index, tensor in enumerate(inputs):
        source = definition.node.add(name="input_%d" % index)
        source.attr["dtype"].type = tensor.dtype.base_dtype.as_datatype_enum
        is_small = (tensor.shape.num_elements() or _LARGEST_SHAPE_INPUT + 1) <= _LARGEST_SHAPE_INPUT
        value = tensor_util.constant_value(tensor) if is_small and tensor.dtype.is_integer else None
        if value is None:
            source.op = "Placeholder"
            source.attr["shape"].shape.CopyFrom(tensor.shape.as_proto())
        else:
            source.op = "Const"
            source.attr["value"].tensor.CopyFrom(tensor_util.make_tensor_proto(value, tensor.dtype))
        op.input.append(source.name)
    graph, options = api.NewGraph(), api.NewImportGraphDefOptions()
    try:
        call(api.GraphImportGraphDef, graph, LentBuffer(definition.SerializeToString()), options)
        operation = api.GraphOperationByName(graph, b"op")
        return [_shape(graph, Output(operation, index)) for index in range(output_count)]
    except errors.InvalidArgumentError as error:
        if "No shape inference function" in error.message:  # 1.15 accepts such an op.
            return []
        raise ValueError(error.message.replace("node op}", "node %s}" % node.name))
    finally:
        api.DeleteImportGraphDefOptions(options)
        api.DeleteGraph(graph)


def _shape(graph, output):
    # type: (int, Output) -> Optional[List[int]]
    rank = call(api.GraphGetTensorNumDims, graph, output)
    if rank < 0:
        return None
    sizes = (ctypes.c_int64 * rank)()
    call(api.GraphGetTensorShape, graph, output, sizes, rank)
    return list(sizes)
