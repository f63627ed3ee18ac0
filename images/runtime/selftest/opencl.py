"""Says what an OpenCL device is. Theano's graph reads GpuElemwise even when it is a CPU."""

from __future__ import absolute_import

import ctypes

from .. import MYPY

if MYPY:
    from typing import Dict  # noqa: F401

_ALL, _GPU = 0xFFFFFFFF, 4
_TYPE, _NAME = 0x1000, 0x102B


def describe(device):
    # type: (str) -> Dict[str, str]
    """`device` is Theano's openclP:D, which has been opened already."""
    platform, index = (int(part) for part in device[len("opencl") :].split(":"))
    library = ctypes.CDLL("libOpenCL.so")
    platforms, devices = (ctypes.c_void_p * 64)(), (ctypes.c_void_p * 64)()
    library.clGetPlatformIDs(len(platforms), platforms, None)
    library.clGetDeviceIDs(
        ctypes.c_void_p(platforms[platform]), ctypes.c_uint64(_ALL), len(devices), devices, None
    )
    kind, name = ctypes.c_uint64(), ctypes.create_string_buffer(512)
    for key, value in ((_TYPE, kind), (_NAME, name)):
        size = ctypes.c_size_t(ctypes.sizeof(value))
        library.clGetDeviceInfo(ctypes.c_void_p(devices[index]), key, size, ctypes.byref(value), None)
    return {
        "kind": "gpu" if kind.value & _GPU else "cpu",
        "name": name.value.decode("utf-8", "replace") + " (OpenCL)",
    }
