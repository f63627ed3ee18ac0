"""Estimates how long a build has left, from the sizes of its layers and from the builder's log."""

import re
from collections import Counter

from dlstrata.build.plan import Plan
from dlstrata.engine.podman.builds import STAGE_STARTED

# These rates are a little below those of the machine in docs/performance.md.
_BYTES_PER_SECOND = 25e6  # Of a layer's packages, as they are installed.
_EXPORT_SHARE = 0.25  # Copying and exporting the layers takes this much longer again.
_COMPILING = {"theano-cache": 25.0, "theano-gpu-cache": 70.0}
_STARTED = re.compile(r"#(\d+) (?:\[([\w-]+) +\d+/\d+\] RUN|(exporting) to)")
_ENDED = re.compile(r"#(\d+) (DONE|CACHED)")


class Forecast:
    def __init__(self, plan: Plan) -> None:
        sizes: Counter[str] = Counter()
        for path, package in plan.packages.items():
            sizes[path.split("/")[1]] += package.size
        self._left = {stage: 1 + size / _BYTES_PER_SECOND for stage, size in sizes.items()}
        self._left |= {name: took for name, took in _COMPILING.items() if name in plan.arguments.values()}
        self._left["exporting"] = 2 + _EXPORT_SHARE * sum(self._left.values())
        self._stages: dict[str, str] = {}

    @property
    def seconds(self) -> float:
        return sum(self._left.values())

    def read(self, line: str) -> None:
        if started := _STARTED.match(line):
            self._stages[started[1]] = started[2] or started[3]
        elif started := STAGE_STARTED.match(line):  # Podman builds one stage after another.
            self._left.pop(self._stages.get("", ""), 0)
            self._stages[""] = started[2]
        elif (ended := _ENDED.match(line)) and ended[1] in self._stages:
            seconds = self._left.pop(self._stages.pop(ended[1]), 0)
            if ended[2] == "CACHED" and "exporting" in self._left:
                self._left["exporting"] -= _EXPORT_SHARE * seconds
