"""Parses the options that `detect` and `run` share, so that both make the same plan."""

import os
import sys
from contextlib import suppress
from datetime import date

from dlstrata.cli import selection
from dlstrata.errors import BadInput
from dlstrata.planning.request import Request, project_folder
from dlstrata.stacks.features import MODES


def request(
    project: str,
    mode: str | None,
    cuda: str | None,
    cudnn: str | None,
    stack: str | None,
    base: str | None,
    extras: str | None,
    packages: list[str] | None,
    without: str | None,
    workdir: str,
    env: list[str] | None,
    system: list[str] | None,
    setup: list[str] | None,
    as_of: str | None,
    channels: str | None,
) -> Request:
    # Invoke's own copy of these words is joined with spaces.
    command = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    mode = mode.strip().lower() if mode else None
    if command and command[0] in MODES:
        if mode not in (None, command[0]):
            raise BadInput(f"The command starts with {command[0]}, but --mode is {mode}. Drop one of them.")
        # A mode alone opens a shell, as it does in the image.
        mode, command = command[0], command[1:] or ["bash" if os.isatty(0) else "info"]
    if channels is not None and (channels := channels.strip().lower()) not in ("first", "last"):
        raise BadInput(f"--channels {channels!r} is neither first nor last. Give one of the two.")
    return Request(
        project=project_folder(project),
        command=command,
        mode=mode,
        stack=selection.one_stack(cuda, cudnn, stack),
        base=base,
        extras=extras,
        packages=selection.split_packages(packages or []),
        without=(without or "").replace(",", " ").split(),
        workdir=workdir,
        environment=env or [],
        host_environment=os.environ,
        system=system or [],
        setup=setup or [],
        as_of=None if as_of is None else _day(as_of),
        channels=channels,
    )


def _day(text: str) -> date:
    with suppress(ValueError):
        if 2000 <= (day := date.fromisoformat(text.strip())).year < 9000:
            return day
    raise BadInput(f"--as-of {text!r} is not a day of this code. Give one such as 2017-03-31.")
