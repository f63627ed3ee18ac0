"""Times training under Apptainer against Docker, what a record adds to a run, and a large sweep under Slurm.

As root: python benchmarks/cluster.py [--rounds N] [--tasks N] [--only train|record|sweep] [--image TAG]
Apptainer and Slurm are those of the tests' cluster, and an ordinary user runs them.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from against_baseline import HERE
from figures import Figures
from support import public
from support.cli import ROOT, command, invoke
from support.cluster import running_cluster
from support.projects import write

from dlstrata.running import data_folder

RATE, RECORD = "training under Apptainer, against Docker", "time that a record adds"
CALLS, SUBMIT, LISTING = "calls of sbatch for the sweep", "submit of the sweep", "{}, with the sweep {}"
LISTS, STATES = ("runs", "runs --show"), ("pending", "completed")
MEASURES = {
    RATE: ("samples/s", 0.97, None),
    RECORD: ("s", None, 0.2),
    CALLS: ("calls", None, 1),
    SUBMIT: ("s", None, None),
    **{LISTING.format(words, state): ("s", None, 2) for state in STATES for words in LISTS},
}
STEPS = 40
# No option turns the record off, and a run's own time varies by more than the target. So its parts are timed.
TIMED_RUN = """
import atexit, contextlib, sys, time
from dlstrata.cli import program
from dlstrata.cli import local_run
from dlstrata.running import recording

spent = []
atexit.register(lambda: print("spent:", *spent, file=sys.stderr))

def timed(function):
    def call(*arguments, **options):
        started = time.perf_counter()
        result = function(*arguments, **options)
        spent.append(time.perf_counter() - started)
        return result
    return call

@contextlib.contextmanager
def recorded(*arguments, real=recording.recorded):
    with contextlib.ExitStack() as stack:
        yield timed(stack.enter_context)(real(*arguments))
        timed(stack.close)()

recording.draft, recording.recorded = timed(recording.draft), recorded
recording.OutputLog.add = timed(recording.OutputLog.add)
program.main()
"""


def converted(cluster, tag):
    """Return an Apptainer image that is made from this very image of Docker's."""
    folder = cluster.login.new_folder()
    command("docker", "save", "--output", folder / "image.tar", tag).expect(0)
    words = ("apptainer", "build", "image.sif", "docker-archive:image.tar")
    cluster.login.run(*words, cwd=cluster.login.give(folder)).expect(0)
    (folder / "image.tar").unlink()
    return folder / "image.sif"


def train(figures, rounds, folder, tag, login, file):
    project = write(folder / "train", {"train.py": (HERE / "train.py").read_text()})

    def side(run, image, where):
        words = ("run", "--network=none", "--mode=theano-cpu", "--image", image, "--project", where, "--")
        return lambda: run(*words, "python", "train.py", "convnet", STEPS).expect(0).json["rate"]

    sides = side(login.invoke, file, login.give(project)), side(invoke, tag, project)
    figures.both(RATE, *sides)  # This unpacks the image, and fills the compile caches.
    for _ in range(rounds):
        figures.record(RATE, *figures.both(RATE, *sides))


def import_seconds(listing):
    """Add up the records' modules in the output of -X importtime, with all that they import first."""
    total, counted_depth = 0, None
    for own, whole, indent, name in re.findall(r"import time: +(\d+) \| +(\d+) \|( +)(\S+)", listing)[::-1]:
        if counted_depth is None or len(indent) <= counted_depth:
            counted_depth = len(indent) if name.startswith("dlstrata.records") else None
            if counted_depth:
                total += int(whole)
            elif name.endswith((".recording", ".repeating")):
                total += int(own)
    assert total, "no module of the records was imported"
    return total / 1e6


def record(figures, rounds, folder):
    project = write(public.theanolm(folder), {}, "2019-02-09")
    changed = project / "theanolm/commands/train.py"
    changed.write_text(changed.read_text().replace("default=0.1,", "default=0.2,"))
    words = ("run", "--network=none", "--project", project, "--", *public.training(1))
    invoke(*words).expect(0)
    for _ in range(rounds):
        (project / "model.h5").unlink()
        said = command(sys.executable, "-X", "importtime", "-c", TIMED_RUN, *words).expect(0).err
        parts = list(map(float, said.rpartition("spent:")[2].split()))
        assert len(parts) > 3, "the record was made in another way"
        figures.record(RECORD, sum(parts) + import_seconds(said))
    invoke("runs", "--show", "last").expect(0, "default=0.2,")


def sweep(figures, rounds, tasks, cluster, file):
    login = cluster.login
    counting = f'#!/bin/sh\necho >>"$0.calls"\nexec {shutil.which("sbatch")} "$@"\n'
    programs = login.give(write(login.new_folder(), {"sbatch": counting}))
    (programs / "sbatch").chmod(0o755)
    project = login.give(write(login.new_folder(), {"job.sh": 'echo "$1" >result\n'}))

    def timed(measure, *words, **options):
        started = time.monotonic()
        done = login.invoke(*words, **options).expect(0)
        figures.record(measure, time.monotonic() - started)
        return done

    def lists(state):
        for _ in range(rounds):
            for words, more in zip(LISTS, ([], [name]), strict=True):
                timed(LISTING.format(words, state), *words.split(), *more).expect(0, f"{tasks} {state}")

    with cluster.slurm.paused():
        words = ("submit", "--json", "--image", file, "--project", project, "--mode=theano-cpu", "--gpus=0")
        words += (f"--each=seed=1..{tasks}", "--", "sh", "job.sh", "{seed}")
        path = f"{programs}:{login.environment['PATH']}"
        name = timed(SUBMIT, *words, env={"PATH": path}).json["id"]
        figures.record(CALLS, (programs / "sbatch.calls").read_text().count("\n"))
        assert len(cluster.slurm.states()) == tasks
        lists("pending")
    print("The tasks now run. A thousand take some minutes.", file=sys.stderr)
    cluster.slurm.wait(seconds=120 + 10 * tasks)
    lists("completed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--only", choices=["train", "record", "sweep"])
    parser.add_argument("--image", help="an image with Keras and Theano; by default, one is built")
    given = parser.parse_args()
    if os.geteuid() or not shutil.which("slurmctld"):
        parser.error("run it as root, and after `scripts/test --shard clusters`, which installs Slurm")
    command(sys.executable, "-m", "compileall", "-q", ROOT / "src").expect(0)
    figures = Figures(MEASURES)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        os.environ.update(DLSTRATA_DATA=f"{scratch}/data", SLURM_CONF=os.devnull)
        try:
            if given.only in (None, "record"):
                record(figures, given.rounds, Path(scratch))
            if given.only != "record":
                on_the_cluster(figures, given, Path(scratch))
        finally:
            print(figures.table())
            for made in data_folder.every():
                command("docker", "volume", "rm", made.volume)


def on_the_cluster(figures, given, folder):
    build = ("build", "--cuda", "9.2", "--backends", "theano", "--cpu-only", "--json")
    tag = given.image or invoke(*build).expect(0).json["images"][0]["tag"]
    with running_cluster() as cluster:
        file = converted(cluster, tag)
        if given.only != "sweep":
            train(figures, given.rounds, folder, tag, cluster.login, file)
        if given.only != "train":
            sweep(figures, given.rounds, given.tasks, cluster, file)


if __name__ == "__main__":
    main()
