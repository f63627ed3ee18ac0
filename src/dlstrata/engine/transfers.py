"""Follows a push or a pull. The engine waits for ever on a registry that hangs, and does not say so."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from docker.errors import DockerException
from docker.types import CancellableStream

PATIENCE = 60.0  # In seconds.

Event = dict[str, Any]


class Stalled(Exception):
    """A transfer made no progress."""


def error_in(event: Event) -> str | None:
    """Errors arrive in the stream, and not as exceptions."""
    found = (event.get("errorDetail") or {}).get("message") or event.get("error")
    return str(found) if found else None


def events(
    api: Any,
    url: str,
    patience: float,
    on_stall: Callable[[float], None],
    params: dict[str, Any],
    login: bytes | None,
) -> Iterator[Event]:
    """Start a transfer, and yield its events. `on_stall` gets the seconds since the last progress."""
    arrived: queue.SimpleQueue[Event | Exception | None] = queue.SimpleQueue()
    streams: list[Any] = []
    # The connection is not kept for later requests, since hanging up would break it under them.
    request = {"params": params, "headers": {"X-Registry-Auth": login, "Connection": "close"}}

    def read() -> None:
        # The SDK's own push and pull give no way to hang up, which is what makes the engine give up.
        try:
            with api.post(url, stream=True, timeout=None, **request) as response:
                api._raise_for_status(response)
                stream = api._stream_helper(response, decode=True)
                streams.append(CancellableStream(stream, response))
                for event in stream:
                    arrived.put(event)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    states: dict[object, object] = {}
    moved, quarters = time.monotonic(), 0
    try:
        while True:
            with suppress(queue.Empty):
                if (event := arrived.get(timeout=patience / 20)) is None:
                    return
                if isinstance(event, Exception):
                    raise event
                # With the containerd store, the engine repeats each layer's state although nothing moves.
                state = (event.get("status"), event.get("progressDetail"))
                if error_in(event) or states.get(event.get("id")) != state:
                    states[event.get("id")], moved, quarters = state, time.monotonic(), 0
                    yield event
            if (waited := time.monotonic() - moved) >= patience:
                raise Stalled(f"no progress for {patience:g} s")
            if waited >= (quarters + 1) * patience / 4:
                quarters += 1
                on_stall(quarters * patience / 4)
    finally:
        for stream in streams:
            with suppress(OSError, AttributeError, DockerException):  # It may have ended, or go over ssh.
                stream.close()
