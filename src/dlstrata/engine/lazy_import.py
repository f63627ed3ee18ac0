"""Keeps a library's slow import from the start of every task."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


class _Postponed(ModuleType):
    def __getattr__(self, name: str) -> object:
        if sys.modules.get(self.__name__) is self:
            if name.startswith("__"):  # the import statement's own questions
                raise AttributeError(name)
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


@contextmanager
def postponed(name: str) -> Iterator[None]:
    """Whoever imports `name` in the block gets a stand-in, which imports it on first use."""
    stand_in = sys.modules.setdefault(name, _Postponed(name))
    try:
        yield
    finally:
        if isinstance(stand_in, _Postponed) and sys.modules.get(name) is stand_in:
            del sys.modules[name]
