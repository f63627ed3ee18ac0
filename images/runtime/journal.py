"""Appends what a run really did to the file that DLSTRATA_JOURNAL names. The host makes its record from it.

Each line is one JSON object. A full disk may cut a line short, so a reader skips those that do not parse.
"""

import fcntl
import json
import os
import time

from . import MYPY
from .errors import UNAVAILABLE, Refusal  # noqa: F401
from .repairs import REPAIRS

if MYPY:
    from typing import Any, Set  # noqa: F401

FILE = "DLSTRATA_JOURNAL"
_LONGEST = 1 << 20
_written = set()  # type: Set[bytes]


def is_kept():
    # type: () -> bool
    return bool(os.environ.get(FILE))


def device(framework, kind, name, cause=""):
    # type: (str, str, str, str) -> None
    """Record a device that a framework has taken."""
    write("device", framework=framework, device=kind, name=name, **({"cause": cause} if cause else {}))


def repair(name, *details):
    # type: (str, *str) -> None
    """Record that one of REPAIRS takes effect. `details` fill the gaps in its sentence."""
    write("repair", name=name, text=REPAIRS[name] % details)


def refusal(error):
    # type: (Refusal) -> None
    """Record that a process stopped for want of a device, since a shell script may hide its status."""
    if error.status == UNAVAILABLE:
        write("refusal", text=str(error))


def names_a_gpu():
    # type: () -> bool
    """Tell whether some process of the command has taken a GPU."""
    try:
        with open(os.environ.get(FILE, ""), "rb") as stream:
            return b'"device": "gpu"' in stream.read(_LONGEST)
    except EnvironmentError:
        return False


def write(kind, **fields):
    # type: (str, **Any) -> None
    """Append a fact, unless some process of the command already has. The program goes on if that fails."""
    if not is_kept():
        return
    line = json.dumps(dict(fields, kind=kind), sort_keys=True).encode() + b"\n"
    if line not in _written:
        _written.add(line)
        try:
            _append(os.environ[FILE], line)
        except EnvironmentError:
            return


def _append(path, line):
    # type: (str, bytes) -> None
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)
    try:
        _lock(descriptor)
        before = os.read(descriptor, _LONGEST)
        if line not in before and len(before) < _LONGEST:
            os.write(descriptor, line if before[-1:] in (b"", b"\n") else b"\n" + line)
    finally:
        os.close(descriptor)


def _lock(descriptor):
    # type: (int) -> None
    """Wait only briefly for the lock, since its holder may be stopped. At worst a line is then repeated."""
    for _ in range(50):
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except EnvironmentError:
            time.sleep(0.002)
