"""Runs a session under Apptainer on this machine."""

import fcntl
import os
import re
import shutil
import signal
import socket
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from dlstrata.errors import Unavailable
from dlstrata.runners import attachment
from dlstrata.runners.apptainer import script
from dlstrata.runners.interface import Session, port_refused
from dlstrata.watchdog import watchdog

_FIRST_FREE = 20  # start.sh takes descriptors below 10 for itself.
_LAST_PARTS = 2000
_OWN_FAILURE = 255


def run(session: Session, image: Path, root: Path, apptainer: Path) -> tuple[int, str]:
    """Run with `root` as the container's `/`. Return the status, and the output's end if that is not 0."""
    bash, clients = shutil.which("bash") or "/bin/bash", list[attachment.Client]()
    last: deque[bytes] = deque(maxlen=_LAST_PARTS)

    def on_output(data: bytes) -> None:
        last.append(data[-4000:])
        session.on_output(data)

    def send(name: str) -> bool:
        with suppress(ProcessLookupError):
            os.killpg(clients[0].pid, getattr(signal, name))
            return True
        return False

    with ExitStack() as stack:

        def on_start(client: attachment.Client) -> None:
            clients.append(client)
            stack.callback(watchdog([bash, "-c", 'kill -KILL -- "-$1"', "-", str(client.pid)]))

        ports = {_listen(outside, inside, stack): inside for outside, inside in _relayed(session).items()}
        text = script.settings(session, image, apptainer) + f"root={script.quote(str(root))}\n"
        text += "".join(f"orders+=('port {one} {inside}')\n" for one, inside in ports.items())
        # The script holds the user's variables, so it is neither an argument nor a file on a disk.
        with os.fdopen(os.memfd_create("dlstrata"), "w") as stream:
            stream.write(f"{text}{script.functions()}prepare\nstart\n")
            stream.flush()
            held = _passable(stream.fileno(), stack)
        command, copying = [bash, f"/dev/fd/{held}"], replace(session, on_output=on_output)
        forced = attachment.attach(command, copying, send, on_start, pass_fds=[held, *ports])
    code = clients[0].returncode
    status = forced or (code if code >= 0 else 128 - code)
    output = b"".join(last).decode(errors="replace") if status else ""
    if status == _OWN_FAILURE and (
        fatal := re.match(r"(?:dlstrata: .*\n)*\S*(?:FATAL|ERROR) *:(.*)", output)
    ):
        raise Unavailable(f"The container did not start: {fatal[1].strip()} Run: invoke doctor")
    return status, output


def has_driver() -> bool:
    """Tell whether `--nv` would find a driver, as it can on a node that has no nvidia-smi on its PATH."""
    with suppress(OSError):
        return b"libcuda.so.1" in Path("/etc/ld.so.cache").read_bytes()
    return False


def cards_of_the_job(variables: Mapping[str, str]) -> dict[str, str]:
    """Return what keeps a command to its cards, if this process is inside a Slurm job."""
    if "SLURM_JOB_ID" not in variables:
        return {}
    cards = variables.get("CUDA_VISIBLE_DEVICES", "").replace("NoDevFiles", "")
    return {"DLSTRATA_CARDS": cards}


def _relayed(session: Session) -> dict[int, int]:
    """On this machine's own network, the command takes a port of the same number itself."""
    return {a: b for a, b in session.relayed.items() if a != b or session.network == "none"}


def _listen(outside: int, inside: int, stack: ExitStack) -> int:
    try:
        with socket.create_server(("127.0.0.1", outside)) as server:
            return _passable(server.fileno(), stack)
    except OSError as error:
        raise port_refused(outside, inside, error) from None


def _passable(descriptor: int, stack: ExitStack) -> int:
    copy = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_FREE)
    stack.callback(os.close, copy)
    return copy
