"""TensorFlow 2's C API, through ctypes. The library is loaded by the first call."""

import ctypes
import os
import threading
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p

from tensorflow.python.framework import errors_impl

from .. import MYPY, paths

if MYPY:
    from typing import Any, Dict, Sequence, Tuple  # noqa: F401

FOLDER = paths.HOME + "/bridge/lib"
libc = ctypes.PyDLL("libc.so.6")
libc.strdup.restype = c_void_p
callbacks = ctypes.PyDLL(FOLDER + "/libcallbacks.so")  # from images/layers/bridge/callbacks.c
callbacks.lend.restype, callbacks.lend.argtypes = c_void_p, [ctypes.py_object]


class Buffer(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p)]


class Output(ctypes.Structure):
    _fields_ = [("operation", c_void_p), ("index", c_int)]


_INFO, _WARNING = 0, 1
_SET_ABSEIL_LEVEL = "_ZN4absl12lts_2025012714SetMinLogLevelENS0_18LogSeverityAtLeastE"
_P = c_void_p
_NAMES = (_P, c_int)  # An array of names, and its length.
# Each function's result and arguments. Other threads run during these calls, which wait or take long.
_SLOW = {
    "CloseDeprecatedSession": (None, _P, _P),
    "DeleteDeprecatedSession": (None, _P, _P),
    "DeprecatedSessionListDevices": (_P, _P, _P),
    "ExtendGraph": (None, _P, c_char_p, c_size_t, _P),
    "LoadLibrary": (_P, c_char_p, _P),
    "NewDeprecatedSession": (_P, _P, _P),
    "NewServer": (_P, c_char_p, c_size_t, _P),
    "PRun": (None, _P, c_char_p, _P, _P, c_int, _P, _P, c_int) + _NAMES + (_P,),
    "PRunSetup": (None, _P) + _NAMES * 3 + (_P, _P),
    "Reset": (None, _P) + _NAMES + (_P,),
    "Run": (None, _P, _P, _P, _P, c_int, _P, _P, c_int) + _NAMES + (_P, _P),
    "ServerJoin": (None, _P, _P),
    "ServerStart": (None, _P, _P),
    "ServerStop": (None, _P, _P),
}  # type: Dict[str, Tuple[Any, ...]]
# These keep Python's lock, since getting it back from a busy thread takes longer than they do.
_QUICK = {
    "AllocateTensor": (_P, c_int, _P, c_int, c_size_t),
    "DeleteBuffer": (None, _P),
    "DeleteDeviceList": (None, _P),
    "DeleteGraph": (None, _P),
    "DeleteImportGraphDefOptions": (None, _P),
    "DeleteSessionOptions": (None, _P),
    "DeleteStatus": (None, _P),
    "DeleteTensor": (None, _P),
    "DeviceListCount": (c_int, _P),
    "Dim": (c_int64, _P, c_int),
    "ExpectedOutputDataType": (c_int, _P, c_int),
    "GetAllOpList": (_P,),
    "GetCode": (c_int, _P),
    "GetInput": (None, _P, c_int, _P, _P),
    "GetOpList": (Buffer, _P),
    "GetRegisteredKernelsForOp": (_P, c_char_p, _P),
    "GraphGetTensorNumDims": (c_int, _P, Output, _P),
    "GraphGetTensorShape": (None, _P, Output, _P, c_int, _P),
    "GraphImportGraphDef": (None, _P, _P, _P, _P),
    "GraphOperationByName": (_P, _P, c_char_p),
    "KernelBuilder_HostMemory": (None, _P, c_char_p),
    "Message": (c_char_p, _P),
    "NewBuffer": (_P,),
    "NewGraph": (_P,),
    "NewImportGraphDefOptions": (_P,),
    "NewKernelBuilder": (_P, c_char_p, c_char_p, _P, _P, _P),
    "NewOpDefinitionBuilder": (_P, c_char_p),
    "NewSessionOptions": (_P,),
    "NewStatus": (_P,),
    "NewTensor": (_P, c_int, _P, c_int, _P, c_size_t, _P, _P),
    "NumDims": (c_int, _P),
    "NumInputs": (c_int, _P),
    "NumOutputs": (c_int, _P),
    "OpDefinitionBuilderAddOutput": (None, _P, c_char_p),
    "OpDefinitionBuilderSetIsStateful": (None, _P, c_bool),
    "OpDefinitionBuilderSetShapeInferenceFunction": (None, _P, _P),
    "OpKernelConstruction_GetAttrString": (None, _P, c_char_p, _P, c_size_t, _P),
    "OpKernelContext_Failure": (None, _P, _P),
    "RegisterKernelBuilder": (None, c_char_p, _P, _P),
    "RegisterOpDefinition": (None, _P, _P),
    "ServerTarget": (c_char_p, _P),
    "SetConfig": (None, _P, c_char_p, c_size_t, _P),
    "SetOutput": (None, _P, c_int, _P, _P),
    "SetStatus": (None, _P, c_int, c_char_p),
    "SetTarget": (None, _P, c_char_p),
    "ShapeInferenceContextSetUnknownShape": (None, _P, _P),
    "StringGetDataPointer": (_P, _P),
    "StringGetSize": (c_size_t, _P),
    "TensorData": (_P, _P),
    "TensorFromProto": (None, _P, _P, _P),
    "TensorMaybeMove": (_P, _P),
    "TensorType": (c_int, _P),
    "Version": (c_char_p,),
}  # type: Dict[str, Tuple[Any, ...]]
# The C API lacks these, so they are called by their C++ names. An object is returned through the first
# argument. The names are the same in each version that a stack pins.
_CPP = {
    "BfcGetStats": ("_ZN3tsl12BFCAllocator8GetStatsEv", None),  # Only the addresses of these two are used.
    "BfcTable": ("_ZTVN3tsl12BFCAllocatorE", None),
    "GetAllocator": (
        "_ZN10tensorflow15OpKernelContext13get_allocatorEN3tsl19AllocatorAttributesE",
        _P,
        _P,
        c_int64,
    ),
    "EnableTensorFloat32": ("_ZN3tsl32enable_tensor_float_32_executionEb", None, c_bool),
    "ListAllPhysicalDevices": (
        "_ZN10tensorflow13DeviceFactory22ListAllPhysicalDevices"
        "EPSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS7_EE",
        None,
        _P,
        _P,
    ),
    "MessageToBuffer": (
        "_ZN10tensorflow15MessageToBufferERKN6google8protobuf11MessageLiteEP9TF_Buffer",
        None,
        _P,
        _P,
        _P,
    ),
    "SerializeResource": ("_ZNK10tensorflow14ResourceHandle17SerializeAsStringB5cxx11Ev", None, _P, _P),
}  # type: Dict[str, Tuple[Any, ...]]


