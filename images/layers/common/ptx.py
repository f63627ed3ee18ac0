"""Lets Blackwell compile the kernels that TensorFlow generates for its elementwise ops.

PyPI's builds mark their PTX as sm_90a, which only Hopper accepts, although it uses nothing that sm_90 lacks.
The driver of a later card refuses it with CUDA_ERROR_INVALID_PTX.
"""

import mmap
import re

# The header of a PTX entry in a fat binary, and its text as far as the target. The text is packed with LZ4,
# which stores these first lines as they are.
_TARGET = re.compile(rb"\x01\x00\x01\x01P\x00\x00\x00.{72,128}?\n\.target sm_90a\n", re.DOTALL)


def make_portable(library: str) -> None:
    with open(library, "r+b") as stream, mmap.mmap(stream.fileno(), 0) as data:
        for end in [found.end() for found in _TARGET.finditer(data)]:
            data[end - 2] = ord(" ")
