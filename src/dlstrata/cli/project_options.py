"""Parses the options that `detect` and `run` share, so that both make the same plan."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Any

from dlstrata.cli import selection
from dlstrata.errors import BadInput
from dlstrata.frameworks import MODES
from dlstrata.planning.request import Request, project_folder


@dataclass(frozen=True)
class Options:
    """The options that choose a project's image, as the user typed them. Not every task has all of them."""

    mode: str | None = None
    cuda: str | None = None
    cudnn: str | None = None
    stack: str | None = None
    base: str | None = None
    extras: str | None = None
    packages: list[str] | None = None
    without: str | None = None
    workdir: str = "."
    env: list[str] | None = None
    system: list[str] | None = None
    setup: list[str] | None = None
    as_of: str | None = None
    channels: str | None = None
    pytorch: str | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Options":
        """Pick them out of a task's arguments."""
        return cls(**{one.name: arguments[one.name] for one in fields(cls) if one.name in arguments})


def typed_command() -> list[str]:
    # Invoke's own copy of these words is joined with spaces.
    return sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []


def to_run(arguments: Mapping[str, Any], command: list[str]) -> Request:
    """Return the request of `run` or `submit`, from the task's arguments."""
    return replace(
        request(arguments["project"], Options.among(arguments), command),
        save=arguments.get("save", False),
        mounts=arguments["mount"] or [],
        network=arguments["network"],
        ports=arguments.get("port") or [],
        read_only=arguments.get("read_only", False),
    )


def to_record(arguments: Mapping[str, Any], asked: Request) -> dict[str, Any]:
    """Return the options that a repeat of the run needs."""
    names = (*(one.name for one in fields(Options)), "mount", "network", "port", "read_only", "image")
    given = {name: arguments.get(name) for name in names} | {"mode": asked.mode}
    return {name: value for name, value in given.items() if value and (name, value) != ("workdir", ".")}


def request(project: str, given: Options, command: list[str] | None = None) -> Request:
    command = typed_command() if command is None else command
    mode, channels = given.mode.strip().lower() if given.mode else None, given.channels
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
        stack=selection.one_stack(given.cuda, given.cudnn, given.stack),
        base=given.base,
        extras=given.extras,
        packages=selection.split_packages(given.packages or []),
        without=(given.without or "").replace(",", " ").split(),
        workdir=given.workdir,
        environment=given.env or [],
        host_environment=os.environ,
        system=given.system or [],
        setup=given.setup or [],
        as_of=None if given.as_of is None else _day(given.as_of),
        channels=channels,
        pytorch=given.pytorch,
    )


def _day(text: str) -> date:
    with suppress(ValueError):
        if 2000 <= (day := date.fromisoformat(text.strip())).year < 9000:
            return day
    raise BadInput(f"--as-of {text!r} is not a day of this code. Give one such as 2017-03-31.")
