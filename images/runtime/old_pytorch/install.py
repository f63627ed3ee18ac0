"""Puts the hooks in place."""

import sys
from importlib import import_module

from .. import MYPY
from . import callers, table

if MYPY:
    from typing import Any, List  # noqa: F401

    from .row import Row  # noqa: F401


def function(folder, row):
    # type: (str, Row) -> Any
    module = import_module("..%s.%s" % (folder, row.subject), __name__)
    return getattr(module, row.name.replace("-", "_"))


def at_start(written_for):
    # type: (table.Release) -> None
    """Prepare for old code before any of it is compiled, and before PyTorch is imported."""


def after_import(written_for):
    # type: (table.Release) -> List[Row]
    """Restore what the imported PyTorch has changed since that release, and return those rows."""
    callers.set_release(written_for)
    rows = table.lost(written_for, table.release(sys.modules["torch"].__version__))
    for row in rows:
        function("restore", row)(written_for)
    return rows
