"""Keeps the build cache, the projects' images and their compile caches within a budget, unasked."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import Timeout
from rich.filesize import decimal

from dlstrata import amounts, paths, scratch
from dlstrata.build import disk_use, usage
from dlstrata.build.disk_use import Item
from dlstrata.downloads.store import Store
from dlstrata.engine import Engine, connect
from dlstrata.escaping import one_line
from dlstrata.progress import Progress

# docs/tasks.md states these.
USUAL = 20_000_000_000
_LATEST = 3  # So many projects keep their images longest.
_DAY = 86400
_RESUMABLE_FOR = 7 * _DAY
_NOTED_FOR = 365 * _DAY
_SMALL_CONTEXTS = 20_000_000  # Finding their copies takes seconds, which is not worth less than this.

_checked_here: dict[Path, float] = {}


def limit(total: int, disk: str | None) -> int:
    """Return the budget in bytes, or amounts.OFF. `total` is what counts against it now."""
    if (setting := amounts.disk_budget()) is not None:
        return setting
    with suppress(OSError):  # Docker Desktop's folder is in a virtual machine.
        if disk:
            return min(USUAL, (total + shutil.disk_usage(disk).free) // 2)
    return USUAL


def disk_of(engine: Engine) -> str | None:
    return engine.info["DockerRootDir"] if engine.is_local else None


def after_building(engine: Engine, progress: Progress) -> None:
    with never_failing(progress):
        if usage.read(usage.folder(engine)).has_grown:
            _apply(engine, progress)


def before_building(engine: Engine, progress: Progress) -> None:
    """The caller has the engine's turn. With builds waiting in line, nobody else would ever get it."""
    with never_failing(progress):
        if usage.read(usage.folder(engine)).is_put_off:
            _apply(engine, progress, has_turn=True)


def after_the_task(progress: Progress, only_after_a_build: bool = False) -> None:
    """As a rule this only reads the notes, since the engine can be slow to tell sizes."""
    with never_failing(progress):
        if any(
            usage.read(place).has_grown if only_after_a_build else _is_due(place, since)
            for place, since in usage.held_since().items()
        ):
            with connect() as engine:
                _apply(engine, progress)


def _is_due(place: Path, since: float) -> bool:
    notes = usage.read(place)
    if notes.has_grown or notes.is_put_off or abs(time.time() - notes.checked) > _DAY:
        return True
    if (now := limit(notes.total, notes.disk)) == amounts.OFF:
        return False
    # Another process could not meet the budget while this one held its images, and may have ended since.
    was_in_the_way = notes.total > notes.budget and notes.checked > max(since, _checked_here.get(place, 0))
    return notes.budget == amounts.OFF or was_in_the_way or now < min(notes.total, 0.9 * notes.budget)


@contextmanager
def never_failing(progress: Progress) -> Iterator[None]:
    """Turn a failure to free the disk into a warning."""
    try:
        yield
    except BrokenPipeError:
        pass
    except Exception as error:  # Whatever it is, the user's own work matters more.
        progress.note(one_line(f"warning: The disk budget was not applied: {error}"))


def _apply(engine: Engine, progress: Progress, has_turn: bool = False) -> None:
    place = usage.folder(engine)
    try:
        # A prune beside a build can take a step from under it.
        turn = nullcontext() if has_turn else usage.turn(engine).acquire(blocking=False)
    except Timeout:
        with usage.edited(place) as notes:
            notes.is_put_off = True
        return
    with turn:
        with usage.edited(place) as notes:  # This comes first, so that a failure does not recur in each run.
            notes.has_grown = notes.is_put_off = False
            notes.checked = _checked_here[place] = time.time()
            notes.disk, notes.total, notes.budget = disk_of(engine), 0, limit(0, None)
            usage.forget_the_dead(place, notes)
            if notes.budget == amounts.OFF:  # No survey then shows which of the images are gone.
                oldest = notes.checked - _NOTED_FOR
                notes.uses = {
                    n: use
                    for n, use in notes.uses.items()
                    if use.is_named or use.holders or use.time > oldest
                }
        _clear_the_store(progress)
        if notes.budget != amounts.OFF:
            _trim(engine, place, notes, progress)


