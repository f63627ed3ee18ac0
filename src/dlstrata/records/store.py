"""The records on disk. Each has a folder, with three files for each of its tasks. A local run is one task."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from dlstrata import files, paths
from dlstrata.errors import BadInput
from dlstrata.records.schema import FORMAT, Record
from dlstrata.validation import check_format, parse

RECORD, PATCH, JOB_ID, RESUMED = "record.json", "changes.patch", "slurm-id", "resumed"
# A state is written over a file of this size, which a full disk still allows. job.sh does the same.
STATE_SIZE = 512


@dataclass(frozen=True)
class Folder:
    path: Path

    def record(self) -> Record:
        path = self.path / RECORD
        cure = "Remove its folder, once you have saved the logs there."
        try:
            document = json.loads(files.read_text(path, 100_000_000))
        except (ValueError, RecursionError):
            raise BadInput(f"{path} is damaged. {cure}") from None
        check_format(document, FORMAT, str(path))
        return parse(Record, document, str(path), cure)

    def of_task(self, index: int, kind: str) -> Path:
        """Return a task's `state`, `journal`, `log` or `slurm`, which holds the last word of Slurm on it."""
        return self.path / f"tasks/{index}.{kind}"

    def text(self, name: str | Path) -> str:
        """Return a small file's text. One that was never written is empty."""
        try:
            return (self.path / name).read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return ""

    def state(self, index: int) -> dict[str, str]:
        return dict(re.findall(r"(?m)^(\w+)=(.*?)\r?$", self.text(self.of_task(index, "state"))))

    def write_state(self, index: int, state: Mapping[str, object]) -> None:
        text = "".join(f"{name}={' '.join(str(value).split())[:250]}\n" for name, value in state.items())
        with self.of_task(index, "state").open("r+b") as stream:
            stream.write(text.encode("ascii", "replace").ljust(STATE_SIZE, b"\n"))

    @property
    def is_in_use(self) -> bool:
        """Tell whether the process that made it is still at work."""
        try:
            with FileLock(self.path / "lock", timeout=0):
                return False
        except Timeout:
            return True
        except OSError:  # It is a copy that may only be read.
            return False


def top() -> Path:
    return paths.data() / "runs"


def new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid4().hex[:4]}"


def dumps(record: Record) -> str:
    return json.dumps(record.model_dump(), indent=1)


@contextmanager
def created(record: Record, attached: Mapping[str, bytes]) -> Iterator[Folder]:
    """Write a record, which is in use during the block. It appears whole or not at all."""
    top().mkdir(0o700, parents=True, exist_ok=True)
    folder = Folder(top() / record.id)
    folder.path.mkdir()
    with FileLock(folder.path / "lock"):
        try:
            (folder.path / "tasks").mkdir()
            for index in range(len(record.job.tasks) if record.job else 1):
                folder.of_task(index, "state").write_bytes(b"\n" * STATE_SIZE)
            for name, data in attached.items():
                (folder.path / name).write_bytes(data)
            files.write_text(folder.path / RECORD, dumps(record))
        except BaseException:
            shutil.rmtree(folder.path, ignore_errors=True)
            raise
        yield folder


def every() -> list[Folder]:
    """Return the records, the oldest first."""
    found = top().glob(f"*/{RECORD}")
    # An id tells only the second, and in the time zone of its day.
    return [Folder(path.parent) for path in sorted(found, key=lambda path: (path.stat().st_mtime_ns, path))]


def find(name: str) -> tuple[Folder, int | None]:
    """Return the record that a user means, and the task if the name ends in `.N`."""
    if folder := _at(name):
        return folder, None
    parts = re.fullmatch(r"(.*?)(?:[._]([0-9]{1,9}))?", name.strip(), re.DOTALL)
    assert parts
    wanted, task = parts[1].lower(), int(parts[2]) if parts[2] else None
    if folder := _at(parts[1]):
        return folder, task
    known = every()
    found = [one for one in known if wanted in (one.path.name, one.path.name.rpartition("-")[2])]
    if wanted.isdigit():
        found += [one for one in known if one not in found and wanted in one.text(JOB_ID).split()]
    if wanted == "last":
        found = known[-1:]
    if len(found) == 1:
        return found[0], task
    if found:
        raise BadInput(f"{name} fits several runs. Name one of: {', '.join(one.path.name for one in found)}.")
    raise BadInput(f"There is no run {name!r} in {top()}. `invoke runs` lists them.")


def find_own(name: str) -> tuple[Folder, int | None]:
    """Return a record that is to run again. Someone else's could name any mount and any variable."""
    folder, task = find(name)
    if folder.path.parent != top():
        raise BadInput(
            f"{name} is a folder. Give the id of one of your own runs, as `invoke runs` lists them."
        )
    return folder, task


def _at(name: str) -> Folder | None:
    """Return the record in a folder: its own, a printed script's, or the one copy that --record made."""
    if not ("/" in name or name.startswith(paths.JOB_FOLDER)) or not os.path.isdir(name):  # noqa: PTH112 - It never raises.
        return None
    found = list(Path(name).glob(RECORD)) or list(Path(name).glob(f"*/{RECORD}"))
    return Folder(found[0].parent.absolute()) if len(found) == 1 else None
