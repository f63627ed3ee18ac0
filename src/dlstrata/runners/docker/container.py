"""One session's container. The engine's client attaches to it."""

import base64
import errno
import io
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Literal

import requests
from docker.errors import APIError, NotFound

from dlstrata.engine import Engine
from dlstrata.errors import Unavailable
from dlstrata.runners import attachment
from dlstrata.runners.docker import remapped
from dlstrata.runners.docker.ports import relayed
from dlstrata.runners.interface import CACHE, Change, Session

_CHANGES: tuple[Change, ...] = ("changed", "added", "deleted")
_PERMISSIONS = 0o777
_SPECIAL_BITS = 1 << 23 | 1 << 22 | 1 << 20  # Go's setuid, setgid and sticky. Its other high bits are kinds.
_DETACH_KEYS = "ctrl-@,ctrl-^,ctrl-_"  # The default holds back Ctrl-P, which a shell needs.
_LAST_WAIT = 30  # In seconds, for the engine to report a command that has ended.


class DockerContainer:
    _CURE = ""  # For a container that does not start.

    def __init__(self, engine: Engine, name: str) -> None:
        self._engine, self._api, self.name = engine, engine.api, name

    def run(self, session: Session) -> tuple[int, str]:
        start = [*self._engine.client, "start", "--attach", "--interactive", f"--detach-keys={_DETACH_KEYS}"]
        with relayed(self._engine, self.name, session.relayed):
            forced = attachment.attach([*start, self.name], session, self._signal)
            return self._outcome() if forced is None else (forced, "")

    def _signal(self, signal: str) -> bool:
        with suppress(APIError):
            self._api.kill(self.name, signal)
            return True
        return False

    def _outcome(self) -> tuple[int, str]:
        state = self._api.inspect_container(self.name)["State"]
        if state["Status"] == "created":
            raise Unavailable(f"The container did not start: {state['Error'] or 'see above'}{self._CURE}")
        try:
            status = self._api.wait(self.name, timeout=_LAST_WAIT)["StatusCode"]
        except requests.RequestException:
            raise Unavailable(
                "The docker client lost its connection to the command, which is stopped. Run it again."
            ) from None
        return status, self._api.logs(self.name, tail=2000).decode(errors="replace") if status else ""

    def halt(self) -> Literal["ran", "unused", "absent"]:
        try:
            state = self._api.inspect_container(self.name)["State"]
        except NotFound:
            return "absent"
        if state["Running"]:
            with suppress(APIError):  # It may have ended meanwhile.
                self._api.kill(self.name)
            self._api.wait(self.name, timeout=None)
        # What is only half unpacked must not be taken for the command's work.
        is_unpacking = self._engine.remaps_users and self.file_size(remapped.WAITING) is not None
        return "unused" if state["Status"] == "created" or is_unpacking else "ran"

    def changes(self) -> dict[str, Change]:
        found = self._get("changes").json() or []
        return {one["Path"]: _CHANGES[one["Kind"]] for one in found}

    def stamp(self, folders: Iterable[str]) -> list[object]:
        size = self._get("json", size=1).json().get("SizeRw")
        return [size, *(self._stat(folder).get("mtime") for folder in folders)]

    def file_size(self, path: str) -> int | None:
        found = self._stat(path)
        return found["size"] if found and not found["mode"] & ~(_PERMISSIONS | _SPECIAL_BITS) else None

    def put(self, archive: Iterable[bytes] | bytes) -> None:
        self._api.put_archive(self.name, "/", archive)

    def put_for_user(self, archive: IO[bytes]) -> None:
        if self._engine.remaps_users:
            remapped.leave_waiting(self, archive)
        else:
            self.put(archive)

    def prepare_commit(self, session: Session) -> None:
        if self._engine.remaps_users:
            uid = int((session.user or "0").partition(":")[0])
            remapped.hand_over(self, uid, [CACHE, *(target for _, target, _ in session.folders)])

    def remove(self) -> None:
        self._engine.remove_container(self.name)

    @contextmanager
    def archive(self, path: str) -> Iterator[IO[bytes]]:
        try:
            answer = self._get("archive", path=path)
        except NotFound:
            raise FileNotFoundError(errno.ENOENT, "The container has no such path", path) from None
        with answer:
            answer.raw.auto_close = False
            yield io.BufferedReader(answer.raw, 1 << 20)

    def _get(self, what: str, **parameters: object) -> Any:
        """The SDK's own calls would time out on a container with very many files."""
        url = self._api._url("/containers/{0}/{1}", self.name, what)
        plain = {"Accept-Encoding": "identity"}
        answer = self._api.get(url, params=parameters, headers=plain, stream=True, timeout=None)
        self._api._raise_for_status(answer)
        return answer

    def _stat(self, path: str) -> dict[str, Any]:
        answer = self._api.head(self._api._url("/containers/{0}/archive", self.name), params={"path": path})
        # Podman describes a broken link although it answers 404, and uses base64's letters for URLs.
        if described := answer.headers.get("X-Docker-Container-Path-Stat"):
            return dict(json.loads(base64.urlsafe_b64decode(described)))
        if answer.status_code != 404:
            self._api._raise_for_status(answer)
        return {}
