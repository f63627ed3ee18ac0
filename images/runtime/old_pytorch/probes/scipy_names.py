import io
from importlib import import_module

import numpy

from ... import MYPY
from .pictures import checksum

if MYPY:
    from typing import Any  # noqa: F401


def scipy_misc():
    # type: () -> Any
    misc, stream = import_module("scipy.misc"), io.BytesIO()
    misc.imsave(stream, numpy.arange(12.0).reshape(3, 4), "png")
    stream.seek(0)
    return [
        checksum(misc.imresize(import_module("scipy.ndimage").imread(stream), (5, 3))),
        float(misc.comb(4, 2)),
    ]


def numpy_pickles():
    # type: () -> Any
    stream = io.BytesIO()
    numpy.save(stream, {"rate": 1})
    stream.seek(0)
    return numpy.load(stream).item()


def early_numpy_pickles():
    # type: () -> Any
    return numpy_pickles()
