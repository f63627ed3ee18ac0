"""Runs tasks in a fresh process of the stack's Python, so that a crash or a hang costs one row."""

import json
import os
import select
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from typing import Any, Dict, Iterator, List, Mapping, NamedTuple, Optional

from .. import manifest, notices, paths
from ..devices import choice, modes, settings
from ..devices.job import REQUIRE_GPU

Row = Dict[str, Any]

PYTHON = paths.PREFIX + "/bin/python"
# The user's settings are removed, so that the image itself is measured. `theano_flags` keeps some.
_USER_SETTINGS = ("KERAS_BACKEND", "THEANO_FLAGS", "PYTHONPATH", "DLSTRATA_SAID", "DLSTRATA_KERAS_JSON")

_FIXED_FLAGS = ("floatX", "dnn.enabled", "optimizer_including", "device", "init_gpu_device", "contexts")


class Job(NamedTuple):
    label: str  # the mode that its rows name
    mode: str
    suite: str
    tasks: List[str]
    options: Mapping[str, Any] = {}
    theano_flags: str = ""
    env: Mapping[str, str] = {}
    restarts: bool = False  # after each failure, which may have spoilt the GPU's context for the next task


class _Lost(Exception):
    """The worker crashed or hung."""


def clean_environment(scratch: str) -> Dict[str, str]:
    env = {name: value for name, value in os.environ.items() if name not in _USER_SETTINGS}
    env.pop(REQUIRE_GPU, None)  # Each row says where it ran, and the CPU modes are checked too.
    return dict(env, THEANORC=os.devnull, KERAS_HOME=scratch, PYTHONNOUSERSITE="1")


def theano_flags(mode: str) -> Dict[str, str]:
    """Return the user's THEANO_FLAGS, without those that define the mode. They may still name a card."""
    chosen = modes.named(mode, manifest.load())
    if chosen.backend != "theano":
        return {}
    given = settings.parse_flags(os.environ.get("THEANO_FLAGS", ""))
    kept = {key: value for key, value in given.items() if key not in _FIXED_FLAGS}
    device = {"device": given.get("device", "")}
    kind = "gpu" if choice.named_cards(device) else "opencl" if device["device"].startswith("opencl") else ""
    if kind == chosen.device:
        kept.update(device)
    fixed = [key for key in given if key in _FIXED_FLAGS and not (kind and key == "device")]
    if fixed:
        notices.announce(["Each mode sets {} itself, whatever THEANO_FLAGS says.".format(", ".join(fixed))])
    return kept


def rows(job: Job, timeout: float) -> Iterator[Row]:
    """Yield a row for each task, or a single failed row if the mode cannot start."""
    pending = list(job.tasks)
    while pending:
        with _worker(job, pending, timeout) as events:
            try:
                ready = next(events)
            except _Lost as lost:
                yield {"mode": job.label, "name": "start", "status": "failed", "reason": str(lost)}
                return
            notices.announce([ready["notice"]] if ready["notice"] else [])
            while pending:
                row: Row = {"mode": job.label, "name": pending.pop(0).replace(":", "-")}
                started = time.monotonic()
                try:
                    row.update(next(event for event in events if event.pop("event") == "result"))
                except _Lost as lost:
                    yield dict(row, status="failed", reason=str(lost))
                    break
                if row["status"] == "passed":
                    row["device"] = ready["device"]
                if ready["loosened"]:
                    row["loosened"] = ready["loosened"]
                yield dict(row, seconds=round(time.monotonic() - started, 2))
                if job.restarts and row["status"] == "failed":
                    break


@contextmanager
def _worker(job: Job, tasks: List[str], timeout: float) -> Iterator[Iterator[Row]]:
    reader, writer = os.pipe()
    with tempfile.TemporaryDirectory() as scratch, open(scratch + "/log", "w+b") as log:
        flags = settings.format_flags({**theano_flags(job.mode), **settings.parse_flags(job.theano_flags)})
        env = dict(clean_environment(scratch), DLSTRATA_MODE=job.mode, THEANO_FLAGS=flags, **job.env)
        options = json.dumps(dict(job.options, started=time.time()))
        process = subprocess.Popen(
            [PYTHON, "-m", "dlstrata_runtime.selftest.worker", str(writer), job.suite, options, *tasks],
            cwd=scratch,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[writer],
            start_new_session=True,
        )
        os.close(writer)
        try:
            yield _events(process, reader, timeout, log.name)
            if not tasks:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0 if job.suite == "benchmarks" else 5)  # lets Theano tidy its cache
        finally:
            os.close(reader)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _events(process: "subprocess.Popen[bytes]", reader: int, timeout: float, log: str) -> Iterator[Row]:
    buffered = b""
    deadline = time.monotonic() + timeout
    while True:
        # Wait in short steps, since a child of the worker may hold the pipe open after a crash.
        if select.select([reader], [], [], 0.5)[0]:
            chunk = os.read(reader, 65536)
            *lines, buffered = (buffered + chunk).split(b"\n")
            for line in lines:
                yield json.loads(line.decode())
                deadline = time.monotonic() + timeout
            if chunk:
                continue
            time.sleep(0.05)
        if process.poll() is not None:
            raise _Lost(_ending(process.returncode, _last_words(log)))
        if time.monotonic() > deadline:
            raise _Lost("it hung: no answer in {:g} s (--timeout gives it longer)".format(timeout))


def _last_words(log: str) -> Optional[str]:
    with open(log, encoding="utf-8", errors="replace") as stream:
        lines = [line.strip() for line in stream if line.strip()]
    return lines[-1][:700] if lines else None


def _ending(status: int, last: Optional[str]) -> str:
    if last and last.startswith("dlstrata: ") and status in (2, 3):
        return last[len("dlstrata: ") :]
    how = (
        "crashed ({})".format(signal.Signals(-status).name) if status < 0 else "exited with {}".format(status)
    )
    return "it {}{}".format(how, ": " + last if last else "")
