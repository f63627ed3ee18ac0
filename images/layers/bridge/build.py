"""TensorFlow 2's C library, prepared to share a process with TensorFlow 1."""

import glob
import mmap
import os
import re
import sys

from ..common import linking, tree
from ..common.layer import Layer

_PREFIX = "/opt/dlstrata/bridge"
_SYMBOL_SIZE, _INFO_OFFSET = 24, 4  # of an Elf64_Sym
_WEAK, _UNIQUE = 2, 10


def main(folder: str) -> None:
    layer = Layer(folder)
    layer.install(_PREFIX)
    for path in glob.glob(_PREFIX + "/lib/libtensorflow_*"):
        _weaken_unique_symbols(path)
    linking.library(_PREFIX + "/lib/libcallbacks.so", _source("callbacks.c"))
    linking.library(
        _PREFIX + "/lib/liboverrides.so",
        _source("overrides.c"),
        needs=("libtensorflow_cc.so.2", ()),
        search=_PREFIX + "/lib",
    )
    tree.export(layer.before)


def _source(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), name)) as source:
        return source.read()


def _weaken_unique_symbols(path: str) -> None:
    """Keep the library's static variables apart from TensorFlow 1's.

    GCC marks them as unique, and the loader then gives a whole process one copy of each. Hundreds have the
    same name in both versions, and some have another layout, such as the shapes of tf.data's readers.
    """
    section = re.search(r"DYNSYM +\w+ (\w+) (\w+)", linking.tool("readelf", "--wide", "--sections", path))
    assert section
    start, size = (int(number, 16) for number in section.groups())
    with open(path, "r+b") as stream, mmap.mmap(stream.fileno(), 0) as data:
        for info in range(start + _INFO_OFFSET, start + size, _SYMBOL_SIZE):
            if data[info] >> 4 == _UNIQUE:
                data[info] = _WEAK << 4 | data[info] & 15


if __name__ == "__main__":
    main(sys.argv[1])
