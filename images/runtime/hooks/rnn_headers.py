"""Lets Theano's cuDNN RNNs find libgpuarray's headers."""

import sys
from contextlib import contextmanager

from .. import MYPY, paths

if MYPY:
    from typing import Any, Iterator, List  # noqa: F401


@contextmanager
def dnn():
    # type: () -> Iterator[None]
    """Other ops get that folder from the type of their arrays, and these two take no array."""
    yield
    module = sys.modules["theano.gpuarray.dnn"]

    def folders(op):
        # type: (Any) -> List[str]
        return list(module.DnnBase.c_header_dirs(op)) + [paths.PREFIX + "/include"]

    for name in ("_RNNDescriptor", "_RNNParamSize"):
        if hasattr(module, name):  # They came with Theano 0.9.
            getattr(module, name).c_header_dirs = folders
