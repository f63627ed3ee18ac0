"""Runs a script with the behaviour of an old PyTorch release. Without a script, it checks each behaviour."""

from __future__ import absolute_import

import argparse
import json
import os
import re
import runpy
import sys
import warnings
from importlib import import_module

from .. import MYPY
from ..errors import UNAVAILABLE, USAGE, Refusal, say
from . import install, refusal, table
from .table import REFUSED

if MYPY:
    from typing import Any, Dict, List  # noqa: F401

    from .table import Row  # noqa: F401

_WRITTEN_FOR = "DLSTRATA_PYTORCH_AS"
_RELEASE = re.compile(r"(0\.[1-4]|1\.([0-9]|1[0-3])|2\.[0-9]{1,2})(\.\w+)*$")
# The packages beside PyTorch that some rows are about. Python 2.7 names the whole import, with no quotes.
_ABSENT = re.compile(r"No module named '?(torchvision|PIL|scipy|skimage|numpy)(\.[\w.]+$|'?$)")


def _options(arguments):
    # type: (List[str]) -> argparse.Namespace
    parser = argparse.ArgumentParser(prog="python -m %s" % __package__, description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the results of the checks as JSON")
    parser.add_argument("--plain", action="store_true", help="use no hooks, to see what this PyTorch does")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="where the checks compute (default: cpu)")
    parser.add_argument("release", help="the release that the code was written for, such as 0.4")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a script and its arguments")
    options = parser.parse_args(arguments)
    if options.script and options.script[0].startswith("-"):  # These are our own options, given last.
        options = parser.parse_args(options.script + arguments[: -len(options.script)])
    if not _RELEASE.match(options.release):
        parser.error("'%s' is not a release of PyTorch. Give one such as 0.4 or 1.7." % options.release)
    if options.script and (options.json or options.device):
        parser.error("--json and --device are for the checks, and have no effect on a script.")
    if options.script and not os.path.exists(options.script[0]):
        parser.error("there is no script %s." % options.script[0])
    return options


def _prepare(options):
    # type: (argparse.Namespace) -> Any
    """Import PyTorch with the hooks, and return it."""
    written_for = table.release(options.release)
    # An image's own hook reads this at the import.
    os.environ.pop(_WRITTEN_FOR, None)
    if not options.plain:
        install.at_start(written_for)
    try:
        torch = import_module("torch")
    except (ImportError, OSError) as error:
        raise Refusal(UNAVAILABLE, "%s cannot import PyTorch: %s" % (sys.executable, error))
    if written_for > table.release(torch.__version__):
        message = "This Python has PyTorch %s, which cannot behave as the later %s. Install a later one."
        raise Refusal(USAGE, message % (torch.__version__, options.release))
    if options.device == "cuda" and not torch.cuda.is_available():
        raise Refusal(UNAVAILABLE, "PyTorch %s finds no card that it can use." % torch.__version__)
    if not options.plain:
        install.after_import(written_for)
    return torch


def _run_script(options):
    # type: (argparse.Namespace) -> None
    if not options.plain:
        children = os.path.join(os.path.dirname(os.path.abspath(install.__file__)), "children")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [children, os.environ.get("PYTHONPATH")]))
        os.environ[_WRITTEN_FOR] = options.release
    sys.argv, sys.path[0] = options.script, os.path.dirname(os.path.realpath(options.script[0]))
    runpy.run_path(options.script[0], run_name="__main__")


def _probe(row):
    # type: (Row) -> Dict[str, Any]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            got = json.loads(json.dumps(install.function("probes", row)()))
        passed = got == row.gives
    except Exception as error:
        absent = _ABSENT.match(str(error)) if isinstance(error, ImportError) else None
        if absent:
            return {"name": row.name, "needs": absent.group(1)}
        got = "%s: %s" % (type(error).__name__, error)
        passed = row.kind == REFUSED and isinstance(error, Refusal)
    return {"name": row.name, "kind": row.kind, "passed": passed, "got": got, "expected": row.gives}


def _check(options, torch):
    # type: (argparse.Namespace, Any) -> int
    device, refusal.only_raises = options.device or "cpu", True
    if device == "cuda":
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.set_default_tensor_type("torch.cuda.FloatTensor")
    results = [_probe(row) for row in table.probed(*map(table.release, (options.release, torch.__version__)))]
    probes, skipped = [one for one in results if "passed" in one], [one for one in results if "needs" in one]
    wrong = [probe for probe in probes if not probe["passed"]]
    if options.json:
        facts = {
            "written_for": options.release,
            "running": str(torch.__version__),
            "hooks": not options.plain,
        }
        lines = [json.dumps(dict(facts, device=device, probes=probes, skipped=skipped), sort_keys=True)]
    else:
        lines = ["%(name)s gives %(got)r, and not %(expected)r" % probe for probe in wrong]
        lines += ["%(name)s is skipped, since %(needs)s is not installed" % probe for probe in skipped]
        counts = (
            torch.__version__,
            "GPU" if device == "cuda" else "CPU",
            len(probes) - len(wrong),
            len(probes),
            options.release,
        )
        lines.append("PyTorch %s on the %s has %d of the %d behaviours of %s." % counts)
    sys.stdout.write("\n".join(lines) + "\n")
    return 1 if wrong else 0


def main(arguments):
    # type: (List[str]) -> int
    options = _options(arguments)
    try:
        torch = _prepare(options)
    except Refusal as error:
        say(str(error))
        return error.status
    if not options.script:
        return _check(options, torch)
    _run_script(options)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
