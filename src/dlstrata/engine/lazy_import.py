"""Delays a library's slow import until it is used."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


class _Postponed(ModuleType):
    def __getattr__(self, name: str) -> object:
        if sys.modules.get(self.__name__) is self:
            # The import statement itself asks for these, which must not trigger the real import.
            if name.startswith("__"):
                raise AttributeError(name)
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


@contextmanager
def postponed(name: str) -> Iterator[None]:
    """Inside the block, importing `name` gives a placeholder that imports the real module on first use."""
    stand_in = sys.modules.setdefault(name, _Postponed(name))
    try:
        yield
    finally:
        if isinstance(stand_in, _Postponed) and sys.modules.get(name) is stand_in:
            del sys.modules[name]
