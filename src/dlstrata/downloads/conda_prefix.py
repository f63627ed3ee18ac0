"""Installs locked conda packages on this machine."""

import asyncio
import errno
import os
import shutil
import sys
import threading
import time
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

import rattler
from rattler import exceptions

from dlstrata import paths
from dlstrata.downloads.store import Store
from dlstrata.errors import Unavailable
from dlstrata.progress import Progress
from dlstrata.stacks.lockfile import Package

_T = TypeVar("_T")


def install(packages: Sequence[Package], prefix: Path, scratch: Path, progress: Progress) -> None:
    """Make the prefix all at once, from a draft in `scratch`, which must be on the same filesystem."""
    store = Store(paths.cache(), progress)
    store.fetch(packages)
    records = []
    for package in packages:
        link = scratch / package.file  # rattler needs the file's extension.
        link.symlink_to(store.path(package))
        build = rattler.BuildString(package.build or "0")
        record = rattler.PackageRecord(package.name, package.version, build, 0, "linux-64")
        records.append(rattler.RepoDataRecord(record, package.file, link.as_uri(), scratch.as_uri()))
    draft, unpacked = scratch / "prefix", scratch / "unpacked"
    try:
        finish(
            rattler.install(records, draft, unpacked, show_progress=False, alternative_target_prefix=prefix)
        )
    except (exceptions.InstallerError, exceptions.IoError) as error:
        if os.strerror(errno.ENOSPC) in str(error) or not shutil.disk_usage(scratch).free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(prefix.parent)) from None
        raise Unavailable(
            f"Cannot install into {prefix}: {error}. Set DLSTRATA_CACHE to another folder."
        ) from None
    shutil.rmtree(prefix, ignore_errors=True)  # A cluster's purge of old files may have left a part of it.
    draft.rename(prefix)


def finish(work: Coroutine[Any, Any, _T]) -> _T:
    """Run one of rattler's coroutines."""
    before = _native_threads()
    try:
        return asyncio.run(work)
    finally:
        # rattler answers from a thread of its own. Python aborts if it exits while that thread runs its code.
        while _native_threads() - before:
            time.sleep(0.001)


def _native_threads() -> set[int]:
    """Return the threads that are running Python code, but that Python did not start."""
    return sys._current_frames().keys() - {thread.ident for thread in threading.enumerate()}
