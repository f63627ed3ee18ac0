"""Reads the table of contents of a SIF, which is Apptainer's kind of image file."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from dlstrata import files
from dlstrata.errors import BadInput

_MAGIC = b"SIF_MAGIC\0"
_HEADER = struct.Struct(
    "<32x10s3x3s16x24xqq24x"
)  # The magic, the processor, and the entries' count and start.
_ENTRY = struct.Struct("<i?12xqq40x128sii376x")  # Its kind, use, start, size, name, filesystem and role.
_PARTITION, _JSON = 0x4004, 0x4006
_SQUASHFS, _ROOT = 1, 2
_AMD64 = b"02\0"
_MOST_ENTRIES = 10_000
AGAIN = "Copy it again, or write it again with: invoke export"


@dataclass(frozen=True)
class Contents:
    offset: int  # Where its filesystem starts.
    labels: dict[str, str] | None  # Singularity before 3.6 keeps them only in the filesystem.


def is_sif(path: Path) -> bool:
    with files.reading(path), path.open("rb") as stream:
        return stream.read(_HEADER.size)[32:].startswith(_MAGIC)


def contents(path: Path) -> Contents:
    if not is_sif(path):
        raise BadInput(f"{path} is not an Apptainer image. Write one with: invoke export --output NAME.sif")
    with files.reading(path), path.open("rb") as stream:
        try:
            return _contents(path, stream)
        except (struct.error, ValueError, LookupError, TypeError, AttributeError):
            raise BadInput(f"{path} is damaged or cut short. {AGAIN}") from None


def _contents(path: Path, stream: IO[bytes]) -> Contents:
    _, processor, count, start = _HEADER.unpack(stream.read(_HEADER.size))
    length = os.fstat(stream.fileno()).st_size
    if not (0 < count <= _MOST_ENTRIES and 0 < start < length):
        raise ValueError
    stream.seek(start)
    root, labels = None, None
    for kind, is_used, offset, size, name, filesystem, role in _ENTRY.iter_unpack(
        stream.read(count * _ENTRY.size)
    ):
        if not is_used:
            continue
        if min(offset, size) < 0:
            raise ValueError
        if offset + size > length:
            raise BadInput(
                f"{path} is cut short: it has {length:,} of at least {offset + size:,} bytes. {AGAIN}"
            )
        if (kind, filesystem, role) == (_PARTITION, _SQUASHFS, _ROOT):
            root = offset
        elif kind == _JSON and name.rstrip(b"\0") == b"inspect-metadata.json":
            stream.seek(offset)
            found = files.parse_json(stream.read(min(size, files.LARGEST)).decode())["data"]["attributes"]
            labels = {key: str(value) for key, value in (found.get("labels") or {}).items()}
    if root is None or processor != _AMD64:
        raise BadInput(f"{path} holds no plain filesystem for x86-64. Write one with: invoke export")
    return Contents(root, labels)
