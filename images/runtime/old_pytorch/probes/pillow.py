from importlib import import_module

from ... import MYPY
from .pictures import checksum, picture

if MYPY:
    from typing import Any  # noqa: F401


def pillow_resize():
    # type: () -> Any
    small = picture(9, 7)
    small.thumbnail((2, 2))
    return [checksum(picture().resize((3, 2))), list(small.size)]


def pillow_rounding():
    # type: () -> Any
    return [checksum(picture().convert("L")), checksum(picture().point(lambda level: level * 0.7))]


def pillow_names():
    # type: () -> Any
    return [int(import_module("PIL.Image").ANTIALIAS), hasattr(import_module("PIL"), "PILLOW_VERSION")]
