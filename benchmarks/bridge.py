"""Times the bridge against TensorFlow 1.15.5 itself on the CPU, for docs/performance.md."""

import argparse
import json
import subprocess
import sys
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


def measure(image):
    def run(*script):
        docker = [
            "docker",
            "run",
            "--rm",
            "--pull=never",
            "--network=none",
            f"--volume={Path(__file__).resolve().parent}:/work:ro",
        ]
        done = subprocess.run(
            [*docker, image, "tensorflow-cpu", "python", *script], capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        return json.loads(done.stdout)

    steps = run("steps.py")
    values = [
        run("train.py", "convnet", "15")["rate"],
        *(steps[key] for key in ("rnn", "copied", "shared", "tiny")),
    ]
    return dict(zip(MEASURES, values, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("stacks", nargs="*", default=["cuda11.8-cudnn8-tf1", "cuda12.9-cudnn9-tf1"])
    given = parser.parse_args()
    images = {stack: build(stack) for stack in (REAL, *given.stacks)}
    figures, order = {stack: Figures(MEASURES) for stack in given.stacks}, list(images)
    for _ in range(given.rounds):
        found = {stack: measure(images[stack]) for stack in order}
        order = order[1:] + order[:1]  # Each takes its turn at going first.
        for stack in given.stacks:
            for name, value in found[stack].items():
                figures[stack].record(name, value, found[REAL][name])
    for stack in given.stacks:
        print(f"\n{stack}\n\n{figures[stack].table()}")


if __name__ == "__main__":
    main()
