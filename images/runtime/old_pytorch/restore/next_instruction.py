"""Reads what a caller is doing with a value."""

import opcode
import sys

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


_FILLERS = ("CACHE", "EXTENDED_ARG")


def instruction(frame, after=False):
    # type: (Any, Any) -> Any
    """Return the name and argument of the instruction that a frame is running, or of the one after it."""
    code, at = bytearray(frame.f_code.co_code), frame.f_lasti
    if after:
        at += 3 if sys.version_info < (3, 6) else 2  # Every call has an argument.
        while at < len(code) and opcode.opname[code[at]] in _FILLERS:
            at += 2
    return (opcode.opname[code[at]], code[at + 1]) if at + 1 < len(code) else (None, None)


def outside_frame():
    # type: () -> Any
    """Return the frame of the code that called the hooks."""
    frame, hooks = sys._getframe(1), __name__.rsplit(".", 2)[0]  # type: Any, str
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        (hooks + ".restore", hooks + ".wrapping")
    ):
        frame = frame.f_back
    return frame
