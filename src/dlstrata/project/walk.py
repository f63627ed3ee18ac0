"""Finds the files worth reading. docs/projects.md states these limits."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from dlstrata.project.readers import READERS
from dlstrata.project.readers.base import LARGEST_SOURCE as LARGEST_SOURCE
from dlstrata.project.readers.notebook import LARGEST_NOTEBOOK as LARGEST_NOTEBOOK

MOST_FILES = 50_000
DATA_ENTRIES = 2_000
DEEPEST = 30

_LARGEST = {reader.kind: reader.largest for reader in READERS}
_KIND = re.compile("|".join(f"(?P<{r.kind}>{r.pattern})" for r in READERS), re.IGNORECASE | re.DOTALL)
_NOT_THE_PROJECT = {"__pycache__", "node_modules", "site-packages", "dist-packages", "__MACOSX"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta", "bin/activate", "Scripts/activate.bat")


@dataclass
class Found:
    files: list[tuple[str, str]] = field(default_factory=list)  # (kind, path from the project's top)
    skipped: list[str] = field(default_factory=list)


def walk(project: Path) -> Found:
    found = Found()
    _enter(project, "", found)
    if len(found.files) >= MOST_FILES:
        found.skipped.append(f"all after the first {MOST_FILES:,} files")
    found.files.sort(key=lambda item: (item[1].count("/"), item[1]))
    return found


def _enter(folder: Path, prefix: str, found: Found) -> int:
    """Search a folder, and return how many entries it has.

    One with many entries and no code is skipped as data.
    """
    before, seen, folders = len(found.files), 0, []

    def is_data() -> bool:
        return bool(prefix) and seen >= DATA_ENTRIES and len(found.files) == before

    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                seen += 1
                if is_data() or len(found.files) >= MOST_FILES:
                    break
                if entry.is_dir(follow_symlinks=False):  # links to folders could loop, or lead outside
                    folders.append(entry.name)
                elif (kind := _KIND.fullmatch(entry.name)) and not entry.name.startswith("._"):
                    _take(folder / entry.name, prefix + entry.name, str(kind.lastgroup), found)
    except OSError as error:
        found.skipped.append(f"{prefix or '.'} ({error.strerror})")
    mark = len(found.skipped)
    for name in sorted(folders):
        if is_data():
            break
        if prefix.count("/") >= DEEPEST:
            found.skipped.append(f"{prefix}{name}/ (over {DEEPEST} folders deep)")
        elif not _is_foreign(folder / name):
            seen += _enter(folder / name, f"{prefix}{name}/", found)
    if is_data():
        found.skipped[mark:] = [f"{prefix} (data)"]
    return seen


def _take(path: Path, name: str, kind: str, found: Found) -> None:
    if os.path.isfile(path):  # noqa: PTH113 - it never raises
        if path.stat().st_size > _LARGEST[kind]:
            found.skipped.append(f"{name} (too large)")
        else:
            found.files.append((kind, name))


def _is_foreign(folder: Path) -> bool:
    if folder.name in _NOT_THE_PROJECT or (folder.name.startswith(".") and folder.name != ".keras"):
        return True
    return any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)  # noqa: PTH110 - it never raises
