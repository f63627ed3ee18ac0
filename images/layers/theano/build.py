"""Theano and pygpu."""

import glob
import os
import sys

from ..common import linking, tree
from ..common.layer import Layer
from . import speedups


def main(folder: str) -> None:
    layer = Layer(folder)
    layer.install()
    if glob.glob(layer.path("{site}/[Tt]heano-1.0.5*-info")):
        speedups.apply(layer.path("{site}/theano"))
    # libgpuarray opens libcuda.so, which some container runtimes do not mount beside libcuda.so.1.
    linking.forwarder("/opt/conda/lib/libcuda.so", "libcuda.so.1")
    if "nvrtc-shim" in layer.plan["steps"]:
        with open(os.path.join(os.path.dirname(__file__), "nvrtc_shim.c")) as source:
            # libgpuarray looks in its own folder first.
            soname = "libnvrtc.so." + layer.plan["cuda"].split(".")[0]
            linking.library("/opt/conda/lib/libnvrtc.so", source.read(), needs=(soname, ()))
    tree.export(layer.before)


if __name__ == "__main__":
    main(sys.argv[1])
