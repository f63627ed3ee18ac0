"""Counts what a Theano training step asks of the emulated GPU, with and without the image's tuning.

In a clone: PYTHONPATH=tests python benchmarks/theano_step.py [--rounds N] [--image IMAGE] [--cache FOLDER]

Counts are not speed. The host's time leaves out the driver and the libraries, which a real card adds to it.
"""

import argparse
import json
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from figures import Figures
from support.cli import invoke
from support.emulated import EmulatedGpu

HERE = Path(__file__).resolve().parent
MODES, MODELS = ("theano-gpu", "theano-gpu-dnn"), ("convnet", "lstm")
COUNTS = ("launches", "library calls", "waits", "copies", "allocations", "events made", "other calls")
TIME = "{} in {}, host time"


def start(image, mode, is_tuned, cache):
    card = EmulatedGpu(image)
    mounts = {**card.mounts, "/b:ro": HERE, "/var/cache/dlstrata": cache / str(is_tuned)}
    variables = {**card.environment, "DLSTRATA_THEANO_TUNING": int(is_tuned)}
    options = [f"--volume={source}:{target}" for target, source in mounts.items()]
    options += [f"--env={name}={value}" for name, value in variables.items()]
    docker = ["docker", "run", "--rm", "--interactive", "--pull=never", "--network=none", *options]
    command = [*docker, image, mode, "python", "/b/counted_step.py", *MODELS]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)


def measure(container, model):
    print(model, file=container.stdin)
    return json.loads(container.stdout.readline())


def compare(mode, sides, rounds, figures):
    """Record the times, and return a row of counts for each model."""
    rows = []
    for model in MODELS:
        after, before = (measure(side, model) for side in sides)  # No round starts until both are ready.
        cells = [f"{before[kind]:g} → {after[kind]:g}" for kind in COUNTS]
        rows.append([f"{model} in {mode}", *cells, f"{after['launches'] / before['launches']:.2f}"])
        name = TIME.format(model, mode)
        turns = [lambda side=side, model=model: measure(side, model)["host time"] for side in sides]
        for _ in range(rounds):
            figures.record(name, *figures.both(name, *turns))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--image", help="the default is to build Theano's for CUDA 11.8")
    parser.add_argument("--cache", type=Path, help="keeps what Theano compiles, which is most of the time")
    given = parser.parse_args()
    options = ("--cuda", "11.8", "--backends", "theano", "--json")
    image = given.image or invoke("build", *options).expect(0).json["images"][0]["tag"]
    figures = Figures({TIME.format(model, mode): ("ms", None, 0.5) for mode in MODES for model in MODELS})
    rows = [["a step of", *COUNTS, "ratio of launches"], ["---"] * (len(COUNTS) + 2)]
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as scratch:
        cache = (given.cache or Path(scratch)).resolve()
        for mode in MODES:
            with ExitStack() as running:
                sides = [running.enter_context(start(image, mode, tuned, cache)) for tuned in (True, False)]
                rows += compare(mode, sides, given.rounds, figures)
    print(*("| " + " | ".join(row) + " |" for row in rows), "", figures.table(), sep="\n")


if __name__ == "__main__":
    main()
