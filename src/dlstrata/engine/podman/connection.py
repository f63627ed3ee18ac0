"""What Podman says of itself, and how its own program and API are reached."""

import subprocess
from collections.abc import Iterable
from typing import Any

from dlstrata.engine.connection import Connected, explain
from dlstrata.engine.podman import service

_LIBPOD = "/v4.0.0/libpod"  # Podman's own API.


class PodmanConnected(Connected):
    is_podman = True

    def __init__(self, api: Any, address: str | None) -> None:
        """`address` is None for a service of our own, whose store the program reaches without it."""
        super().__init__(api)
        self._address = address

    @property
    def client(self) -> list[str]:
        return [service.program(), *([f"--url={self._address}"] if self._address else [])]

    @property
    def identity(self) -> str:
        # Podman's own ID is a new one in each answer.
        return f"podman {self.info['Name']} {self.info['DockerRootDir']}"

    @property
    def is_rootless(self) -> bool:
        return bool(self.info.get("Rootless")) or super().is_rootless

    def _libpod(self, path: str) -> str:
        return f"{self.api.base_url}{_LIBPOD}{path}"

    def _call(self, failure: str, *words: str) -> None:
        done = subprocess.run(
            [*self.client, *words], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise explain(failure, done.stderr.strip())


def by_name(variables: Iterable[str] | None) -> dict[str, str]:
    return dict(text.partition("=")[::2] for text in variables or ())
