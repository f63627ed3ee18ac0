"""The first process of a container under Apptainer. It runs there, on Python 3.6, and starts the command.

Its orders come on a descriptor, each as `KIND VALUE` and a zero byte. Signals are sent to the whole process
group, by `run` or by Slurm. Apptainer passes each on to this process as well, which therefore ignores them.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import suppress
from typing import IO, Dict, Iterable, List

_ORDERS = 7
_ENTRYPOINT = b"/opt/dlstrata/bin/dlstrata"
_RELAY = "/opt/dlstrata/lib/dlstrata_runtime/commands/relay.py"
_BOUND, _DRIVER = b"/.singularity.d/libs", b"/run/dlstrata/lib"
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


class Hider:
    """Hides secrets in a stream, also those that are split between two of its parts."""

    def __init__(self, secrets: Iterable[bytes]) -> None:
        self._secrets, self.held = sorted(filter(None, secrets), key=len, reverse=True), b""

    def feed(self, data: bytes) -> bytes:
        data = self.held + data
        for secret in self._secrets:
            data = data.replace(secret, b"***")
        starts = (n for secret in self._secrets for n in range(len(secret)) if data.endswith(secret[:n]))
        end = len(data) - max(starts, default=0)
        self.held = data[end:]
        return data[:end]


def _copy_output(source: IO[bytes], hider: Hider) -> None:
    """A full disk would end the command at its next print, so lines are dropped instead, and counted."""
    lost = 0
    while True:
        data = os.read(source.fileno(), 1 << 16)
        left = hider.feed(data) if data else hider.held
        with suppress(OSError):
            if lost:
                os.write(1, b"\ndlstrata: %d bytes of output could not be written.\n" % lost)
                lost = 0
            while left:
                left = left[os.write(1, left) :]
        lost += len(left)
        if not data:
            return


def _serve(descriptor: str, port: str) -> None:
    """The socket listens on the host's loopback, even if this container has no network."""
    server = socket.socket(fileno=int(descriptor))
    while True:
        with server.accept()[0] as connection:
            stream = connection.fileno()
            subprocess.Popen([sys.executable, "-I", "-S", _RELAY, port], stdin=stream, stdout=stream)


def _write(path: bytes, content: bytes) -> None:
    """Another run of the project may be reading the same file."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = path + os.urandom(8).hex().encode()
    with open(draft, "wb") as stream:
        stream.write(content)
    os.rename(draft, path)


def _library_path(given: bytes) -> bytes:
    """Keep only the driver of what --nv binds. The host's OpenGL may need a newer glibc."""
    os.makedirs(_DRIVER, exist_ok=True)
    for name in os.listdir(_BOUND):
        if name.startswith((b"libcuda", b"libnv")):
            with suppress(FileExistsError):
                os.symlink(os.path.join(_BOUND, name), os.path.join(_DRIVER, name))
    return b":".join([*(folder for folder in given.split(b":") if folder not in (b"", _BOUND)), _DRIVER])


def main() -> int:
    received: List[int] = []
    for name in _SIGNALS:  # Unlike SIG_IGN, a handler is not inherited by the command.
        signal.signal(getattr(signal, name), lambda number, _: received.append(number))
    orders: Dict[bytes, List[bytes]] = defaultdict(list)
    with open(_ORDERS, "rb") as stream:
        for order in stream.read().split(b"\0"):
            kind, _, value = order.partition(b" ")
            orders[kind].append(value)
    environment = {name: value for name, value in os.environb.items() if not name.startswith(b"PROMPT_")}
    environment[b"PATH"] += b":/run/dlstrata/bin"
    environment.update(text.partition(b"=")[::2] for text in orders[b"variable"])
    try:
        environment[b"LD_LIBRARY_PATH"] = _library_path(environment.get(b"LD_LIBRARY_PATH", b""))
        for text in orders[b"file"]:
            _write(*text.split(b"=", 1))
    except OSError as error:
        sys.stderr.write("dlstrata: Cannot write the run's settings: {}.\n".format(error.strerror))
        return 3
    for text in orders[b"port"]:
        threading.Thread(target=_serve, args=text.decode().split(), daemon=True).start()
    if received:
        return 128 + received[0]
    is_batch = bool(orders[b"batch"])
    command = subprocess.Popen(
        [_ENTRYPOINT, *orders[b"word"]],
        env=environment,
        stdout=subprocess.PIPE if is_batch else None,
        stderr=subprocess.STDOUT if is_batch else None,
    )
    copier = threading.Thread(target=_copy_output, args=(command.stdout, Hider(orders[b"secret"])))
    if is_batch:
        copier.start()
    ended, status = os.wait()
    while ended != command.pid:  # Orphans become this process's children.
        ended, status = os.wait()
    if is_batch:
        if os.getpid() == 1:  # Only then does -1 mean the container's processes, which hold the pipe open.
            with suppress(ProcessLookupError):
                os.kill(-1, signal.SIGKILL)
        copier.join()
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


if __name__ == "__main__":
    sys.exit(main())
