"""Temporary folders in the store. One that a killed process left is told from a live one by its lock."""

import hashlib
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from dlstrata import paths, sharing

_LOCK = "dlstrata.lock"
_NAME = re.compile(r"(context|scratch)-\w{8}")
_DAY = 86400


@contextmanager
def folder(parent: Path | None = None, kind: str = "scratch") -> Iterator[Path]:
    """Yield an empty folder that only this user can read. It is in the store, unless `parent` is given."""
    parent = sharing.folder(parent or paths.cache())
    for left in abandoned(parent):
        remove(left)
    top = Path(tempfile.mkdtemp(prefix=f"{kind}-", dir=parent))
    try:
        with FileLock(top / _LOCK):
            _work(top).mkdir(0o700)
            yield _work(top)
    finally:
        remove(top)


def abandoned(parent: Path) -> list[Path]:
    found = []
    for top in [*parent.glob("context-*"), *parent.glob("scratch-*")]:
        with suppress(OSError):  # It is in use, or another user's, or gone.
            if _NAME.fullmatch(top.name) and not top.is_symlink() and _is_abandoned(top):
                found.append(top)
    return sorted(found)


def abandoned_in_the_store() -> list[Path]:
    return [*abandoned(paths.cache()), *abandoned(paths.cache() / "downloads")]


def remove(top: Path) -> None:
    # The lock goes last, so that the folder is still known as ours if this is cut off.
    for work in top.glob("on-*"):
        shutil.rmtree(work, ignore_errors=True)
    shutil.rmtree(top, ignore_errors=True)


def _is_abandoned(top: Path) -> bool:
    is_old = time.time() - top.stat().st_mtime > _DAY
    if not (top / _LOCK).exists():  # Earlier releases took no lock.
        return is_old and any(top.glob("dlstrata-context*"))
    # The work folder is made under the lock. A shared filesystem may not show another machine's locks.
    if not (is_old or _work(top).exists()):
        return False
    with FileLock(top / _LOCK, timeout=0):
        return True


def _work(top: Path) -> Path:
    return top / f"on-{hashlib.sha256(socket.gethostname().encode()).hexdigest()[:6]}"
