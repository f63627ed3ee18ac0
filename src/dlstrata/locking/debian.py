"""Resolves Debian packages on top of a minimal Debian, from the mirror's index."""

import hashlib
import os
import posixpath
import re
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from dlstrata import files, paths
from dlstrata.downloads import debian_index, mirrors
from dlstrata.ecosystem import system
from dlstrata.errors import BadInput
from dlstrata.progress import Progress
from dlstrata.stacks.lockfile import Package
from dlstrata.validation import parse

if TYPE_CHECKING:  # It is slow to import, and most runs lock no Debian package.
    from debian.deb822 import Packages, PkgRelation

_FRESH_FOR = 6 * 3600  # In seconds. The index names files that Debian's next update removes.
_PROVIDES = re.compile(r"\nProvides: (.*)")


class _Index:
    """A stanza is parsed only when it is needed, since parsing all 63,000 takes ten seconds."""

    def __init__(self, text: str) -> None:
        from debian.deb822 import PkgRelation

        self._stanzas: dict[str, str] = {}
        self._providers: dict[str, list[str]] = {}
        essential = ["apt"]
        for stanza in text.strip().split("\n\n"):
            name = stanza.partition("\n")[0].removeprefix("Package: ")
            self._stanzas[name] = stanza
            if "\nEssential: yes" in stanza:
                essential.append(name)
            if provides := _PROVIDES.search(stanza):
                for provided, *_ in PkgRelation.parse_relations(provides[1]):
                    self._providers.setdefault(provided["name"], []).append(name)
        self._base: set[str] = set()
        self._base = self.closure(filter(None, map(self.find, essential)))

    def fields(self, name: str) -> "Packages":
        from debian.deb822 import Packages

        return Packages(self._stanzas[name])

    def find(self, name: str) -> str | None:
        """Return the package that has this name, once had it, or provides it."""
        known = (*self._providers.get(name, ()), system.renamed(name), name)
        return next((other for other in reversed(known) if other in self._stanzas), None)

    def closure(self, names: Iterable[str]) -> set[str]:
        """Return the packages with all that they depend on and that the base lacks."""
        found: set[str] = set()
        pending = sorted(names, reverse=True)
        while pending:
            if (name := pending.pop()) in found:
                continue
            found.add(name)
            relations = self.fields(name).relations
            for options in (*relations["pre-depends"], *relations["depends"]):  # type: ignore[misc]
                pending += self._to_meet(options, {*found, *pending})
        return found

    def _to_meet(self, options: "list[PkgRelation.ParsedRelation]", chosen: set[str]) -> list[str]:
        for option in options:
            # The base may be of an earlier update, so a need for one exact version brings that version.
            is_exact = option["version"] is not None and option["version"][0] == "="
            held = chosen if is_exact else chosen | self._base
            if not held.isdisjoint([option["name"], *self._providers.get(option["name"], ())]):
                return []
        return [found for option in options if (found := self.find(option["name"]))][:1]


def unknown(names: Iterable[str], progress: Progress) -> list[str]:
    """Return those of the names that Debian does not have."""
    index = _index(progress)
    return [name for name in names if index.find(name) is None]


def resolve(names: list[str], progress: Progress) -> list[Package]:
    if missing := unknown(names, progress):
        raise BadInput(
            f"Debian 12 has no package {', '.join(missing)}. Correct the name: `apt search` there finds it."
        )
    index = _index(progress)
    return [
        _package(index.fields(name)) for name in sorted(index.closure(filter(None, map(index.find, names))))
    ]


def _package(fields: "Packages") -> Package:
    folder, file = posixpath.split(fields.get("Filename", ""))
    entry = {key: fields.get(key) for key in ("version", "size", "sha256")} | {"name": fields.get("Package")}
    return parse(
        Package,
        {**entry, "source": "deb", "folder": folder, "file": file, "layers": ["system"]},
        "An entry of Debian's package index",
        "Set DLSTRATA_APT_MIRROR to another mirror.",
    )


def _index(progress: Progress) -> _Index:
    source = mirrors.debian()
    trusted = hashlib.sha256(os.fsencode(f"{source.url} {debian_index.keyring()}")).hexdigest()[:16]
    path = paths.cache() / "repodata" / f"debian-{trusted}"
    if not path.exists() or time.time() - path.stat().st_mtime > _FRESH_FOR:
        progress.note("Reading Debian's package index")
        text = debian_index.download(source)
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_text(path, text)
    return _parsed(path, path.stat().st_mtime_ns)


@lru_cache(1)
def _parsed(path: Path, version: int) -> _Index:
    return _Index(path.read_text(encoding="utf-8"))
