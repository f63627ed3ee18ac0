"""Runs the kit's steps, each in its own process and by a deadline."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import Any, Callable, Dict, List, NamedTuple, Tuple

from .. import paths

Row = Dict[str, Any]

ENTRY = [
    sys.executable,
    "-I",
    "-c",
    "import sys; from dlstrata_runtime.entry import main; main(sys.argv[1:])",
]
BENCHMARK = [sys.executable, "-I", "-m", "against_pytorch", "--kit"]
UNFINISHED = "The run did not finish."
_TIME_RAN_OUT = "the time ran out; give more with --seconds"
_POLL_SECONDS = 1


class Step(NamedTuple):
    name: str
    mode: str  # what its row names if it does not finish
    words: List[str]


def run(step: Step, deadline: float, publish: Callable[[Row], None]) -> None:
    """Run a step, and publish its report as that grows. If it does not finish, add a failed row."""
    report: Row = {"results": []}
    reason = _TIME_RAN_OUT
    seconds = deadline - time.monotonic()
    if seconds > 0:
        with tempfile.TemporaryDirectory(dir=paths.HOME) as folder:
            report, reason = _follow(step, os.path.join(folder, "report"), seconds, publish)
    if reason:
        failed = {"mode": step.mode, "name": step.name, "status": "failed", "reason": reason}
        report["results"].append(failed)
    publish(report)


def _follow(step: Step, path: str, seconds: float, publish: Callable[[Row], None]) -> Tuple[Row, str]:
    deadline = time.monotonic() + seconds
    words = [*step.words, *([] if step.name == "bench" else ["--report", path])]
    words += ["--seconds", str(max(1, int(seconds)))] if step.name == "benchmark" else []
    # `bench` has no file that grows, and prints its report at the end.
    with open(path if step.name == "bench" else os.devnull, "w") as printed:
        process = subprocess.Popen(words, stdout=printed)
    try:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                process.wait(min(_POLL_SECONDS, deadline - time.monotonic()))
            publish(_read(path))
        status = process.poll()
    finally:
        process.terminate()
        process.wait()
    report = _read(path)
    if status is None:
        return report, _TIME_RAN_OUT
    is_whole = report.get("summary", UNFINISHED) != UNFINISHED
    return report, "" if is_whole else "it exited {} with no whole report".format(status)


def _read(path: str) -> Row:
    try:
        with open(path) as stream:
            return dict(json.load(stream))
    except (FileNotFoundError, ValueError):
        return {"results": []}
