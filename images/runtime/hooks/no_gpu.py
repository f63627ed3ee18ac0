"""What the hooks share that let code for a GPU run without one."""

from __future__ import absolute_import

import ast
import linecache
import re
import sys

from .. import MYPY, journal, notices

if MYPY:
    from typing import Any, Iterable, Tuple  # noqa: F401


def announce(repair="gpu-code-on-cpu", *details):
    # type: (str, *str) -> None
    journal.repair(repair, *details)
    notices.announce(["This code was written for a GPU. The parts that ask for one compute on the CPU."])


def has_own_fallback(error, *libraries):
    # type: (str, *str) -> bool
    """Tell whether the code that called these libraries catches the error that it gets without a GPU.

    Such code has its own way to go on, and its saved weights may fit only that way.
    """
    frame = sys._getframe()  # type: Any
    between = ("dlstrata_runtime", "contextlib", "importlib", "_frozen_importlib") + libraries
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in between:
        frame = frame.f_back
    return catches(frame, error)


def catches(frame, error):
    # type: (Any, str) -> bool
    """Tell whether a frame is within a `try` that handles the error."""
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))
    except SyntaxError:
        return False
    tries = [node for node in ast.walk(tree) if getattr(node, "handlers", None)]  # type: Any
    around = [node for node in tries if node.lineno <= frame.f_lineno < node.handlers[0].lineno]
    return any(
        not handler.type or re.search("'(%s|Exception|BaseException)'" % error, ast.dump(handler.type))
        for node in around
        for handler in node.handlers
    )


def replace(package, pairs):
    # type: (str, Iterable[Tuple[Any, Any]]) -> None
    """Put each new function in place of the old one, under every name that a package has for it."""
    new = {id(old): function for old, function in pairs}
    wanted = set(new)
    for name, module in list(sys.modules.items()) if new else ():
        members = getattr(module, "__dict__", {}) if name.startswith(package) else {}
        if not wanted.isdisjoint(map(id, members.values())):
            members.update({key: new[id(value)] for key, value in members.items() if id(value) in new})
