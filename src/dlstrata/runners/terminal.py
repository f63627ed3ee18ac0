"""Gives a client a terminal of its own that mirrors the user's, so that its output can be recorded."""

import fcntl
import os
import signal
import subprocess
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from select import select
from typing import IO, Any

# This is a program, since a hook between fork and exec is not safe beside threads.
_TAKE_TERMINAL = (
    "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)


@contextmanager
def started(
    command: Sequence[str], on_keys: Callable[[bytes], None], **options: Any
) -> Iterator[tuple[subprocess.Popen[bytes], IO[bytes]]]:
    """Yield the client and what it prints. Keys and the window's size reach it during the block."""
    ours, theirs = os.openpty()
    settings, ended = termios.tcgetattr(0), threading.Event()

    def resize(*_: object) -> None:
        with suppress(OSError):
            fcntl.ioctl(ours, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))

    def type_keys() -> None:
        with suppress(OSError):
            while not ended.is_set():
                if select([0], [], [], 0.05)[0]:
                    if not (keys := os.read(0, 1024)):
                        return
                    on_keys(keys)
                    os.write(ours, keys)

    termios.tcsetattr(theirs, termios.TCSANOW, settings)
    resize()
    before = signal.signal(signal.SIGWINCH, resize)
    try:
        with os.fdopen(theirs, "rb", buffering=0):
            client = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _TAKE_TERMINAL, *command],
                stdin=theirs,
                stdout=theirs,
                stderr=theirs,
                start_new_session=True,
                **options,
            )
        tty.setraw(0, termios.TCSANOW)
        threading.Thread(target=type_keys, daemon=True).start()
        yield client, os.fdopen(os.dup(ours), "rb", buffering=0)
    finally:
        ended.set()
        signal.signal(signal.SIGWINCH, before)
        with suppress(termios.error):  # The user's terminal may have hung up.
            termios.tcsetattr(0, termios.TCSADRAIN, settings)
        os.close(ours)
