"""Finds the files of a project that Git LFS did not fill in."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from dlstrata import confinement
from dlstrata.project.walk import MOST_FILES

POINTER = b"version https://git-lfs"
_LARGEST = 1024  # The format's own limit for a pointer.


def pointers(project: Path) -> list[str]:
    found = []
    for path in islice(_files(project), MOST_FILES):
        with suppress(OSError, ValueError):
            if path.lstat().st_size <= _LARGEST and confinement.read(project, path, _LARGEST).startswith(
                POINTER
            ):
                found.append(path.relative_to(project).as_posix())
    return sorted(found)


def _files(project: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(project):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(folder, name) for name in names)
