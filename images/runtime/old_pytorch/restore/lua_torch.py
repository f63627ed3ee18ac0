"""What 1.0 dropped with Lua Torch's C interface. Code may import these names, but not use them."""

from __future__ import absolute_import

import sys
import types

from ... import MYPY
from ..refusal import refuse

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


class _Gone(types.ModuleType):
    """A module in which every public name is a class, so that code can also subclass it."""

    def __getattr__(self, name):
        # type: (str) -> Any
        if name.startswith("__"):
            raise AttributeError(name)
        row, cause = self.__refusal__
        used = "%s.%s" % (self.__name__, name)
        gone = type(name, (object,), {"__new__": lambda *_, **__: refuse(row, "%s %s" % (used, cause))})
        setattr(self, name, gone)
        return gone


def _add(row, cause, *names):
    # type: (str, str, *str) -> None
    for name in names:
        parent, _, last = name.rpartition(".")
        __import__(parent)
        module = sys.modules[name] = _Gone(name)
        vars(module).update(__refusal__=(row, cause), __path__=[], __all__=[])
        setattr(sys.modules[parent], last, module)


def ffi_extensions(written_for):
    # type: (Release) -> None
    _add("ffi-extensions", "needs the C library TH, which PyTorch 1.0 dropped", "torch.utils.ffi")


def legacy_package(written_for):
    # type: (Release) -> None
    _add(
        "legacy-package",
        "was dropped in PyTorch 1.0",
        "torch.legacy",
        "torch.legacy.nn",
        "torch.legacy.optim",
    )


def lua_files(written_for):
    # type: (Release) -> None
    """Since 2.6 another package has this one's name, so the old names are added to whichever there is."""
    cause = "gave the layers of torch.legacy, which PyTorch 1.0 dropped"
    try:
        __import__("torch.utils.serialization")
    except ImportError:
        _add("lua-files", cause, "torch.utils.serialization")
    _add("lua-files", cause, "torch.utils.serialization.read_lua_file")
    package = sys.modules["torch.utils.serialization"]  # type: Any
    package.load_lua = package.read_lua_file.load_lua
