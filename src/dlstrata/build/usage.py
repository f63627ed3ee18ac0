"""Notes when each image and compile cache was last used, by which projects, and who is using it now.

A process holds a name before it looks the image up, and keeps it until its task ends. Nothing that is held is
removed. The notes are in the store, so all who share that see each other's.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout
from pydantic import BaseModel

from dlstrata import paths, sharing
from dlstrata.engine import Engine, Image
from dlstrata.errors import DlstrataError
from dlstrata.validation import check_format

FORMAT = 1
FOLDER = "usage"
_NOTES = "notes.json"
_PATIENCE = 120  # In seconds. The lock is held for as long as the engine takes to remove one image.
_MOST_PROJECTS = 50


class Use(BaseModel):
    time: float = 0
    projects: list[str] = []  # The latest is last.
    holders: list[str] = []  # The names of their lock files.
    is_named: bool = False  # The user gave it with --image.
    # For a setup's image: its project and command, if that could reach a network. Otherwise it is empty.
    fetched_by: str | None = None


class Notes(BaseModel):
    format: int = FORMAT
    uses: dict[str, Use] = {}  # By an image's tag or id, or a volume's name.
    steps: list[str] = []  # The ids of our records in the build cache, as they were before the last removal.
    checked: float = 0  # When the budget was last applied.
    budget: int = 0  # What it was then, in bytes.
    total: int = 0  # What counted against it afterwards. What is in use can keep this above the budget.
    disk: str | None = None  # The engine's folder, if it is on this machine.
    has_grown: bool = False  # Something was built since.
    is_put_off: bool = False  # A build had the engine when the budget was to be applied.


@dataclass
class _Holder:
    lock: FileLock
    since: float


_holders: dict[Path, _Holder] = {}  # This process, in the notes of each engine that it has used.


def _engine_key(engine: Engine) -> str:
    return hashlib.sha256(f"{engine.info['Name']} {engine.info['DockerRootDir']}".encode()).hexdigest()[:12]


def folder(engine: Engine) -> Path:
    return paths.cache() / FOLDER / _engine_key(engine)


def turn(engine: Engine) -> FileLock:
    """Return the lock of whoever builds on the engine, or prunes its build cache."""
    return sharing.lock(paths.cache() / f"building-{_engine_key(engine)}.lock")


def read(place: Path) -> Notes:
    try:
        document = json.loads((place / _NOTES).read_bytes())
        check_format(document, FORMAT, str(place / _NOTES))
        return Notes.model_validate(document)
    except (FileNotFoundError, ValueError):  # Without notes, the engine's own times count.
        return Notes()


@contextmanager
def edited(place: Path) -> Iterator[Notes]:
    """Yield the notes, and save them afterwards. Nobody can begin to hold anything during the block."""
    with sharing.lock(place / "notes.lock", _PATIENCE):
        notes = read(place)
        yield notes
        new = place / f"{_NOTES}.new"
        new.unlink(missing_ok=True)
        new.write_text(json.dumps(notes.model_dump()))
        sharing.share(new)
        new.replace(place / _NOTES)


def hold(engine: Engine, *names: str, project: Path | None = None) -> None:
    """Keep images or volumes from being removed until this task ends. They need not exist yet."""
    with _holding(engine, names) as uses:
        for use in uses if project else ():
            use.projects = [*(one for one in use.projects if one != str(project)), str(project)]
            del use.projects[:-_MOST_PROJECTS]


def hold_named(engine: Engine, image: Image) -> None:
    """The user may name this image again, so the budget leaves it for good."""
    with _holding(engine, (image.id,)) as uses:
        for use in uses:
            use.is_named = True


def note_setup(engine: Engine, tag: str, fetched_by: str) -> None:
    with _holding(engine, (tag,)) as uses:
        for use in uses:
            use.fetched_by = fetched_by


def note_growth(engine: Engine) -> None:
    with suppress(OSError, DlstrataError), edited(folder(engine)) as notes:
        notes.has_grown = True


@contextmanager
def _holding(engine: Engine, names: tuple[str, ...]) -> Iterator[list[Use]]:
    """Yield the notes of these names. A store that is full or read-only has none, and must not stop a run."""
    place, has_yielded = folder(engine), False
    with suppress(OSError, DlstrataError), edited(place) as notes:
        if place not in _holders:
            lock = sharing.lock(place / f"holder-{uuid4().hex[:12]}")
            lock.acquire()
            _holders[place] = _Holder(lock, time.time())
        own = Path(_holders[place].lock.lock_file).name
        uses = [notes.uses.setdefault(name, Use()) for name in names]
        for use in uses:
            use.time, use.holders = time.time(), list(dict.fromkeys([*use.holders, own]))
        has_yielded = True
        yield uses
    if not has_yielded:
        yield []


def held(place: Path, notes: Notes) -> set[str]:
    """Return the names that a live process holds, this one included."""
    alive = set(filter(_is_alive, place.glob("holder-*")))
    return {name for name, use in notes.uses.items() if any(place / one in alive for one in use.holders)}


def forget_the_dead(place: Path, notes: Notes) -> None:
    """Call this while the notes are being edited, since a new holder's file is made before it is locked."""
    for path in place.glob("holder-*"):
        if not _is_alive(path):
            path.unlink(missing_ok=True)
    for use in notes.uses.values():
        use.holders = [name for name in use.holders if (place / name).exists()]


def _is_alive(path: Path) -> bool:
    if any(Path(holder.lock.lock_file) == path for holder in _holders.values()):
        return True
    try:
        with FileLock(path, timeout=0):
            return False
    except (Timeout, PermissionError):
        return True


def held_since() -> dict[Path, float]:
    """Return the folders of the notes in which this process holds something, and when it began to."""
    return {place: holder.since for place, holder in _holders.items()}


def release() -> None:
    """End this process's holds. What a long run held counts as used until now."""
    while _holders:
        place, holder = _holders.popitem()
        own = Path(holder.lock.lock_file)
        with suppress(OSError, DlstrataError):
            if own.exists():  # Otherwise the store was emptied meanwhile.
                with edited(place) as notes:
                    now = time.time()
                    for use in notes.uses.values():
                        use.time = now if own.name in use.holders else use.time
                    holder.lock.release()
                    forget_the_dead(place, notes)
        holder.lock.release()
