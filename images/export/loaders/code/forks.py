"""Tries a project's code in a copy of this process, so that it leaves nothing behind."""

from __future__ import absolute_import

import os
import signal
import threading

from ... import MYPY, step

if MYPY:
    from typing import Any, Callable, Optional  # noqa: F401

_SECONDS = 60


def problem(action):
    # type: (Callable[[], Any]) -> Optional[str]
    """Return why the action fails, or None if it does not."""
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        status = 1
        try:
            action()
            status = 0
        except BaseException as error:
            text = error.args[0] if isinstance(error, step.Refusal) else step.summary(error)
            os.write(writing, (text if isinstance(text, bytes) else text.encode("utf-8", "replace"))[:4000])
        finally:
            os._exit(status)
    # The code may handle any signal but this one.
    timer = threading.Timer(_SECONDS, os.kill, (child, signal.SIGKILL))
    timer.start()
    status = os.waitpid(child, 0)[1]
    timer.cancel()
    timer.join()
    os.write(writing, b" ")  # A process that the code started may still hold the pipe open.
    text = os.read(reading, 4096).decode("utf-8", "replace").strip()
    os.close(reading)
    os.close(writing)
    return (text or "It did not end within %d seconds, or crashed." % _SECONDS) if status else None
