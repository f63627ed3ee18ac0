"""Ties a container's client to this process, so that pipes and signals act as on a local command."""

import os
import select
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from dlstrata import errors
from dlstrata.runners.interface import Session

Client = subprocess.Popen[bytes]

_ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
_PASSED_ON = (*_ENDING, "SIGUSR1", "SIGUSR2")  # Job schedulers announce the time limit with the last two.
_CTRL_C = b"\x03"
# Times are in seconds.
_TICK = 0.02
_ECHO = 0.05  # `timeout` signals a process and then its group, which counts as once.
_UNTIL_TERM, _UNTIL_KILL = 1, 10  # After the output has failed. Python ignores SIGPIPE.


def attach(
    command: Sequence[str],
    session: Session,
    send: Callable[[str], bool],
    on_start: Callable[[Client], None] = lambda client: None,
    **options: Any,
) -> int | None:
    """Run the client. Return an exit status if the container has to be removed by force, or None if it ended.

    `send` signals the command, and tells whether it was running. The options are those of Popen.
    """
    typed: deque[bytes] = deque([b""], maxlen=1)
    with _received() as signals, ExitStack() as stack:
        # The client gets its own process session, or else the command would receive Ctrl-C twice.
        if session.terminal and os.name != "posix":  # Windows has no terminal to put in between.
            client, sources = subprocess.Popen(command, **options), []
        elif session.terminal:
            from dlstrata.runners import terminal

            client, screen = stack.enter_context(terminal.started(command, typed.append, **options))
            sources = [(screen, 1)]
        else:
            # One pipe for both streams keeps their order.
            is_merged = not session.interactive or os.path.sameopenfile(1, 2)
            client = subprocess.Popen(
                command,
                stdin=None if session.interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if is_merged else subprocess.PIPE,
                start_new_session=True,
                **options,
            )
            streams = ((client.stdout, 1 if session.interactive else 2), (client.stderr, 2))
            sources = [(source, target) for source, target in streams if source]
        # The client itself would ignore an output that fails, so the copying is done here.
        copiers = [_Copier(source, target, session.on_output) for source, target in sources]
        try:
            on_start(client)
            status = _watch(client, copiers, signals, send, session.on_stop)
        finally:
            if client.poll() is None:
                send("SIGKILL")
            client.kill()
            client.wait()
    if typed[0].endswith(_CTRL_C):  # After an earlier one the user went on, as in a shell.
        session.on_stop("SIGINT")
    for failure in filter(None, (copier.failure for copier in copiers)):
        if not isinstance(failure, BrokenPipeError):
            raise errors.from_output_error(failure)
        status = errors.BROKEN_PIPE
    return status


class _Copier(threading.Thread):
    def __init__(self, source: IO[bytes], target: int, on_output: Callable[[bytes], None]) -> None:
        super().__init__(daemon=True)
        self._source, self._descriptor, self._on_output = source, target, on_output
        self.failure: OSError | None = None
        self.start()

    def run(self) -> None:
        with self._source, suppress(OSError):  # A terminal ends with an error.
            # After a failure the rest is dropped, so that the command is not blocked while it stops.
            while data := os.read(self._source.fileno(), 1 << 16):
                self._on_output(data)
                while data and not self.failure:
                    try:
                        data = data[os.write(self._descriptor, data) :]
                    except BlockingIOError:
                        select.select([], [self._descriptor], [])
                    except OSError as error:
                        self.failure = error


def _watch(
    client: Client,
    copiers: list[_Copier],
    signals: list[tuple[signal.Signals, float]],
    send: Callable[[str], bool],
    on_stop: Callable[[str], None],
) -> int | None:
    first_signal: float | None = None
    failed_at: float | None = None
    is_terminated = False
    while client.poll() is None or any(copier.is_alive() for copier in copiers):
        time.sleep(_TICK)
        while signals:
            number, when = signals.pop(0)
            if number.name not in _ENDING:
                send(number.name)
                continue
            on_stop(number.name)
            if first_signal is None and send(number.name):
                first_signal = when
            elif first_signal is None or when - first_signal > _ECHO:
                return 128 + number
        failures = [copier.failure for copier in copiers if copier.failure]
        if failures and failed_at is None:
            failed_at = time.monotonic()
            send("SIGPIPE" if isinstance(failures[0], BrokenPipeError) else "SIGTERM")
        waited = time.monotonic() - failed_at if failed_at else 0
        if waited > _UNTIL_KILL:
            return errors.BROKEN_PIPE
        if waited > _UNTIL_TERM and not is_terminated:
            is_terminated = send("SIGTERM")
    return None


@contextmanager
def _received() -> Iterator[list[tuple[signal.Signals, float]]]:
    """Gather the signals that arrive, with their times. Under `nohup`, SIGHUP stays ignored."""
    received: list[tuple[signal.Signals, float]] = []

    def note(number: int, _: object) -> None:
        received.append((signal.Signals(number), time.monotonic()))

    known = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    wanted = [one for one in known if one.name != "SIGHUP" or signal.getsignal(one) != signal.SIG_IGN]
    before = {number: signal.signal(number, note) for number in wanted}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
