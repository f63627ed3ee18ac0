"""Reads text as people save it, and writes files all at once or not at all."""

import json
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
    """Turn a file's bytes into text. Settings are ASCII, so a legacy code page only spoils comments."""
    text = data.decode(json.detect_encoding(data), "replace")
    # Text that is pasted from a web page has no-break spaces.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


def read_text(path: Path) -> str:
    with reading(path):
        return decode(path.read_bytes())


def read_ends(path: Path | None, size: int = 4 << 20) -> str:
    """Read the start and the end of a log of any length. With no path, read standard input."""
    with reading(path), path.open("rb") if path else nullcontext(sys.stdin.buffer) as stream:
        head = stream.read(size)
        tail = deque(iter(lambda: stream.read(size), b""), maxlen=2)
    return decode(head + b"".join(tail))


@contextmanager
def reading(path: Path | None) -> Iterator[None]:
    """Report a file that cannot be read as bad input."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None


@contextmanager
def draft(path: Path) -> Iterator[Path]:
    """Yield a temporary file, which replaces `path` once it is completely written."""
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
    """Check an output file before the work begins, so that none of the work is lost."""
    if Path(name).is_dir() or not Path(name).parent.is_dir():
        raise BadInput(f"Cannot write {option} {name}. Name a file in a folder that exists.")
    return Path(name)
