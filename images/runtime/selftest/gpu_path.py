"""All that can be checked of the GPU path without a GPU. These run in a CPU mode."""

from __future__ import absolute_import, division

import ctypes
import os
import re

from .. import MYPY, manifest
from .backend import Skip
from .reference import Wrong

if MYPY:
    from typing import Any, Dict

    from .backend import Backend  # noqa: F401

    Row = Dict[str, Any]

_KERNEL = b'extern "C" __global__ void scale(float *x, float a) { x[threadIdx.x] *= expf(a); }'


def nvrtc(backend):
    # type: (Backend) -> Row
    image = manifest.load()
    library = ctypes.CDLL("libnvrtc.so")
    major, minor = ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    version = "%d.%d" % (major.value, minor.value)
    if version != image["cuda"]:
        raise Wrong("NVRTC is %s, but the stack has CUDA %s" % (version, image["cuda"]))
    for architecture in image["architectures"]:
        program, size = ctypes.c_void_p(), ctypes.c_size_t()
        target = b"compute_" + architecture.replace(".", "").encode()
        library.nvrtcCreateProgram(ctypes.byref(program), _KERNEL, None, 0, None, None)
        status = library.nvrtcCompileProgram(program, 2, (ctypes.c_char_p * 2)(b"-arch", target))
        library.nvrtcGetPTXSize(program, ctypes.byref(size))
        library.nvrtcDestroyProgram(ctypes.byref(program))
        if status or size.value <= 1:
            raise Wrong("NVRTC %s cannot compile for compute %s (error %d)" % (version, architecture, status))
    return {"evidence": "NVRTC %s compiles for %s" % (version, ", ".join(image["architectures"]))}


def cudnn(backend, _):
    # type: (Backend, str) -> Row
    """Check that the backend, with all that it loads later, uses one cuDNN, and that it is the stack's."""
    image = manifest.load()
    major = image["cudnn"].split(".")[0]
    library = ctypes.CDLL("libcudnn.so." + major)
    for soname in image["loads"].get(backend.name, []):
        ctypes.CDLL(soname)
    if backend.name == "theano":
        from theano.gpuarray import dnn

        if not dnn.dnn_present():
            raise Wrong(dnn.dnn_present.msg)
        dnn._dnn_lib()
    with open("/proc/self/maps") as maps:
        loaded = sorted(set(re.findall(r"/\S*/libcudnn(?:-\w+)?\.so\S*", maps.read())))
    if len(loaded) != 1:
        raise Wrong("%d cuDNNs are loaded: %s" % (len(loaded), ", ".join(loaded)))
    number = library.cudnnGetVersion()
    version = "%d.%d" % divmod(number // 100, 100 if number >= 90000 else 10)
    # A base may hold another minor version.
    if version != image["cudnn"] and not (image["on_base"] and version.startswith(major + ".")):
        raise Wrong("cuDNN is %s, but the stack has %s" % (version, image["cudnn"]))
    return {"evidence": "cuDNN %s, only %s" % (version, os.path.basename(loaded[0]))}


def wheel(backend):
    # type: (Backend) -> Row
    """Check that PyTorch is the build for the CUDA by which its cards were judged."""
    torch, wanted = backend.ops.torch, manifest.load()["own_cuda"][backend.name]["cuda"]
    if not (torch.version.cuda or "").startswith(wanted):
        raise Wrong("PyTorch was built for CUDA %s, and not for %s" % (torch.version.cuda, wanted))
    return {"evidence": "CUDA %s, cuDNN %s" % (torch.version.cuda, torch.backends.cudnn.version())}


def dnn_ops(backend, group):
    # type: (Backend, str) -> Row
    from . import theano_compile

    try:
        return {"evidence": theano_compile.compile_cudnn(group)}
    except NotImplementedError as error:
        raise Skip(str(error))


def kernels(backend, group):
    # type: (Backend, str) -> Row
    from . import theano_compile

    return {"evidence": theano_compile.compile_kernels(group, manifest.load()["architectures"])}
