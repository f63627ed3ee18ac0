"""Removes what dlstrata made, and nothing else."""

import os
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dlstrata import amounts, paths, scratch, sharing
from dlstrata.build import base_image, budget, build_cache, disk_use, marks, usage
from dlstrata.build.disk_use import Item
from dlstrata.downloads.store import Store
from dlstrata.engine import CACHE_VOLUME, CONTAINER_LABEL, RESULTS_LABEL, Engine
from dlstrata.errors import BadInput
from dlstrata.progress import Progress

_OF_A_PROJECT = ("project", "setup", "run", "leftover", "volume")


@dataclass(frozen=True)
class Removed:
    name: str
    size: int | None = None  # What it frees. A layer that several images have counts for the last of them.
    last_used: float | None = None
    projects: Sequence[str] = ()


@dataclass
class Cleaned:
    items: list[Removed] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    budget: int | None = None  # It is None if it is switched off.
    counted: int | None = None  # What counted against it beforehand.

    def add(self, name: str, sizes: dict[Item, int]) -> None:
        projects = list(dict.fromkeys(project for item in sizes for project in item.projects))
        used = max((item.used for item in sizes), default=None)
        self.items.append(Removed(name, sum(sizes.values()), used, projects))


def clean(engine: Engine, downloads: bool, dry_run: bool) -> Cleaned:
    done = Cleaned()
    _containers(engine, dry_run, done)
    items = _survey(engine, done)
    ours = [item for item in items if item.kind != "foreign" and item.in_use != disk_use.A_RUN]
    sizes = dict.fromkeys(items, 0) | dict(disk_use.in_order(items, ours, lambda item: item.used))
    by_name = {name: item for item in items for name in item.names}

    def of_kinds(*kinds: str) -> dict[Item, int]:
        return {item: size for item, size in sizes.items() if item.kind in kinds}

    # Podman keeps each step as an image. Removing a stage's last one removes those before it.
    if stages := of_kinds("stage"):
        done.add(f"{len(stages)} cached build stages", stages)
        for stage in [] if dry_run else stages:
            if reason := engine.remove_image(stage.name):
                done.kept.append(f"image {stage.name}: {reason}")

    named = [("image", name) for name in _images(engine)]
    named += [("volume", item.name) for item in of_kinds("volume") if downloads]
    for kind, name in named:
        remove = engine.remove_image if kind == "image" else engine.remove_volume
        item = by_name.get(name)
        if item and item.in_use == disk_use.A_RUN:
            done.kept.append(f"{kind} {name}: a run is using it")
        elif reason := None if dry_run else remove(name):
            done.kept.append(f"{kind} {name}: {reason}")
        else:
            done.add(f"{kind} {name}", {item: sizes[item]} if item else {})
    if downloads and engine.has_volume(CACHE_VOLUME):
        done.kept.append(
            f"volume {CACHE_VOLUME}: it may hold results. To remove it: docker volume rm {CACHE_VOLUME}"
        )

    cache = disk_use.records_of(engine)
    if records := build_cache.steps(cache):
        done.add(f"{len(records)} build cache records", of_kinds("step", "contexts"))
        if not dry_run:
            engine.prune_build_cache(records)
    # Each user has their own copy of the context, which stays when another user removes the steps.
    if not dry_run and any(record["Type"] == "source.local" for record in cache):
        build_cache.prune_contexts(engine)

    _leftovers(0, dry_run, done)
    # Only our own subfolders are removed, since DLSTRATA_CACHE may hold other things.
    own = [sharing.own(paths.cache() / name) for name in ("repodata", "projects")]
    for path in [*own, paths.cache() / "downloads", paths.cache() / "apptainer"] if downloads else []:
        if path.is_dir():
            _folder(path, dry_run, done)
    return done


