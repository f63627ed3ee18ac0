"""What Theano needs between itself and NVIDIA's libraries."""

import glob
import os
import re
import shutil

from ..common import linking, tree
from ..common.shell import fail, run

_HERE = os.path.dirname(__file__)


def write_nvrtc_shim(cuda: str, preamble: str = "") -> None:
    major, minor = map(int, cuda.split("."))
    version = str(major) if major > 11 else "11.2" if (major, minor) > (11, 2) else cuda
    with open(_HERE + "/nvrtc_shim.c") as source:
        # libgpuarray looks in its own folder first.
        path = "/opt/conda/lib/libnvrtc.so"
        linking.library(path, preamble + source.read(), needs=("libnvrtc.so." + version, ()))


def gather_cudnn(major: int) -> None:
    """Link cuDNN into folders of its own for Theano.

    A base has it in the system's folders, and adding those to the search path breaks conda's g++.
    """
    found = re.search(r"libcudnn\.so\.{} .*=> (.*)".format(major), run("/sbin/ldconfig", "-p"))
    if not found:
        raise fail(
            "The loader finds no libcudnn.so.{}. Check the stack's cuda layer, or the base.".format(major)
        )
    tree.link("/opt/dlstrata/cudnn/lib/libcudnn.so", found.group(1))
    include = os.path.realpath("/usr/local/cuda/include")
    if not os.path.exists(include + "/cudnn.h"):
        for header in glob.glob("/usr/include/x86_64-linux-gnu/cudnn*.h") + glob.glob(
            "/usr/include/cudnn*.h"
        ):
            tree.link(os.path.join(include, os.path.basename(header)), header)
    os.makedirs("/opt/dlstrata/cudnn/include")
    if major >= 8:
        shutil.copy(_HERE + "/cudnn.h", "/opt/dlstrata/cudnn/include")
