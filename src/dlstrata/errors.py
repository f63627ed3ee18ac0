"""Errors that users see. Each message names a cause and a cure, and each class has its exit status."""

import errno
import os
from collections.abc import Iterable
from pathlib import Path

from dlstrata import paths
from dlstrata.redaction import redact

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
INTERRUPTED = 130
BROKEN_PIPE = 141  # As if SIGPIPE had ended the program.


class DlstrataError(Exception):
    status = 1
    package: str | None = None  # Set if the error is about one requirement alone, which could be left out.

    def __str__(self) -> str:
        return redact(super().__str__())


class Failed(DlstrataError):
    """A check or a build failed."""


class BadInput(DlstrataError):
    """Wrong usage or input."""

    status = 2


class Unavailable(DlstrataError):
    """The environment lacks something: an engine, a GPU, the network, disk space."""

    status = 3


def from_os_error(error: OSError) -> Unavailable:
    where = f" ({error.filename})" if error.filename else ""
    if error.errno in NO_ROOM:
        written = error.filename2 or error.filename  # A copy names its source first.
        if written and not Path(os.fsdecode(written)).resolve().is_relative_to(paths.cache().resolve()):
            return Unavailable(
                f"The disk is full ({written}). Free some space there, or write to another disk."
            )
        return Unavailable(
            f"The disk is full{where}. Free some space, or set DLSTRATA_CACHE to a folder on a larger disk."
        )
    return Unavailable(
        f"{error.strerror or error}{where}. Check that path and its permissions; "
        "DLSTRATA_CACHE moves the download store, and DLSTRATA_DATA the files that runs keep."
    )


def from_output_error(error: OSError) -> Unavailable:
    return Unavailable(f"Cannot write the output: {error.strerror}. Check where it is redirected to.")


def worst(statuses: Iterable[int]) -> int:
    """Return the exit status of several runs.

    A failure outranks bad input, which outranks a missing resource.
    """
    return min((status for status in statuses if status), default=0)
