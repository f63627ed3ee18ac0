"""Lets TensorFlow 2 answer what code asks about the GPU, since it is the one that computes."""

import ctypes
from importlib import import_module

from tensorflow.core.protobuf import config_pb2
from tensorflow.python.eager import context
from tensorflow.python.framework import device
from tensorflow.python.util.compat import as_str

from .. import MYPY
from .library import String, Vector, api, libc
from .sessions import Session

if MYPY:
    from typing import Any, Callable, List  # noqa: F401


def install():
    # type: () -> None
    # TensorFlow 1.15 loads this module twice, and which copy a caller gets depends on the order of imports.
    for package in ("tensorflow", "tensorflow_core"):
        native = import_module(package + ".python.pywrap_tensorflow")  # type: Any
        native.IsGoogleCudaEnabled = native.GpuSupportsHalfMatMulAndConv = lambda: True
        native.list_devices = _in_graph_mode(_list_devices, native.list_devices)
        native.TF_ListPhysicalDevices = _in_graph_mode(_list_physical_devices, native.TF_ListPhysicalDevices)
    list_own = context.Context._initialize_logical_devices

    def list_logical_devices(eager):
        # type: (Any) -> None
        list_own(eager)
        if not _is_eager():
            _add_gpus(eager)

    context.Context._initialize_logical_devices = list_logical_devices


def _is_eager():
    # type: () -> bool
    """Tell whether the program has enabled eager execution, which only 1.15's own kernels serve."""
    return bool(context.default_execution_mode == context.EAGER_MODE)


def _in_graph_mode(ours, original):
    # type: (Callable[..., Any], Callable[..., Any]) -> Callable[..., Any]
    return lambda *arguments, **options: (original if _is_eager() else ours)(*arguments, **options)


def _devices(config):
    # type: (Any) -> List[Any]
    own = config_pb2.ConfigProto()
    own.MergeFrom(config or config_pb2.ConfigProto())
    # The first Session that uses the shared pool fixes its size for all the others.
    own.use_per_session_threads, own.inter_op_parallelism_threads = True, 1
    own.ClearField("session_inter_op_thread_pool")
    session = Session(None, own)
    try:
        return session.devices()
    finally:
        session.close()


def _list_devices(session_config=None):
    # type: (Any) -> List[bytes]
    found = _devices(session_config)
    for one in found:
        one.name = one.name[one.name.index("/device:") :]
    return [one.SerializeToString() for one in found]


def _list_physical_devices():
    # type: () -> List[bytes]
    vector, status = Vector(), ctypes.c_void_p()
    api.ListAllPhysicalDevices(ctypes.byref(status), ctypes.byref(vector))
    names = [String.from_address(at).take() for at in range(vector.begin, vector.end, ctypes.sizeof(String))]
    libc.free(ctypes.c_void_p(vector.begin))
    return names


def _add_gpus(eager):
    # type: (Any) -> None
    """Add the cards to the eager context's lists. Graph code counts them there, as MirroredStrategy does."""
    for one in _devices(eager.config):
        if one.device_type == "GPU":
            eager._context_devices.append(device.canonical_name(as_str(one.name)))
            eager._logical_devices.append(context.LogicalDevice(as_str(one.name), "GPU"))
            eager._num_gpus += 1