class String(ctypes.Structure):
    """A std::string."""

    _fields_ = [("data", c_void_p), ("length", c_size_t), ("short", ctypes.c_char * 16)]

    def take(self):
        # type: () -> bytes
        text = ctypes.string_at(self.data, self.length)
        if self.data != ctypes.addressof(self) + String.short.offset:
            libc.free(c_void_p(self.data))
        return text


class Vector(ctypes.Structure):
    """A std::vector."""

    _fields_ = [("begin", c_size_t), ("end", c_size_t), ("capacity", c_size_t)]


class _Api(object):
    """Has each function as an attribute, without its TF_."""

    def __init__(self):
        # type: () -> None
        self._loading = threading.Lock()

    def __getattr__(self, name):
        # type: (str) -> Any
        with self._loading:
            if "Run" not in vars(self):
                vars(self).update(_load())
        return object.__getattribute__(self, name)


def _load():
    # type: () -> Dict[str, Any]
    # Like 1.15, compute with Eigen. oneDNN is faster for convolutions, but a fifth slower for small steps.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    path = FOLDER + "/liboverrides.so"  # It loads TensorFlow 2. See images/layers/bridge/overrides.c.
    slow = _load_quietly(path)
    quick = ctypes.PyDLL(path)
    table = [(name, slow["TF_" + name], types) for name, types in _SLOW.items()]
    table += [(name, quick["TF_" + name], types) for name, types in _QUICK.items()]
    table += [(name, slow[row[0]], row[1:]) for name, row in _CPP.items()]
    functions = {}
    for name, function, types in table:
        function.restype, function.argtypes = types[0], types[1:]
        functions[name] = function
    # TensorFlow 1 knows no TF32, which has three digits.
    functions["EnableTensorFloat32"](os.environ.get("NVIDIA_TF32_OVERRIDE") == "1")
    return functions


def _load_quietly(path):
    # type: (str) -> Any
    """Load the library without its INFO log, which has a line for each op that an epoch's end cancels."""
    level = os.environ.get("TF_CPP_MIN_LOG_LEVEL")
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = level or "1"
    try:
        library = ctypes.CDLL(path)
        if level is None:
            library.TF_Log(_INFO, b"")  # The first line makes it read the variable, which 1.15 must not see.
    finally:
        if level is None:
            del os.environ["TF_CPP_MIN_LOG_LEVEL"]
    # In 2.20, half of the log goes through Abseil.
    if level != "0" and hasattr(library, _SET_ABSEIL_LEVEL):
        library[_SET_ABSEIL_LEVEL](int(level) if level in ("2", "3") else _WARNING)
    return library


api = _Api()


def call(function, *arguments):
    # type: (Any, *Any) -> Any
    """Call a function whose last argument is a status, and raise its error as TensorFlow 1 would."""
    status = api.NewStatus()
    try:
        result = function(*(arguments + (status,)))
        code = api.GetCode(status)
        if code:
            message = api.Message(status).decode("utf-8", "replace")
            raise errors_impl._make_specific_exception(None, None, message, code)
        return result
    finally:
        api.DeleteStatus(status)


class LentBuffer(object):
    """Passes bytes to a function that takes a TF_Buffer."""

    def __init__(self, data):
        # type: (bytes) -> None
        self._data = data
        self._as_parameter_ = ctypes.pointer(Buffer(ctypes.cast(c_char_p(data), c_void_p), len(data)))


def take_buffer(address):
    # type: (int) -> bytes
    """Return a TF_Buffer's content, and free it."""
    buffer = ctypes.cast(address, POINTER(Buffer))[0]
    data = ctypes.string_at(buffer.data, buffer.length)
    api.DeleteBuffer(address)
    return data


def keep_forever(callback):
    # type: (Any) -> Any
    """Keep a callback alive even while Python exits, since TensorFlow's threads may still call it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(callback))
    return callback


def c_strings(names):
    # type: (Sequence[Any]) -> Any
    return (c_char_p * len(names))(*[name if isinstance(name, bytes) else name.encode() for name in names])
