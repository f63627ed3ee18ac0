"""A Session of TensorFlow 2's that follows a graph of TensorFlow 1's."""

import ctypes
import os
import threading
from contextlib import contextmanager

from tensorflow.core.framework import device_attributes_pb2
from tensorflow.python.framework import errors
from tensorflow.python.util.compat import as_str

from .. import MYPY
from . import memory_stats, py_func, tensors, xla
from .graphs import Translator
from .library import Vector, api, c_strings, call, callbacks, take_buffer

if MYPY:
    from typing import Any, Iterator, List, Optional, Sequence, Set  # noqa: F401

_LARGEST_MESSAGE = 1 << 30  # A protocol buffer cannot hold 2 GB, and a graph's constants can be larger.
_registering = threading.Lock()
_unregistered = [py_func, memory_stats]  # type: List[Any]


def register_kernels():
    # type: () -> None
    with _registering:
        while _unregistered:
            _unregistered.pop().register()


@contextmanager
def session_options(target, config):
    # type: (Optional[bytes], Any) -> Iterator[int]
    register_kernels()
    config = xla.configured(config)
    options = api.NewSessionOptions()
    try:
        data = config.SerializeToString() if config else b""
        call(api.SetConfig, options, data, len(data))
        api.SetTarget(options, target or b"")
        yield options
    finally:
        api.DeleteSessionOptions(options)


class Session(object):
    def __init__(self, target, config):
        # type: (Optional[bytes], Any) -> None
        with session_options(target, config) as options:
            self._handle = call(api.NewDeprecatedSession, options)
        self._process = os.getpid()
        self._users = threading.RLock()  # The garbage collector may close a Session at any point.
        self._user_count, self._closed = 0, False
        self._extending = threading.RLock()
        self._translator = None  # type: Any
        self._sent_ops = 0
        self._sent_functions = set()  # type: Set[str]

    def _call(self, function, *arguments):
        # type: (Any, *Any) -> Any
        """Call a function of the Session. If it was closed meanwhile, the last call to return frees it."""
        with self._users:
            if self._closed:
                raise errors.CancelledError(None, None, "Session has been closed.")
            self._user_count += 1
        try:
            return call(function, self._handle, *arguments)
        finally:
            with self._users:
                self._user_count -= 1
                self._closed = self._closed or function is api.CloseDeprecatedSession
                is_last = self._closed and not self._user_count
            if is_last:
                call(api.DeleteDeprecatedSession, self._handle)
                if self._translator:
                    self._translator.native.close()
                callbacks.free_returned()

    def close(self):
        # type: () -> None
        # A forked process has none of the Session's threads, and would wait for them forever.
        if not self._closed and os.getpid() == self._process:
            self._call(api.CloseDeprecatedSession)

    @property
    def graph(self):
        # type: () -> Any
        return self._translator.graph

    def follow(self, graph):
        # type: (Any) -> None
        """Send the ops that were added since the last call. The caller keeps the graph from growing."""
        if graph.version == self._sent_ops and self._translator:
            return
        with self._extending:
            self._translator = self._translator or Translator(graph)
            numbers = range(self._sent_ops + 1, graph.version + 1)
            self.extend([graph._nodes_by_id[n].node_def for n in numbers if n in graph._nodes_by_id])
            self._sent_ops = graph.version

    def extend(self, nodes):
        # type: (List[Any]) -> None
        constants = [node for node in nodes if node.op == "Const" and not node.input]
        if sum(node.ByteSize() for node in constants) > _LARGEST_MESSAGE:
            large = {node.name for node in constants if node.ByteSize() > _LARGEST_MESSAGE >> 6}
            for node in constants:
                if node.name in large:
                    self._send([node])
            nodes = [node for node in nodes if node.name not in large]
        if nodes:
            self._send(nodes)

    def _send(self, nodes):
        # type: (List[Any]) -> None
        with self._extending:
            functions = [name for name in self.graph._functions if name not in self._sent_functions]
            data = self._translator.translate(nodes, functions).SerializeToString()
            self._call(api.ExtendGraph, data, len(data))
            self._sent_functions.update(functions)

    def run(self, feeds, values, fetches, targets, options=None, metadata=None, partial=None):
        # type: (Sequence[str], Sequence[Any], Sequence[str], Sequence[str], Any, Any, Optional[bytes]) -> List[Any]
        """Run a step, or a part of the step `partial`. `options` and `metadata` point to TF_Buffers."""
        inputs, outputs = (ctypes.c_void_p * len(feeds))(), (ctypes.c_void_p * len(fetches))()
        step = (c_strings(feeds), inputs, len(feeds), c_strings(fetches), outputs, len(fetches))
        try:
            for index, value in enumerate(values):
                inputs[index] = tensors.from_array(value, is_feed=True)
            if partial:
                self._call(api.PRun, partial, *(step + (None, 0)))
            else:
                self._call(api.Run, options, *(step + (c_strings(targets), len(targets), metadata)))
        finally:
            for tensor in filter(None, inputs):
                api.DeleteTensor(tensor)
            callbacks.free_returned()
        return [tensors.to_array(tensor or 0) for tensor in outputs]

    def start_partial_run(self, feeds, fetches, targets):
        # type: (Sequence[str], Sequence[str], Sequence[str]) -> str
        handle = ctypes.c_char_p()
        names = [item for group in (feeds, fetches, targets) for item in (c_strings(group), len(group))]
        self._call(api.PRunSetup, *(names + [ctypes.byref(handle)]))
        return str(as_str(handle.value))

    def devices(self):
        # type: () -> List[Any]
        """Return each device's DeviceAttributes."""
        listing = self._call(api.DeprecatedSessionListDevices)
        # The C API does not give the card's description, but its list is just a vector of these messages.
        vector, count = Vector.from_address(listing), api.DeviceListCount(listing)
        found = []
        for index in range(count):
            buffer, status = api.NewBuffer(), ctypes.c_void_p()
            api.MessageToBuffer(
                ctypes.byref(status), vector.begin + index * (vector.end - vector.begin) // count, buffer
            )
            found.append(device_attributes_pb2.DeviceAttributes.FromString(take_buffer(buffer)))
        api.DeleteDeviceList(listing)
        return found
