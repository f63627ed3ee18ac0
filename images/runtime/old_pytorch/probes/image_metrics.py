from importlib import import_module

import numpy

from ... import MYPY
from .layer_values import numbers
from .pictures import picture

if MYPY:
    from typing import Any  # noqa: F401


def image_metrics():
    # type: () -> Any
    import_module("skimage")
    measure, first = import_module("skimage.measure"), numpy.array(picture(8, 8)) / 255.0
    second = first**2
    return numbers(
        [measure.compare_psnr(first, second), measure.compare_ssim(X=first, Y=second, multichannel=True)]
    )
