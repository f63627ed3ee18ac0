"""Stops a run whose code uses a link that leads nowhere in the container."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePosixPath

from dlstrata import confinement, files
from dlstrata.errors import BadInput
from dlstrata.escaping import one_line
from dlstrata.paths import WORK
from dlstrata.planning.plan import Plan
from dlstrata.planning.request import Mount, on_host
from dlstrata.project import tree
from dlstrata.project.readers import python
from dlstrata.project.readers.base import LARGEST_SOURCE
from dlstrata.running import container_files, data_folder
from dlstrata.running.outputs import SOFTWARE

_MOST_HOPS = 40
_MOST_SETTINGS = 500
_MOST_NAMED = 5
_SETTINGS = re.compile(r".*\.(ya?ml|json|cfg|conf|config|ini|toml|gin|prototxt|pbtxt|txt|csv|tsv|lst|list)")
_PLACEHOLDER = re.compile(r"%(\(\w{1,40}\))?[\d.]{0,9}[sdif]|\$?\{[^{}]{0,80}\}|\$\w+")
_LISTS_THE_FOLDER = re.compile(
    r"""(walk|listdir|scandir)\(\s*(['"]\./?['"]|os\.getcwd\(\)|os\.curdir)?\s*\)"""
)


@dataclass(frozen=True)
class _Link:
    name: PurePosixPath  # From the top of the folder that holds it.
    on_host: Path
    target: str  # In the container.


def check(plan: Plan) -> None:
    mounts = plan.container.mounts
    links = list(_dangling(plan.project, mounts))
    if not links:
        return
    words = _Words(plan)
    used = [link for link in links if not link.on_host.is_relative_to(plan.project) or words.name(link.name)]
    if not used:
        return
    cures: dict[str, _Link] = {}
    for link in used:
        cures.setdefault(_cure(link, several=len(used) > _MOST_NAMED), link)
    lines = [
        one_line(f"{link.on_host} is a link to {link.on_host.readlink()}. Add: {cure}")
        for cure, link in islice(cures.items(), _MOST_NAMED)
    ]
    raise BadInput(
        "The code uses a link that leads nowhere in the container, so it would find no files there.\n  "
        + "\n  ".join(lines)
        + "\nEnd a mount with :ro if the code is only to read it, or remove the link if it is not needed."
    )


def _cure(link: _Link, several: bool) -> str:
    source, target = Path(os.path.realpath(link.on_host)), PurePosixPath(link.target)
    if not os.path.exists(source):  # noqa: PTH110 - It never raises.
        return f"--mount YOUR_COPY:{shlex.quote(str(target))}, since this machine does not have it either"
    # A folder of links is served by one mount.
    if several and source.name == target.name and len(target.parts) > 2:
        source, target = source.parent, target.parent
    if len(target.parts) == 1:  # Nothing can be mounted there.
        return "a link to the folder that is meant, in its place"
    return f"--mount {shlex.quote(f'{source}:{target}')}"


def _dangling(project: Path, mounts: Sequence[Mount]) -> Iterator[_Link]:
    data = data_folder.find(project)
    for top, at, _ in mounts:
        for name, entry in tree.entries(top) if top != project or at == WORK else ():
            path = posixpath.join(at, name)
            if not entry.is_symlink() or on_host(path, mounts) != Path(entry):
                continue
            target = _followed(path, mounts)
            if target is None or on_host(target, mounts) or target.startswith(("/dev/", "/proc/")):
                continue
            exists = os.path.exists(entry)  # noqa: PTH110 - It never raises.
            # A command in an earlier container may have made it, and then it leads somewhere only there.
            kept = data and container_files.located(data.files, target)
            if SOFTWARE.match(target) and not (exists and top == project) and target != "/":
                continue
            if exists or not (kept and os.path.lexists(kept)):
                yield _Link(PurePosixPath(name), Path(entry), target)


def _followed(path: str, mounts: Sequence[Mount]) -> str | None:
    """Follow the links in a path as the container would. Return None for a loop."""
    done, pending, hops = "/", path.split("/")[::-1], 0
    while pending:
        step = posixpath.normpath(posixpath.join(done, pending.pop()))
        found = on_host(step, mounts)
        if not (found and os.path.islink(found)):  # noqa: PTH114 - It never raises.
            done = step
        elif (hops := hops + 1) > _MOST_HOPS:
            return None
        else:
            text = str(found.readlink())
            done, pending = "/" if text.startswith("/") else done, pending + text.split("/")[::-1]
    return done


class _Words:
    """The names in the paths that the command, the code and its settings files mention."""

    def __init__(self, plan: Plan) -> None:
        self._names: set[str] = set()
        self._patterns: set[str] = set()
        self._listed: set[str] = set()  # The folders in which any entry may be meant.
        texts = [part for command in plan.commands for word in command for part in _paths_in(word)]
        for source in plan.sources:
            self._names.update(part for one in source.imports for part in one.name.split("."))
            texts += ["*"] if _LISTS_THE_FOLDER.search(source.text) else []
            for text in python.strings(source):
                texts += [text, *(part for part in _paths_in(text) if "/" in part or source.programs)]
        settings = (name for name, entry in tree.entries(plan.project) if _SETTINGS.fullmatch(name.lower()))
        for text in texts:
            self._add(text)
        for name in islice(settings, _MOST_SETTINGS):
            # A list or a table counts only if the code names it.
            if name.lower().endswith((".txt", ".csv", ".tsv")) and not self.name(PurePosixPath(name)):
                continue
            with suppress(OSError, ValueError):
                text = files.decode(confinement.read(plan.project, name, LARGEST_SOURCE))
                self._names.update(part for path in _paths_in(text) for part in path.split("/"))

    def _add(self, text: str) -> None:
        parts = [part for part in _PLACEHOLDER.sub("*", text[:1000]).split("/") if part not in ("", ".")]
        self._names.update(parts)
        for before, part in zip(["", *parts], parts, strict=False):
            # A placeholder alone says nothing of a name, but a wildcard that was written as one does.
            if "*" in part and (part.strip("*") or ("*" in text and not before)):
                self._patterns.add(part)
        self._listed.update(a for a, b in zip(parts, [*parts[1:], "*"], strict=False) if "*" in b)

    def name(self, path: PurePosixPath) -> bool:
        """Tell whether a path may be meant, by its own name or as a part of a folder that is read."""
        if path.name in self._names or (path.suffix == ".py" and path.stem in self._names):
            return True
        if not self._listed.isdisjoint(path.parts[:-1]):
            return True
        # A bare wildcard is about the folder that it is joined to, which the test above has judged.
        patterns = (one for one in self._patterns if one.strip("*") or len(path.parts) == 1)
        return not path.parts[0].startswith(".") and any(fnmatchcase(path.name, one) for one in patterns)


def _paths_in(text: str) -> list[str]:
    return re.findall(r"""[^\s'"=,:;()\[\]]+""", text)
