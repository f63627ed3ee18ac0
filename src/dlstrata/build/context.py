"""Lays out the folder that BuildKit reads."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from dlstrata import paths, scratch, sharing
from dlstrata.downloads.store import Store
from dlstrata.engine import snap
from dlstrata.stacks.features import LAYERS
from dlstrata.stacks.lockfile import Package

# BuildKit knows a context by its folder's name, keeps one copy of it, and transfers only what changed.
NAME = "dlstrata-context"


def sources() -> dict[str, bytes]:
    """Return the layers' scripts and the runtime, by their paths in the context."""
    found = [*(paths.IMAGES / "layers").rglob("*"), *(paths.IMAGES / "runtime").rglob("*")]
    return {
        path.relative_to(paths.IMAGES).as_posix(): path.read_bytes()
        for path in sorted(found)
        if path.is_file() and "__pycache__" not in path.parts
    }


@contextmanager
def staged(texts: Mapping[str, bytes]) -> Iterator[Path]:
    """Yield a temporary build context that holds `texts`. The packages are added later."""
    # It is on the disk of the store as a rule, so that packages can be hard-linked and need no copy.
    with scratch.folder(snap.client_scratch(), "context") as parent:
        root = parent / NAME
        for folder in ["tools", *(f"files/{layer}" for layer in LAYERS)]:
            (root / folder).mkdir(parents=True)
        for path, content in texts.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content)
        # File modes are part of BuildKit's cache keys, so they must not depend on the user's umask.
        for item in root.rglob("*"):
            item.chmod(0o755 if item.is_dir() else 0o644)
        yield root


def add(root: Path, packages: dict[str, Package], installer: Package, store: Store) -> None:
    # The installer is unpacked on the host, because a slim OS cannot open a conda package.
    _link(store.program(installer), root / "tools" / installer.name, 0o755)
    for path, package in packages.items():
        _link(store.path(package), root / path, 0o644)


def _link(source: Path, target: Path, mode: int) -> None:
    if not target.exists():
        try:
            os.link(source, target)
        except OSError:
            shutil.copy2(source, target)
        # Linux lets others link only to a file that they may write, so a shared store's files stay so.
        mode |= sharing.write_bits()
        if target.stat().st_mode & 0o777 != mode:
            with suppress(PermissionError):  # It is another user's.
                target.chmod(mode)
