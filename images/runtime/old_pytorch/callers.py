"""Tells old code from PyTorch's own, which must never see an old behaviour."""

import sys

from .. import MYPY

if MYPY:
    from typing import Any, Dict  # noqa: F401

# The packages that were written for the running release.
NEW = {"torch", "functorch", "torchgen", "triton"}
_HOOKS = __name__.rpartition(".")[0] + ".restore"
_verdicts = {}  # type: Dict[Any, bool]


def is_old(depth=2):
    # type: (int) -> bool
    """Tell whether the function that asks this was called by old code."""
    try:
        name = sys._getframe(depth).f_globals.get("__name__")
    except ValueError:  # PyTorch's own threads call some functions with no frame above them.
        return False
    try:
        return _verdicts[name]
    except KeyError:
        return _verdicts.setdefault(name, is_old_module(name or ""))


def is_old_module(name):
    # type: (str) -> bool
    return not (name.partition(".")[0] in NEW or name.startswith(_HOOKS))