def clean_some(engine: Engine, project: Path | None, older_than: float | None, dry_run: bool) -> Cleaned:
    """Remove what only one project has used, or what has not been used for so many seconds, or both."""
    done, now = Cleaned(), time.time()
    items = _survey(engine, done)
    if project and not project.is_dir() and not any(str(project) in item.projects for item in items):
        raise BadInput(
            f"{project} is no folder, and no project there has left anything. "
            "`invoke clean --dry-run` lists the projects."
        )
    wanted = [
        item
        for item in items
        if item.kind != "foreign"
        and (older_than is None or item.used <= now - older_than)
        and (project is None or str(project) in item.projects)
    ]
    reasons = {item: reason for item in wanted if (reason := _reason_to_keep(item, project))}
    chosen = dict(disk_use.in_order(items, [i for i in wanted if i not in reasons], lambda item: item.used))
    if chosen and not dry_run:
        reasons |= disk_use.remove(engine, list(chosen), usage.folder(engine))
    for item in [*chosen, *(item for item in wanted if item not in chosen)]:
        if item.kind not in disk_use.CACHE:
            name = f"{'volume' if item.kind == 'volume' else 'image'} {item.name}"
            if item in chosen and item not in reasons:
                done.add(name, {item: chosen[item]})
            else:
                done.kept.append(f"{name}: {reasons.get(item, 'another image stands on it')}")
    if cache := {i: size for i, size in chosen.items() if i.kind in disk_use.CACHE and i not in reasons}:
        done.add(
            f"{len(cache)} {'cached build stages' if engine.is_podman else 'build cache records'}", cache
        )
    if project is None:
        _leftovers(older_than or 0, dry_run, done)
    return done


def _reason_to_keep(item: Item, project: Path | None) -> str | None:
    if item.in_use and item.in_use != disk_use.ANOTHER_STORE:
        return f"{item.in_use} is using it"
    if project and item.kind not in _OF_A_PROJECT:
        return "it is a stack's own, and serves any project"
    others = [one for one in item.projects if one != str(project) and budget.exists(one)]
    return f"{others[-1]} uses it too" if project and others else None


def _survey(engine: Engine, done: Cleaned) -> list[Item]:
    place = usage.folder(engine)
    notes = usage.read(place)
    items = disk_use.survey(engine, notes, usage.held(place, notes))
    done.counted = budget.counted_bytes(items)
    limit = budget.limit(done.counted, budget.disk_of(engine))
    done.budget = None if limit == amounts.OFF else limit
    return items


def _containers(engine: Engine, dry_run: bool, done: Cleaned) -> None:
    for container in engine.containers():
        name = container["Labels"][CONTAINER_LABEL]
        # A container that was made from a committed one inherits its labels, so the name is checked too.
        if f"/{name}" not in container["Names"] or container["State"] == "running":
            continue
        if RESULTS_LABEL in container["Labels"]:
            done.kept.append(f"container {name}: it may hold the only copy of a run's files")
        else:
            done.items.append(Removed(f"container {name}", last_used=container["Created"]))
            if not dry_run:
                engine.remove_container(name)


def _images(engine: Engine) -> list[str]:
    # These come first, since they keep the images under them alive.
    names = engine.tags(marks.STANDS_ALONE + "*") + engine.tags(marks.SET_UP + "*")
    for image in engine.images(marks.INPUTS_LABEL):
        if marks.is_ours(engine, image):
            given = image.labels.get(marks.TAG_LABEL)
            # A tag that the user added keeps the image alive.
            names += (
                [tag for tag in image.tags if tag in (given, f"{given}:latest")] if image.tags else [image.id]
            )
    for pattern in (f"{marks.DRAFT}:*", f"{marks.KEPT}:*", base_image.BUNDLED + "*"):
        names += engine.tags(pattern)
    system = engine.image(base_image.OS_TAG)
    if system and base_image.OS_LABEL in system.labels:
        names.append(base_image.OS_TAG)
    return names


def _leftovers(older_than: float, dry_run: bool, done: Cleaned) -> None:
    """Remove what killed builds left in the store."""
    for folder in scratch.abandoned_in_the_store():
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime >= older_than:
                _folder(folder, dry_run, done)
    for part in Store(paths.cache(), Progress()).abandoned_parts(older_than):
        done.items.append(Removed(f"partial download {part}", part.stat().st_size, part.stat().st_mtime))
        if not dry_run:
            part.unlink()


def _folder(path: Path, dry_run: bool, done: Cleaned) -> None:
    removed = described(path)
    if not dry_run:
        shutil.rmtree(path, ignore_errors=True)
    if dry_run or not path.exists():
        done.items.append(removed)
    else:
        done.kept.append(f"folder {path}: a part of it is another user's, or cannot be removed")


def described(folder: Path) -> Removed:
    """A file with another name elsewhere, as the packages of a context have, frees nothing."""
    found = [one for one in _stats(folder) if one.st_nlink == 1]
    changed = max((one.st_mtime for one in found), default=folder.stat().st_mtime)
    return Removed(f"folder {folder}", sum(one.st_size for one in found), changed)


def _stats(folder: Path) -> Iterable[os.stat_result]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                yield Path(parent, name).lstat()
