"""Starts JupyterLab, with a kernel for each mode. Other options go to `jupyter lab`."""

import argparse
import json
import os
import re
import secrets
import subprocess
import tempfile
from typing import Any, Dict, List, Mapping

from .. import manifest as manifests
from ..devices import cards
from ..errors import USAGE, Refusal, say
from ..process import cache
from . import jobs, options

_JUPYTER = "/opt/dlstrata/jupyter/bin/jupyter"
_CELL = """%matplotlib inline
import pydot, matplotlib.pyplot as plt
plt.plot([0, 1]); plt.show()
assert pydot.graph_from_edges([("a", "b")]).create_png().startswith(b"\\x89PNG")
"""
_KERAS = 'import keras; print("backend " + keras.backend.backend())'
_PYTORCH = 'import torch; print("backend py" + torch.__name__)'


def main(outer: str, arguments: List[str]) -> int:
    parser = argparse.ArgumentParser("notebook", description=__doc__, allow_abbrev=False)
    parser.add_argument("--port", type=options.positive, default=8888)
    parser.add_argument("--ip", default="0.0.0.0", help="the address to listen on, inside the container")
    given, rest = parser.parse_known_args(arguments)
    if "notebook" not in manifests.load()["extras"]:
        raise Refusal(USAGE, "This image has no Jupyter. Build it with --extras notebook.")
    if any(re.match(r"--?(\w+\.)?(token|password)\b", argument) for argument in rest):
        raise Refusal(
            USAGE, "A token is required, and is not taken as an option. Set JUPYTER_TOKEN to choose it."
        )
    env = _environment(os.environ)
    if not env.get("JUPYTER_TOKEN", "").strip():
        env["JUPYTER_TOKEN"] = secrets.token_hex(24)
        say("Open http://127.0.0.1:{}/lab?token={}".format(given.port, env["JUPYTER_TOKEN"]))
    command = [_JUPYTER, "lab", "--no-browser", "--allow-root", "--ip", given.ip, "--port", str(given.port)]
    # Jupyter must not move to another port, since only this one is published.
    command += ["--ServerApp.port_retries=0", "--LabApp.extension_manager=readonly"]
    if outer:
        command.append("--MappingKernelManager.default_kernel_name=" + outer)
    os.execve(_JUPYTER, command + rest, env)


def _environment(base: Mapping[str, str]) -> Dict[str, str]:
    env = {name: value for name, value in base.items() if name != "DLSTRATA_MODE"}
    if not os.access(os.path.expanduser("~"), os.W_OK):
        for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR"):
            env.setdefault(name, os.path.join(cache.require(base), name.lower()))
    return env


def check(mode: str, timeout: int) -> Dict[str, Any]:
    """Executes a notebook that plots and draws a graph, on the mode's kernel."""
    cell: Dict[str, Any] = {
        "cell_type": "code",
        "source": _CELL + (_PYTORCH if mode.startswith("pytorch") else _KERAS),
        "metadata": {},
        "outputs": [],
        "execution_count": None,
    }
    with tempfile.TemporaryDirectory() as scratch:
        try:
            done = subprocess.run(
                [_JUPYTER, "nbconvert", "--stdin", "--stdout", "--to=notebook", "--execute"]
                + ["--ExecutePreprocessor.kernel_name=" + mode],
                input=json.dumps(
                    {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [cell]}
                ).encode(),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=scratch,
                env=_environment(jobs.clean_environment(scratch)),
                timeout=timeout,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return {"status": "failed", "reason": str(error)}
    executed = done.stdout.decode(errors="replace")
    if done.returncode or "image/png" not in executed or '"backend ' + mode.split("-")[0] not in executed:
        last = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
        return {
            "status": "failed",
            "reason": "the notebook did not give its plot and backend: " + "".join(last),
        }
    device = {"kind": "cpu", "name": cards.cpu_name()}
    return {"status": "passed", "evidence": "its kernel plotted, and drew a graph", "device": device}
