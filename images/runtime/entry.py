"""The entrypoint: [MODE] COMMAND..."""

import os
import re
import signal
import sys

from . import MYPY, environment, journal, manifest
from .devices import fast, job, modes
from .errors import Refusal, say

if MYPY:  # importing typing would slow every start
    from typing import List

_COMMANDS = ("verify", "bench", "info", "notebook")
_HELP = """usage: {} IMAGE [MODE] [--fast] COMMAND...

Modes: {}
With no mode, your settings choose; where they are silent, the best usable device does.
--fast, or DLSTRATA_FAST=1, accepts other rounding on a GPU for speed, and says what it changes.

Commands:
  verify    check every mode's numbers against NumPy
  bench     time every usable mode
  info      show versions, devices and modes
  notebook  start Jupyter (in images built with --extras notebook)
Each takes --help. Anything else is executed as it is."""


def main(arguments: "List[str]") -> None:
    try:
        sys.exit(_dispatch(arguments))
    except Refusal as refusal:
        say(str(refusal))
        journal.refusal(refusal)
        sys.exit(refusal.status)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)


def _dispatch(arguments: "List[str]") -> int:
    mode = os.environ.get("DLSTRATA_MODE", "")
    arguments = _after_fast(arguments)
    if arguments and _names_a_mode(arguments[0]):
        mode, arguments = arguments[0], _after_fast(arguments[1:])
    mode = mode and modes.named(mode, manifest.load()).name
    if arguments[:1] == ["--"]:
        arguments = arguments[1:]
    arguments = arguments or ["bash" if os.isatty(0) else "info"]
    environment.leave_mode(mode)
    environment.keep_to_the_job()
    fast.start(os.environ)
    if arguments[0] in ("-h", "--help"):
        start = (
            "apptainer run --no-eval [--nv]" if job.in_apptainer(os.environ) else "docker run [--gpus all]"
        )
        print(_HELP.format(start, ", ".join(m.name for m in modes.available(manifest.load()))))
        return 0
    if arguments[0] in _COMMANDS:
        from importlib import import_module

        # Exit cleanly, so that the worker processes are stopped too.
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        environment.settle()
        status: int = import_module(".commands." + arguments[0], __package__).main(mode, arguments[1:])
        return status
    environment.enter(mode)
    return _execute(arguments)


def _after_fast(arguments: "List[str]") -> "List[str]":
    if arguments[:1] != ["--fast"]:
        return arguments
    os.environ[fast.VARIABLE] = "1"
    return arguments[1:]


def _names_a_mode(word: str) -> bool:
    """Tell whether a word is a mode, even a misspelt one. Programs such as theano-cache are not."""
    known = modes.known(manifest.load())
    if word.lower() in known:
        return True
    backends = {"tf", *(mode.backend for mode in known.values())}
    start = re.fullmatch(r"([a-z]+)([-_][\w-]*)?", word.lower())
    programs = (os.path.join(folder, word) for folder in os.get_exec_path())
    return start is not None and start.group(1) in backends and not any(map(os.path.exists, programs))


def _execute(command: "List[str]") -> int:
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except (FileNotFoundError, ValueError):
        say("{}: command not found. `--help` lists the modes and commands.".format(command[0]))
        return 127
    except OSError as error:
        say("{}: {}. To run a script, put `python` before it.".format(command[0], error.strerror))
        return 126
