"""Changes a package when the code imports it, and not before."""

import sys

from ... import MYPY

if MYPY:
    from typing import Any, Dict, List  # noqa: F401


_waiting = {}  # type: Dict[str, List[Any]]
_busy = []  # type: List[str]


def when_imported(name, change):
    # type: (str, Any) -> None
    """Call `change(module)` as soon as a module is imported, which may be now."""
    if sys.modules.get(name) is not None:
        change(sys.modules[name])
        return
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type, unused-ignore]
    _waiting.setdefault(name, []).append(change)


def _plainly(name, action):
    # type: (str, Any) -> Any
    _busy.append(name)
    try:
        return action(name)
    finally:
        _busy.remove(name)


def _apply(name):
    # type: (str) -> None
    for change in _waiting.pop(name, ()):
        change(sys.modules[name])


class _Finder(object):
    def find_spec(self, name, path=None, target=None):
        # type: (Any, str, Any, Any) -> Any
        if name not in _waiting or name in _busy:
            return None
        from importlib.util import find_spec

        spec = _plainly(name, find_spec)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)
        return spec

    # Python 2.7's protocol.

    def find_module(self, name, path=None):
        # type: (Any, str, Any) -> Any
        if name not in _waiting or name in _busy:
            return None
        import pkgutil

        return self if _plainly(name, vars(pkgutil)["find_loader"]) else None

    def load_module(self, name):
        # type: (Any, str) -> Any
        _plainly(name, __import__)
        _apply(name)
        return sys.modules[name]


class _Loader(object):
    """Stands in for a loader until the module runs, since one loader may serve many modules."""

    def __init__(self, loader):
        # type: (Any, Any) -> None
        self._loader = loader

    def __getattr__(self, name):
        # type: (Any, str) -> Any
        return getattr(self._loader, name)

    def create_module(self, spec):
        # type: (Any, Any) -> Any
        return getattr(self._loader, "create_module", lambda spec: None)(spec)

    def exec_module(self, module):
        # type: (Any, Any) -> None
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self._loader
        if hasattr(self._loader, "exec_module"):
            self._loader.exec_module(module)
        else:  # An egg's loader has only the older method, before Python 3.10.
            self._loader.load_module(name)
        _apply(name)
