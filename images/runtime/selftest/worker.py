"""Runs tasks for the controller in this process, and reports each as a line of JSON.

usage: worker.py DESCRIPTOR SUITE OPTIONS TASK...
"""

from __future__ import absolute_import

import json
import os
import sys
import traceback
from importlib import import_module

from .. import MYPY
from .backend import Backend, Skip
from .reference import Wrong

if MYPY:
    from typing import Any, Dict, List  # noqa: F401


def main(descriptor, suite, options, tasks):
    # type: (int, str, Dict[str, Any], List[str]) -> None
    def send(**event):
        # type: (**Any) -> None
        os.write(descriptor, (json.dumps(event) + "\n").encode())

    backend = Backend()
    module = import_module("." + suite, Backend.__module__.rpartition(".")[0])
    send(event="ready", device=backend.device)
    for task in tasks:
        # In `kernels:topk`, the part after the colon is an argument.
        name, _, argument = task.partition(":")
        arguments = [argument] if argument else []  # type: List[Any]
        if suite == "benchmarks":
            arguments = [module.Clock(options["started"], lambda: send(event="alive")), options]
        try:
            fields = getattr(module, name.replace("-", "_"))(backend, *arguments)
            send(event="result", status="passed", **fields)
        except Skip as reason:
            send(event="result", status="skipped", reason=str(reason))
        except Exception as error:
            traceback.print_exc()
            send(event="result", status="failed", reason=_reason(error))


def _reason(error):
    # type: (Exception) -> str
    """A long message loses its middle, since TensorFlow 2 names the cause after a stack trace."""
    kind = "" if isinstance(error, Wrong) else type(error).__name__ + ": "
    text = " ".join(str(error).split())
    return kind + (text if len(text) <= 500 else text[:250] + " ... " + text[-250:])


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3]), sys.argv[4:])
