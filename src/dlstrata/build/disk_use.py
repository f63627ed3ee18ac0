"""Lists what dlstrata has in an engine: what each thing takes, when it was last used, and what needs it."""

import hashlib
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

from dlstrata.build import base_image, build_cache, marks, usage
from dlstrata.build.podman_dockerfile import STEP_LABEL
from dlstrata.engine import CACHE_LABEL, Engine, Image
from dlstrata.engine.images import seconds_of

# `stack` stands for every image that has a name which a user may know. `foreign` is not ours.
Kind = Literal[
    "stack", "project", "setup", "run", "layers", "leftover", "stage", "step", "contexts", "volume", "foreign"
]
IMAGES = ("stack", "project", "setup", "run", "layers", "leftover")
CACHE = ("stage", "step", "contexts")
A_RUN, A_CONTAINER, ANOTHER_STORE = "a run", "a container", "a run with another store"

_BY_TAG: Mapping[Kind, str] = {"project": marks.PROJECT, "setup": marks.SET_UP, "run": marks.STANDS_ALONE}
_NO_FILES = "sha256:5f70bf18a086007016e948b04aed3b82103a36bea41755b6cddfaf10ace3c6ef"  # An empty tar.
_OF_A_PROJECT = "layers.packages."  # The steps that build and install a project's packages run these.
_ABOUT_TO_START = 600  # Seconds for which a run whose notes are in another store may yet need its image.
_SAME_TIME = 2


@dataclass(eq=False)
class Item:
    kind: Kind
    name: str  # By which the engine removes it.
    parts: dict[str, int]  # The sizes of its layers from the bottom up, which other items may have too.
    used: float = 0
    projects: list[str] = field(default_factory=list)
    names: tuple[str, ...] = ()  # Those under which a run may hold it.
    in_use: str | None = None  # What is using it.
    is_named: bool = False
    fetched_by: str | None = None

    @property
    def top(self) -> str:
        return next(reversed(self.parts))

    @property
    def under(self) -> list[str]:
        return list(self.parts)[:-1]


def survey(engine: Engine, notes: usage.Notes, held: set[str]) -> list[Item]:
    """Return our items, and the foreign ones that may stand on them."""
    records, volumes = engine.disk_usage(with_volumes=True)
    items = [*_images(engine), *steps(build_cache.with_known(records, set(notes.steps)))]
    for volume in volumes:
        if CACHE_LABEL in (volume.get("Labels") or {}):
            name, data = volume["Name"], volume.get("UsageData") or {}
            item = Item("volume", name, {name: max(data.get("Size", 0), 0)}, names=(name,))
            item.used = seconds_of(volume.get("CreatedAt"))
            item.in_use = A_CONTAINER if data.get("RefCount", 0) > 0 else None
            items.append(item)
    for item in items:
        if item.names:
            _add_notes(item, [notes.uses[name] for name in item.names if name in notes.uses], held)
    return items


def _add_notes(item: Item, uses: Sequence[usage.Use], held: set[str]) -> None:
    noted = max((use.time for use in uses), default=0)
    if held.intersection(item.names):
        item.in_use = A_RUN
    elif item.used > max(noted + _SAME_TIME, time.time() - _ABOUT_TO_START):
        item.in_use = item.in_use or ANOTHER_STORE
    item.used = max(item.used, noted)
    item.projects = list(dict.fromkeys(project for use in uses for project in use.projects))
    item.is_named = any(use.is_named for use in uses)
    item.fetched_by = next((use.fetched_by for use in uses if use.fetched_by is not None), None)


def steps(records: Sequence[build_cache.Record]) -> Iterator[Item]:
    ours, markers = set(build_cache.steps(records)), build_cache.markers(records)
    for record in records:
        # A shared record is a layer of an image, and is counted with that.
        is_own = record["ID"] in ours and not record.get("Shared") and record["ID"] not in markers
        parts = dict.fromkeys(filter(None, record["Parents"]), 0) | {record["ID"]: record["Size"] * is_own}
        item = Item("step" if is_own else "foreign", record["ID"], parts, _last_use(record))
        item.in_use = "a build" if record.get("InUse") else None
        yield item
    # The copy of a context has no mark, but a build lets go of it and of its steps at the same moment.
    moments = {round(_last_use(record)) for record in records if record["ID"] in ours}
    copies = [one for one in records if one["Type"] == "source.local" and _is_at(one, moments)]
    if copies:
        largest = max(copies, key=lambda record: record["Size"])
        yield Item("contexts", "", {one["ID"]: one["Size"] for one in copies}, _last_use(largest))


def _last_use(record: build_cache.Record) -> float:
    return seconds_of(record.get("LastUsedAt") or record.get("CreatedAt"))


def _is_at(record: build_cache.Record, moments: set[int]) -> bool:
    return any(round(_last_use(record)) + offset in moments for offset in (-1, 0, 1))


def _images(engine: Engine) -> Iterator[Item]:
    images = {image.id: image for image in engine.images_labelled("dlstrata.")}
    bases = {image.labels.get("org.opencontainers.image.base.digest") for image in images.values()}
    images |= {base.id: base for name in bases - {None, *images} if (base := engine.image(str(name)))}
    in_containers = engine.images_in_use()
    known: dict[str, int] = {}
    for image in sorted(images.values(), key=lambda image: len(image.layers)):
        parts = layer_sizes(image.layers, engine.step_sizes(image), known) or {image.id: 0}
        known |= parts
        kind, name = _identify(engine, image)
        item = Item(kind, name, parts, image.tagged, names=() if kind == "stage" else (image.id, *image.tags))
        item.in_use = A_CONTAINER if image.id in in_containers else None
        yield item


