"""The state behind the one line that stands for a whole build: bytes downloaded, and time left."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.filesize import decimal

from dlstrata.progress import time_left

_FIRST_GUESS = 20e6  # Bytes a second, until the downloads have run for a moment.
_RECENT = 30  # The rate is that of about this many seconds, so that it follows a line that slows down.


class BuildDisplay:
    def __init__(self, name: str, lacking: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._name, self._lacking, self._clock = name, lacking, clock
        self._started = self._forecast_at = clock()
        self._received: dict[str, int] = {}
        self._marks = [(self._started, 0)]  # The bytes that were held at some moments.
        self._forecast = 0.0
        self._is_waiting = False

    def received(self, file: str, size: int) -> None:
        self._received = self._received | {file: size}  # A copy, since another thread may be adding it up.
        self._forecast_at = now = self._clock()  # The steps' time only starts to run after the downloads.
        if now - self._marks[-1][0] >= 1:
            self._marks.append((now, self._held))

    def forecast(self, seconds: float) -> None:
        if seconds != self._forecast:
            self._forecast, self._forecast_at = seconds, self._clock()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._is_waiting = True
        try:
            yield
        finally:
            self._is_waiting, self._forecast_at = False, self._clock()

    @property
    def seconds_left(self) -> float:
        now, held = self._clock(), self._held
        if held >= self._lacking:
            return time_left(self._forecast, 0 if self._is_waiting else now - self._forecast_at)
        earlier = (mark for mark in reversed(self._marks) if mark[0] <= now - _RECENT and mark[1] < held)
        since, then = next(earlier, self._marks[0])
        rate = (held - then) / (now - since) if held and now - since > 2 else _FIRST_GUESS
        stalled = now - self._marks[-1][0]
        return max((self._lacking - held) / rate, stalled / 3) + self._forecast

    @property
    def share_done(self) -> float:
        spent = self._clock() - self._started
        return spent / (spent + self.seconds_left + 1e-9)

    def __str__(self) -> str:
        left = self.seconds_left
        shown = f"{left / 60:.0f} min" if left > 100 else f"{max(5, 5 * round(left / 5))} s"
        sizes = f"{decimal(self._held)} of {decimal(self._lacking)} downloaded, "
        rest = f"waiting for another build, then about {shown}" if self._is_waiting else f"about {shown} left"
        return f"Building {self._name}: {sizes if self._lacking else ''}{rest}"

    @property
    def _held(self) -> int:
        return min(sum(self._received.values()), self._lacking)
