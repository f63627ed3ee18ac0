"""Builds the plain Dockerfile and dlstrata side by side, and prints their ratios with the spread.

As root: python benchmarks/against_baseline.py [--rounds N] [--only GROUP,...]
It runs on an engine of its own, and both sides download from one mirror on loopback.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests"))

from figures import Figures  # noqa: E402
from support.cli import INVOKE, command  # noqa: E402
from support.daemons import Registry, second_engine  # noqa: E402
from support.mirror import StoreMirror  # noqa: E402

from dlstrata import paths  # noqa: E402
from dlstrata.build import plan  # noqa: E402
from dlstrata.cli.output.console import Terminal  # noqa: E402
from dlstrata.downloads import archives  # noqa: E402
from dlstrata.downloads.store import Store  # noqa: E402
from dlstrata.locking import pypi  # noqa: E402
from dlstrata.stacks import catalog, variant  # noqa: E402

OURS, PLAIN, OS = "dlstrata:cuda9.2-cudnn7", "baseline", "dlstrata-os:bookworm"
# Pure Python; two new ones each round.
ADDED = [
    "toolz",
    "tabulate",
    "cachetools",
    "inflection",
    "sortedcontainers",
    "pycodestyle",
    "iniconfig",
    "mccabe",
]
OTHER = ("--cuda", "10.0", "--backends", "cntk", "--cpu-only")
GROUPS = ("first", "rebuild", "size", "bridge", "train", "start", "publish", "line")
BRIDGE = "cuda11.8-cudnn8-tf1"
LINE = 200  # Mbit/s
# A child's peak memory starts from its parent's, so a small process must do the measuring.
METER = """
import os, sys, time
started = time.monotonic()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""


def run(*words):
    return command("docker", "run", "--rm", "--network=none", *words)


def planned(name, backends=None, cpu_only=False):
    file = catalog.by_name(name)
    made = plan.make(variant.choose(file, backends, None, None, cpu_only), file.lock())
    return made.installer, list(made.packages.values())


def busy_seconds():
    """The whole machine's, since the engine does the work."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def unpacked(image):
    """Return the sum of its layers in GB, which the containerd store's own figure is not."""
    sizes = command("docker", "history", "--human=false", "--format={{.Size}}", image).expect(0).out
    return sum(map(int, sizes.split())) / 1e9


