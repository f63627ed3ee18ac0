"""Keeps a copy of a local run's output, without its secrets. A failure here never disturbs the run."""

import os
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

from dlstrata.records.secrets import Secrets
from dlstrata.runners.apptainer.init import Hider

START, END = 20_000_000, 2_000_000  # In bytes. Of a longer output, the middle is left out.


class OutputLog:
    def __init__(self, path: Path, secrets: Secrets) -> None:
        self._stream, self._secrets = path.open("ab", buffering=0), secrets
        self._hider = Hider(map(os.fsencode, secrets.values.values()))
        self._lock = threading.Lock()  # Each of the two streams has a thread.
        self._room, self._left_out, self._held = START, 0, 0
        self._end: deque[bytes] = deque()
        self.is_complete = True

    def add(self, data: bytes) -> None:
        with self._lock:
            data = self._hider.feed(data)
            if self._room > 0:
                self._room -= len(data)
                self._write(data)
                return
            self._end.append(data)
            self._held += len(data)
            while self._held - len(self._end[0]) >= END:
                size = len(self._end.popleft())
                self._held, self._left_out = self._held - size, self._left_out + size

    def close(self) -> None:
        with self._lock, self._stream:
            gap = (
                f"\ndlstrata: {self._left_out:,} bytes of output are left out here.\n"
                if self._left_out
                else ""
            )
            self._write(b"".join([gap.encode(), *self._end, self._hider.held]))

    def _write(self, data: bytes) -> None:
        data, written = os.fsencode(self._secrets.hide(os.fsdecode(data))), 0
        with suppress(OSError, ValueError):
            written = self._stream.write(data)
        self.is_complete &= written == len(data)
