"""The image functions of scipy.misc, as SciPy 1.2 computed them. Floats are stretched to fill 0 to 255."""

from __future__ import absolute_import, division

from importlib import import_module

import numpy

from ... import MYPY
from ..wrapping import behaviours
from .pillow import resize

if MYPY:
    from typing import Any  # noqa: F401


_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}
_BANDS = {"RGB": 3, "YCbCr": 3, "RGBA": 4, "CMYK": 4}


def _pillow(name="Image"):
    # type: (str) -> Any
    return import_module("PIL." + name)


def _converted(image, mode):
    # type: (Any, Any) -> Any
    """Convert for the old code that called, since Pillow's rounding has changed too."""
    return behaviours(_pillow().Image, "convert")[1](image, mode)


def bytescale(data, cmin=None, cmax=None, high=255, low=0):
    # type: (Any, Any, Any, Any, Any) -> Any
    if data.dtype == numpy.uint8:
        return data
    if not 0 <= low <= high <= 255:
        raise ValueError("low and high must be in order, and between 0 and 255.")
    least = data.min() if cmin is None else cmin
    span = (data.max() if cmax is None else cmax) - least
    if span < 0:
        raise ValueError("cmax must not be less than cmin.")
    # With a Python float, every NumPy keeps the array's own precision.
    stretched = (data - least) * ((high - low) / float(span or 1)) + low
    return (stretched.clip(low, high) + 0.5).astype(numpy.uint8)


def fromimage(im, flatten=False, mode=None):
    # type: (Any, Any, Any) -> Any
    if not isinstance(im, _pillow().Image):
        raise TypeError("The input is not an image of Pillow's.")
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    if mode not in (None, im.mode):
        im = _converted(im, mode)
    if flatten or im.mode == "1":
        im = im.convert("F" if flatten else "L")
    return numpy.array(im)


def _from_array(mode, data):
    # type: (Any, Any) -> Any
    return _pillow().frombytes(mode, (data.shape[1], data.shape[0]), data.tobytes())


def _one_band(data, high, low, cmin, cmax, pal, mode):
    # type: (Any, Any, Any, Any, Any, Any, Any) -> Any
    if mode == "F":
        return _from_array(mode, data.astype(numpy.float32))
    if mode == "1":
        return _from_array(mode, data > high)
    if mode == "I":
        least, most = data.min() if cmin is None else cmin, data.max() if cmax is None else cmax
        return _from_array(
            mode, ((data * 1.0 - least) * (high - low) / (most - least) + low).astype(numpy.uint32)
        )
    if mode not in (None, "L", "P"):
        raise ValueError("The mode %s does not fit an array of two dimensions." % mode)
    image = _from_array("L", bytescale(data, cmin, cmax, high, low))
    if pal is not None or mode == "P":
        palette = numpy.arange(256).repeat(3) if pal is None else pal
        image.putpalette(numpy.asarray(palette, dtype=numpy.uint8).tobytes())
    return image


def toimage(arr, high=255, low=0, cmin=None, cmax=None, pal=None, mode=None, channel_axis=None):
    # type: (Any, Any, Any, Any, Any, Any, Any, Any) -> Any
    data = numpy.asarray(arr)
    if numpy.iscomplexobj(data):
        raise ValueError("An image cannot be complex.")
    if data.ndim == 2:
        return _one_band(data, high, low, cmin, cmax, pal, mode)
    if data.ndim != 3 or not {3, 4} & set(data.shape):
        raise ValueError("An array of shape %s is not an image." % (data.shape,))
    axis = data.shape.index(3 if 3 in data.shape else 4) if channel_axis is None else channel_axis
    mode = mode or ("RGB" if data.shape[axis] == 3 else "RGBA")
    if _BANDS.get(mode) != data.shape[axis]:
        raise ValueError("The mode %s does not fit %d channels." % (mode, data.shape[axis]))
    return _from_array(mode, numpy.moveaxis(bytescale(data, cmin, cmax, high, low), axis, 2))


def imread(name, flatten=False, mode=None):
    # type: (str, Any, Any) -> Any
    return fromimage(_pillow().open(name), flatten, mode)


def imsave(name, arr, format=None):
    # type: (str, Any, Any) -> None
    toimage(arr, channel_axis=2).save(name, format)


def imresize(arr, size, interp="bilinear", mode=None):
    # type: (Any, Any, Any, Any) -> Any
    """A whole number as the size is a percentage, and a float is a fraction."""
    image = toimage(arr, mode=mode)
    if numpy.issubdtype(type(size), numpy.signedinteger):
        size = size / 100
    if numpy.issubdtype(type(size), numpy.floating):
        size = (numpy.array(image.size[::-1]) * size).astype(int)
    return fromimage(resize(_pillow().Image.resize, image, (size[1], size[0]), _FILTERS[interp]))


def imrotate(arr, angle, interp="bilinear"):
    # type: (Any, Any, Any) -> Any
    return fromimage(toimage(arr).rotate(angle, _FILTERS[interp]))


def imfilter(arr, ftype):
    # type: (Any, Any) -> Any
    chosen = getattr(_pillow("ImageFilter"), ftype.upper(), None)
    if chosen is None or not ftype.islower():
        raise ValueError("There is no filter %s." % ftype)
    return fromimage(toimage(arr).filter(chosen))
