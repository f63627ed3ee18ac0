"""A container of Podman's, whose copy of a path follows a link and reads the name as a pattern."""

import errno
import posixpath
import re
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from docker.errors import APIError

from dlstrata import paths
from dlstrata.runners.docker.container import DockerContainer

_LINK = 1 << 27  # In Go's file modes.
_PATTERN = re.compile(r"[*?[\\]")


class PodmanContainer(DockerContainer):
    _CURE = (
        "\nIf Podman may not open /dev/net/tun, or lacks slirp4netns or pasta, add --network host or "
        '--network none. For other causes, see "Podman" in docs/machines.md.'
    )

    @contextmanager
    def archive(self, path: str) -> Iterator[IO[bytes]]:
        is_plain, link = False, None
        with suppress(APIError):  # A link that leads round in a circle gives this.
            if not _PATTERN.search(path):
                found = self._stat(path)
                is_plain = not found.get("mode", 0) & _LINK
                link = None if is_plain else _link(path, found["linkTarget"], found["size"])
        if is_plain:
            with super().archive(path) as stream:
                yield stream
            return
        with tempfile.TemporaryFile(dir=paths.cache()) as stream:
            with tarfile.open(fileobj=stream, mode="w") as archive:
                if link:
                    archive.addfile(link)
                else:
                    self._pick(path, archive)
            stream.seek(0)
            yield stream

    def _pick(self, path: str, picked: tarfile.TarFile) -> None:
        """Take a path out of a tar of the whole container. That is exact, but slow."""
        parent = posixpath.dirname(path)
        with self._get("export") as answer, tarfile.open(fileobj=answer.raw, mode="r|") as everything:
            for entry in everything:
                if f"/{entry.name}/".startswith(f"{path}/"):
                    content = everything.extractfile(entry) if entry.isfile() else None
                    entry.name, entry.pax_headers = posixpath.relpath(f"/{entry.name}", parent), {}
                    if entry.islnk():
                        entry.linkname = posixpath.relpath(f"/{entry.linkname}", parent)
                    picked.addfile(entry, content)
        if not picked.getmembers():
            raise FileNotFoundError(errno.ENOENT, "The container has no such path", path)


def _link(path: str, end: str, size: int) -> tarfile.TarInfo | None:
    """Podman tells where a link ends up and how long its text is. Return the link if that shows the text."""
    for text in (end, posixpath.relpath(end, posixpath.dirname(path))):
        if len(text.encode()) == size and "\ufffd" not in text:
            entry = tarfile.TarInfo(posixpath.basename(path))
            entry.type, entry.linkname = tarfile.SYMTYPE, text
            return entry
    return None