def _clear_the_store(progress: Progress) -> None:
    for folder in scratch.abandoned_in_the_store():
        scratch.remove(folder)
    for part in Store(paths.cache(), progress).abandoned_parts(_RESUMABLE_FOR):
        with suppress(OSError):
            part.unlink()


def _trim(engine: Engine, place: Path, notes: usage.Notes, progress: Progress) -> None:
    items = disk_use.survey(engine, notes, usage.held(place, notes))
    total = counted_bytes(items)
    budget = limit(total, notes.disk)
    chosen = choose(items, total - budget)
    refused = disk_use.remove(engine, list(chosen), place)
    removed = {item: size for item, size in chosen.items() if item not in refused}
    with usage.edited(place) as now:
        now.budget, now.total = budget, total - sum(removed.values())
        present = {name for item in items if item not in removed for name in item.names}
        now.uses = {
            name: use
            for name, use in now.uses.items()
            if name in present or use.holders or use.time >= notes.checked
        }
    if removed:
        progress.note(one_line(_summary(removed, budget)))


def counted(items: Sequence[Item]) -> list[Item]:
    """Return the items that count against the budget, which are those that can be made again."""
    return [
        item
        for item in items
        if item.kind not in ("stack", "foreign")
        and not item.is_named
        and item.in_use != disk_use.A_CONTAINER
        and not (item.kind == "setup" and _may_hold_downloads(item, items))
    ]


def counted_bytes(items: Sequence[Item]) -> int:
    ours = set(counted(items))
    return disk_use.total(ours, (item for item in items if item not in ours))


def _may_hold_downloads(setup: Item, items: Sequence[Item]) -> bool:
    """Tell whether a project may still need what its setup fetched, which may be gone or differ by now."""
    if setup.fetched_by == "" or (setup.projects and not any(map(exists, setup.projects))):
        return False
    return setup.fetched_by is None or not any(
        other.fetched_by == setup.fetched_by and other.used > setup.used for other in items
    )


def exists(project: str) -> bool:
    try:
        Path(project).stat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError)  # Another user's may be closed to this one.
    return True


def choose(items: Sequence[Item], excess: int) -> dict[Item, int]:
    """Return what to remove in order to free `excess` bytes, with the bytes that each frees."""
    latest = _of_the_latest_projects(items)

    def rank(item: Item) -> tuple[bool, bool, bool, float]:
        return item in latest, item.kind == "layers", item.kind != "leftover", item.used

    removable = [
        item
        for item in counted(items)
        if not item.in_use and (item.kind != "contexts" or sum(item.parts.values()) > _SMALL_CONTEXTS)
    ]
    chosen: dict[Item, int] = {}
    for item, size in disk_use.in_order(items, removable, rank):
        if excess <= 0:
            break
        chosen[item] = size
        excess -= size
    return chosen


def _of_the_latest_projects(items: Sequence[Item]) -> set[Item]:
    """Return their top images, which keep all under them, and their compile caches."""
    tops: dict[str, Item] = {}
    for item in sorted(items, key=lambda item: (item.used, len(item.parts)), reverse=True):
        if item.kind == "run" and item.projects and len(tops) < _LATEST:
            tops.setdefault(item.projects[-1], item)
    return {*tops.values(), *(one for one in items if one.kind == "volume" and tops.keys() & one.projects)}


def _summary(removed: dict[Item, int], budget: int) -> str:
    def of_projects(what: str, kinds: Sequence[str]) -> str | None:
        found = [item for item in removed if item.kind in kinds]
        names = list(dict.fromkeys(Path(project).name for item in found for project in item.projects))
        listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
        count = f"{len(found)} {what}{'s' if found[1:] else ''}"
        return (f"{count} (of {listed})" if names else count) if found else None

    has_cache = any(item.kind in disk_use.CACHE for item in removed)
    kinds = [of_projects("image", disk_use.IMAGES), of_projects("compile cache", ["volume"])]
    return (
        f"Removed {decimal(sum(removed.values()))} to keep within {decimal(budget)} ({amounts.BUDGET}): "
        f"{', '.join(filter(None, [*kinds, 'build cache' if has_cache else None]))}."
    )
