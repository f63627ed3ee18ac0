"""Unpacks a compressed model, so that its content tells its format."""

import bz2
import gzip
import lzma
import os
import zipfile
import zlib
from typing import Any, Dict

from .. import step

_OPENERS: Dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_LARGEST = 8 * 2**30
_ARCHIVE = "It is an archive of files. Unpack it, and name the model in it."


def unpack(name: str) -> None:
    """Leave the content in out/, for the later steps, and have the name lead there."""
    head = _head(name)
    for opener in (one for start, one in _OPENERS.items() if head.startswith(start)):
        try:
            with opener(name) as source, open(f"out/{name}", "wb") as target:
                for block in iter(lambda: source.read(2**20), b""):
                    if target.write(block) and target.tell() > _LARGEST:
                        raise step.Refusal("It unpacks to over 8 GB. Check that it is the right file.")
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if getattr(error, "errno", None):  # The disk is at fault, and not the file.
                raise
            raise step.Refusal(f"It cannot be unpacked ({step.summary(error)}). Copy it again.") from None
        os.remove(name)
        os.symlink(f"out/{name}", name)
    if _head(name)[257:262] == b"ustar":
        raise step.Refusal(_ARCHIVE)
    if _head(name).startswith(b"PK") and zipfile.is_zipfile(name):
        members = zipfile.ZipFile(name).namelist()
        # NumPy's archives hold only arrays, and Theano's a pickle beside those.
        if "pkl" not in members and not all(one.endswith((".npy", ".pkl")) for one in members):
            raise step.Refusal(_ARCHIVE)


def _head(name: str) -> bytes:
    with open(name, "rb") as stream:
        return stream.read(512)
