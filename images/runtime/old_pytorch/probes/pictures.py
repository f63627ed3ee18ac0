"""What the probes of torchvision, Pillow and SciPy share."""

import numpy

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def picture(width=5, height=4):
    # type: (Any, Any) -> Any
    from PIL import Image

    levels = numpy.arange(height * width * 3) * 37 % 251
    return Image.fromarray(levels.astype("uint8").reshape(height, width, 3))


def checksum(image):
    # type: (Any) -> Any
    levels = numpy.array(image).astype("int64").ravel()
    return int((levels * numpy.arange(1, len(levels) + 1)).sum())
