"""The state behind the one line that stands for a whole build: bytes downloaded, and time left."""

import time
from collections.abc import Callable

from rich.filesize import decimal

_FIRST_GUESS = 20e6  # Bytes a second, until the downloads have run for a moment.


class BuildDisplay:
    def __init__(self, name: str, lacking: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._name, self._lacking, self._clock = name, lacking, clock
        self._started = self._forecast_at = clock()
        self._received: dict[str, int] = {}
        self._forecast = 0.0

    def received(self, file: str, size: int) -> None:
        self._received = self._received | {file: size}  # A copy, since another thread may be adding it up.

    def forecast(self, seconds: float) -> None:
        if seconds != self._forecast:
            self._forecast, self._forecast_at = seconds, self._clock()

    @property
    def seconds_left(self) -> float:
        now, held = self._clock(), self._held
        rate = held / (now - self._started) if held and now - self._started > 2 else _FIRST_GUESS
        if held < self._lacking:
            return (self._lacking - held) / rate + self._forecast
        # The running steps are partly done, but a slow machine must not count down to zero.
        return max(self._forecast - (now - self._forecast_at), self._forecast / 4)

    @property
    def share_done(self) -> float:
        spent = self._clock() - self._started
        return spent / (spent + self.seconds_left + 1e-9)

    def __str__(self) -> str:
        left = self.seconds_left
        time_left = f"{left / 60:.0f} min" if left > 100 else f"{max(5, 5 * round(left / 5))} s"
        sizes = f"{decimal(self._held)} of {decimal(self._lacking)} downloaded, "
        return f"Building {self._name}: {sizes if self._lacking else ''}about {time_left} left"

    @property
    def _held(self) -> int:
        return min(sum(self._received.values()), self._lacking)
