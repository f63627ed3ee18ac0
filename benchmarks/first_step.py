"""first_step.py [IMAGE]: Theano's first convnet step with the image's cache, and with an empty one."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

ROUNDS = 3


def first_step(image, flags):
    run = ["docker", "run", "--rm", "--network=none", f"--volume={Path(__file__).resolve().parent}:/b:ro"]
    run += [f"--env=THEANO_FLAGS={flags}", image, "theano-cpu", "python", "/b/train.py", "convnet", "1"]
    return json.loads(subprocess.run(run, stdout=subprocess.PIPE, check=True).stdout)["first"]


def main(image="dlstrata:cuda9.2-cudnn7"):
    medians = []
    for name, flags in (("warm", ""), ("empty", "compiledir=/var/cache/dlstrata/empty")):
        times = [first_step(image, flags) for _ in range(ROUNDS)]
        medians.append(statistics.median(times))
        print(f"{name} cache: {medians[-1]:.1f} s ({min(times):.1f} to {max(times):.1f})")
    print(f"{medians[1] / medians[0]:.1f} times faster")


if __name__ == "__main__":
    main(*sys.argv[1:])
