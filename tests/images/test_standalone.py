"""A project's image computes what `run` computes, under plain Docker, Podman and Apptainer."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.cli import INVOKE, command, invoke
from support.daemons import small_disk, wait_for
from support.other_user import OtherUser
from support.podman import podman_machine
from support.projects import write

from dlstrata import paths
from dlstrata.apptainer import images, program
from dlstrata.progress import Progress
from dlstrata.running import standalone

pytestmark = pytest.mark.shard("clusters")
TRAIN = """import json, os, subprocess, sys
import keras, theano
from leafnet import layers
def read(path):
    return open(path).read() if os.path.exists(path) else None
print(json.dumps([
    layers.WIDTH, keras.backend.image_data_format(), theano.config.optimizer, sys.argv[1:], os.getcwd(),
    [os.environ.get(name) for name in ("MPLBACKEND", "DLSTRATA_MODE", "SEED", "UID", "NOTE", "NUM_PASSES")],
    subprocess.check_output(["own-tool"]).decode(), subprocess.check_output(["set-up-tool"]).decode(),
    open("..\\\\Data\\\\rows.csv").read(),
    read("/home/ada/leafnet/data/rows.csv"), read("/app/data/rows.csv"),
]))
"""
PROJECT = {
    "__init__.py": "",
    "layers.py": "WIDTH = 3",
    "src/train.py": TRAIN,
    "src/other.py": "import keras, theano",
    "bin/own-tool": "#!/bin/sh\nprintf own",
    "data/rows.csv": "1,2",
    "keras.json": '{"image_data_format": "channels_first", "backend": "theano"}',
    ".theanorc": "[global]\noptimizer = fast_compile\n",
    "Dockerfile": "FROM python:3.6\nCOPY . /app\nWORKDIR /app/src\nENV PATH=/app/bin:$PATH SEED=7 UID=1000\n"
    'ENV NOTE="`echo evaluated` it\'s" NUM_PASSES=2 API_KEY=of-the-author\n',
}
SETUP = "touch made.so ~/corpus.txt; cd /usr/local/bin; umask 077; "
SETUP += r"printf '#!/bin/sh\nprintf done' > set-up-tool; chmod +x set-up-tool"
OPTIONS = ["--cuda=9.2", "--mode=theano-cpu", "--workdir=src", f"--setup={SETUP}"]
COMMAND = ["python", "train.py", '$(echo evaluated) "a"']
VARIABLES = ["agg", "theano-cpu", "7", "1000", "`echo evaluated` it's", "2"]
COMPUTED = [
    3,
    "channels_first",
    "fast_compile",
    COMMAND[2:],
    "/work/src",
    VARIABLES,
    "own",
    "done",
    *["1,2"] * 3,
]
NOBODY = 65534  # Apptainer needs a user who has a name.
EARLIER = b"#!".ljust(32) + b"SIF_MAGIC\0"
SMALL = ["--cuda=9.2", "--backends=theano", "--cpu-only"]


@pytest.fixture
def project(tmp_path):
    write(tmp_path / "leafnet", PROJECT)
    (tmp_path / "leafnet/bin/own-tool").chmod(0o755)
    return tmp_path / "leafnet"


def used(done):
    return re.search(r"dlstrata:run-\w+", done.err)[0]


def plain_docker(image, project, *words, options=()):
    usual = ["--rm", "--pull=never", "--network=none", f"--volume={project}:/work"]
    return command("docker", "run", *usual, *options, image, *words).expect(0)


def test_the_image_that_run_names_computes_the_same_alone(run_anywhere, project, client):
    done = run_anywhere(project, *OPTIONS, "--env=MY_TOKEN=of-the-user", "--", *COMMAND).expect(
        0, "Setting up"
    )
    assert done.json == COMPUTED
    alone = plain_docker(used(done), project, *COMMAND)
    assert alone.json == COMPUTED
    assert "API_KEY" in alone.err
    assert plain_docker(used(done), project, "python", "src/other.py").out == ""
    plain_docker(used(done), project, "--help").expect(0, "usage: docker run")
    # Another user cannot make the link at the top, and is told.
    other = plain_docker(used(done), project, "true", options=["--user=4321"])
    assert "The code takes /app to mean /work" in other.err

    held = json.dumps([client.api.inspect_image(used(done)), client.api.history(used(done))])
    assert not re.search(f"of-the-user|of-the-author|{project.parent}", held)
    assert client.api.inspect_image(used(done))["Config"]["User"] == "0"

    assert used(run_anywhere(project, *OPTIONS, "--", *COMMAND).expect(0)) == used(done)
    # Other settings give another image, on the same layer of the setup.
    again = run_anywhere(project, *OPTIONS, "--channels=last", "--", *COMMAND).expect(0)
    assert (again.json[1], "Setting up" in again.err) == ("channels_last", False)
    assert plain_docker(used(again), project, *COMMAND).json[1] == "channels_last"
    invoke("clean", "--dry-run").expect(0, used(done), used(again))

    # A setup that is done again takes its old images with it.
    (project / "src/made.so").unlink()
    last = run_anywhere(project, *OPTIONS, "--", *COMMAND).expect(0, "Setting up")
    assert not client.images.list(used(done)) + client.images.list(used(again))
    client.images.remove(used(last))


def test_an_exported_project_computes_the_same_under_plain_apptainer_and_podman(project, cluster):
    login = cluster.login
    folder = login.new_folder()
    words = ["export", "--project", project, "--output", folder / "net.sif", "--cpu-only", "--network=none"]
    done = invoke(*words, *OPTIONS, "--json", "--", *COMMAND).expect(
        0, "src/made.so", "corpus.txt", "API_KEY"
    )
    assert (done.json["verified_on_gpu"], done.json["cards"]) == (False, {"theano": []})
    assert done.json["verify"]["summary"].endswith("No GPU was used.")
    image = images.provide(str(folder / "net.sif"), Progress())
    assert (done.json["sha256"], list(folder.iterdir())) == (image.id, [image.path])
    described = standalone.describe(image.labels)
    assert (described.stack, described.mode) == ("cuda9.2-cudnn7", "theano-cpu")
    assert described.setup == {SETUP: ["/work/src/made.so"]}
    listing = [program.unsquashfs(Progress()), "-offset", image.offset, "-ll", image.path]
    assert "-rwxr-xr-x" in command(*listing, "/usr/local/bin/set-up-tool").out

    login.run("apptainer", "build", "--sandbox", folder / "box", image.path).expect(0)
    options = ["-B", f"{login.give(project)}:/work", "--pwd", "/work", folder / "box"]
    for action in ("run", "exec"):
        alone = login.run("apptainer", action, *options, *COMMAND, env={"PYTHONPATH": "/of/the/host"})
        # The image is read-only here, so only its links under /home exist.
        assert alone.expect(0, "The code takes /app to mean /work").json == [*COMPUTED[:-1], None]
    cards = login.run(
        "apptainer", "exec", *options, "printenv", "SLURM_JOB_GPUS", env={"SLURM_JOB_GPUS": "1"}
    )
    assert cards.out == "1\n"
    shutil.rmtree(folder)

    tag = done.json["image"]
    with podman_machine() as machine:
        command("docker", "save", "--output", machine.home / "image.tar", tag).expect(0)
        machine.run("podman", "load", "--input", machine.give(machine.home / "image.tar")).expect(0)
        options = ["--rm", "--pull=never", "--network=none", f"--volume={machine.give(project)}:/work"]
        assert machine.run("podman", "run", *options, tag, *COMMAND).expect(0).json == COMPUTED


def test_a_user_without_fuse_or_apptainer_exports_a_stack_over_an_earlier_file(build):
    build(*SMALL)
    # Apptainer must be able to reach its own files, which pytest's folders would keep it from.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        home = write(Path(name), {"a, b:c/stack.sif": EARLIER})
        output = home / "a, b:c/stack.sif"
        options = OtherUser(home, NOBODY).options() | {"env": {"HOME": home, "DLSTRATA_CACHE": home}}
        (home / "downloads").symlink_to(paths.cache() / "downloads")
        done = invoke("export", *SMALL, "--output", output, **options)
        done.expect(0, "0 failed", "No GPU was used", "theano computes only on the CPU")
        labels = images.provide(str(output), Progress()).labels
        assert labels["dlstrata.variant"] == "cuda9.2-cudnn7-theano-cpu"
        assert [*output.parent.iterdir(), *home.glob("apptainer/.*")] == [output]


def test_an_export_that_fails_keeps_the_earlier_file_and_nothing_else(build, tmp_path):
    build(*SMALL)
    with small_disk("50m") as disk, tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        output, env = write(disk, {"a.sif": EARLIER}) / "a.sif", {"APPTAINER_TMPDIR": scratch}

        def is_clean():
            return [*disk.iterdir(), *Path(scratch).iterdir()] == [output] and output.read_bytes() == EARLIER

        words = ["export", *SMALL, "--output", str(output)]
        invoke(*words, env={"APPTAINER_TMPDIR": disk}).expect(3, f"{disk} is full", "APPTAINER_TMPDIR")
        assert is_clean()
        invoke(*words, env=env).expect(3, f"{disk} is full")
        assert is_clean()
        for stop in (subprocess.Popen.terminate, subprocess.Popen.kill):
            with subprocess.Popen(["env", f"APPTAINER_TMPDIR={scratch}", *INVOKE, *words]) as process:
                wait_for(lambda: list(Path(scratch).glob("*/build-temp-*/rootfs/opt")), "the unpacking")
                stop(process)
            wait_for(is_clean, "the clean-up")

    project = write(tmp_path / "net", {"a.py": "import theano"})
    words = ["export", "--project", project, "--cuda=9.2", "--cpu-only", "--output", tmp_path / "b.sif"]
    shadow = "echo 'raise SystemExit(1)' > /opt/conda/lib/python3.6/site-packages/sitecustomize.py"
    invoke(*words, "--network=none", "--setup=false").expect(1, "nothing was written")
    invoke(*words, "--network=none", f"--setup={shadow}").expect(1, "did not pass verify")
    assert list(tmp_path.iterdir()) == [project]


def test_the_settings_of_an_exported_folder_compute_the_same(project, build, containers, tmp_path):
    """test_export_project.py builds a whole folder. This adds only its settings to a stack's image."""
    folder, tag = tmp_path / "out", containers.tag()
    invoke("export", "--project", project, "--output", folder, *OPTIONS[:2], "--", *COMMAND).expect(0)
    settings = re.search(r"COPY settings /\n(ENV .*\n)+", (folder / "Dockerfile").read_text())[0]
    tool = "RUN printf '#!/bin/sh\\nprintf done' > /bin/set-up-tool && chmod +x /bin/set-up-tool"
    (folder / "Dockerfile").write_text(f"FROM {build(*SMALL)}\n{settings}{tool}\n")
    command("docker", "build", "--network=none", f"--tag={tag}", folder).expect(0)
    assert plain_docker(tag, project, *COMMAND).json == COMPUTED
    variables = json.loads((folder / "devcontainer.json").read_text())["containerEnv"]
    assert variables == {"UID": VARIABLES[3], "NOTE": VARIABLES[4]}
