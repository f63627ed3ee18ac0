"""Writes the tars that are unpacked in a container."""

import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO


@contextmanager
def tar(stream: IO[bytes], dereference: bool = False) -> Iterator[tarfile.TarFile]:
    """Leave out the padding after the end mark. Podman stops reading there, and may then fail on the rest."""
    with tarfile.open(fileobj=stream, mode="w", dereference=dereference) as archive:
        yield archive
        size = archive.offset + 2 * tarfile.BLOCKSIZE
    stream.truncate(size)
