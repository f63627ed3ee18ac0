"""build.py FOLDER install|finish: Theano and pygpu. Only the second step waits for the compiler."""

import glob
import sys

from ..common import linking, tree
from ..common.layer import Layer
from . import nvidia, speedups

_BEFORE = "/tmp/before"


def install(folder: str) -> None:
    layer = Layer(folder)
    tree.write(_BEFORE, "\n".join(layer.before))
    layer.install_packages()


def finish(folder: str) -> None:
    with open(_BEFORE, encoding="utf-8") as listing:
        layer = Layer(folder, before=set(listing.read().splitlines()))
    layer.adjust()
    if glob.glob(layer.path("{site}/[Tt]heano-1.0.5*-info")):
        speedups.apply(layer.path("{site}/theano"))
    # libgpuarray opens libcuda.so, which some container runtimes do not mount beside libcuda.so.1.
    linking.forwarder("/opt/conda/lib/libcuda.so", "libcuda.so.1")
    if {"nvrtc-shim", "gpu-cache"}.intersection(layer.plan["steps"]):
        nvidia.write_nvrtc_shim(layer.plan["cuda"])
    tree.export(layer.before)


if __name__ == "__main__":
    {"install": install, "finish": finish}[sys.argv[2]](sys.argv[1])
