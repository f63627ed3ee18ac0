"""Estimates how long a build has left, from the sizes of its layers and from the builder's log."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from dlstrata.build.plan import Plan
from dlstrata.engine.podman.builds import STAGE_STARTED
from dlstrata.progress import time_left

# These rates are a little below those of the machine in docs/performance.md.
_BYTES_PER_SECOND = 25e6  # Of a layer's packages, as they are installed.
_EXPORT_SHARE = 0.25  # Copying and exporting the layers takes this much longer again.
_COMPILING = {"theano-cache": 25.0, "theano-gpu-cache": 70.0}
_TRUST = 10.0  # The rates above weigh as much as this many seconds of steps that were seen.
_OTHER = "exporting"  # It stands for all but the builder stages: the context, the copies and the export.
_STARTED = re.compile(r"#(\d+) (?:\[(?:linux/\S+ )?([\w-]+)(?: +(\d+)/(\d+))?\] |(exporting) to)")
_ENDED = re.compile(r"#(\d+) (DONE|CACHED|CANCELED|ERROR)\b")
_PODMAN = "podman"  # It builds one stage after another, and gives its steps no numbers.


class Forecast:
    def __init__(self, plan: Plan, clock: Callable[[], float] = time.monotonic) -> None:
        sizes: Counter[str] = Counter()
        for path, package in plan.packages.items():
            sizes[path.split("/")[1]] += package.size
        self._left = {stage: 1 + size / _BYTES_PER_SECOND for stage, size in sizes.items()}
        self._left |= {name: took for name, took in _COMPILING.items() if name in plan.arguments.values()}
        self._left[_OTHER] = 2 + _EXPORT_SHARE * sum(self._left.values())
        self._running: dict[str, tuple[str, bool]] = {}  # Each step's stage, and whether it is its last.
        self._spent: defaultdict[str, float] = defaultdict(float)
        self._cached: set[str] = set()
        self._expected = self._taken = _TRUST  # For the stages that have ended.
        self._clock, self._read_at = clock, clock()

    @property
    def seconds(self) -> float:
        """Return the time left, at the pace of the stages that have ended."""
        pace = self._taken / self._expected
        return sum(time_left(pace * usual, self._spent[stage]) for stage, usual in self._left.items())

    def read(self, line: str) -> None:
        # Steps that run together share the machine. While none runs, the build waits for something else.
        now = self._clock()
        for stage, _ in self._running.values():
            self._spent[stage if stage in self._left else _OTHER] += (now - self._read_at) / len(
                self._running
            )
        self._read_at = now
        if started := _STARTED.match(line):
            is_last = bool(started[5]) or (started[3] is not None and started[3] == started[4])
            self._running[started[1]] = (started[2] or started[5], is_last)
        elif ended := _ENDED.match(line):
            self._end(ended[1], has_run=ended[2] == "DONE")
        elif started := STAGE_STARTED.match(line):
            stage, _ = self._running.get(_PODMAN, ("", True))
            self._end(_PODMAN, has_run=stage not in self._cached)
            self._running[_PODMAN] = (started[2], True)
        elif line.startswith("--> Using cache") and _PODMAN in self._running:
            self._cached.add(self._running[_PODMAN][0])

    def _end(self, step: str, has_run: bool) -> None:
        stage, is_last = self._running.pop(step, ("", False))
        if not is_last or stage not in self._left:
            return
        usual, spent = self._left.pop(stage), self._spent.pop(stage, 0)
        if stage == _OTHER:  # Another run of the builder may follow.
            self._left[_OTHER] = 2 + _EXPORT_SHARE * sum(self._left.values())
        elif has_run:
            self._expected, self._taken = self._expected + usual, self._taken + spent
        else:
            self._left[_OTHER] = max(2, self._left[_OTHER] - _EXPORT_SHARE * usual)
