"""Every behaviour that a later PyTorch changed, and that old code counts on."""

from .. import MYPY
from . import rows_early, rows_nn, rows_tensors

if MYPY:
    from typing import List, Tuple  # noqa: F401

    from .row import Row  # noqa: F401

    Release = Tuple[int, ...]

ROWS = rows_tensors.ROWS + rows_nn.ROWS + rows_early.ROWS


class _BeforePatch(tuple):  # type: ignore[type-arg]
    """0.4.0, the one release whose patch changed behaviours. Everywhere but here it equals (0, 4)."""


def release(version):
    # type: (str) -> Release
    """Return the first two numbers of a version. "0.4" means 0.4.1."""
    parts = version.split(".")
    return (_BeforePatch if parts[:3] == ["0", "4", "0"] else tuple)(int(part) for part in parts[:2])


def _has_come(first, reached):
    # type: (str, Release) -> bool
    """Tell whether a row's `since` or `changed` is that release or an earlier one."""
    return release(first) <= reached and not (first == "0.4.1" and isinstance(reached, _BeforePatch))


def of(written_for):
    # type: (Release) -> List[Row]
    """Return the behaviours that a release had."""
    return [
        row for row in ROWS if _has_come(row.since, written_for) and not _has_come(row.changed, written_for)
    ]


def lost(written_for, running):
    # type: (Release, Release) -> List[Row]
    """Return the behaviours that one release had, and that a later one lacks."""
    return [row for row in of(written_for) if _has_come(row.changed, running)]
