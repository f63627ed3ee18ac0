"""Tells old code from PyTorch's own, which must never see an old behaviour."""

import os
import sys

from .. import MYPY
from .packages import needs_later_release

if MYPY:
    from typing import Any, Dict, Optional, Tuple  # noqa: F401

# The packages that were written for the running release.
NEW = {"torch", "functorch", "torchgen", "triton"}
_PACKAGE = __name__.rpartition(".")[0]
_STANDARD = os.path.dirname(os.__file__) + os.sep
# module -> whether it is old, or None if it only acts for its caller
_verdicts = {}  # type: Dict[Any, Optional[bool]]
_written_for = (0, 0)  # type: Tuple[int, ...]


def set_release(written_for):
    # type: (Tuple[int, ...]) -> None
    global _written_for
    _written_for = written_for
    _verdicts.clear()


def is_old(depth=2):
    # type: (int) -> bool
    """Tell whether the function that asks this was called by old code."""
    try:
        frame = sys._getframe(depth)  # type: Any
    except ValueError:  # PyTorch's own threads call some functions with no frame above them.
        return False
    while frame is not None:
        try:
            verdict = _verdicts[frame.f_globals["__name__"]]
        except KeyError:
            verdict = _remember(frame.f_globals)
        if verdict is not None:
            return verdict
        frame = frame.f_back
    return False


def is_old_module(name):
    # type: (str) -> bool
    """Tell whether a module is old code. The standard library is not."""
    if name not in _verdicts:
        _remember({"__name__": name, "__file__": getattr(sys.modules.get(name), "__file__", None)})
    return bool(_verdicts[name])


def _remember(names):
    # type: (Dict[str, Any]) -> Optional[bool]
    name = names.get("__name__")
    verdict = _verdicts[name] = _judge(name or "", names.get("__file__") or "")
    return verdict


def _judge(name, path):
    # type: (str, str) -> Optional[bool]
    ours = name.startswith(_PACKAGE + ".") and not name.startswith(_PACKAGE + ".probes")
    if ours or name.partition(".")[0] in NEW:
        return False
    if not path or name == "__main__":
        return True
    if path.startswith(_STANDARD) and "-packages" + os.sep not in path[len(_STANDARD) :]:
        return None
    return not needs_later_release(name, path, _written_for)
