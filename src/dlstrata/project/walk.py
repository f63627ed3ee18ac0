"""Finds the files worth reading. docs/planner.md states these limits."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from dlstrata import confinement
from dlstrata.errors import BadInput
from dlstrata.paths import JOB_FOLDER
from dlstrata.project.readers import READERS, requirements
from dlstrata.project.readers.base import LARGEST_SOURCE as LARGEST_SOURCE
from dlstrata.project.readers.notebook import LARGEST_NOTEBOOK as LARGEST_NOTEBOOK

MOST_FILES = 50_000
MOST_MINOR_FILES = 5_000  # Of each kind that is not code, such as YAML files.
DATA_ENTRIES = 2_000
DEEPEST = 30
MOST_TEXT = 300_000_000  # In bytes, without notebooks.
MOST_BYTES = 3_000_000_000

BY_KIND = {reader.kind: reader for reader in READERS}
_KIND = re.compile("|".join(f"(?P<{r.kind}>{r.pattern})" for r in READERS), re.IGNORECASE | re.DOTALL)
_NOT_THE_PROJECT = {"__pycache__", "node_modules", "site-packages", "dist-packages", "__MACOSX"}
_ENVIRONMENT_MARKS = (
    "pyvenv.cfg",
    "conda-meta",
    "bin/activate",
    "Scripts/activate.bat",
    "dlstrata-export.json",
)


@dataclass
class Found:
    files: list[tuple[str, str]] = field(default_factory=list)  # (kind, path from the project's top)
    skipped: list[str] = field(default_factory=list)
    minor: list[tuple[str, str]] = field(default_factory=list)  # They join `files` when the search ends.
    sizes: dict[str, int] = field(default_factory=dict)


def walk(project: Path) -> Found:
    found = Found()
    _enter(project, project, "", found)
    if len(found.files) >= MOST_FILES:
        found.skipped.append(f"all after the first {MOST_FILES:,} files")
    counts: Counter[str] = Counter()
    for kind, path in sorted(found.minor, key=lambda item: nearest_first(item[1])):
        counts[kind] += 1
        if counts[kind] <= MOST_MINOR_FILES:
            found.files.append((kind, path))
    found.files.sort(key=lambda item: nearest_first(item[1]))
    text = sum(found.sizes[path] for kind, path in found.files if kind != "notebook")
    if text > MOST_TEXT or sum(found.sizes[path] for _, path in found.files) > MOST_BYTES:
        raise BadInput(
            f"{project} has over {MOST_TEXT:,} bytes of code, or over {MOST_BYTES:,} with its notebooks. "
            "Give --project the folder of one project."
        )
    return found


def nearest_first(path: str) -> tuple[int, str]:
    return path.count("/"), path


def _enter(project: Path, folder: Path, prefix: str, found: Found) -> int:
    """Search a folder, and return how many entries it has.

    One with many entries and no code is skipped as data.
    """
    before, seen, folders = len(found.files), 0, []
    has_requirements = bool(prefix and requirements.FOLDER.fullmatch(folder.name))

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
                elif (kind := _kind(entry.name, has_requirements)) and not entry.name.startswith("._"):
                    _take(project, entry, prefix + entry.name, kind, found)
    except OSError as error:
        found.skipped.append(f"{prefix or '.'} ({error.strerror})")
    mark = len(found.skipped)
    for name in sorted(folders):
        if is_data():
            break
        if prefix.count("/") >= DEEPEST:
            found.skipped.append(f"{prefix}{name}/ (over {DEEPEST} folders deep)")
        elif not _is_foreign(folder / name):
            seen += _enter(project, folder / name, f"{prefix}{name}/", found)
    if is_data():
        found.skipped[mark:] = [f"{prefix} (data)"]
    return seen


def _kind(name: str, has_requirements: bool) -> str | None:
    match = _KIND.fullmatch(name)
    kind = match.lastgroup if match else None
    if has_requirements and requirements.IN_FOLDER.fullmatch(name) and kind in (None, "condalist"):
        return requirements.READER.kind
    return kind


def _take(project: Path, entry: os.DirEntry[str], name: str, kind: str, found: Found) -> None:
    reader = BY_KIND[kind]
    if not os.path.isfile(entry):  # noqa: PTH113 - it never raises
        return
    try:
        size = (confinement.inside(project, name) if entry.is_symlink() else entry).stat().st_size
    except confinement.Outside:
        found.skipped.append(f"{name} (a link that leaves the project)")
        return
    if not reader.needs_text or size <= reader.largest:
        (found.minor if reader.is_minor else found.files).append((kind, name))
        found.sizes[name] = size if reader.needs_text else 0
    elif not reader.is_minor:
        found.skipped.append(f"{name} (too large)")


def _is_foreign(folder: Path) -> bool:
    if folder.name in _NOT_THE_PROJECT or (
        folder.name.startswith((".", JOB_FOLDER)) and folder.name != ".keras"
    ):
        return True
    return any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)  # noqa: PTH110 - it never raises
