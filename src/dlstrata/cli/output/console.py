"""Progress on stderr, results on stdout. All text is redacted and escaped here."""

import json
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import TextIO

from rich import progress as bars
from rich.console import Console
from rich.filesize import decimal
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from dlstrata import errors, escaping
from dlstrata.cli.output.build_display import BuildDisplay
from dlstrata.downloads import retries
from dlstrata.progress import Progress
from dlstrata.redaction import redact

_WORTH_A_LINE = 5_000_000
_LINES_OF_A_FAILURE = 60
_SECONDS_BETWEEN_LINES = 15


def safe(text: str) -> str:
    return escaping.printable(redact(text))


def say(message: str) -> None:
    with _writing(sys.stderr):
        print(safe(message), file=sys.stderr, flush=True)


def show(text: str) -> None:
    with _writing(sys.stdout):
        print(_printable(safe(text)), flush=True)


def _printable(text: str) -> str:
    """Unlike stderr, stdout raises at a letter that the locale lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def print_script(text: str) -> None:
    """A script must stay as it is. Its writer has escaped it, and has left out the secrets."""
    with _writing(sys.stdout):
        print(text, end="", flush=True)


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
        print(_printable(captured.get()), end="", flush=True)


@contextmanager
def _shown(display: BuildDisplay) -> Iterator[Callable[[float], None]]:
    """Keep a bar up to date on a terminal. A log gets a line now and then."""
    if sys.stderr.isatty():
        with Live(get_renderable=lambda: _bar(display), console=Console(stderr=True), transient=True):
            yield display.forecast
        return
    ended, forecast_made = threading.Event(), threading.Event()

    def forecast(seconds: float) -> None:
        display.forecast(seconds)
        if not forecast_made.is_set():
            forecast_made.set()
            say(str(display))

    def repeat() -> None:
        with suppress(BrokenPipeError, errors.Unavailable):
            while not ended.wait(_SECONDS_BETWEEN_LINES):
                say(str(display))

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield forecast
    finally:
        ended.set()


def _bar(display: BuildDisplay) -> Table:
    row = Table.grid(padding=1)
    row.add_row(ProgressBar(total=1, completed=display.share_done, width=15), Text(safe(str(display))))
    return row


class Terminal(Progress):
    def __init__(self, brief: bool = False) -> None:
        """With `brief`, a build shows one line of progress, and its log only if it fails."""
        self._brief = brief and os.environ.get("BUILDKIT_PROGRESS") != "plain"
        self._display: BuildDisplay | None = None
        self._log: deque[str] = deque(maxlen=_LINES_OF_A_FAILURE)
        self._lock = threading.Lock()
        retries.report_to(self)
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
        (self._log.append if self._display else say)(escaping.without_colours(line))

    @contextmanager
    def building(self, name: str, lacking: int) -> Iterator[Callable[[float], None]]:
        if not self._brief:
            yield lambda seconds: None
            return
        self._display = BuildDisplay(name, lacking)
        self._log.clear()
        try:
            with _shown(self._display) as forecast:
                yield forecast
        except errors.Failed:
            say("\n".join(self._log))
            raise
        finally:
            self._display = None

    @contextmanager
    def waiting(self) -> Iterator[None]:
        with self._display.waiting() if self._display else nullcontext():
            yield

    @contextmanager
    def transfer(self, name: str, size: int) -> Iterator[Callable[[int], None]]:
        if display := self._display:
            yield partial(display.received, name)
            return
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
