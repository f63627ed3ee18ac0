"""Reads text as people save it, and writes files all at once or not at all."""

import codecs
import os
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from dlstrata.errors import BadInput

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError."""
    return tomllib.loads(text)


def decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8-sig"
    try:
        text = data.decode(encoding, "strict" if encoding == "utf-8-sig" else "replace")
    except UnicodeDecodeError:
        text = data.decode("latin-1")  # a legacy code page; settings are ASCII, so only comments suffer
    # Text that is pasted from a web page has no-break spaces.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise _unreadable(path, error) from None


def read_ends(path: Path | None, size: int = 4 << 20) -> str:
    """The start and the end of a log of any length. With no path, of standard input."""
    try:
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as stream:
            head = stream.read(size)
            tail = deque(iter(lambda: stream.read(size), b""), maxlen=2)
    except OSError as error:
        raise _unreadable(path, error) from None
    return decode(head + b"".join(tail))


def _unreadable(path: Path | None, error: OSError) -> BadInput:
    return BadInput(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.")


@contextmanager
def draft(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole."""
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield unfinished
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with draft(path) as unfinished:
        unfinished.write_bytes(text.encode())


def to_write(name: str, option: str) -> Path:
    """Checked before the work begins, so that none of it is lost."""
    if Path(name).is_dir() or not Path(name).parent.is_dir():
        raise BadInput(f"Cannot write {option} {name}. Name a file in a folder that exists.")
    return Path(name)
