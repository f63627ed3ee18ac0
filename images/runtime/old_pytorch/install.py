"""Puts the hooks in place."""

import os
import sys
from importlib import import_module

from .. import MYPY

if MYPY:
    from typing import Any, List, Set  # noqa: F401

    from .table import (
        Release,  # noqa: F401
        Row,  # noqa: F401
    )

_restored = set()  # type: Set[str]


def function(folder, row):
    # type: (str, Row) -> Any
    module = import_module("..%s.%s" % (folder, row.subject), __name__)
    return getattr(module, row.name.replace("-", "_"))


def at_start(written_for):
    # type: (Release) -> None
    """Prepare for old code before any of it is compiled, and before PyTorch is imported."""
    # The running Python decides the need for this, whichever PyTorch it has.
    if written_for < (1, 10):
        from . import syntax

        syntax.install()


def after_import(written_for):
    # type: (Release) -> List[Row]
    """Restore what the imported PyTorch has changed since that release, and return those rows."""
    from . import callers, table

    callers.set_release(written_for)
    rows = table.lost(written_for, table.release(sys.modules["torch"].__version__))
    # `run` names the subjects whose package the project has in a later release than its PyTorch suggests.
    rows = [row for row in rows if row.subject not in os.environ.get("DLSTRATA_PYTORCH_SKIP", "").split()]
    for row in rows:
        if row.name not in _restored:  # Both an image's hook and this package's command may ask.
            _restored.add(row.name)
            function("restore", row)(written_for)
    return rows