def layer_sizes(layers: Sequence[str], sizes: Sequence[int], known: Mapping[str, int]) -> dict[str, int]:
    """Return each layer's size, by a name that stands for it and all under it, as the engine stores them.

    The history gives 0 both for a step that made no layer and for a layer of mere folders. The latter is the
    top of an image of ours, so `known`, the layers of the shorter images, tells them apart.
    """
    left = [size for size in sizes if size]
    has_all = len(left) >= len(layers)
    names = accumulate(layers, lambda under, layer: hashlib.sha256(f"{under} {layer}".encode()).hexdigest())
    parts = {}
    for name, layer in zip(names, layers, strict=True):
        has_size = has_all or known.get(name, layer != _NO_FILES)
        parts[name] = left.pop(0) if has_size and left else 0
    return parts


def _identify(engine: Engine, image: Image) -> tuple[Kind, str]:
    tags = sorted({tag.removeprefix("localhost/") if engine.is_podman else tag for tag in image.tags})
    given = image.labels.get(marks.TAG_LABEL)
    if not tags and STEP_LABEL in image.labels:
        return "stage", image.id
    if not tags:
        return "leftover" if not image.is_pulled and marks.is_ours(engine, image) else "foreign", image.id
    if len(tags) > 1:  # The user has given it a name of their own.
        return "foreign", image.id
    tag = tags[0]
    if tag.startswith(f"{marks.KEPT}:") and marks.LAYERS_LABEL in image.labels:
        return "layers", tag
    if tag.startswith(f"{marks.DRAFT}:"):
        return "leftover", tag
    for kind, start in _BY_TAG.items():
        if tag == given and re.fullmatch(re.escape(start) + "[0-9a-f]{12}", tag):
            return kind if kind != "project" or marks.is_ours(engine, image) else "foreign", tag
    is_system = tag == base_image.OS_TAG and base_image.OS_LABEL in image.labels
    is_stack = tag in (given, f"{given}:latest") and marks.is_ours(engine, image)
    return "stack" if is_system or is_stack or tag.startswith(base_image.BUNDLED) else "foreign", tag


def total(counted: Iterable[Item], others: Iterable[Item]) -> int:
    """Return the bytes that `counted` take beyond what `others` need."""
    needed = {name for item in others for name in _owned(item)}
    sizes = {name: size for item in counted for name, size in item.parts.items() if size}
    return sum(size for name, size in sizes.items() if name not in needed)


def _owned(item: Item) -> list[str]:
    return [name for name, size in item.parts.items() if size]


def in_order(
    items: Sequence[Item], removable: Iterable[Item], rank: Callable[[Item], Any]
) -> Iterator[tuple[Item, int]]:
    """Yield the removable items, each with the bytes that it frees after those before it.

    The lowest rank comes first, among those that nothing stands on any more.
    """
    above = Counter(name for item in items for name in item.under)
    owners = Counter(name for item in items for name in _owned(item))
    waiting = sorted(removable, key=rank)
    while item := next((one for one in waiting if not above[one.top]), None):
        waiting.remove(item)
        above.subtract(item.under)
        owners.subtract(_owned(item))
        yield item, sum(size for name, size in item.parts.items() if not owners[name])


def records_of(engine: Engine) -> list[build_cache.Record]:
    return build_cache.with_known(engine.build_cache(), set(usage.read(usage.folder(engine)).steps))


def remove(engine: Engine, chosen: Sequence[Item], place: Path) -> dict[Item, str]:
    """Remove the items in their order. Return those that stay, with the reasons."""
    if not chosen:
        return {}
    refused = {}
    before = records_of(engine)
    with usage.edited(place) as notes:
        notes.steps = build_cache.steps(before)
    has_images = any(item.kind in IMAGES for item in chosen)
    shared = {record["ID"] for record in before if has_images and record.get("Shared")}
    for item in chosen:
        if item.kind in ("step", "contexts"):
            continue
        with usage.edited(place) as notes:  # A run may have begun since the survey.
            remover = engine.remove_volume if item.kind == "volume" else engine.remove_image
            is_held = usage.held(place, notes).intersection(item.names)
            if reason := "a run is using it" if is_held else remover(item.name):
                refused[item] = reason
    unwanted = {item.name for item in chosen if item.kind == "step"}
    if shared or unwanted:
        records = records_of(engine)
        if unwanted := unwanted | _left_by_images(records, shared):
            engine.prune_build_cache(build_cache.with_linked(records, unwanted))
    if any(item.kind == "contexts" for item in chosen):
        build_cache.prune_contexts(engine)
    return refused


def _left_by_images(records: Sequence[build_cache.Record], once_shared: set[str]) -> set[str]:
    """Return the steps that hold the layers of images which are gone, and those that served only them."""
    own = {item.name: item for item in steps(records) if item.kind == "step"}
    found = own.keys() & once_shared
    builds = {round(own[name].used) for name in found}
    for record in records:
        if record["ID"] in own and _OF_A_PROJECT in record["Description"] and _is_at(record, builds):
            found.add(record["ID"])
    return found
