"""The disk budget, and `clean` for a part. They run on an engine and a store of their own."""

import json
import os
import random
import re
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.cli import INVOKE, command, invoke
from support.daemons import second_engine, wait_for
from support.projects import wheel, write

from dlstrata import amounts, paths
from dlstrata.build import base_image
from dlstrata.engine import connect
from dlstrata.progress import Progress

pytestmark = pytest.mark.shard("disk")
MB = 1_000_000
PACKAGE = 20 * MB
OVERHEAD = 1.06  # The engine reports no size for its databases, or for the folders in its layers.
ADA, BOB, GROUP = 4401, 4402, 4400


@dataclass
class Machine:
    folder: Path
    env: dict
    empty: int = 0  # What the engine takes with only the OS.
    first: int = 0  # What the first project added to that.

    def docker(self, *words):
        return command("docker", *words, env=self.env).expect(0).out

    def tags(self):
        return set(self.docker("images", "--format={{.Repository}}:{{.Tag}}").split())

    def taken(self):
        """Measure the engine's files themselves, and not what it or dlstrata says of them."""
        root = self.docker("info", "--format={{.DockerRootDir}}").strip()
        return int(command("du", "-sbx", root).out.split()[0]) - self.empty

    def project(self, name):
        """Each has a package of its own, and so an image of its own."""
        folder = write(self.folder / name, {"main.py": "import own, theano\nprint(own.NAME)\n"})
        filling = random.Random(name).randbytes(PACKAGE // 2).hex()
        package = wheel(folder, "own", code=f"NAME = {name!r}\n# {filling}\n")
        return write(folder, {"requirements.txt": f"theano==1.0.5\n./{package.name}\n"})

    def words(self, project, *words):
        return ["run", "--project", str(project), "--network=none", *(words or ("--", "python", "main.py"))]

    def invoke(self, *words, budget="off", **options):
        env = self.env | {amounts.BUDGET: budget} | options.pop("env", {})
        done = invoke(*words, env=env, **options)
        assert "budget was not applied" not in done.err
        return done

    def run(self, project, *words, **options):
        return self.invoke(*self.words(project, *words), **options).expect(0)

    def as_user(self, uid):
        """Return the options of `invoke` for a member of the group that shares a store."""
        # Python may be in root's home. This lets them read it, and write nothing more than they could.
        reading = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
        home = self.folder / f"home-{uid}"
        return {
            "wrapper": ["setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={GROUP}", *reading],
            "env": {"HOME": home, "DLSTRATA_CACHE": self.folder / "shared", "DLSTRATA_DATA": home / "data"},
        }

    def start(self, project, *words):
        return subprocess.Popen(
            [*INVOKE, *self.words(project, *words)],
            env=os.environ | self.env,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )


@pytest.fixture(scope="module")
def machine():
    with connect() as engine:
        base_image.default_os(engine, False, Progress())
    with (
        second_engine() as env,
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        subprocess.Popen(["docker", "save", base_image.OS_TAG], stdout=subprocess.PIPE) as saving,
    ):
        subprocess.run(["docker", "-H", env["DOCKER_HOST"], "load", "-q"], stdin=saving.stdout, check=True)
        Path(folder).chmod(0o755)
        env |= {"DLSTRATA_CACHE": f"{folder}/store", "DLSTRATA_DATA": f"{folder}/data"}
        made = Machine(Path(folder), env)
        (downloads := made.folder / "store/downloads").mkdir(parents=True)
        for path in (paths.cache() / "downloads").glob("?" * 64):
            with suppress(OSError):  # On another disk, it is downloaded again.
                os.link(path, downloads / path.name)
        made.empty = made.taken()
        made.run(made.project("first"))
        made.first = made.taken()
        yield made


def image_of(done):
    return re.search(r"uses the image (\S+)", done.err)[1]


def test_twenty_projects_stay_within_the_budget_and_the_last_three_need_no_build(machine):
    budget = machine.first + 8 * PACKAGE
    projects = [machine.project(f"net-{number}") for number in range(20)]
    images, removals = [], 0
    for project in projects:
        done = machine.run(
            project, "--", "sh", "-c", "python main.py | tee /result", budget=f"{budget / MB}MB"
        )
        assert (done.out, "Building" in done.err) == (f"{project.name}\n", True)
        assert machine.taken() <= OVERHEAD * budget, project.name
        images.append(image_of(done))
        removals += len(re.findall(r"(?m)^Removed .* to keep within", done.err))
    assert (len(set(images)), removals > 5, images[0] in machine.tags()) == (20, True, False)
    for project in projects[-3:]:
        done = machine.run(project, budget=f"{budget / MB}MB")
        assert (done.out, "Building" in done.err, "Removed" in done.err) == (
            f"{project.name}\n",
            False,
            False,
        )
    # The first is built again with no download, and still has its result.
    unreachable = dict.fromkeys(("PIP_INDEX_URL", "CONDA_CHANNEL_ALIAS"), "http://127.0.0.1:9")
    done = machine.run(projects[0], "--", "sh", "-c", "python main.py; cat /result", env=unreachable)
    assert (done.out, "Building" in done.err) == ("net-0\nnet-0\n", True)


def test_runs_at_the_same_time_stay_within_the_budget(machine):
    budget = machine.first + 8 * PACKAGE
    projects = [machine.project(f"together-{number}") for number in range(6)]
    with ThreadPoolExecutor(3) as pool:
        done = list(pool.map(lambda project: machine.run(project, budget=f"{budget / MB}MB"), projects))
    assert [one.out for one in done] == [f"{project.name}\n" for project in projects]
    assert machine.taken() <= OVERHEAD * budget


def test_clean_shows_and_takes_one_project_or_the_old(machine):
    one, other = machine.project("one"), machine.project("other")
    image, others = image_of(machine.run(one)), image_of(machine.run(other))
    before, taken = machine.tags(), machine.taken()
    listed = machine.invoke("clean", "--dry-run").expect(0).out
    assert re.search(rf"image dlstrata:project-\w+ \(2\d\.\d MB, last used just now, by {one}\)", listed)
    planned = machine.invoke("clean", "--project", one, "--dry-run", "--json").expect(0).json
    assert machine.invoke("clean", "--older-than", "1d", "--json").expect(0).json["removed"] == []
    assert machine.tags() == before

    done = machine.invoke("clean", "--project", one, "--json").expect(0).json
    assert done["removed"] == planned["removed"] == [item["name"] for item in done["items"]]
    assert (image in before - machine.tags(), len(before - machine.tags())) == (True, 2)
    assert taken - machine.taken() >= 2 * PACKAGE  # It was in a layer, and in a builder stage.
    assert others in machine.tags()
    machine.invoke("clean", "--project", machine.folder / "no-such").expect(2, "is no folder")


def test_a_killed_build_leaves_nothing_in_the_store(machine):
    store = machine.folder / "store"
    with machine.start(machine.project("killed")) as process:
        wait_for(lambda: list(store.glob("context-*/*/*/Dockerfile")), "the context")
        os.killpg(process.pid, signal.SIGSTOP)
        (left,) = store.glob("context-*")
        listed = machine.invoke("clean", "--dry-run").out
        os.killpg(process.pid, signal.SIGKILL)
    assert str(left) not in listed
    machine.invoke("clean", "--dry-run").expect(0, f"Would remove folder {left}")
    machine.run(machine.folder / "killed")
    assert list(store.glob("context-*")) == []


def test_two_users_of_a_group_share_the_store_and_the_engine(machine):
    store = machine.folder / "shared"
    store.mkdir()
    os.chown(store, 0, GROUP)
    store.chmod(0o2775)
    socket = Path(machine.env["DOCKER_HOST"].removeprefix("unix://"))
    os.chown(socket, 0, GROUP)
    plugins = json.loads(machine.docker("info", "--format={{json .ClientInfo.Plugins}}"))
    for uid in (ADA, BOB):
        (own := machine.folder / f"home-{uid}/.docker/cli-plugins").mkdir(parents=True)
        for plugin in plugins:
            (own / f"docker-{plugin['Name']}").symlink_to(plugin["Path"])
    for uid in (ADA, BOB, ADA):
        home = machine.folder / f"home-{uid}"
        project = write(
            home / "net", {"main.py": "import theano, inflection", "run.sh": "python main.py\r\n"}
        )
        write(project, {"requirements.txt": "theano==1.0.5\ninflection==0.3.1\n"})
        command("chown", "-hR", f"{uid}:{uid}", home).expect(0)
        if uid == BOB:  # He must build too, from the files that she downloaded.
            cleaned = machine.invoke(
                "clean", "--project", machine.folder / f"home-{ADA}/net", **machine.as_user(uid)
            )
            cleaned.expect(0, "Removed image dlstrata:project-")
        done = machine.run(project, "--", "sh", "run.sh", budget="20GB", **machine.as_user(uid))
        assert uid == ADA or re.search(r"Building \S+: about", done.err)
    assert {path.stat().st_uid for path in store.glob("downloads/" + "?" * 64)} == {ADA}


def test_with_no_budget_at_all_only_what_can_be_made_again_goes(machine, tmp_path):
    projects = {name: machine.project(name) for name in ("busy", "named", "tagged", "idle", "fetched", "now")}
    images = {name: image_of(machine.run(projects[name])) for name in ("busy", "named", "tagged", "idle")}
    machine.run(projects["named"], "--image", images["named"], "--", "true")
    machine.docker("tag", images["tagged"], "theirs:renamed")
    fetching = [
        "run",
        "--project",
        projects["fetched"],
        "--network=host",
        "--setup",
        "touch /opt/conda/bin/x",
    ]
    machine.invoke(*fetching, "--", "true").expect(0, "Setting up")
    write(tmp_path, {"Dockerfile": "FROM scratch\nCOPY Dockerfile /"})
    machine.docker("build", "--network=none", "--tag=dlstrata:project-0123456789ab", tmp_path)
    machine.docker("volume", "create", "theirs")
    downloads = set((machine.folder / "store/downloads").iterdir())

    waiting = "touch started; until [ -e go ]; do sleep 0.1; done; python main.py"
    with machine.start(projects["busy"], "--", "sh", "-c", waiting) as busy:
        try:
            wait_for((projects["busy"] / "started").exists, "the run")
            done = machine.invoke(*machine.words(projects["now"], "--", "sh", "-c", "exit 7"), budget="0")
        finally:
            (projects["busy"] / "go").touch()
    done.expect(7, "to keep within 0 bytes")
    assert busy.returncode == 0
    kept = {
        images["busy"],
        images["named"],
        images["tagged"],
        image_of(done),
        "dlstrata:project-0123456789ab",
    }
    assert (kept - machine.tags(), images["idle"] in machine.tags()) == (set(), False)
    assert "theirs" in machine.docker("volume", "ls", "--quiet").split()
    assert downloads <= set((machine.folder / "store/downloads").iterdir())
    assert "Setting up" not in machine.invoke(*fetching, "--", "true").expect(0).err
    rebuilt = command("docker", "build", "--progress=plain", "--network=none", tmp_path, env=machine.env)
    rebuilt.expect(0, "CACHED")

    machine.invoke("clean", "--older-than", "0").expect(0, f"Removed image {images['busy']}")
    assert {"theirs:renamed", "dlstrata:project-0123456789ab"} <= machine.tags()
    # The first project is gone, whose steps alone showed that the stack's layers in the cache are ours.
    machine.docker("rmi", "theirs:renamed")
    machine.invoke("clean", "--older-than", "0").expect(0)
    for home in machine.folder.glob("home-*"):  # Only its owner can find a copy of the context.
        assert (
            machine.invoke("clean", "--json", **machine.as_user(home.stat().st_uid)).expect(0).json["removed"]
            == []
        )
    assert machine.taken() < PACKAGE
