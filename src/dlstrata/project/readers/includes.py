"""Opens requirements files, each once, and follows their includes without leaving the project."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dlstrata import confinement, files
from dlstrata.errors import BadInput
from dlstrata.graphs import reachable
from dlstrata.project.facts import Facts
from dlstrata.project.readers import requirements, specs
from dlstrata.project.readers.base import LARGEST_SOURCE, Include

DEEPEST = 20
MOST_BYTES = 5_000_000
_MOST_INDEXES = 20


def read(project: Path, named: Sequence[Include], facts: Facts) -> list[str]:
    """Add what the files declare to the facts, and return a description of each that was not read."""
    listings: dict[str, specs.Listing] = {}
    followed: list[tuple[str | None, Include, str]] = []  # The including file, the include, and its target.
    skipped, size = [], 0
    queue: deque[tuple[str | None, Include, int]] = deque((None, one, 0) for one in named)
    while queue:
        parent, include, depth = queue.popleft()
        try:
            path = _locate(project, include)
            if path not in listings:
                if depth > DEEPEST:
                    raise ValueError(f"over {DEEPEST} includes deep")
                data = confinement.read(project, path, LARGEST_SOURCE)
                if (size := size + len(data)) > MOST_BYTES:
                    raise BadInput(
                        f"The requirements files of {project} have over {MOST_BYTES:,} bytes. "
                        "Give --project the folder of one project."
                    )
                listings[path] = requirements.listing(path, files.decode(data))
                queue += ((path, one, depth + 1) for one in listings[path].includes)
            followed.append((parent, include, path))
        except (OSError, ValueError) as error:
            place, why = include.evidence, str(error.strerror if isinstance(error, OSError) else error)
            if not include.may_be_missing:
                skipped.append(str(replace(place, text=f"{place.text}: {why}" if place.text else why)))
    needed = _needed(followed)
    for path, listing in listings.items():
        listing.declared = listing.declared if path in needed else specs.as_hints(listing.declared)
        listing.record(facts)
    _share_indexes(followed, facts)
    return skipped


def _share_indexes(followed: Sequence[tuple[str | None, Include, str]], facts: Facts) -> None:
    """Apply each index to the files that are installed together with its own, as pip does."""
    together: dict[tuple[str, int], set[tuple[str, int]]] = defaultdict(set)
    for parent, include, path in followed:
        place = include.evidence
        together[place.file, 0].add((path, 0))
        together[place.file, place.line].add((path, 0))
        together[path, 0].add((place.file, 0 if parent else place.line))
    for index in list({index.url: index for index in facts.indexes}.values())[:_MOST_INDEXES]:
        named_in = [other.applies_to for other in facts.indexes if other.url == index.url]
        scopes = reachable(named_in, together).difference(named_in)
        facts.indexes += [replace(index, applies_to=scope) for scope in sorted(scopes)]


def _locate(project: Path, include: Include) -> str:
    """Return the file's real path from the project's top. Raise ValueError if there is none to read."""
    why = "it is outside the project"
    for name in include.paths:
        try:
            if "://" not in name:
                return confinement.file(project, name).relative_to(project.resolve()).as_posix()
        except confinement.Outside:
            pass
        except ValueError:
            why = "there is no such file"
    raise ValueError(why)


def _needed(followed: Sequence[tuple[str | None, Include, str]]) -> set[str]:
    """Return the files whose packages count even if nothing imports them."""
    constraints = {path for _, include, path in followed if include.is_constraint}
    starts = set()
    edges: dict[str, set[str]] = {}
    for parent, include, path in followed:
        if include.only_if_used:
            continue
        if parent:
            edges.setdefault(parent, set()).add(path)
        elif path not in constraints and not any(map(specs.is_for_developers, (path, include.evidence.file))):
            starts.add(path)
    return set(reachable(starts, edges))
