"""What the rows of torchvision and Pillow share."""

import re
import sys

from ... import MYPY
from .later_imports import when_imported
from .layer_calls import for_old_layers

if MYPY:
    from typing import Any  # noqa: F401


def version_of(package):
    # type: (Any) -> Any
    return tuple(int(part) for part in re.findall(r"\d+", getattr(package, "__version__", "0.1"))[:2])


def from_torchvision(minor, change):
    # type: (Any, Any) -> None
    """Call `change(torchvision)` at its import, if it is 0.MINOR or later. Early code gets an early one."""

    def if_later(torchvision):
        # type: (Any) -> None
        if version_of(torchvision) >= (0, minor):
            change(torchvision)

    when_imported("torchvision", if_later)


def module(name):
    # type: (str) -> Any
    """Return a module of torchvision, or None. Functions hide some of them, such as models.alexnet."""
    return sys.modules.get("torchvision." + name)


def wrap_static(cls, name, old):
    # type: (Any, str, Any) -> None
    for_old_layers(cls, name, old)
    setattr(cls, name, staticmethod(vars(cls)[name]))


def image_size(image):
    # type: (Any) -> Any
    """Return the width and height of a tensor or of Pillow's image."""
    return (image.shape[-1], image.shape[-2]) if callable(image.size) else image.size


def renaming(**names):
    # type: (**Any) -> Any
    """Return an old behaviour that passes arguments on under their later names."""

    def old(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        for before, after in names.items():
            value = kwargs.pop(before, None)
            if value is not None:
                kwargs[after] = value
        return inner(*args, **kwargs)

    return old
