"""Keeps the host inside a project. Every path that a project's files lead to passes through `inside`."""

import os
from pathlib import Path

from dlstrata import files

LONGEST_PATH = 4096  # Linux opens no longer path, and realpath would take quadratic time on one.


class Outside(ValueError):
    """A path leads out of the project."""


def inside(project: Path, name: str | Path) -> Path:
    """Return the real path of a name in the project, which need not exist. Raise Outside if it leaves."""
    if len(str(name)) > LONGEST_PATH:
        raise Outside("its path is too long")
    given = project / name
    try:
        path = os.path.realpath(given)  # Path.resolve would raise on a loop of links.
        # At a loop or at a very long path, realpath stops following links and only shortens the rest.
        is_real = os.path.realpath(path) == path and _identity(given) in (None, _identity(path))
    except RecursionError:
        raise Outside("it is behind too many links") from None
    if not (is_real and Path(path).is_relative_to(os.path.realpath(project))):
        raise Outside("it is outside the project")
    return Path(path)


def _identity(path: str | Path) -> tuple[int, int] | None:
    try:
        found = Path(path).stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


def file(project: Path, name: str | Path) -> Path:
    """Return the real path of a regular file in the project. Raise ValueError if there is none."""
    path = inside(project, name)
    if not os.path.isfile(path):  # noqa: PTH113 - It never raises. A pipe would block its reader.
        raise ValueError("there is no such file")
    return path


def read(project: Path, name: str | Path, largest: int) -> bytes:
    """Read a file of the project. Raise ValueError if it is outside, missing or too large."""
    return files.read_bytes(file(project, name), largest)
