"""Turns an OCI layout into a SIF."""

import errno
import os
import shutil
import subprocess
from collections import deque
from pathlib import Path

from dlstrata.apptainer import program
from dlstrata.errors import DlstrataError, Failed, Unavailable
from dlstrata.progress import Progress

# Every kernel mounts gzip, and RHEL 8's has neither lz4 nor zstd. Level 1 is several times as fast as 9.
_COMPRESSION = "-comp gzip -Xcompression-level 1"
_NO_ROOM = tuple(os.strerror(number).lower() for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))


def to_sif(layout: Path, output: Path, scratch: Path, progress: Progress) -> None:
    apptainer = program.provide(progress)
    usage = subprocess.run([apptainer, "help", "build"], capture_output=True, text=True).stdout
    options = [f"--mksquashfs-args={_COMPRESSION}"] if "--mksquashfs-args" in usage else []  # From 1.4 on.
    # Apptainer would take a colon in the layout's path for the start of a tag.
    arguments = ["build", "--disable-cache", *options, str(output), f"oci:{layout.relative_to(scratch)}"]
    said: deque[str] = deque(maxlen=20)
    if program.call(apptainer, arguments, scratch, said.append)[0]:
        raise _explained("\n".join(said), output, scratch)


def is_out_of_room(said: str) -> bool:
    return any(words in said.lower() for words in _NO_ROOM)


def no_room(*folders: Path) -> Unavailable:
    fullest = min(folders, key=lambda folder: shutil.disk_usage(folder).free)
    return Unavailable(
        f"The disk or the quota of {fullest.parent} is full. Making an Apptainer image takes about "
        "three times its unpacked size. Free some space, or set APPTAINER_TMPDIR to a larger disk."
    )


def _explained(said: str, output: Path, scratch: Path) -> DlstrataError:
    if is_out_of_room(said):
        return no_room(scratch, output.parent)
    return Failed(f"Apptainer could not make the image: {said.rpartition('FATAL:')[2].strip()}")
