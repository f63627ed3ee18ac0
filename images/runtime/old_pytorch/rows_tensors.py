"""A part of the table."""

from .. import MYPY

if MYPY:
    from typing import List  # noqa: F401

    from .row import Row  # noqa: F401

ROWS = []  # type: List[Row]
