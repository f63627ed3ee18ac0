"""Finds Podman's API, or starts it. Podman has no daemon, so most users have nothing that listens."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dlstrata.engine.connection import explain
from dlstrata.errors import Unavailable
from dlstrata.watchdog import watchdog

_STOP = 'kill -TERM "-$1"; rm -rf "$2"'
_TICK = 0.01  # In seconds.


def program() -> str:
    found = shutil.which("podman")
    if found is None:
        raise Unavailable("The engine is Podman, and the podman program is not on PATH. Install it.")
    return found


def listening() -> str | None:
    """Return the address of Podman's usual socket, if something listens there."""
    folder = os.environ.get("XDG_RUNTIME_DIR") if os.getuid() else "/run"
    path = Path(folder or f"/run/user/{os.getuid()}", "podman/podman.sock")
    return f"unix://{path}" if _accepts(path) else None


@contextmanager
def started(patience: float) -> Iterator[str]:
    """Yield the address of a service that only this user can reach. It ends with the block or the process."""
    # A socket's path holds about 100 bytes, which TMPDIR may exceed.
    with (
        tempfile.TemporaryDirectory(prefix="dlstrata-podman-", dir="/tmp") as folder,
        tempfile.TemporaryFile() as log,
    ):
        path = Path(folder, "socket")
        process = subprocess.Popen(
            [program(), "system", "service", "--time=0", f"unix://{path}"],
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # After Ctrl-C, it is still needed to save the run's files.
        )
        call_off = watchdog(["/bin/sh", "-c", _STOP, "-", str(process.pid), folder])
        try:
            deadline = time.monotonic() + patience
            while not _accepts(path):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    said = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise _not_started(said or f"no answer in {patience:g} s")
                time.sleep(_TICK)
            yield f"unix://{path}"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            process.wait()
            call_off()


def _not_started(cause: str) -> Unavailable:
    known = explain("", cause)
    if isinstance(known, Unavailable):
        return known
    return Unavailable(
        f"No Docker engine answers, and Podman does not start ({cause}). Start Docker, or correct what "
        "`podman info` reports."
    )


def _accepts(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        probe.settimeout(1)
        probe.connect(str(path))
        return True
    return False
