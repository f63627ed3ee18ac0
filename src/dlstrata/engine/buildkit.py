"""Builds, and the build cache. The SDK cannot drive BuildKit, so builds go through the client."""

import os
import re
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dlstrata.engine import logins
from dlstrata.engine.connection import PLATFORM, Connected, client_program, explain
from dlstrata.errors import BadInput, DlstrataError, Failed, Unavailable

# These lines are BuildKit's own. What a step prints has its time after the number.
_STARTED = re.compile(r"(#\d+) \[(?:linux/\S+ )?([\w-]+) +\d+/\d+\]")
_FAILED = re.compile(r"(#\d+) ERROR: .*exit code: \d+")
_BUSY = "operation is already running"  # Engine 20.10 tells sizes to one client at a time.
_HAS_BUILDX: dict[str, bool] = {}  # The answers are kept for each client program, since asking takes 0.15 s.


class StepFailed(Failed):
    """A command of the Dockerfile ended with an error."""

    def __init__(self, message: str, stage: str) -> None:
        super().__init__(message)
        self.stage = stage


class BuildKit(Connected):
    def build_cache(self) -> list[dict[str, Any]]:
        """Return the cache's records, each with a list of its `Parents`."""
        return self.disk_usage(with_volumes=False)[0]

    def disk_usage(self, with_volumes: bool) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """Return the build cache's records, and the volumes with their sizes."""
        # From Engine 23 on, `type` spares the slow sizing of all images, containers and volumes.
        asked = {"type": ["build-cache", "volume"] if with_volumes else "build-cache", "verbose": "1"}
        deadline = time.monotonic() + self.api.timeout
        while True:
            answer = self.api.get(self.api._url("/system/df"), params=asked, timeout=self.api.timeout)
            if answer.ok or _BUSY not in answer.text or time.monotonic() > deadline:
                break
            time.sleep(0.2)
        usage = self.api._result(answer, json=True)
        volumes = (usage.get("VolumeUsage") or {}).get("Items") or usage.get("Volumes") or []
        return cache_records(usage), volumes if with_volumes else []

    def prune_build_cache(self, ids: Sequence[str]) -> int:
        """Returns the bytes freed."""
        pruned = self.api.prune_builds(filters={"id": [f"^({'|'.join(ids)})$"]}, all=True)
        return int(pruned.get("SpaceReclaimed") or 0)

    def can_build(self) -> bool:
        with suppress(Unavailable):
            return bool(_build_command(load=False))
        return False

    def builds_apart(self, builder: str | None) -> bool:
        """Tell whether the builder is a separate BuildKit, which cannot see this engine's images."""
        command = [client_program(), "buildx", "inspect", *(["--", builder] if builder else [])]
        done = subprocess.run(command, capture_output=True, text=True)
        if driver := re.search(r"^Driver: +(\S+)", done.stdout, re.MULTILINE):
            _HAS_BUILDX[command[0]] = True
            return driver[1] != "docker"
        has_buildx = "buildx" in _build_command(load=False)
        if builder and has_buildx:
            raise BadInput(f"There is no builder {builder!r}. `docker buildx ls` lists them.")
        if builder:
            raise Unavailable("--builder needs the buildx plugin. Install docker-buildx.")
        return False

    def build(
        self, context: Path, options: Sequence[str], on_output: Callable[[str], None], load: bool = True
    ) -> None:
        command = [*_build_command(load), f"--platform={PLATFORM}", "--network=none", "--progress=plain"]
        environment = {"DOCKER_BUILDKIT": "1", "BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
        stages: dict[str, str] = {}  # By the number that BuildKit gives each step.
        failed: list[str] = []

        def read(line: str) -> None:
            if started := _STARTED.match(line):
                stages[started[1]] = started[2]
            elif ended := _FAILED.match(line):
                failed.append(stages.get(ended[1], ""))
            on_output(line)

        with logins.client_environment() as settings:
            tail = follow([*command, *options, str(context)], environment | settings, read, _stop)
        if tail is not None:
            raise build_error(tail, _cause(tail), failed[0] if failed else None)


def follow(
    command: Sequence[str],
    variables: Mapping[str, str],
    on_line: Callable[[str], None],
    stop: Callable[[int], None],
) -> Sequence[str] | None:
    """Run a build, and return its last lines if it fails. `stop` gets its id after an interruption."""
    tail: deque[str] = deque(maxlen=60)
    with subprocess.Popen(
        command,
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            for line in process.stdout or ():
                tail.append(line.rstrip())
                on_line(tail[-1])
        except BaseException:
            with suppress(ProcessLookupError):
                stop(process.pid)
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)  # After Ctrl-C, the end of the block does not wait.
            raise
    return list(tail) if process.returncode else None


def _stop(pid: int) -> None:
    """Signal the whole group, since the client does not pass signals on to its buildx plugin."""
    os.killpg(pid, signal.SIGKILL)


def build_error(tail: Sequence[str], cause: str, stage: str | None) -> DlstrataError:
    """`stage` is the one whose command failed, if one did."""
    error = explain("The build failed", "\n".join(tail))
    if not isinstance(error, Failed):
        return error
    message = f"The build failed: {cause}\nAny earlier image is untouched."
    return Failed(message) if stage is None else StepFailed(message, stage)


def cache_records(usage: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Read the answer to /system/df. With `verbose`, API 1.52 and later use another key for the records."""
    records = (usage.get("BuildCacheUsage") or {}).get("Items") or usage.get("BuildCache") or []
    # From Engine 23 on, the key really begins with a space. Earlier engines name one parent.
    return [
        one | {"Parents": one.get(" Parents") or one.get("Parents") or [one.get("Parent") or None]}
        for one in records
    ]


def _cause(output: Sequence[str]) -> str:
    """Return the last error that a step printed, since a layer's script ends with its own summary."""
    of_steps = [m[1] for line in output if (m := re.match(r"(?:#\d+ )?\d+\.\d+ ERROR: (.*)", line))]
    others = [m[1] for line in output if (m := re.search(r"(?:ERROR|error): (.*)", line))]
    return [*of_steps[-1:], *others, "see above"][0]


def _has_buildx(program: str) -> bool:
    if program not in _HAS_BUILDX:
        asked = subprocess.run([program, "buildx", "version"], capture_output=True)
        _HAS_BUILDX[program] = asked.returncode == 0
    return _HAS_BUILDX[program]


def _build_command(load: bool) -> list[str]:
    program = client_program()
    if _has_buildx(program):
        return [program, "buildx", "build", *(["--load"] if load else [])]
    version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    if re.search(r"version 20\.10\.", version):  # this client still has BuildKit built in
        return [program, "build"]
    raise Unavailable("The docker client has no buildx plugin. Install docker-buildx, or run scripts/engine.")
