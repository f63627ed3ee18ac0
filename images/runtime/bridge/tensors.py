"""Converts between NumPy's arrays and TensorFlow 2's tensors, as TensorFlow 1 does for its own."""

import ctypes

import numpy
from tensorflow.core.framework import tensor_pb2
from tensorflow.python.framework import dtypes, errors

from .. import MYPY
from .library import LentBuffer, String, api, call, callbacks

if MYPY:
    from typing import Any, List  # noqa: F401

_STRING, _RESOURCE, _VARIANT = (
    kind.as_datatype_enum for kind in (dtypes.string, dtypes.resource, dtypes.variant)
)
_FLOAT = dtypes.float32.as_datatype_enum
_TENSOR_TYPES = {numpy.dtype(kind): number for number, kind in dtypes._TF_TO_NP.items() if number < 100}
# A quantized type is fed as a record with one field, and is fetched as that field.
_NUMPY_TYPES = {number: kind[0] if kind.names else kind for kind, number in _TENSOR_TYPES.items()}
_TF_STRING_SIZE = 24
_LARGE = 1 << 16  # Sharing a smaller array's memory takes longer than copying it.


def from_array(array, is_feed=False):
    # type: (Any, bool) -> int
    """Return a new tensor. A feed may use the array's own memory."""
    array = numpy.asarray(array, order="C")
    kind = _TENSOR_TYPES.get(array.dtype)
    if is_feed and array.dtype == dtypes.np_resource:  # TF_Run parses the handle itself.
        kind = _RESOURCE
    if kind is None or kind == _STRING:
        return _from_other(array)
    rank = 0 if kind == _RESOURCE else array.ndim
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    if is_feed and array.nbytes >= _LARGE:  # TensorFlow still copies memory that is not aligned.
        loan = callbacks.lend(array)
        tensor = api.NewTensor(kind, shape, rank, _address(array), array.nbytes, callbacks.give_back, loan)  # type: int
    else:
        tensor = api.AllocateTensor(kind, shape, rank, array.nbytes)
        ctypes.memmove(api.TensorData(tensor), _address(array), array.nbytes)
    return tensor


def _address(array):
    # type: (Any) -> Any
    """Return where an array's values are. In NumPy 1.16.5, `array.ctypes` would keep the array alive."""
    return array.__array_interface__["data"][0]


def _from_other(array):
    # type: (Any) -> int
    """Convert what is not plain numbers. A resource's handle comes as the bytes of its protocol buffer."""
    if array.dtype == dtypes.np_resource:
        proto = tensor_pb2.TensorProto(dtype=_RESOURCE)
        proto.resource_handle_val.add().ParseFromString(array.tobytes())
    elif array.dtype.kind in "OSU":
        proto = tensor_pb2.TensorProto(dtype=_STRING, string_val=map(_as_bytes, array.ravel().tolist()))
        for size in array.shape:
            proto.tensor_shape.dim.add(size=size)
    elif not array.dtype.isnative:
        return from_array(array.astype(array.dtype.newbyteorder("=")))
    else:
        raise errors.InternalError(None, None, "Unsupported numpy data type %s" % array.dtype)
    tensor = api.AllocateTensor(_FLOAT, None, 0, 4)  # type: int  # The next call replaces its content.
    call(api.TensorFromProto, LentBuffer(proto.SerializeToString()), tensor)
    return tensor


def _as_bytes(item):
    # type: (Any) -> bytes
    if isinstance(item, bytes):
        return item
    if hasattr(item, "encode"):
        return bytes(item.encode("utf-8"))
    raise errors.InternalError(None, None, "Unsupported object type %s" % type(item).__name__)


def to_array(tensor):
    # type: (int) -> Any
    """Return a tensor's value, and free the tensor. One with no dimensions gives a scalar."""
    kind = api.TensorType(tensor)
    shape = [api.Dim(tensor, axis) for axis in range(api.NumDims(tensor))]
    if kind in (_STRING, _RESOURCE, _VARIANT):
        try:
            array = _to_other(kind, shape, api.TensorData(tensor))
        finally:
            api.DeleteTensor(tensor)
    else:
        array = numpy.empty(shape, _NUMPY_TYPES[kind])
        # A variable's memory must be copied. The result of an op has no other owner.
        if array.nbytes >= _LARGE and api.TensorMaybeMove(tensor):
            return numpy.asarray(_Owner(tensor, array.nbytes)).view(array.dtype).reshape(shape)
        ctypes.memmove(_address(array), api.TensorData(tensor), array.nbytes)
        api.DeleteTensor(tensor)
    return array if array.ndim else array[()]


def _to_other(kind, shape, data):
    # type: (int, List[int], int) -> Any
    if kind == _STRING:
        array = numpy.empty(shape, object)
        items = (data + index * _TF_STRING_SIZE for index in range(array.size))
        strings = [ctypes.string_at(api.StringGetDataPointer(at), api.StringGetSize(at)) for at in items]
        array.reshape(-1)[:] = strings
        return array
    if kind == _RESOURCE and not shape:
        handle = String()
        api.SerializeResource(ctypes.byref(handle), data)
        return numpy.frombuffer(handle.take(), dtypes.np_resource).copy()
    raise errors.InternalError(None, None, "Tensorflow type %d not convertible to numpy dtype." % kind)


class _Owner(object):
    """Shows a tensor's bytes to NumPy, and frees it after the last array that uses them."""

    def __init__(self, tensor, size):
        # type: (int, int) -> None
        self._tensor, self._delete = tensor, api.DeleteTensor  # `api` may be gone when Python exits.
        data = (api.TensorData(tensor), False)
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": data}

    def __del__(self):
        # type: () -> None
        self._delete(self._tensor)
