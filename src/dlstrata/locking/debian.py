"""Resolves Debian packages on top of a minimal Debian, from the mirror's index."""

import hashlib
import os
import posixpath
import re
import time
from collections.abc import Iterable, Iterator
from email.message import Message
from email.parser import HeaderParser
from functools import lru_cache
from pathlib import Path

from dlstrata import files, paths
from dlstrata.downloads import debian_index, mirrors
from dlstrata.ecosystem import system
from dlstrata.errors import BadInput
from dlstrata.progress import Progress
from dlstrata.stacks.lockfile import Package
from dlstrata.validation import parse

_FRESH_FOR = 6 * 3600  # In seconds. The index names files that Debian's next update removes.
_RELATION = re.compile(r"\s*([^\s:(]+)[^(]*(?:\(\s*([<=>]+))?")


class _Index:
    def __init__(self, text: str) -> None:
        self._stanzas: dict[str, str] = {}
        self._providers: dict[str, list[str]] = {}
        essential = ["apt"]
        for stanza in text.strip().split("\n\n"):
            name = stanza.partition("\n")[0].removeprefix("Package: ")
            self._stanzas[name] = stanza
            if "\nEssential: yes" in stanza:
                essential.append(name)
            for provided, _ in _relations(re.findall(r"\nProvides: (.*)", stanza), ","):
                self._providers.setdefault(provided, []).append(name)
        self._base: set[str] = set()
        self._base = self.closure(filter(None, map(self.find, essential)))

    def fields(self, name: str) -> Message:
        return HeaderParser().parsestr(self._stanzas[name])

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
            fields = self.fields(name)
            for need in filter(
                None, f"{fields.get('Pre-Depends', '')},{fields.get('Depends', '')}".split(",")
            ):
                pending += self._to_meet(need, {*found, *pending})
        return found

    def _to_meet(self, need: str, chosen: set[str]) -> list[str]:
        options = list(_relations([need], "|"))
        for name, operator in options:
            # The base may be of an earlier update, so a need for one exact version brings that version.
            held = chosen if operator == "=" else chosen | self._base
            if not held.isdisjoint([name, *self._providers.get(name, ())]):
                return []
        return [found for name, _ in options if (found := self.find(name))][:1]


def _relations(texts: Iterable[str], separator: str) -> Iterator[tuple[str, str]]:
    found = (_RELATION.match(part) for text in texts for part in text.split(separator))
    return ((match[1], match[2]) for match in found if match)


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


def _package(fields: Message) -> Package:
    folder, file = posixpath.split(str(fields["Filename"]))
    entry = {key: fields[key] for key in ("version", "size", "sha256")} | {"name": fields["Package"]}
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
