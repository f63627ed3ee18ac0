"""Checks and times the kit's framework on this machine's GPU and CUDA libraries, and writes a report."""

import argparse
import json
import os
import shlex
import signal
import sys
import time
from importlib import import_module
from typing import Dict, List, Mapping

from .. import manifest
from ..commands import options, output
from ..devices import driver, modes
from ..errors import USAGE, Refusal, say
from . import machine, steps
from .report import Report
from .steps import Row, Step

_STEPS = ("verify", "thorough", "bench", "benchmark")  # The most important come first.
_SECONDS = 450
# option -> the steps that take it
_PASSED_ON = {
    "check": ("verify", "thorough"),
    "pytorch": ("benchmark",),
    "model": ("benchmark",),
    "fast": ("benchmark",),
    "small": ("benchmark",),
}
_FOLDER_LOCK = 9  # start.sh locks this descriptor.


def _parse(name: str) -> argparse.Namespace:
    parser = options.Parser("sh {}.run".format(name), __doc__)
    parser.add_argument("--report", default=name + "-report.json", help="the report's file (%(default)s)")
    parser.add_argument(
        "--cuda", action="append", default=[], help="a folder with CUDA or cuDNN, to try first"
    )
    parser.add_argument("--steps", action="append", help="any of {} (verify,bench)".format(",".join(_STEPS)))
    parser.add_argument(
        "--seconds",
        type=options.positive,
        help="the time for all steps (450; 900 with thorough and benchmark)",
    )
    parser.add_argument("--check", help="for verify and thorough: only these checks, separated by commas")
    parser.add_argument("--pytorch", help="for benchmark: the command of a Python with PyTorch (python3)")
    parser.add_argument(
        "--model", action="append", help="for benchmark: only these models, separated by commas"
    )
    parser.add_argument("--fast", action="store_true", help="for benchmark: add a pass with DLSTRATA_FAST=1")
    parser.add_argument("--small", action="store_true", help="for benchmark: a rehearsal with tiny models")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="MODE COMMAND..., in place of the steps")
    given = parser.parse_args()
    if given.command and given.steps:
        parser.error("a command runs in place of the steps, so drop it or --steps")
    given.steps = [] if given.command else options.pick(given.steps or ["verify,bench"], _STEPS, "step")
    for option, takers in _PASSED_ON.items():
        if getattr(given, option) and not set(takers) & set(given.steps):
            parser.error("--{} has an effect only with --steps {}".format(option, takers[-1]))
    if given.model:
        given.model = options.pick(
            given.model, list(import_module("against_pytorch.scoring").EXPECTED["full"]), "model"
        )
    for folder in given.cuda:
        if not os.path.isdir(folder):
            raise Refusal(USAGE, "--cuda {} is not a folder. Name the one that holds lib64.".format(folder))
    return given


def main() -> int:
    given = _parse("bridge-kit" if machine.has_bridge() else "gpu-kit")
    seconds = given.seconds or _SECONDS * (2 if {"thorough", "benchmark"} <= set(given.steps) else 1)
    deadline = time.monotonic() + seconds
    report = None if given.command else Report(given.report)
    machine_environment = dict(os.environ)
    try:
        needs_no_cuda = machine.has_bridge() and given.command[:1] == ["tensorflow-cpu"]
        libraries = {} if needs_no_cuda else machine.adopt(given.cuda)
    except Refusal as refusal:
        if report:
            report.update(summary=str(refusal))
        raise
    machine.set_environment()
    os.close(_FOLDER_LOCK)
    if not report:
        os.execv(sys.executable, [*steps.ENTRY, *given.command])

    probe = driver.probe(try_context=True)
    driver.present()
    report.update(
        gpus=probe["cards"],
        driver={"version": driver.version(), "cuda": probe.get("cuda")},
        libraries=libraries,
    )
    print(_introduction(libraries, probe), file=sys.stderr, flush=True)
    for step in _plan(given, machine_environment):
        # The benchmark comes last, and keeps at least half of the time.
        kept = seconds / 2 if "benchmark" in given.steps and step.name != "benchmark" else 0
        steps.run(step, deadline - kept, report.section(step.name))
    status = report.conclude()
    if given.json:
        print(json.dumps(report.document, indent=1))
    else:
        output.print_table(("command", "mode", "name", "status", "result"), report.lines())
        print("\n{} The report is in {}.".format(report.document["summary"], given.report))
    return status


def _plan(given: argparse.Namespace, machine_environment: Mapping[str, str]) -> List[Step]:
    available = modes.available(manifest.load())
    on_gpu, on_cpu = ([mode.name for mode in available if mode.device == kind] for kind in ("gpu", "cpu"))
    shared = ["--json", "--timeout", "150"]
    verify = ["verify", *shared, "--require-gpu", *(["--check", given.check] if given.check else [])]
    planned = []
    if "thorough" in given.steps:  # It has verify's rows too, and asks the CPU once for all modes.
        every = ",".join(on_gpu)
        planned.append(Step("verify", every, [*steps.ENTRY, *verify, "--thorough", "--mode", every]))
    elif "verify" in given.steps:
        planned += [Step("verify", mode, [*steps.ENTRY, mode, *verify]) for mode in on_gpu]
    if "bench" in given.steps:
        words = ["bench", *shared, "--epochs", "1"]
        planned += [Step("bench", mode, [*steps.ENTRY, mode, *words]) for mode in on_gpu + on_cpu]
    if "benchmark" in given.steps:
        words = ["--pytorch", "{} {}".format(_restoring(machine_environment), given.pytorch or "python3")]
        words += ["--model=" + model for model in given.model or ()]
        words += ["--" + flag for flag in ("fast", "small") if getattr(given, flag)]
        planned.append(Step("benchmark", ",".join(on_gpu), [*steps.BENCHMARK, *words]))
    return planned


def _restoring(before: Mapping[str, str]) -> str:
    """Return a command that gives the machine's own Python its environment back, but for TF32's switch."""
    names = sorted({*before, *os.environ} - {"NVIDIA_TF32_OVERRIDE"})
    changed = [name for name in names if before.get(name) != os.environ.get(name)]
    words = ["--unset=" + name for name in changed if name not in before]
    words += ["{}={}".format(name, before[name]) for name in changed if name in before]
    return " ".join(map(shlex.quote, ["env", *words]))


def _introduction(libraries: Dict[str, Row], probe: Row) -> str:
    cards = ["{name} (compute {capability})".format(**card) for card in probe["cards"]]
    lines = ["GPU: " + (", ".join(cards) or probe["problem"].replace("in the container", "was found"))]
    if machine.has_bridge():
        lines.append("This kit has code for compute {oldest_card} and later.".format(**manifest.load()))
    for name, library in libraries.items():
        if library["path"]:
            lines.append("{} {}: {}".format(name, library["version"] or "does not load", library["path"]))
        else:
            lines.append("{} was not found. Name its folder with --cuda.".format(name))
    return "\n".join(lines)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # This stops the step too.
    try:
        sys.exit(main())
    except Refusal as refusal:
        say(str(refusal))
        sys.exit(refusal.status)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
