"""The folder on the host that belongs to one project: its home, and what its runs wrote outside it."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from filelock import FileLock
from pydantic import BaseModel

from dlstrata import files, paths
from dlstrata.downloads import git
from dlstrata.engine import CACHE_VOLUME
from dlstrata.errors import BadInput
from dlstrata.validation import check_format, parse

FORMAT = 1
_RECORD = "project.json"
_MOST_MARKS = 50


class Stored(BaseModel):
    format: int = FORMAT


S = TypeVar("S", bound=Stored)


class Record(Stored):
    path: str
    first_commits: list[str] = []  # They tell it from another repository that is later cloned to its path.
    marks: list[str] = []  # The inodes and times of some of its files, by which it is known after a move.
    folders: list[str] = []  # The folders that its runs made in the container.


def read(kind: type[S], path: Path) -> S:
    cure = "Remove that file, which holds none of your results."
    try:
        document = json.loads(path.read_bytes())
    except ValueError:
        raise BadInput(f"{path} is damaged. {cure}") from None
    check_format(document, FORMAT, str(path))
    return parse(kind, document, str(path), cure)


def write(path: Path, stored: Stored) -> None:
    path.parent.mkdir(exist_ok=True)
    files.write_text(path, json.dumps(stored.model_dump()))


@dataclass(frozen=True)
class DataFolder:
    path: Path

    @property
    def files(self) -> Path:
        """Return the folder that stands for the container's `/`."""
        return self.path / "files"

    @property
    def volume(self) -> str:
        return f"{CACHE_VOLUME}-{self.path.name}"

    def lock(self) -> FileLock:
        return FileLock(self.path / "lock")

    def record(self) -> Record:
        return read(Record, self.path / _RECORD)

    def save(self, record: Record) -> None:
        write(self.path / _RECORD, record)


def every() -> Iterator[DataFolder]:
    return (DataFolder(path.parent) for path in sorted(paths.data().glob(f"projects/*/{_RECORD}")))


def find(project: Path) -> DataFolder | None:
    return _find(_describe(project))


def cache_name(project: Path) -> str:
    """Return the name of a project's compile cache on a cluster's nodes."""
    return hashlib.sha256(bytes(project)).hexdigest()[:16]


def provide(project: Path) -> tuple[DataFolder, bool]:
    """Return the project's folder, and whether it is new."""
    top, now = paths.data() / "projects", _describe(project)
    top.mkdir(0o700, parents=True, exist_ok=True)
    with FileLock(top / "lock"):
        found = _find(now)
        name = re.sub(r"[^\w.-]+", "-", project.name, flags=re.ASCII).strip(".-")[:40] or "project"
        folder = found or DataFolder(top / f"{name}-{uuid4().hex[:8]}")
        folder.files.mkdir(parents=True, exist_ok=True)
        if not found:
            folder.save(now)
            return folder, True
    with folder.lock():
        before = folder.record()
        now.folders, now.first_commits = before.folders, now.first_commits or before.first_commits
        folder.save(now)
    return folder, False


def _describe(project: Path) -> Record:
    marks = []
    for path in islice(project.glob("*"), _MOST_MARKS):
        with suppress(OSError):
            found = path.lstat()
            marks.append(f"{found.st_ino} {found.st_mtime_ns}")
    return Record(path=str(project), first_commits=git.first_commits(project), marks=marks)


def _find(now: Record) -> DataFolder | None:
    moved = None
    for folder in every():
        try:
            record = folder.record()
        except BadInput:
            if folder.path.name.startswith(Path(now.path).name[:40]):
                raise
            continue  # It is another project's, and must not stop this one.
        commits = set(record.first_commits), set(now.first_commits)
        if all(commits) and set.isdisjoint(*commits):
            continue
        if record.path == now.path:
            return folder
        if not set(record.marks).isdisjoint(now.marks) and not os.path.lexists(record.path):
            moved = folder
    return moved
