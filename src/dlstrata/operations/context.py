"""Lays out the folder that BuildKit reads."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dlstrata import paths
from dlstrata.adapters import archives
from dlstrata.adapters.store import Store
from dlstrata.data.layers import LAYERS
from dlstrata.data.plan import Plan

# BuildKit knows a context by its folder's name, and then transfers only what changed.
NAME = "dlstrata-context"


def sources() -> dict[str, bytes]:
    """The Dockerfile, the layers' steps and the runtime, by their paths in the context."""
    found = [
        paths.IMAGES / "Dockerfile",
        *(paths.IMAGES / "layers").rglob("*"),
        *(paths.IMAGES / "runtime").rglob("*"),
    ]
    return {
        path.relative_to(paths.IMAGES).as_posix(): path.read_bytes()
        for path in sorted(found)
        if path.is_file() and "__pycache__" not in path.parts
    }


@contextmanager
def staged(plan: Plan, texts: dict[str, bytes], store: Store) -> Iterator[Path]:
    # Beside the store, so that packages are linked and not copied.
    with tempfile.TemporaryDirectory(prefix="context-", dir=paths.cache()) as scratch:
        root = Path(scratch, NAME)
        for layer in LAYERS:
            (root / "files" / layer).mkdir(parents=True)
        for path, content in texts.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content)
        for path, package in plan.packages.items():
            try:
                os.link(store.path(package), root / path)
            except OSError:
                shutil.copy2(store.path(package), root / path)
        # Unpacked here, because a slim OS cannot open a conda package.
        archives.extract(store.path(plan.installer), plan.installer.file, "micromamba".__eq__, root / "tools")
        # Modes are part of BuildKit's cache keys, so the user's umask must not show.
        for item in root.rglob("*"):
            mode = 0o755 if item.is_dir() or item.parent.name == "tools" else 0o644
            if item.stat().st_mode & 0o777 != mode:
                item.chmod(mode)
        yield root
