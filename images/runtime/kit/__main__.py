"""Checks and times Theano on this machine's GPU and CUDA libraries, and writes a report."""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from typing import Any, Dict, List

from .. import manifest
from ..commands import bench, options, output, verify
from ..devices import cures, driver
from ..errors import UNAVAILABLE, USAGE, Refusal, say
from . import machine

Row = Dict[str, Any]

_GPU_MODES = ("theano-gpu", "theano-gpu-dnn")
# The most important steps come first, in case the time runs out.
_STEPS = [
    *((mode, "verify", "--require-gpu") for mode in _GPU_MODES),
    *((mode, "bench", "--epochs", "1") for mode in (*_GPU_MODES, "theano-cpu")),
]
_ENTRY = "import sys; from dlstrata_runtime.entry import main; main(sys.argv[1:])"
_FOLDER_LOCK = 9  # start.sh locks this descriptor.


def main() -> int:
    parser = options.Parser("sh gpu-kit.run", __doc__)
    parser.add_argument("--report", default="gpu-kit-report.json", help="the report's file (%(default)s)")
    parser.add_argument(
        "--cuda", action="append", default=[], help="a folder with CUDA or cuDNN, to try first"
    )
    parser.add_argument("--seconds", type=options.positive, default=450, help="the time for all steps (450)")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="MODE COMMAND..., in place of the checks")
    given = parser.parse_args()
    deadline = time.monotonic() + given.seconds
    for folder in given.cuda:
        if not os.path.isdir(folder):
            raise Refusal(USAGE, "--cuda {} is not a folder. Name the one that holds lib64.".format(folder))
    libraries = machine.adopt(given.cuda)
    os.close(_FOLDER_LOCK)
    if given.command:
        os.execv(sys.executable, [sys.executable, "-I", "-c", _ENTRY, *given.command])

    probe = driver.probe(try_context=True)
    facts = {"gpus": probe["cards"], "driver": _driver(probe), "libraries": libraries}
    print(_introduction(facts, probe), file=sys.stderr, flush=True)
    rows: List[Row] = []
    _write(given.report, _report(rows, facts, "The run did not finish."))
    for mode, command, *more in _STEPS:
        rows += _step(mode, command, more, deadline - time.monotonic())
        _write(given.report, _report(rows, facts, "The run did not finish."))
    bench.add_speedups([row for row in rows if row["command"] == "bench"])
    status, summary = verify.conclude(rows, require_gpu=True)
    report = _report(
        rows, facts, summary.replace("Run with " + cures.gpu_option(os.environ), "Run it"), status
    )
    _write(given.report, report)
    if given.json:
        print(json.dumps(report, indent=1))
    else:
        output.print_table(("command", "mode", "name", "status", "result"), map(_line, output.folded(rows)))
        print("\n{} The report is in {}.".format(report["summary"], given.report))
    return status


def _driver(probe: Row) -> Row:
    driver.present()
    return {"version": driver.version(), "cuda": probe.get("cuda")}


def _introduction(facts: Row, probe: Row) -> str:
    cards = ["{name} (compute {capability})".format(**card) for card in facts["gpus"]]
    lines = ["GPU: " + (", ".join(cards) or probe["problem"].replace("in the container", "was found"))]
    for name, library in facts["libraries"].items():
        if library["path"]:
            lines.append("{} {}: {}".format(name, library["version"] or "does not load", library["path"]))
        else:
            lines.append("{} was not found. Name its folder with --cuda.".format(name))
    return "\n".join(lines)


def _step(mode: str, command: str, more: List[str], seconds: float) -> List[Row]:
    """Run one command and return its rows. If it gives no report, return a failed row."""
    reason = "the time ran out; give more with --seconds"
    if seconds > 0:
        words = [sys.executable, "-I", "-c", _ENTRY, mode, command, "--json", "--timeout", "150", *more]
        with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
            try:
                report = json.loads(process.communicate(timeout=seconds)[0])
                return [dict(row, command=command) for row in report["results"]]
            except subprocess.TimeoutExpired:
                process.terminate()
            except ValueError:
                reason = "it exited {} with no report".format(process.returncode)
    return [{"command": command, "mode": mode, "name": command, "status": "failed", "reason": reason}]


def _report(rows: List[Row], facts: Row, summary: str, status: int = UNAVAILABLE) -> Row:
    image = manifest.load()
    head = {"schema": 1, "ok": status == 0, "stack": image["stack"] + "-kit", "summary": summary}
    return {**head, **facts, "versions": image["versions"]["theano"], "results": rows}


def _write(path: str, report: Row) -> None:
    try:
        with open(path, "w") as stream:
            json.dump(report, stream, indent=1)
    except OSError as error:
        raise Refusal(
            USAGE, "Cannot write {}: {}. Name another --report.".format(path, error.strerror)
        ) from None


def _line(row: Row) -> List[str]:
    result = row.get("reason") or row["evidence"]
    if "samples_per_s" in row:
        result = "{samples_per_s:,.0f} samples/s on {device[name]}".format(**row)
    return [row["command"], row["mode"], row["name"], row["status"], result]


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Refusal as refusal:
        say(str(refusal))
        sys.exit(refusal.status)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
