"""Scratch folders for work of several GB, which do not outlive the process that made them."""

import hashlib
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from dlstrata import paths, sharing
from dlstrata.watchdog import watchdog

# An unpacked image has folders that even their owner may not write in.
_REMOVE = 'rm -rf -- "$1" || { chmod -R u+rwx -- "$1"; rm -rf -- "$1"; }'
_YOUNG = 10  # In seconds. A folder that is younger may not have its lock yet.


def store() -> Path:
    return paths.cache() / "apptainer"


def place() -> Path:
    """Return where to unpack images. /tmp is often small, or in memory."""
    chosen = os.environ.get("APPTAINER_TMPDIR") or os.environ.get("SINGULARITY_TMPDIR")
    return Path(chosen).absolute() if chosen else store()


@contextmanager
def folder(parent: Path) -> Iterator[Path]:
    sharing.folder(parent)
    # A shared filesystem may not show one machine's locks to another, so each clears only its own.
    prefix = f".dlstrata-{hashlib.sha256(socket.gethostname().encode()).hexdigest()[:6]}-"
    for left in parent.glob(prefix + "*"):
        with suppress(OSError):  # It is in use, or another user's.
            if not left.is_symlink() and time.time() - left.stat().st_mtime > _YOUNG:
                with FileLock(left / "lock", timeout=0):
                    _remove(left)
    path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent.absolute()))
    # The pause lets the programs that write in it be killed first.
    call_off = watchdog(["/bin/sh", "-c", f"sleep 1; {_REMOVE}", "sh", str(path)])
    try:
        with FileLock(path / "lock"):
            yield path
    finally:
        _remove(path)
        call_off()


def _remove(path: Path) -> None:
    subprocess.run(["/bin/sh", "-c", _REMOVE, "sh", path], capture_output=True, env={"PATH": os.defpath})
