"""Theano's host modules and kernels for a GPU, compiled on a driver that does nothing."""

import json
import os
import re
import shutil
import sys

from ..common import linking, tree
from ..common.shell import run
from ..theano import nvidia
from ..theano_cache import modules

_IDLE = "/tmp/idle"
_CUDA = "/usr/local/cuda/lib64"
# cuDNN would not start on that driver, and is needed only for compiling. Theano starts it through ctypes.
_WITHOUT_CUDNN = """
import ctypes
ctypes.CDLL.cudnnCreate = staticmethod(lambda handle: setattr(handle._obj, "value", 1) or 0)
ctypes.CDLL.cudnnSetStream = staticmethod(lambda handle, stream: 0)
"""


def main(folder: str) -> None:
    with open(shutil.copy(folder + "/manifest.json", "/opt/dlstrata"), encoding="utf-8") as stream:
        manifest = json.load(stream)
    run("/sbin/ldconfig", _CUDA)
    nvidia.gather_cudnn(int(manifest["cudnn"].split(".")[0]))
    nvidia.write_nvrtc_shim(manifest["cuda"], "#define RECORD\n")
    _write_idle_libraries()
    tree.write(_IDLE + "/sitecustomize.py", _WITHOUT_CUDNN)
    before = tree.listing()  # What came before serves only this stage.
    os.mkdir("/opt/dlstrata/theano-kernels")
    for mode in manifest["modes"]:
        modules.warm(
            mode["name"], LD_LIBRARY_PATH=_IDLE + ":" + _CUDA, PYTHONPATH=_IDLE, CUDA_CACHE_DISABLE="1"
        )
    modules.keep("/opt/dlstrata/theano-gpu-cache")
    tree.export(before)


def _write_idle_libraries() -> None:
    """Every other function that libgpuarray looks up in the driver or in cuBLAS just succeeds."""
    with open(os.path.join(os.path.dirname(__file__), "idle_driver.c")) as stream:
        source = stream.read()
    with open("/opt/conda/lib/libgpuarray.so", "rb") as library:
        names = set(re.findall(r"cu(?:blas)?[A-Z]\w+", library.read().decode("latin-1"), re.ASCII))
    others = sorted(name for name in names if name + "(" not in source)
    source += "".join("int %s(void) { return 0; }\n" % name for name in others)
    for soname in ("libcuda.so.1", "libcublas.so"):
        linking.library(os.path.join(_IDLE, soname), source)


if __name__ == "__main__":
    main(sys.argv[1])
