"""Lays out conda's CUDA packages as NVIDIA's images do: /usr/local/cuda with lib64 and include."""

import glob
import os
import sys

from ..common import tree
from ..common.layer import Layer


def main(folder: str) -> None:
    layer = Layer(folder)
    root = layer.path("{cuda}")
    layer.install(root)
    tree.link("/usr/local/cuda", os.path.basename(root))
    tree.link(root + "/lib64", "lib")
    # From CUDA 12 on, conda keeps the headers apart.
    for header in glob.glob(root + "/targets/x86_64-linux/include/*"):
        tree.link(root + "/include/" + os.path.basename(header), header)
    # libgpuarray opens libraries by their unversioned names.
    for path in sorted(glob.glob(root + "/lib/lib*.so.*")):
        plain = path[: path.index(".so.") + 3]
        if not os.path.lexists(plain):
            tree.link(plain, os.path.basename(path))
    # TensorFlow's XLA and profiler look here.
    for bitcode in glob.glob(root + "/lib/libdevice*.bc"):
        tree.link(root + "/nvvm/libdevice/" + os.path.basename(bitcode), bitcode)
    tree.link(root + "/extras/CUPTI/lib64", root + "/lib")
    tree.write(root + "/version.txt", "CUDA Version {}\n".format(layer.plan["cuda"]))
    tree.export(layer.before)


if __name__ == "__main__":
    main(sys.argv[1])
