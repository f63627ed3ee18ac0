"""What 1.0 dropped with Lua Torch's C interface. Only imports are tried, since a use is refused."""

from importlib import import_module

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def ffi_extensions():
    # type: () -> Any
    return callable(import_module("torch.utils.ffi").create_extension)


def legacy_package():
    # type: () -> Any
    return callable(import_module("torch.legacy.nn").Sequential)


def lua_files():
    # type: () -> Any
    return callable(import_module("torch.utils.serialization").load_lua)
