"""Times what a user waits for before the first result: a project's first output, and Theano's first GPU step.

As root, in a clone: python benchmarks/first_run.py [--rounds N] [--only project|gpu]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from against_baseline import HERE, Race, planned, run
from figures import Figures
from support.cli import INVOKE, ROOT, command, invoke
from support.daemons import second_engine
from support.emulated import EmulatedGpu
from support.mirror import StoreMirror
from support.projects import write

from dlstrata import paths
from dlstrata.cli.output.console import Terminal
from dlstrata.downloads.store import Store
from dlstrata.locking import pypi
from dlstrata.stacks import catalog, loader

RELEASE, STACK = "b5ea685", "cuda9.2-cudnn7"
FIRST, SECOND = "a TensorFlow project's first output", "a second project's first output"
CONVNET, LSTM = "first convnet step in {}", "first LSTM step in theano-gpu-dnn"
MODES = ("theano-gpu", "theano-gpu-dnn")
MEASURES = {
    FIRST: ("s", None, 0.5),
    SECOND: ("s", None, 10),
    **{CONVNET.format(mode): ("CPU s", None, 0.25) for mode in MODES},
    LSTM: ("CPU s", None, 0.25),
}
SCRIPT = "import tensorflow as tf\nprint(tf.Session().run(tf.constant(6) * 7))\n"
PROJECT = {"main.py": SCRIPT, "requirements.txt": "tensorflow==1.12.0\n"}
ANOTHER = {"main.py": "import toolz\n" + SCRIPT, "requirements.txt": "tensorflow==1.12.0\ntoolz\n"}


def first_output(race, checkout, project):
    words = [INVOKE[0], "--search-root", checkout, "run", "--network=none", "--project", project]
    env = {**os.environ, **{name: str(value) for name, value in race.env.items()}}
    env["PYTHONPATH"] = str(checkout / "src")
    os.sync()
    started = time.monotonic()
    with tempfile.TemporaryFile("w+") as log:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": log}
        with subprocess.Popen([*words, "--", "python", "main.py"], env=env, **pipes) as process:
            line, seconds = process.stdout.readline(), time.monotonic() - started
        log.seek(0)
        assert (line, process.returncode) == (b"42\n", 0), log.read()[-3000:]
    return seconds


def projects(figures, rounds, folder):
    old = folder / RELEASE
    old.mkdir()
    command("git", "-C", ROOT, "archive", "--output", folder / "old.tar", RELEASE).expect(0)
    command("tar", "-xf", folder / "old.tar", "-C", old).expect(0)
    command(sys.executable, "-m", "compileall", "-q", old / "src").expect(0)
    command("docker", "save", "--output", folder / "os.tar", "dlstrata-os:bookworm").expect(0)
    old_lock = loader.read_lock(next(old.rglob(f"{STACK}.lock")), "")
    layers = {"python", "cuda", "keras", "compiler", "compat", "tensorflow", "runtime"}
    installer, ours = planned(STACK, "tensorflow", cpu_only=True)
    added = pypi.pick(catalog.by_name(STACK).stack, "toolz", "")
    packages = [installer, added, *ours, *(p for p in old_lock.packages if layers.intersection(p.layers))]
    store = Store(paths.cache(), Terminal())
    store.fetch(packages)
    first, second = write(folder / "first", PROJECT), write(folder / "second", ANOTHER)

    def new_machine(checkout):
        race.empty()
        seconds = first_output(race, checkout, first)
        if checkout == ROOT:
            command(
                "cp",
                "-n",
                "--parents",
                store.path(added).relative_to(paths.cache()),
                race.env["DLSTRATA_CACHE"],
                cwd=paths.cache(),
            ).expect(0)
            figures.record(SECOND, first_output(race, ROOT, second))
        return seconds

    with StoreMirror(store, packages) as mirror, second_engine() as env:
        race = Race(folder, mirror, store)
        os.environ.update(env)
        for _ in range(rounds):
            figures.record(FIRST, *figures.both(FIRST, lambda: new_machine(ROOT), lambda: new_machine(old)))


def gpu(figures, rounds, folder):
    """The baseline is the same image without the step `gpu-cache`."""
    stack = folder / "unwarmed.toml"
    stack.write_text('format = 1\nextends = "cuda11.8-cudnn8"\nlayers.theano.steps = false\n')
    invoke("lock", "--stack", stack).expect(0)
    ours, plain = (
        invoke("build", *which, "--backends", "theano", "--json").expect(0).json["images"][0]["tag"]
        for which in (["--cuda", "11.8"], ["--stack", stack])
    )
    card = EmulatedGpu(ours)
    options = [f"--volume={source}:{target}" for target, source in card.mounts.items()]
    options += [f"--env={name}={value}" for name, value in {**card.environment, "EMU_CC": 86}.items()]

    def step(image, mode, model):
        script = ["python", "/b/train.py", model, 0]
        return lambda: run(*options, f"--volume={HERE}:/b:ro", image, mode, *script).expect(0).json["cpu"]

    cases = {CONVNET.format(mode): (mode, "convnet") for mode in MODES} | {LSTM: (MODES[1], "lstm")}
    for measure, case in cases.items():
        sides = step(ours, *case), step(plain, *case)
        for _ in range(1 if measure == LSTM else rounds):
            # The emulator translates each kernel once, and that is not Theano's time.
            while True:
                known = set(card.mounts["/emu/kernels"].iterdir())
                pair = figures.both(measure, *sides)
                if known == set(card.mounts["/emu/kernels"].iterdir()):
                    break
            figures.record(measure, *pair)
    command("docker", "rmi", plain)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", choices=["project", "gpu"])
    given = parser.parse_args()
    if os.geteuid() or command("docker", "image", "inspect", "dlstrata-os:bookworm").status:
        parser.error("run it as root, and after scripts/test, which makes the OS image")
    figures = Figures(MEASURES)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        try:
            for name, group in {"gpu": gpu, "project": projects}.items():
                if given.only in (None, name):
                    group(figures, given.rounds, Path(scratch))
        finally:
            print(figures.table())


if __name__ == "__main__":
    main()
