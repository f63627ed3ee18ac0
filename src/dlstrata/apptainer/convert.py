"""Turns an OCI layout into a SIF."""

import errno
import os
import subprocess
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dlstrata.apptainer import program
from dlstrata.errors import DlstrataError, Failed, Unavailable
from dlstrata.progress import Progress

# Every kernel mounts gzip, and RHEL 8's has neither lz4 nor zstd. Level 1 is several times as fast as 9.
_COMPRESSION = "-comp gzip -Xcompression-level 1"
# Root owns every file of a SIF, so what a setup command wrote under a strict umask must be opened to all.
_READABLE = "-action chmod(a+rX)@!type(l)"
_NO_ROOM = tuple(os.strerror(number).lower() for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))


def to_sif(layout: Path, output: Path, scratch: Path, progress: Progress) -> None:
    apptainer = program.provide(progress)
    usage = subprocess.run([apptainer, "help", "build"], capture_output=True, text=True).stdout
    options = (
        [f"--mksquashfs-args={_COMPRESSION} {_READABLE}"] if "--mksquashfs-args" in usage else []
    )  # From 1.4 on.
    # Apptainer would take a colon in the layout's path for the start of a tag.
    arguments = [
        "--nocolor",
        "build",
        "--disable-cache",
        *options,
        str(output),
        f"oci:{layout.relative_to(scratch)}",
    ]
    said: deque[str] = deque(maxlen=20)
    if program.call(apptainer, arguments, scratch, said.append)[0]:
        raise _explained("\n".join(said), output, scratch)


@contextmanager
def filling(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_out_of_room(str(error)):
            raise no_room(folder) from None
        raise


def is_out_of_room(said: str) -> bool:
    return any(words in said.lower() for words in _NO_ROOM)


def no_room(folder: Path) -> Unavailable:
    return Unavailable(
        f"The disk or the quota of {folder.parent} is full. Making an Apptainer image takes about three "
        "times its unpacked size. Free some space, or set APPTAINER_TMPDIR to a folder on a larger disk."
    )


def _explained(said: str, output: Path, scratch: Path) -> DlstrataError:
    if is_out_of_room(said) and output.parent.name in said:
        return Unavailable(f"The disk or the quota of {output.parents[1]} is full. Free some space there.")
    if is_out_of_room(said):
        return no_room(scratch)
    return Failed(f"Apptainer could not make the image: {said.rpartition('FATAL:')[2].strip()}")
