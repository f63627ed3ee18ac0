"""Progress on stderr, results on stdout. All text is redacted and escaped here."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from rich import progress as bars
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from dlstrata import errors, escaping
from dlstrata.progress import Progress
from dlstrata.redaction import redact

_WORTH_A_LINE = 5_000_000


def safe(text: str) -> str:
    return escaping.printable(redact(text))


def say(message: str) -> None:
    with _writing(sys.stderr):
        print(safe(message), file=sys.stderr, flush=True)


def show(text: str) -> None:
    with _writing(sys.stdout):
        print(safe(text), flush=True)


def print_json(document: object) -> None:
    with _writing(sys.stdout):
        print(json.dumps(_redacted(document), indent=1), flush=True)


def _redacted(value: object) -> object:
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value


@contextmanager
def _writing(stream: TextIO) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Python would try to write the same text again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise errors.from_output_error(error) from None
        if stream is sys.stderr:  # A reader of results, such as `head`, may leave once it has enough.
            raise


def print_table(table: Table) -> None:
    # A log has no width, so lines are not wrapped there.
    console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 200)
    with _writing(sys.stdout):
        with console.capture() as captured:  # Rich itself would exit with 1 on a closed pipe.
            console.print(table)
        print(captured.get(), end="", flush=True)


class Terminal(Progress):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.DownloadColumn(),
            bars.TransferSpeedColumn(),
            console=Console(stderr=True),
            transient=True,
            disable=not sys.stderr.isatty(),
        )

    def note(self, message: str) -> None:
        say(message)

    def output(self, line: str) -> None:
        say(escaping.without_colours(line))

    @contextmanager
    def transfer(self, name: str, size: int) -> Iterator[Callable[[int], None]]:
        with self._lock:
            if self._bars.disable and size >= _WORTH_A_LINE:
                say(f"Downloading {name} ({decimal(size, precision=0)})")
            self._bars.start()
            task = self._bars.add_task(name[:50], total=size)
        try:
            yield lambda held: self._bars.update(task, completed=held)
        finally:
            with self._lock:
                self._bars.remove_task(task)
                if not self._bars.tasks:
                    self.close()

    def close(self) -> None:
        """Stop the progress bars, and show the cursor again."""
        if not self._bars.disable:
            self._bars.stop()
