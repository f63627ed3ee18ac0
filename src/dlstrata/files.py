"""Reads text as people save it, and writes files all at once or not at all."""

import configparser
import json
import os
import re
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from dlstrata.errors import NO_ROOM, BadInput

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


# docs/tasks.md states these limits.
LARGEST = 10_000_000
DEEPEST = 100
MOST_VALUES = 200_000
LARGEST_INI = 50_000
_TOO_DEEP = f"it is nested over {DEEPEST} deep"
# tomllib takes quadratic time and memory in the number of a dotted key's parts.
_LONG_KEY = re.compile(rf"""(?:\.[ \t]*(?:[\w-]+|'[^'\n]*'|"(?:[^"\\\n]|\\.)*")[ \t]*){{{DEEPEST}}}""")

UMASK = os.umask(0o022)  # It can only be read by setting it, which is not safe once threads run.
os.umask(UMASK)


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError."""
    if _LONG_KEY.search(text):
        raise ValueError(_TOO_DEEP)
    return dict(_within_limits(tomllib.loads, text))


def parse_json(text: str) -> Any:
    """Raises ValueError."""
    return _within_limits(json.loads, text)


def parse_ini(text: str) -> configparser.RawConfigParser:
    """Raises ValueError, which names the line but does not quote it, since it may hold a password."""
    if len(text) > LARGEST_INI:
        raise ValueError(f"too large, over {LARGEST_INI:,} characters")
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes="#")
    try:
        # The parser takes quadratic time on a run of spaces.
        parser.read_string(re.sub(r"(?<=\S)[^\S\n]{9,}", " ", text))
    except configparser.Error as error:
        line = getattr(error, "lineno", None) or getattr(error, "errors", [[1]])[0][0]
        raise ValueError(f"line {line} is neither a [section] nor a setting in one") from None
    return parser


def _within_limits(parse: Callable[[str], Any], text: str) -> Any:
    """Refuse a document that would overflow the stack or the memory of the code that checks it."""
    try:
        document = parse(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    level, count = [document], 0
    for _ in range(DEEPEST):
        level = [v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)]
        if (count := count + sum(map(len, level))) > MOST_VALUES:
            raise ValueError(f"it holds over {MOST_VALUES:,} values")
        if not (level := [value for values in level for value in values]):
            return document
    raise ValueError(_TOO_DEEP)


def decode(data: bytes) -> str:
    """Turn a file's bytes into text. Settings are ASCII, so a legacy code page only spoils comments."""
    text = data.decode(json.detect_encoding(data), "replace")
    # Text that is pasted from a web page has no-break spaces.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


def read_bytes(path: Path, largest: int) -> bytes:
    """Raise ValueError if the file has more than `largest` bytes."""
    with path.open("rb") as stream:
        # A pipe and a device have no size, and are read up to the limit.
        size = os.fstat(stream.fileno()).st_size or largest
        data = stream.read(min(size, largest) + 1) if size <= largest else None
    if data is None or len(data) > largest:
        raise ValueError(f"too large, over {largest:,} bytes")
    return data


def read_text(path: Path, largest: int = LARGEST) -> str:
    with reading(path):
        try:
            return decode(read_bytes(path, largest))
        except ValueError as error:
            raise BadInput(f"Cannot read {path}: {error}. Check that it is the right file.") from None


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
def writing(path: Path) -> Iterator[None]:
    """Have the error of a full disk name `path`, and not a temporary file or the source of a copy."""
    try:
        yield
    except OSError as error:
        named = error.filename2 or error.filename
        if error.errno in NO_ROOM and (
            not named or Path(os.fsdecode(named)).absolute().is_relative_to(path.absolute().parent)
        ):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


@contextmanager
def draft(path: Path) -> Iterator[Path]:
    """Yield a temporary file, which replaces `path` once it is completely written."""
    require_writable(path)
    mode = path.stat().st_mode & 0o777 if path.is_file() else 0o666 & ~UMASK
    # The name cannot be guessed, so a project cannot have a link waiting there.
    descriptor, name = tempfile.mkstemp(prefix=f".{path.name[:50]}.", dir=path.parent)
    os.close(descriptor)
    unfinished = Path(name)
    try:
        with writing(path):
            yield unfinished
        unfinished.chmod(mode)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def require_writable(path: Path) -> None:
    """Refuse a file that its owner has protected. Replacing it would succeed, and so would root's write."""
    if path.is_file() and not (
        path.stat().st_mode & 0o222 and os.access(path, os.W_OK, effective_ids=os.name == "posix")
    ):
        raise BadInput(f"{path} is read-only, and would be lost. Move it away, or make it writable.")


def encode(path: Path, text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        line = text.split("\n")[text.count("\n", 0, error.start)].strip()
        raise BadInput(f"{path.name} can hold only UTF-8, and this is not: {line}. Rename it.") from None


def write_text(path: Path, text: str) -> None:
    data = encode(path, text)
    with draft(path) as unfinished:
        unfinished.write_bytes(data)


def to_write(name: str, option: str) -> Path:
    """Check an output file before the work begins, so that none of the work is lost."""
    if Path(name).is_dir() or not Path(name).parent.is_dir():
        raise BadInput(f"Cannot write {option} {name}. Name a file in a folder that exists.")
    require_writable(Path(name))
    return Path(name)


def folder_to_write(name: str, option: str) -> Path:
    """Check a folder that exists or can be made, and return its real path."""
    folder = Path(os.path.realpath(os.path.expanduser(name)))  # noqa: PTH111 - It never raises.
    if not name or not (folder.is_dir() or (folder.parent.is_dir() and not folder.exists())):
        raise BadInput(
            f"Cannot write {option} {name!r}. Name a folder, or a new one in a folder that exists."
        )
    return folder


def is_utf_8(text: str | Path) -> bool:
    """Tell whether a program that takes UTF-8 would get the same bytes that this machine has for a name."""
    return os.fsencode(text) == str(text).encode(errors="replace")
