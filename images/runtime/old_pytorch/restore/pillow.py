"""What Pillow computed before 7.0, and names that it has lost since."""

from __future__ import absolute_import, division

import sys

from ... import MYPY
from ..wrapping import for_old_code
from .later_imports import when_imported
from .layer_calls import for_old_layers, with_default
from .vision import version_of

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


_NEAREST, _LANCZOS, _BILINEAR, _BICUBIC = range(4)
# The last number undoes the rounding. Every sum fits a float32 exactly.
_LUMINANCE = (19595 / 65536, 38470 / 65536, 7471 / 65536, -0.5)


def _from_pillow_7(name, change):
    # type: (str, Any) -> None
    def if_later(module):
        # type: (Any) -> None
        if version_of(sys.modules["PIL"]) >= (7, 0):
            change(module)

    when_imported(name, if_later)


def resize(inner, image, size, resample=None, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> Any
    resample = _NEAREST if resample is None else resample
    if resample == _NEAREST and image.mode in ("LA", "RGBA") and tuple(size) != image.size:
        # The colours were multiplied by alpha and divided again, whatever the filter.
        return inner(image.convert(image.mode[:-1] + "a"), size, resample, *args, **kwargs).convert(
            image.mode
        )
    return inner(image, size, resample, *args, **kwargs)


def _transform(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    if self.mode not in ("LA", "RGBA"):
        return inner(self, *args, **kwargs)
    return inner(self.convert(self.mode[:-1] + "a"), *args, **kwargs).convert(self.mode)


def _thumbnail(inner, self, size, resample=_BICUBIC, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> Any
    if args or kwargs:
        return inner(self, size, resample, *args, **kwargs)
    width, height = self.size
    if width > size[0]:
        width, height = int(size[0]), int(max(height * size[0] / width, 1))
    if height > size[1]:
        width, height = int(max(width * size[1] / height, 1)), int(size[1])
    if (width, height) != self.size:
        self.draft(None, (width, height))
        smaller = self.resize((width, height), resample)
        self.im, self._size, self.readonly, self.pyaccess = smaller.im, smaller.size, 0, None
    return None


def pillow_resize(written_for):
    # type: (Release) -> None
    def change_images(module):
        # type: (Any) -> None
        for_old_code(module.Image, "resize", resize)
        for_old_code(module.Image, "thumbnail", _thumbnail)
        for_old_layers(module.Image, "transform", _transform)

    def change_operations(module):
        # type: (Any) -> None
        for function, name in (("fit", "method"), ("pad", "method"), ("scale", "resample")):
            for_old_code(module, function, with_default(2, name, _NEAREST))

    _from_pillow_7("PIL.Image", change_images)
    _from_pillow_7("PIL.ImageOps", change_operations)


def _convert(inner, self, mode=None, matrix=None, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> Any
    if mode == "I" and matrix is None and self.mode in ("RGB", "RGBA"):
        return inner(_convert(inner, self, "L"), "I")
    if (
        mode != "L"
        or matrix is not None
        or "transparency" in self.info
        or self.mode not in ("RGB", "RGBA", "CMYK", "P")
    ):
        return inner(self, mode, matrix, *args, **kwargs)
    if self.mode != "P":
        return inner(self if self.mode == "RGB" else inner(self, "RGB"), "L", _LUMINANCE)
    colors = (self.getpalette() + [0] * 768)[:768]
    grays = [(299 * red + 587 * green + 114 * blue) // 1000 for red, green, blue in zip(*[iter(colors)] * 3)]
    return sys.modules["PIL.Image"].frombytes("L", self.size, self.tobytes()).point(grays)


def _point(inner, self, lut, mode=None):
    # type: (Any, Any, Any, Any) -> Any
    if self.mode in ("L", "RGB", "RGBA", "P") and mode in (None, "L", "1") and not hasattr(lut, "point"):
        table = [lut(level) for level in range(256)] * len(self.getbands()) if callable(lut) else lut
        lut = [int(value) for value in table]
    return inner(self, lut, mode)


def pillow_rounding(written_for):
    # type: (Release) -> None
    def change(module):
        # type: (Any) -> None
        for_old_layers(module.Image, "convert", _convert)
        for_old_code(module.Image, "point", _point)

    _from_pillow_7("PIL.Image", change)


def pillow_names(written_for):
    # type: (Release) -> None
    def add_version(package):
        # type: (Any) -> None
        vars(package).setdefault("PILLOW_VERSION", package.__version__)

    def change(module):
        # type: (Any) -> None
        package = sys.modules["PIL"]
        names = {
            "ANTIALIAS": _LANCZOS,
            "LINEAR": _BILINEAR,
            "CUBIC": _BICUBIC,
            "PILLOW_VERSION": package.__version__,
        }
        for name, value in names.items():
            vars(module).setdefault(name, value)

    when_imported("PIL", add_version)
    when_imported("PIL.Image", change)
