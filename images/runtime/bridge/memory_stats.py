"""The ops of tf.contrib.memory_stats, which training loops log. They must ask TensorFlow 2's allocator."""

import ctypes
import functools
import itertools

import numpy

from . import tensors
from .library import api, call, keep_forever

# Each op's value, as an index among the 64-bit numbers of an AllocatorStats.
_FIELDS = {b"BytesInUse": 1, b"MaxBytesInUse": 2, b"BytesLimit": 4}
_Kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_Method = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)  # It takes its result, and the object.
_Table = ctypes.POINTER(ctypes.c_void_p)


def register():
    # type: () -> None
    for name, field in _FIELDS.items():
        op = api.NewOpDefinitionBuilder(name)
        api.OpDefinitionBuilderAddOutput(op, b"out: int64")
        api.OpDefinitionBuilderSetIsStateful(op, True)
        api.OpDefinitionBuilderSetShapeInferenceFunction(op, api.ShapeInferenceContextSetUnknownShape)
        call(api.RegisterOpDefinition, op)
        compute = keep_forever(_Kernel(functools.partial(_compute, field)))
        for device in (b"CPU", b"GPU"):
            kernel = api.NewKernelBuilder(name, device, None, compute, None)
            api.KernelBuilder_HostMemory(kernel, b"out")
            call(api.RegisterKernelBuilder, name, kernel)


def _compute(field, _, kernel):
    # type: (int, None, int) -> None
    allocator = api.GetAllocator(kernel, 0)
    statistics = (ctypes.c_int64 * 32)()  # They stay 0 if the allocator keeps none, as the CPU's does.
    methods = ctypes.cast(allocator, ctypes.POINTER(_Table))[0]
    _Method(methods[_index_of_get_stats()])(statistics, allocator)
    tensor = tensors.from_array(numpy.int64(statistics[field]))
    call(api.SetOutput, kernel, 0, tensor)
    api.DeleteTensor(tensor)


def _index_of_get_stats():
    # type: () -> int
    """Find that virtual method's place in an allocator's table, from one class whose method has a name."""
    table, method = ctypes.cast(api.BfcTable, _Table), ctypes.cast(api.BfcGetStats, ctypes.c_void_p).value
    return next(index for index in itertools.count() if table[index + 2] == method)  # Two headers come first.
