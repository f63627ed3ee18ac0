"""Runs an op that TensorFlow 2 lacks, such as those of tf.contrib, on TensorFlow 1.15's own CPU kernel."""

import threading

import numpy
from tensorflow.core.framework import resource_handle_pb2
from tensorflow.core.protobuf import config_pb2
from tensorflow.python import pywrap_tensorflow as native
from tensorflow.python.framework import dtypes, errors, ops
from tensorflow.python.ops import array_ops

from .. import MYPY, journal, manifest
from ..errors import say

if MYPY:
    from typing import Any, Dict, List, Tuple  # noqa: F401

_announced = {}  # type: Dict[str, object]


def announce(op):
    # type: (str) -> None
    """Name an op once. A notice would change the environment, which TensorFlow's threads may be reading."""
    mark = object()
    if _announced.setdefault(op, mark) is mark:
        journal.repair("bridge-fallback", op)
        say("%s runs on TensorFlow 1.15's CPU kernel." % op)


def cannot_run(op, cause):
    # type: (str, str) -> Any
    message = (
        "The op %s cannot run on this stack: TensorFlow 2 lacks it, and %s. For TensorFlow 1.15 itself, on a "
        "CPU or on a card up to Turing, use: %s"
    )
    return errors.UnimplementedError(
        None, None, message % (op, cause, manifest.load()["bridge"]["unbridged"])
    )


class NativeSession(object):
    """A Session of 1.15 itself. One Session of the user's has one, so that its ops share their resources."""

    def __init__(self):
        # type: () -> None
        self._graph = ops.Graph()
        self._lock = threading.Lock()
        self._handle = None  # type: Any
        # A resource cannot be fed, so its handle comes from the op that made it.
        self.resources = {}  # type: Dict[Tuple[str, str], Any]

    def add(self, node, input_types, output_types, resources):
        # type: (Any, List[Any], List[Any], Dict[int, Any]) -> Any
        """Add a copy of the node, with a placeholder for each input that is not one of `resources`."""
        with self._lock, self._graph.as_default():
            inputs = [
                self.resources[resources[index]] if index in resources else array_ops.placeholder(kind)
                for index, kind in enumerate(input_types)
            ]
            attributes = {
                name: value for name, value in node.attr.items() if name[0] != "_" or name == "_kernel"
            }
            op = self._graph.create_op(node.op, inputs, output_types, name=node.name, attrs=attributes)
            if self._handle is None:
                # The caller's thread computes, since it is already one of a pool.
                config = config_pb2.ConfigProto(inter_op_parallelism_threads=-1)
                options = native.TF_NewSessionOptions(config=config)
                self._handle = native.TF_NewSessionRef(self._graph._c_graph, options)
                native.TF_DeleteSessionOptions(options)
            native.ExtendSession(self._handle)
        return op

    def run(self, op, values):
        # type: (Any, List[Any]) -> List[Any]
        fed = [(tensor, value) for tensor, value in zip(op.inputs, values) if tensor.dtype != dtypes.resource]
        feeds = {tensor._as_tf_output(): value for tensor, value in fed}
        fetches = [tensor._as_tf_output() for tensor in op.outputs]
        return list(native.TF_SessionRun_wrapper(self._handle, None, feeds, fetches, [op._c_op], None))

    def close(self):
        # type: () -> None
        if self._handle is not None:
            native.TF_CloseSession(self._handle)
            native.TF_DeleteSession(self._handle)
            self._handle = None


class NativeKernel(object):
    """What a PyFunc calls in place of one node. An op that is never run costs nothing, and raises nothing."""

    def __init__(self, session, node, input_types, output_types):
        # type: (NativeSession, Any, List[Any], List[Any]) -> None
        self._session, self._node = session, node
        self._input_types, self._output_types = input_types, output_types
        self._ops = {}  # type: Dict[Any, Any]  # It has a copy for each choice of resources.
        self._lock = threading.Lock()

    def __call__(self, inputs):
        # type: (List[Any]) -> List[Any]
        resources = _resources(inputs, self._input_types)
        if not all(name in self._session.resources for name in resources.values()):
            raise cannot_run(self._node.op, "it works on a resource of TensorFlow 2's")
        key = tuple(sorted(resources.items()))
        with self._lock:
            if key not in self._ops:
                self._ops[key] = self._session.add(
                    self._node, self._input_types, self._output_types, resources
                )
                announce(self._node.op)
        outputs = self._session.run(self._ops[key], _as_arrays(inputs, self._input_types))
        if not inputs:  # With inputs, running the op again might give another resource.
            for index, name in _resources(outputs, self._output_types).items():
                self._session.resources[name] = self._ops[key].outputs[index]
        return _as_arrays(outputs, self._output_types)


def _as_arrays(values, types):
    # type: (List[Any], List[Any]) -> List[Any]
    """Give back the types that a fetch drops, such as the quantized ones."""
    return [
        value if kind == dtypes.resource else numpy.asarray(value, kind.as_numpy_dtype)
        for value, kind in zip(values, types)
    ]


def _resources(values, types):
    # type: (List[Any], List[Any]) -> Dict[int, Tuple[str, str]]
    """Return the container and the name of each resource among the values, by its index."""
    handles = {
        index: resource_handle_pb2.ResourceHandleProto.FromString(values[index].tobytes())
        for index, kind in enumerate(types)
        if kind == dtypes.resource
    }
    return {index: (handle.container, handle.name) for index, handle in handles.items()}
