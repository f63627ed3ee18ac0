"""Runs tasks for the controller in this process, and reports each as a line of JSON.

usage: worker.py DESCRIPTOR SUITE OPTIONS TASK...
"""

from __future__ import absolute_import

import json
import os
import re
import sys
import traceback
from importlib import import_module

from .. import MYPY
from .backend import Backend, Skip, describe

if MYPY:
    from typing import Any, Dict, List  # noqa: F401


def main(descriptor, suite, options, tasks):
    # type: (int, str, Dict[str, Any], List[str]) -> None
    def send(**event):
        # type: (**Any) -> None
        if options.get("lists_libraries") and event["event"] == "result":
            event["loaded"] = _loaded()
        os.write(descriptor, (json.dumps(event) + "\n").encode())

    backend = Backend(options)
    module = import_module("." + suite, Backend.__module__.rpartition(".")[0])
    send(event="ready", device=backend.device, loosened=backend.loosened, notice=backend.fast_notice)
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
            send(event="result", status="failed", reason=describe(error))


def _loaded():
    # type: () -> List[str]
    """Return the names of NVIDIA's libraries in this process, which end in their versions."""
    with open("/proc/self/maps", "rb") as stream:
        paths = re.findall(
            r"/(lib(?:cu(?!rl)|nv|nccl)[\w.-]*)$", stream.read().decode("latin-1"), re.MULTILINE
        )
    return sorted(set(paths))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3]), sys.argv[4:])
