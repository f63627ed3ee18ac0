"""Reads and writes the files of a container that is not running."""

import base64
import io
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Literal

from docker.errors import APIError, NotFound
from docker.types import Mount

from dlstrata.engine.containers import CACHE, CONTAINER_LABEL, Containers

Change = Literal["changed", "added", "deleted"]
_CHANGES: tuple[Change, ...] = ("changed", "added", "deleted")
_PERMISSIONS = 0o777
_SPECIAL_BITS = 1 << 23 | 1 << 22 | 1 << 20  # Go's setuid, setgid and sticky. Its other high bits are kinds.


class Filesystems(Containers):
    def halt(self, container: str) -> Literal["ran", "unused", "absent"]:
        """Kill a container's command if that still runs, and tell whether there ever was one."""
        try:
            state = self._api.inspect_container(container)["State"]
        except NotFound:
            return "absent"
        if state["Running"]:
            with suppress(APIError):  # It may have ended meanwhile.
                self._api.kill(container)
            self._api.wait(container, timeout=None)
        return "unused" if state["Status"] == "created" else "ran"

    def changes(self, container: str) -> dict[str, Change]:
        """Return what differs from the image. This takes seconds, since the engine compares every file."""
        found = self._get(container, "changes").json() or []
        return {one["Path"]: _CHANGES[one["Kind"]] for one in found}

    def stamp(self, container: str, folders: Iterable[str]) -> list[object]:
        """Quickly return a value that changes when bytes are written, or when these folders get an entry."""
        size = self._get(container, "json", size=1).json().get("SizeRw")
        return [size, *(self._stat(container, folder).get("mtime") for folder in folders)]

    def file_size(self, container: str, path: str) -> int | None:
        """Return the size of a regular file, or None for anything else."""
        found = self._stat(container, path)
        return found["size"] if found and not found["mode"] & ~(_PERMISSIONS | _SPECIAL_BITS) else None

    def put(self, container: str, archive: IO[bytes] | bytes) -> None:
        self._api.put_archive(container, "/", archive)

    @contextmanager
    def archive(self, container: str, path: str) -> Iterator[IO[bytes]]:
        """Yield a tar stream of a file or a folder. Its entries start with the path's last part."""
        with self._get(container, "archive", path=path) as answer:
            answer.raw.auto_close = False
            yield io.BufferedReader(answer.raw, 1 << 20)

    @contextmanager
    def volume_archive(self, image: str, volume: str, folder: str) -> Iterator[IO[bytes] | None]:
        """Yield a tar stream of a volume's folder, or None if it has no such folder."""
        with self.owned_container() as name:
            host = self._api.create_host_config(mounts=[Mount(CACHE, volume, read_only=True)])
            self._api.create_container(image, name=name, labels={CONTAINER_LABEL: name}, host_config=host)
            if not self._stat(name, f"{CACHE}/{folder}"):
                yield None
                return
            with self.archive(name, f"{CACHE}/{folder}") as stream:
                yield stream

    def _get(self, container: str, what: str, **parameters: object) -> Any:
        """The SDK's own calls would time out on a container with very many files."""
        url = self._api._url("/containers/{0}/{1}", container, what)
        plain = {"Accept-Encoding": "identity"}
        answer = self._api.get(url, params=parameters, headers=plain, stream=True, timeout=None)
        self._api._raise_for_status(answer)
        return answer

    def _stat(self, container: str, path: str) -> dict[str, Any]:
        answer = self._api.head(self._api._url("/containers/{0}/archive", container), params={"path": path})
        if answer.status_code == 404:
            return {}
        self._api._raise_for_status(answer)
        return dict(json.loads(base64.b64decode(answer.headers["X-Docker-Container-Path-Stat"])))
