"""Resolves Debian packages on top of the slim image, from the mirror's indexes."""

import hashlib
import os
import posixpath
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from dlstrata import files, paths, sharing
from dlstrata.downloads import debian_index, mirrors
from dlstrata.downloads.store import Store
from dlstrata.errors import BadInput
from dlstrata.progress import Progress
from dlstrata.stacks.lockfile import Package
from dlstrata.validation import parse

if TYPE_CHECKING:  # These are slow to import, and most runs lock no Debian package.
    from debian.deb822 import Packages

    from dlstrata.locking.debian_solver import Index

_FRESH_FOR = 6 * 3600  # In seconds. The index names files that Debian's next update removes.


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


def has_withdrawn(packages: Iterable[Package], progress: Progress) -> bool:
    """Tell whether Debian has replaced a locked file that this machine does not have either."""
    store = Store(paths.cache(), progress)
    lacking = [package for package in packages if package.source == "deb" and not store.stamp(package)]
    if not lacking:
        return False
    index = _index(progress)
    return any(index.find(p.name) != p.name or _package(index.fields(p.name)) != p for p in lacking)


def _package(fields: "Packages") -> Package:
    folder, file = posixpath.split(fields.get("Filename", ""))
    entry = {key: fields.get(key) for key in ("version", "size", "sha256")} | {"name": fields.get("Package")}
    return parse(
        Package,
        {**entry, "source": "deb", "folder": folder, "file": file, "layers": ["system"]},
        "An entry of Debian's package index",
        "Set DLSTRATA_APT_MIRROR to another mirror.",
    )


def _index(progress: Progress) -> "Index":
    source, security = mirrors.debian(), mirrors.debian_security()
    settings = f"{source.url} {security.url} {debian_index.keyring()}"
    trusted = hashlib.sha256(os.fsencode(settings)).hexdigest()[:16]
    path = sharing.own(paths.cache() / "repodata") / f"debian-{trusted}"
    if not path.exists() or time.time() - path.stat().st_mtime > _FRESH_FOR:
        progress.note("Reading Debian's package index")
        text = debian_index.download(source, security, progress)
        sharing.folder(path.parent)
        files.write_text(path, text)
    return _parsed(path, path.stat().st_mtime_ns)


@lru_cache(1)
def _parsed(path: Path, version: int) -> "Index":
    from dlstrata.locking.debian_solver import Index

    return Index(path.read_text(encoding="utf-8"))