class Race:
    def __init__(self, folder, mirror, store):
        self.folder, self.mirror, self.store = folder, mirror, store
        self.figures = Figures()
        self.record, self.both = self.figures.record, self.figures.both
        self.env = {
            "DLSTRATA_CACHE": folder / "cache",
            "CONDA_CHANNEL_ALIAS": mirror.url,
            "PIP_INDEX_URL": f"{mirror.url}/simple",
        }

    def timed(self, *words):
        started = time.monotonic()
        command(*words, env=self.env).expect(0)
        return time.monotonic() - started

    def invoke(self, *words):
        """Returns the seconds. The memory is the peak of invoke, or of a client if that took more."""
        done = command(sys.executable, "-S", "-c", METER, *INVOKE, *words, env=self.env).expect(0)
        seconds, self.memory = map(float, done.out.splitlines()[-1].split())
        return seconds

    def baseline(self, *added):
        context = shutil.copytree(HERE / "baseline", self.folder / "baseline", dirs_exist_ok=True)
        installer, packages = planned("cuda9.2-cudnn7")
        archives.extract(self.store.path(installer), installer.file, "micromamba".__eq__, context)
        (context / "micromamba").chmod(0o755)
        installed = [p for p in packages if p.use == "install"]
        conda = [f"{self.mirror.url}/{p.channel}/{p.file}" for p in installed if p.channel]
        wheels = [f"{self.mirror.url}/files/{p.file}" for p in [*installed, *added] if not p.channel]
        (context / "conda.txt").write_text("\n".join(["@EXPLICIT", *conda]))
        (context / "requirements.txt").write_text("\n".join(wheels))
        return self.timed("docker", "build", "--network=host", "--tag", PLAIN, context)

    def empty(self):
        """Leave only the OS image."""
        shutil.rmtree(self.env["DLSTRATA_CACHE"], ignore_errors=True)
        command("docker", "system", "prune", "--all", "--force").expect(0)
        command("docker", "load", "--input", self.folder / "os.tar").expect(0)

    def on_disk(self):
        """Return the GB that the engine's folder and the store take."""
        engine = command("docker", "info", "--format={{.DockerRootDir}}").expect(0).out.strip()
        Path(self.env["DLSTRATA_CACHE"]).mkdir(exist_ok=True)
        total = command("du", "-scx", "--block-size=1", engine, self.env["DLSTRATA_CACHE"]).expect(0).out
        return int(total.split()[-2]) / 1e9

    def cold(self, measure="cold build"):
        self.empty()
        used, grown = {}, {}

        def metered(side, work):
            os.sync()
            disk, before = self.on_disk(), busy_seconds()
            seconds = work()
            used[side] = busy_seconds() - before
            grown[side] = self.on_disk() - disk
            return seconds

        self.built_in = self.both(
            measure,
            lambda: metered(OURS, lambda: self.invoke("build", "--cuda", "9.2")),
            lambda: metered(PLAIN, self.baseline),
        )
        self.record(measure, *self.built_in)
        self.record("cold build, CPU time", used[OURS], used[PLAIN])
        self.record("host memory, build", self.memory)
        # The OS was there before, and is a part of the image.
        self.record("disk after a first build, and the image", grown[OURS] + unpacked(OS), unpacked(OURS))
        os.sync()

    def first(self):
        def step(image):
            options = ["--rm", "--network=none", f"--volume={HERE}:/b:ro", "--env=KERAS_BACKEND=theano"]
            return lambda: self.timed("docker", "run", *options, image, "python", "/b/train.py", "convnet", 0)

        steps = self.both("first", step(OURS), step(PLAIN))
        self.record(
            "from a clean machine to Theano's first step", *map(sum, zip(self.built_in, steps, strict=True))
        )

    def bridge(self):
        self.empty()
        self.invoke("build", "--stack", BRIDGE)
        self.record(f"size, {BRIDGE}", unpacked(f"dlstrata:{BRIDGE}"))

    def line(self):
        self.mirror.bytes_per_second = LINE * 1e6 / 8
        self.cold(f"cold build at {LINE} Mbit/s")
        self.mirror.bytes_per_second = None

    def rebuild(self, first, second):
        asked = len(self.mirror.requests)
        for _ in range(3):
            self.record("rebuild, nothing changed", self.invoke("build", "--cuda", "9.2"))
        assert len(self.mirror.requests) == asked

        def add(package, measure):
            stack = self.folder / "mine.toml"
            stack.write_text(
                f'format = 1\nextends = "cuda9.2-cudnn7"\nlayers.packages.pypi.{package.name} = "*"\n'
            )
            os.sync()
            ours = self.invoke("lock", "--stack", stack) + self.invoke("build", "--stack", stack)
            self.record(measure, ours, self.baseline(package))
            for image in ("dlstrata:mine", PLAIN):
                run(image, "python", "-c", f"import {package.name}").expect(0)

        add(first, "rebuild, one package added")
        self.invoke("build", *OTHER)
        add(second, "the same, after another stack")

    def size(self):
        self.invoke("build", "--cuda", "9.2", "--backends", "theano")
        self.record("size, three backends", unpacked(OURS), unpacked(PLAIN))
        self.record("size, Theano alone", unpacked(f"{OURS}-theano"), unpacked(PLAIN))

    def train(self):
        def pair(backend, model, steps):
            # Ours starts from a new container each time. The baseline keeps what it compiled, for its rate.
            options = [f"--volume={HERE}:/b:ro", f"--volume={kept}:/root/.theano"]
            options.append(f"--env=KERAS_BACKEND={backend}")
            script = ["python", "/b/train.py", model, steps]
            return self.both(
                (backend, model, steps),
                lambda: run(*options, OURS, *script).expect(0).json,
                lambda: run(*options, PLAIN, *script).expect(0).json,
            )

        for model, measure in (("convnet", "first convnet step"), ("lstm", "first step, unwarmed model")):
            kept = tempfile.mkdtemp(dir=self.folder)
            ours, plain = pair("theano", model, 1)
            self.record(f"Theano, {measure}", ours["first"], plain["first"])
            for backend in ("theano", "tensorflow", "cntk") * 3 if model == "convnet" else ():
                ours, plain = pair(backend, model, 15)
                self.record(f"training, {backend}", ours["rate"], plain["rate"])

    def start(self):
        loop = 'date +%s%N; for i in $(seq 50); do "$@"; done; date +%s%N'

        def milliseconds(*words):
            done = run("--entrypoint=sh", OURS, "-c", loop, "-", *words)
            before, after = map(int, done.expect(0).out.split())
            return (after - before) / 50e6

        self.record(
            "entrypoint overhead", milliseconds("theano-cpu", "/bin/true") - milliseconds("/bin/true")
        )

    def publish(self):
        self.invoke("bundle", "--cuda", "9.2", "--output", self.folder / "bundle.tar")
        self.record("host memory, bundle", self.memory)
        (self.folder / "bundle.tar").unlink()
        self.invoke("build", "--cuda", "10.0")
        with Registry(self.folder) as server:
            layers = []
            for cuda in ("9.2", "10.0"):
                self.invoke("publish", "--cuda", cuda, "--repository", f"{server.address}/race")
                self.record("host memory, publish", self.memory)
                manifest = json.loads(server.get("race", f"manifests/cuda{cuda}-cudnn7").content)
                layers.append({layer["digest"]: layer["size"] / 1e9 for layer in manifest["layers"]})
        new = sum(size for digest, size in layers[1].items() if digest not in layers[0])
        self.record("10.0 pushed after 9.2", new, sum(layers[1].values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, choices=range(1, len(ADDED) // 2 + 1), default=4)
    parser.add_argument("--only", default=",".join(GROUPS), help="beside the cold build: %(default)s")
    given = parser.parse_args()
    groups = given.only.split(",")
    if os.geteuid() or not set(groups) <= {*GROUPS, ""}:
        parser.error(f"run it as root, and choose from: {', '.join(GROUPS)}")
    if command("docker", "image", "inspect", OS).status:
        parser.error("run scripts/test first, for the OS image")

    store = Store(paths.cache(), Terminal())
    added = [
        pypi.pick(catalog.by_name("cuda9.2-cudnn7").stack, name, "") for name in ADDED[: 2 * given.rounds]
    ]
    stacks = [planned(name) for name in ["cuda9.2-cudnn7", *(["cuda10.0-cudnn7"] * ("publish" in groups))]]
    stacks += [planned(BRIDGE)] if "bridge" in groups else []
    stacks.append(planned("cuda10.0-cudnn7", "cntk", cpu_only=True))
    packages = [*added, *(p for installer, members in stacks for p in (installer, *members))]
    store.fetch(packages)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch, StoreMirror(store, packages) as mirror:
        command("docker", "save", "--output", f"{scratch}/os.tar", OS).expect(0)
        race = Race(Path(scratch), mirror, store)
        with second_engine() as env:
            os.environ.update(env)
            try:
                for turn in range(given.rounds):
                    race.cold()
                    if "first" in groups:
                        race.first()
                    if "rebuild" in groups:
                        race.rebuild(*added[2 * turn : 2 * turn + 2])
                    if "start" in groups:
                        race.start()
                    if "train" in groups and turn < 2:  # Each side has gone first once by then.
                        race.train()
                for group in ("size", "publish", "line", "bridge"):
                    if group in groups:
                        getattr(race, group)()
            finally:
                print(race.figures.table())


if __name__ == "__main__":
    main()
