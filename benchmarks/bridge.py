"""Times the bridge against TensorFlow 1.15.5 itself on the CPU, for docs/performance.md."""

import argparse
import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from figures import Figures

REAL = "cuda10.0-cudnn7"
# measure -> its unit, and the bounds on its ratio that meet the target
MEASURES = {
    "training, convnet": ("samples/s", 0.95, None),
    "training, small RNN": ("steps/s", 0.95, None),
    "20 MB feed, copied": ("ms", None, 1.2),
    "20 MB feed, aligned": ("ms", None, 1.2),
    "16-byte feed": ("ms", None, None),
}
WORKLOADS = dict(zip(MEASURES, ("convnet", "rnn", "copied", "aligned", "tiny"), strict=True))


def build(stack):
    command = [
        Path(sys.executable).with_name("dlstrata"),
        "build",
        "--stack",
        stack,
        "--backends",
        "tensorflow",
    ]
    return json.loads(subprocess.check_output([*command, "--json"]))["images"][0]["tag"]


def start(image):
    here = Path(__file__).resolve().parent
    docker = [
        "docker",
        "run",
        "--rm",
        "--interactive",
        "--pull=never",
        "--network=none",
        f"--volume={here}:/work:ro",
    ]
    command = [*docker, image, "tensorflow-cpu", "python", "steps.py"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)


def measure(container, workload):
    print(workload, file=container.stdin)
    return float(container.stdout.readline())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("stacks", nargs="*", default=["cuda11.8-cudnn8-tf1", "cuda12.9-cudnn9-tf1"])
    given = parser.parse_args()
    images = {stack: build(stack) for stack in (REAL, *given.stacks)}
    figures, order = {stack: Figures(MEASURES) for stack in given.stacks}, list(images)
    with ExitStack() as running:
        containers = {stack: running.enter_context(start(image)) for stack, image in images.items()}
        for container in containers.values():
            measure(container, "tiny")  # No round starts until all have.
        # The machine's speed drifts within seconds, so the sides take short turns, each going first in turn.
        for _ in range(given.rounds):
            for name, workload in WORKLOADS.items():
                found = {stack: measure(containers[stack], workload) for stack in order}
                for stack in given.stacks:
                    figures[stack].record(name, found[stack], found[REAL])
            order = order[1:] + order[:1]
    for stack in given.stacks:
        print(f"\n{stack}\n\n{figures[stack].table()}")


if __name__ == "__main__":
    main()
