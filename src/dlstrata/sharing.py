"""Lets a group share the store under any umask. Whoever may write in its top folder may use all of it."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from dlstrata import paths


def write_bits() -> int:
    """Return the permissions to write that the store gives to others than its owner."""
    try:
        mode = paths.cache().stat().st_mode
    except OSError:
        return 0
    if os.name != "posix":
        return 0
    if mode & stat.S_ISVTX:  # All may write in a folder like /tmp, which is no sign that they share.
        return mode & stat.S_IWGRP if mode & stat.S_ISGID else 0
    return mode & (stat.S_IWGRP | stat.S_IWOTH)


def share(path: Path) -> None:
    """Give a new file or folder to those who share the store."""
    if not (write := write_bits()) or not path.is_relative_to(paths.cache()):
        return
    with suppress(OSError):  # The user may write in the store without being in its group.
        os.chown(path, -1, paths.cache().stat().st_gid)
    with suppress(OSError):  # Some filesystems have no modes.
        mode = path.stat().st_mode
        mode |= write | write << 1 | (write >> 1 if mode & stat.S_IXUSR else 0)
        path.chmod(stat.S_IMODE(mode) | (stat.S_ISGID if stat.S_ISDIR(mode) else 0))


def folder(path: Path) -> Path:
    """Make a folder, with its parents, unless it is there."""
    if not path.is_dir():
        folder(path.parent)
        with suppress(FileExistsError):
            # A store is shared only if someone has chosen so, and not by a umask of 002.
            path.mkdir(0o755 if path == paths.cache() else 0o777)
            share(path)
    return path


def lock(path: Path, timeout: float = -1) -> FileLock:
    """Return a lock that all who share the store can take."""
    write = write_bits()
    if write and folder(path.parent).stat().st_mode & stat.S_ISVTX:  # Another user's lock is refused there.
        path = path.parent / "locks" / path.name
    folder(path.parent)
    if write and not path.exists():
        # It must not appear before the others may open it.
        with suppress(OSError), tempfile.NamedTemporaryFile(prefix=".lock-", dir=path.parent) as new:
            share(Path(new.name))
            os.link(new.name, path)
    return FileLock(path, timeout, mode=0o644 | write) if write else FileLock(path, timeout)


def own(path: Path) -> Path:
    """Return the user's own version of a path in the store, for what no hash protects or may be private."""
    if not write_bits():
        return path
    suffixed = path.with_name(f"{path.name}-user-{os.geteuid()}")
    holder = path if path.exists() else paths.cache()
    return path if holder.stat().st_uid == os.geteuid() and not suffixed.exists() else suffixed
