"""Times exp, a large matmul and the MNIST convnet in every usable mode."""

import os
import subprocess
from typing import Any, Iterator, List, Mapping, Optional, Sequence

from .. import manifest as manifests
from ..devices import modes
from ..errors import UNAVAILABLE, USAGE, Refusal
from . import jobs, options, output
from .jobs import Job, Row

_HEAD = ("mode", "workload", "first step", "samples/s", "accuracy", "speed-up", "device")
_MOST_TELLING = ("mnist", "glm", "matmul", "exp")


def main(outer: str, arguments: List[str]) -> int:
    parser = options.Parser("bench", __doc__)
    parser.add_run_options()
    parser.add_argument(
        "--workload", action="append", help="only these of exp,matmul,mnist (and glm, with pymc3)"
    )
    parser.add_argument(
        "--epochs", type=options.positive, default=2, help="passes over the training digits (2)"
    )
    parser.add_argument("--data", help="the full MNIST set: mnist.npz, or a folder with the four idx files")
    given = parser.parse_args(arguments)
    manifest = manifests.load()
    chosen = options.pick_modes(outer, options.words(given.mode), manifest)
    known = ["exp", "matmul", "mnist"] + ["glm"] * ("pymc3" in manifest["extras"])
    workloads = options.pick(given.workload, known, "workload")
    settings = {"epochs": given.epochs, "data": None if given.data is None else _checked(given.data)}
    is_fast = options.take_fast(given)

    obstacles = options.obstacles(chosen, manifest)
    rows = output.gather(_run(chosen, workloads, obstacles, settings, given.timeout))
    add_speedups(rows)
    best = fastest(rows)
    status = 1 if any(row["status"] == "failed" for row in rows) else 0 if best else UNAVAILABLE
    verdict = (
        "Fastest: {mode} ({name}, {samples_per_s:,.0f} samples/s).".format(**best)
        if best
        else "Nothing scored."
    )
    summary = "{}. {}".format(output.count(rows), verdict)
    if given.json:
        fields = {"summary": summary, "fastest": best and best["mode"], "fast": is_fast}
        output.print_json(manifest["stack"], status, rows, **fields)
    else:
        output.print_table(_HEAD, map(_line, output.folded(rows)))
        print("\n{}: {}".format(manifest["stack"], summary))
    return status


def _checked(data: str) -> str:
    path = os.path.abspath(data)
    done = subprocess.run(
        [jobs.PYTHON, "-m", "dlstrata_runtime.selftest.digits", path], stderr=subprocess.PIPE
    )
    if done.returncode:
        cause = (done.stderr.decode(errors="replace").strip().splitlines() or ["it cannot be read"])[-1]
        cure = "Give Keras's mnist.npz, or a folder with the four idx files."
        raise Refusal(USAGE, "--data is not MNIST: {}. {}".format(cause, cure))
    return path


def _run(
    chosen: Sequence[modes.Mode],
    workloads: List[str],
    obstacles: Mapping[str, str],
    settings: Mapping[str, Any],
    timeout: int,
) -> Iterator[Row]:
    for mode in chosen:
        names = [name for name in workloads if name != "glm" or mode.backend == "theano"]
        if mode.name in obstacles:
            yield from output.skipped(mode.name, names, obstacles[mode.name])
            continue
        # Each workload gets a new process, so that every first step is timed from a cold start.
        for name in names:
            for row in jobs.rows(Job(mode.name, mode.name, "benchmarks", [name], settings), timeout):
                yield dict(row, name=name)


def add_speedups(rows: Sequence[Row]) -> None:
    """Add each row's speed-up over the same backend's CPU mode, if that ran too."""
    rates = {(row["mode"], row["name"]): row["samples_per_s"] for row in rows if row["status"] == "passed"}
    for row in rows:
        on_cpu = rates.get((row["mode"].partition("-")[0] + "-cpu", row["name"]))
        if on_cpu and row["status"] == "passed":
            row["speedup"] = round(row["samples_per_s"] / on_cpu, 2)


def fastest(rows: Sequence[Row]) -> Optional[Row]:
    """Return the fastest row of the workload most like real training. A mode with any failure cannot win."""
    wrong = {row["mode"] for row in rows if row["status"] == "failed"}
    scored = [row for row in rows if row["status"] == "passed" and row["mode"] not in wrong]
    return min(
        scored, key=lambda row: (_MOST_TELLING.index(row["name"]), -row["samples_per_s"]), default=None
    )


def _line(row: Row) -> Sequence[str]:
    if row["status"] != "passed":
        return (row["mode"], row["name"], "-", "-", "", "", "{status}: {reason}".format(**row))
    return (
        row["mode"],
        row["name"],
        "{first_step_s:.1f} s".format(**row),
        "{samples_per_s:,.0f} +/-{spread:.0%}".format(**row),
        "{accuracy:.1%}".format(**row) if "accuracy" in row else "",
        "{speedup:.2f}x".format(**row) if "speedup" in row else "",
        "{kind}: {name}".format(**row["device"]),
    )
