"""Runs an op that TensorFlow 2 lacks, such as those of tf.contrib, on TensorFlow 1.15's own CPU kernel."""

import threading

import numpy
from tensorflow.core.framework import resource_handle_pb2
from tensorflow.core.protobuf import config_pb2
from tensorflow.python import pywrap_tensorflow as native
from tensorflow.python.framework import dtypes, errors, ops
from tensorflow.python.ops import array_ops

from .. import MYPY, manifest, notices

if MYPY:
    from typing import Any, List, Set, Tuple  # noqa: F401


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
        self.resources = set()  # type: Set[Tuple[str, str]]

    def add(self, node, input_types, output_types):
        # type: (Any, List[Any], List[Any]) -> Any
        """Add a copy of the node, with a placeholder for each input."""
        with self._lock, self._graph.as_default():
            inputs = [array_ops.placeholder(kind) for kind in input_types]
            attributes = {name: value for name, value in node.attr.items() if not name.startswith("_")}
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
        feeds = {tensor._as_tf_output(): value for tensor, value in zip(op.inputs, values)}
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
        self._op = None  # type: Any
        self._lock = threading.Lock()

    def __call__(self, inputs):
        # type: (List[Any]) -> List[Any]
        if not set(_resources(inputs, self._input_types)) <= self._session.resources:
            raise cannot_run(self._node.op, "it works on a resource of TensorFlow 2's")
        with self._lock:
            if self._op is None:
                self._op = self._session.add(self._node, self._input_types, self._output_types)
                notices.announce(["%s runs on TensorFlow 1.15's CPU kernel." % self._node.op])
        outputs = self._session.run(self._op, _as_arrays(inputs))
        self._session.resources.update(_resources(outputs, self._output_types))
        return _as_arrays(outputs)


def _as_arrays(values):
    # type: (List[Any]) -> List[Any]
    """Wrap the scalars. A string is kept as an object, since NumPy would cut the zeros off its end."""
    return [numpy.asarray(value, object if isinstance(value, bytes) else None) for value in values]


def _resources(values, types):
    # type: (List[Any], List[Any]) -> List[Tuple[str, str]]
    handles = [
        resource_handle_pb2.ResourceHandleProto.FromString(value.tobytes())
        for value, kind in zip(values, types)
        if kind == dtypes.resource
    ]
    return [(handle.container, handle.name) for handle in handles]
