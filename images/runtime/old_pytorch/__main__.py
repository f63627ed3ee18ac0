"""Runs the probes, or a script, with the behaviour of an old release.

python -m dlstrata_runtime.old_pytorch RELEASE [SCRIPT [ARGUMENT...]]
"""

import json
import os
import runpy
import sys
from importlib import import_module

from .. import MYPY
from . import install, table

if MYPY:
    from typing import Any, List  # noqa: F401


def _probe(row):
    # type: (Any) -> Any
    try:
        return json.loads(json.dumps(install.function("probes", row)()))
    except Exception as error:
        return "%s: %s" % (type(error).__name__, error)


def main(arguments):
    # type: (List[str]) -> int
    written_for = table.release(arguments[0])
    install.at_start(written_for)
    import_module("torch")
    install.after_import(written_for)
    if arguments[1:]:
        sys.argv, sys.path[0] = arguments[1:], os.path.dirname(os.path.abspath(arguments[1]))
        runpy.run_path(arguments[1], run_name="__main__")
        return 0
    wrong = [(row, got) for row in table.of(written_for) for got in [_probe(row)] if got != row.gives]
    for row, got in wrong:
        sys.stdout.write("%s gives %r, and not %r\n" % (row.name, got, row.gives))
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
