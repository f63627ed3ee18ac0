"""Cleans up after this process, even if it is killed."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

# Its input ends when the process that started it is gone, even by SIGKILL. Then it runs its arguments.
_WATCHDOG = "import os, sys; sys.stdin.read(); os.execv(sys.argv[1], sys.argv[1:])"


def watchdog(command: Sequence[str], folder: Path | None = None) -> Callable[[], None]:
    """Have a command run when this process ends. Return a function that calls it off."""
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _WATCHDOG, *command],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )

    def call_off() -> None:
        process.kill()
        process.communicate()

    return call_off
