"""Every behaviour that a later PyTorch changed, and that old code counts on."""

from .. import MYPY
from . import rows_early, rows_nn, rows_tensors

if MYPY:
    from typing import List, Tuple  # noqa: F401

    from .row import Row  # noqa: F401

    Release = Tuple[int, ...]

ROWS = rows_tensors.ROWS + rows_nn.ROWS + rows_early.ROWS


def release(version):
    # type: (str) -> Release
    return tuple(int(part) for part in version.split(".")[:2])


def of(written_for):
    # type: (Release) -> List[Row]
    """Return the behaviours that a release had."""
    return [row for row in ROWS if release(row.since) <= written_for < release(row.changed)]


def lost(written_for, running):
    # type: (Release, Release) -> List[Row]
    """Return the behaviours that one release had, and that a later one lacks."""
    return [row for row in of(written_for) if release(row.changed) <= running]
