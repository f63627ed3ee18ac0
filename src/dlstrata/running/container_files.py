"""Copies files between a container and a folder on the host that stands for the container's `/`.

A project's code decides what such a folder holds, so no link in it is ever followed.
"""

import os
import posixpath
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from dlstrata.downloads.store import sha256_of
from dlstrata.runners import uploads

FOLDER = "folder"


def entries(top: Path, enters: Callable[[str], bool] = lambda path: True) -> Iterator[tuple[str, Path]]:
    """Yield all that is under a folder, by its path in the container. A folder comes before its content."""
    pending = [("", top)]
    while pending:
        prefix, folder = pending.pop()
        with suppress(FileNotFoundError, PermissionError):
            for entry in list(os.scandir(folder)):
                path = f"{prefix}/{entry.name}"
                yield path, Path(entry)
                if entry.is_dir(follow_symlinks=False) and enters(path):
                    pending.append((path, Path(entry)))


def content(path: Path) -> str | None:
    """Return a value that stands for an entry's content, or None if it is absent or of a special kind."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(mode):
        return f"link {path.readlink()}"
    return FOLDER if stat.S_ISDIR(mode) else sha256_of(path) if stat.S_ISREG(mode) else None


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def make_folder(top: Path, path: str) -> Path:
    """Make a real folder with its parents. Whatever else stands in their place gives way."""
    for part in filter(None, path.split("/")):
        top = top / part
        if not is_folder(top):
            top.unlink(missing_ok=True)
            top.mkdir(exist_ok=True)
    return top


def pack(sources: Mapping[str, Path], owner: str | None, stream: IO[bytes]) -> dict[str, str]:
    """Write a tar for the container's `/`, and return the content of each path in it."""
    uid, gid = map(int, (owner or "0:0").split(":"))

    def owned(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = uid, gid, "", ""
        return entry

    contents = {path: found for path, source in sources.items() if (found := content(source))}
    with uploads.tar(stream) as archive:
        for path in contents:
            archive.add(sources[path], path.lstrip("/"), recursive=False, filter=owned)
    return contents


def unpack(
    stream: IO[bytes],
    top: Path,
    parent: str,
    unchanged: Mapping[str, str],
    is_wanted: Callable[[str], bool] = lambda path: True,
) -> None:
    """Write the tar of something in the container's folder `parent`. Each file appears whole or not at all.

    A file that still has its content in `unchanged` is left alone, since the host's may be newer.
    """
    with (
        tarfile.open(fileobj=stream, mode="r|") as archive,
        tempfile.TemporaryDirectory(dir=top.parent) as at,
    ):
        draft = Path(at, "draft")
        for entry in archive:
            path = posixpath.normpath(posixpath.join(parent, entry.name))
            if not is_wanted(path):
                continue
            if entry.isdir():
                make_folder(top, path)
                continue
            if entry.issym():
                draft.symlink_to(entry.linkname)
            elif entry.islnk():
                first = posixpath.normpath(posixpath.join(parent, entry.linkname))
                if (source := located(top, first)) and source.is_file():
                    shutil.copy2(source, draft, follow_symlinks=False)
            elif entry.isfile() and (data := archive.extractfile(entry)):
                with draft.open("wb") as copy:
                    shutil.copyfileobj(data, copy, 1 << 20)
                draft.chmod(entry.mode & 0o777 | 0o600)
                os.utime(draft, (entry.mtime, entry.mtime))
            if os.path.lexists(draft) and not (path in unchanged and content(draft) == unchanged[path]):
                target = make_folder(top, posixpath.dirname(path)) / posixpath.basename(path)
                if is_folder(target):
                    shutil.rmtree(target)
                draft.replace(target)
            draft.unlink(missing_ok=True)


def located(top: Path, path: str) -> Path | None:
    """Return where a path of the container is on the host, or None if a link lies on the way."""
    *folders, name = path.strip("/").split("/")
    for part in folders:
        if not is_folder(top := top / part):
            return None
    return top / name


def remove(top: Path, contents: Mapping[str, str]) -> None:
    """Remove the paths that still have these contents. A folder goes only if it is empty by then."""
    for path in sorted(contents, reverse=True):
        if (found := located(top, path)) and content(found) == contents[path]:
            with suppress(OSError):
                (found.rmdir if contents[path] == FOLDER else found.unlink)()
