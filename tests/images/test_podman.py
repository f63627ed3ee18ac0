"""The tasks work for an ordinary user who has rootless Podman, and no Docker."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
import tarfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support.cli import INVOKE, free_port
from support.daemons import Registry, wait_for
from support.emulated import EmulatedGpu
from support.machine import UID
from support.podman import SOCKET, cdi_gpu, listed_card, podman_machine
from support.projects import wheel, write

pytestmark = pytest.mark.shard("podman")

SMALLEST = ("--cuda", "9.2", "--backends", "theano", "--cpu-only")
TAG = "dlstrata:cuda9.2-cudnn7-theano-cpu"
THEANO = {"model.py": "import theano"}
PASSWORD = "s3cret-of-the-test"


@pytest.fixture(scope="module")
def host():
    with podman_machine() as made:
        made.invoke("build", *SMALLEST).expect(0)
        yield made


@pytest.fixture
def project(host):
    yield host.give(write(host.new_folder() / "a, b:c", THEANO).parent) / "a, b:c"
    assert containers(host) == []


@pytest.fixture(params=["no socket", "usual socket", "DOCKER_HOST"])
def found_by(host, request):
    """Yield the variables under which Podman is found in each of the three ways."""
    if request.param == "no socket":
        yield {}
        return
    path = SOCKET if request.param == "usual socket" else f"{host.home}/api.sock"
    host.run("mkdir", "--parents", Path(path).parent).expect(0)
    with host.start("podman", "system", "service", "--time=0", f"unix://{path}") as service:
        wait_for(host.seen_from_outside(path).exists, "Podman's socket")
        yield {"DOCKER_HOST": f"unix://{path}"} if request.param == "DOCKER_HOST" else {}
        service.terminate()
    host.run("rm", "--force", path)


def containers(host):
    return host.run("podman", "ps", "--all", "--external", "--quiet").expect(0).out.split()


def inspect(host, image):
    return host.run("podman", "image", "inspect", image).expect(0).json[0]


def import_own(host, name):
    """Make a tiny image of the user's own, and return the line with its id."""
    path = host.new_folder() / "own.tar"
    with tarfile.open(path, "w") as archive:
        archive.add(__file__, "file")
    return host.run("podman", "import", path, name).expect(0).out


def words(project, *rest):
    return ["run", "--network=none", "--project", project, *rest]


def run(host, project, *rest, **options):
    return host.invoke(*words(project, *rest), **options)


def kept(done, path):
    return Path(re.search(rf"^  {re.escape(path)} \(.*\) is (.*)$", done.err, re.MULTILINE)[1])


@contextmanager
def started(host, project, script, *options, env=None):
    """Yield once the script has printed its first line."""
    command = [*INVOKE, *words(project, *options, "--", "sh", "-c", script)]
    with host.start(*command, env=env, stdin=subprocess.PIPE, start_new_session=True) as process:
        try:
            process.stdin.write("hello\n")
            process.stdin.close()
            assert process.stdout.readline() == "hello\n", process.stderr.read()
            yield process
            process.wait(60)
        finally:
            process.kill()


def test_the_image_is_the_one_that_docker_builds(host, build, client):
    ours, dockers = inspect(host, TAG)["Config"], client.api.inspect_image(build(*SMALLEST))["Config"]
    assert sorted(ours["Env"]) == sorted(dockers["Env"])
    for key in ("Entrypoint", "WorkingDir", "Volumes"):
        assert ours[key] == dockers[key]
    assert ours["Labels"].keys() == dockers["Labels"].keys()
    for label in ("org.opencontainers.image.description", "dlstrata.lock", "dlstrata.extras"):
        assert ours["Labels"][label] == dockers["Labels"][label]
    host.invoke("build", *SMALLEST).expect(0, "is up to date")


def test_verify_passes_and_leaves_nothing(host):
    report = host.invoke("verify", "--image", TAG, "--json").expect(0).json
    assert "passed" in {result["status"] for result in report["results"]}
    assert (containers(host), list(host.tmp.glob("dlstrata-podman-*"))) == ([], [])


@pytest.mark.parametrize("option", ["--builder=other", "--cache-to=type=inline", "--cache-from=cache"])
def test_the_options_of_buildkit_are_refused(host, option):
    host.invoke("build", *SMALLEST, option).expect(2, "Podman", option.partition("=")[0])


def test_another_registrys_image_is_not_taken_for_ours(host):
    host.run("podman", "tag", TAG, "registry.invalid/dlstrata:other").expect(0)
    host.invoke("verify", "--image", "dlstrata:other").expect(3, "has no image dlstrata:other")
    host.run("podman", "untag", TAG, "registry.invalid/dlstrata:other").expect(0)


def test_a_changed_package_never_gets_the_cached_step(host, project):
    for number in ("1", "2"):
        path = host.give(wheel(project.parent, "own", code=f"print({number})"))
        done = run(host, project, "--packages", path, "--", "python", "-c", "import own")
        assert done.expect(0).out == f"{number}\n"


def test_streams_status_and_owners(host, project, found_by):
    script = "echo out; echo err >&2; echo 1 > made; ls /sys/class/net > cards; exit 7"
    done = run(host, project, "--", "sh", "-c", script, env=found_by).expect(7)
    assert (done.out, "err" in done.err.splitlines()) == ("out\n", True)
    assert (project / "made").stat().st_uid == UID
    assert "eth0" not in (project / "cards").read_text()


def test_input_and_a_signal_reach_the_command(host, project, found_by):
    script = "trap 'echo 7 > /late; exit 9' INT; line=$(cat); (echo $line; exec sleep 600)"
    with started(host, project, script, env=found_by) as process:
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 9
    assert run(host, project, "--", "cat", "/late", env=found_by).expect(0).out == "7\n"


def test_a_second_signal_kills(host, project):
    with started(host, project, "trap 'echo caught' TERM; head -1; while :; do sleep 1; done") as process:
        process.terminate()
        assert process.stdout.readline() == "caught\n"
        time.sleep(0.1)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM


def test_a_closed_pipe_ends_the_command(host, project):
    done = host.run(
        "bash", "-o", "pipefail", "-c", '"$@" | head -1', "-", *INVOKE, *words(project, "--", "yes")
    )
    assert (done.status, done.out) == (141, "y\n")


def test_a_terminal_is_passed_on_only_if_there_is_one(host, project):
    test = [*INVOKE, *words(project, "--", "test", "-t", "0", "-a", "-t", "1")]
    host.run(*test).expect(1)
    near, far = pty.openpty()
    with host.start(*test, stdin=far, stdout=far) as process:
        assert process.wait(60) == 0
    os.close(near)
    os.close(far)


def test_a_port_is_served(host, project):
    port = free_port()
    script = "head -1; exec python -m http.server --bind 127.0.0.1 8000"

    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 30) as connection:
            connection.sendall(b"GET /model.py HTTP/1.0\r\n\r\n")
            return connection.makefile("rb").read().endswith(b"import theano")

    with started(host, project, script, "--port", f"{port}:8000") as process:
        wait_for(answers, "the server", 60)
        process.terminate()


def test_files_outside_the_project_are_kept_and_found_again(host, project):
    places = "/tmp/a /results/a /output/deep/a ~/a /var/tmp/a /top"
    script = f"mkdir -p /results /output/deep; for f in {places}; do echo x >> $f; wc -l < $f; done"
    assert run(host, project, "--", "sh", "-c", script).expect(0).out.split() == ["1"] * 6
    second = run(host, project, "--", "sh", "-c", script).expect(0)
    assert second.out.split() == ["2"] * 6
    file = kept(second, "/output") / "deep/a"
    assert (file.read_text(), file.stat().st_uid) == ("x\nx\n", UID)
    assert (
        "Kept outside" not in run(host, host.give(write(project / "b", THEANO)), "--", "true").expect(0).err
    )


@pytest.mark.parametrize(
    ("write_it", "read_it", "expected"),
    [
        (
            "ln -s /work /data; ln -s /no /broken; ln -s a /near",
            "readlink /data /broken /near",
            "/work /no a",
        ),
        ("ln -s loop /loop; ln -s bin/ /other", "readlink /loop /other", "loop bin/"),
        ("mkdir '/lr[1]'; echo 1 > '/lr[1]/a'; ln '/lr[1]/a' '/lr[1]/b'", "cat /lr*/*", "1 1"),
        ("touch /var/log/empty", "ls /var/log/empty", "/var/log/empty"),
        ("echo 1 > /var/spool/a", "cat /var/spool/a", "1"),
        ("for d in / /var/; do echo 1 > $d$(printf 'caf\\351'); done", "cat /caf* /var/caf*", "1 1"),
    ],
)
def test_unusual_files_are_kept(host, project, write_it, read_it, expected):
    run(host, project, "--", "sh", "-c", write_it).expect(0)
    assert run(host, project, "--", "sh", "-c", read_it).expect(0).out.split() == expected.split()


def test_a_killed_run_loses_nothing_and_leaves_nothing(host, project, found_by):
    with started(host, project, "mkdir /output; echo 7 > /output/a; head -1; sleep 600", env=found_by) as one:
        os.killpg(one.pid, signal.SIGKILL)
    wait_for(lambda: not containers(host), "the container's removal", 60)
    wait_for(lambda: not list(host.tmp.glob("dlstrata-podman-*")), "the end of the services", 60)
    assert run(host, project, "--", "cat", "/output/a", env=found_by).expect(0).out == "7\n"


def test_setup_is_kept_in_an_image_that_holds_no_secret(host, project, found_by):
    setup = "from setuptools import setup; setup(name='own', version='1', py_modules=['own'])"
    host.give(write(project, {"lib/setup.py": setup, "lib/own.py": "print(1)"}))
    asked = ["--env", f"TOKEN={PASSWORD}", "--setup", "pip install ./lib", "--", "python", "-c", "import own"]
    assert run(host, project, *asked, env=found_by).expect(0, "Setting up").out == "1\n"
    assert "Setting up" not in run(host, project, *asked, env=found_by).expect(0).err
    every = host.run("podman", "images", "--all", "--quiet").out.split()
    images = host.run("podman", "image", "inspect", *every).expect(0)
    assert PASSWORD not in images.out
    made = [one["Config"] for one in images.json if "setup-" in str(one["RepoTags"])]
    assert sorted(made[0]["Env"]) == sorted(inspect(host, TAG)["Config"]["Env"])


def test_a_read_only_project_cannot_be_changed(host, project):
    run(host, project, "--read-only", "--", "sh", "-c", "echo 1 > model.py").expect(
        2, "Read-only file system"
    )


def test_publish_uses_podmans_login_and_the_image_runs_alone(host, tmp_path):
    code = "import theano, helper\nopen('result', 'w').write(theano.config.floatX)"
    files = {"bin/train.py": code, "helper.py": "", ".theanorc": "[global]\nfloatX = float64\n"}
    project = host.give(write(host.new_folder(), files))
    run(host, project, "--", "python", "bin/train.py").expect(0)
    assert (project / "result").read_text() == "float64"
    (project / "result").unlink()
    with Registry(tmp_path, PASSWORD) as registry:
        plain = "--tls-verify=false"
        host.run("podman", "login", plain, "-u", "ci", "-p", PASSWORD, registry.address).expect(0)
        asked = ["--project", project, "--cpu-only", "--repository", f"{registry.address}/team/old", "--json"]
        (done,) = host.invoke("publish", *asked).expect(0).json["images"]
        stored = registry.get("team/old", f"manifests/{done['digest']}").json()
        assert stored["config"]["digest"] == done["config_digest"]
        host.run("podman", "pull", plain, done["tag"]).expect(0)
    alone = ["podman", "run", "--rm", "--network=none", "-v", f"{project}:/work", done["tag"]]
    host.run(*alone, "python", "bin/train.py").expect(0)
    assert ((project / "result").read_text(), (project / "result").stat().st_uid) == ("float64", UID)
    host.run("podman", "untag", done["tag"], done["tag"]).expect(0)


def test_an_image_is_pulled_from_a_registry_on_loopback(host, tmp_path):
    script = (
        "import sys\nfrom dlstrata.engine import connect\nwith connect() as e: print(e.pull(sys.argv[1]).id)"
    )
    with Registry(tmp_path, PASSWORD) as registry:
        name, plain = f"{registry.address}/team/base:1", "--tls-verify=false"
        pushed = import_own(host, name)
        host.run("podman", "push", plain, f"--creds=ci:{PASSWORD}", name).expect(0)
        host.run("podman", "rmi", name).expect(0)
        host.run("python", "-c", script, name).expect(1, "Unavailable", "authentication required")
        host.run("podman", "login", plain, "-u", "ci", "-p", PASSWORD, registry.address).expect(0)
        assert host.run("python", "-c", script, name).expect(0).out == pushed
    host.run("podman", "rmi", name).expect(0)


def test_a_label_of_any_text_is_committed_unchanged(host):
    text = json.dumps({"setup": "echo \"$HOME\" ${PATH} `id` 'a' \\ # é", "made": ["a file"] * 20_000})
    script = """import sys
from dlstrata.engine import connect
from dlstrata.runners.docker.runner import DockerRunner
from dlstrata.runners.interface import Session
with connect() as engine:
    with DockerRunner(engine).create(Session(engine.image(sys.argv[1]).id, ["true"])) as container:
        engine.commit(container.name, "own:label", {"text": open("text").read()}, ())
"""
    folder = host.give(write(host.new_folder(), {"text": text}))
    host.run("python", "-c", script, TAG, cwd=folder).expect(0)
    assert inspect(host, "own:label")["Labels"]["text"] == text
    host.run("podman", "rmi", "own:label").expect(0)


def source_package(host, project, tmp_path, setup):
    """Make the project need a package with this setup.py, and return the variables that let git find it."""
    folder = host.give(write(tmp_path / "own", {"setup.py": setup}, "2018-01-01"))
    url = f"https://example.invalid/{folder.parent.name}"  # What is known of an address is cached.
    rule = {"COUNT": "1", "KEY_0": f"url.{folder.as_uri()}.insteadOf", "VALUE_0": url}
    host.give(write(project, {"requirements.txt": f"git+{url}@v1#egg=own"}))
    return {f"GIT_CONFIG_{name}": value for name, value in rule.items()}


def test_a_step_has_no_network_and_its_failure_names_its_package(host, project, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        setup = f"""import setuptools, socket
socket.create_connection({server.getsockname()})
setuptools.setup(name="own", version="1")"""
        done = run(host, project, "--", "true", env=source_package(host, project, tmp_path, setup))
    done.expect(0, "does not build, and is left out")


def test_an_interrupted_build_leaves_no_step_running(host, project, tmp_path):
    name = f"sleep {free_port()}"
    env = source_package(host, project, tmp_path, f"import os; os.system('exec {name}')")

    def is_running():
        return host.run("pgrep", "--exact", "--full", name).status == 0

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with host.start(*INVOKE, *words(project, "--", "true"), env=env, **quiet) as process:
        wait_for(lambda: process.poll() is not None or is_running(), "the step")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 128 + signal.SIGINT
    wait_for(lambda: not is_running(), "the end of the step", 30)


def test_the_weights_of_a_model_are_exported(host, project):
    script = """import keras
dense = keras.layers.Dense(2, input_shape=[3], kernel_initializer="ones", name="dense")
keras.models.Sequential([dense]).save("model.h5")"""
    run(host, project, "--", "python", "-c", script).expect(0)
    host.invoke("export", "--model", "model.h5", "--output", "weights.npz", cwd=project).expect(0)
    script = "import numpy; print(sum(one.sum() for one in numpy.load('weights.npz').values()))"
    assert run(host, project, "--", "python", "-c", script).expect(0).out == "6.0\n"


def test_a_card_comes_through_cdi_and_is_never_left_out_in_silence(host, project, theano_image):
    host.invoke("build", "--cuda", "9.2", "--backends", "theano").expect(0)
    script = (
        "import theano.tensor as T, theano; x = T.vector(); print(theano.function([x], x * 2).maker.fgraph)"
    )
    with listed_card(host):
        run(host, project, "--", "true").expect(0, "warning: The engine offers no GPU", "nvidia-ctk cdi")
        host.invoke("verify", "--image", theano_image, "--require-gpu").expect(3, "nvidia-ctk cdi")
        gpu = EmulatedGpu(theano_image)
        with cdi_gpu(host, gpu.mounts, gpu.environment):
            run(host, project, "--mode", "theano-gpu", "--", "python", "-c", script).expect(0, "GpuElemwise")


def test_the_budget_takes_an_idle_projects_image_and_the_cached_stages(host, project):
    def images():
        return host.run("podman", "images", "--format={{.Repository}}:{{.Tag}}").expect(0).out.split()

    idle = write(host.new_folder(), THEANO)
    package = wheel(idle, "own", code="#" * 3_000_000)
    run(host, host.give(idle), "--packages", package, "--", "true").expect(0)
    listed = host.invoke("clean", "--project", idle, "--dry-run").expect(0).out
    sizes = host.invoke("clean", "--downloads", "--dry-run").expect(0).out
    (own,) = re.findall(r"Would remove image (dlstrata:project-\w+) \(\d", listed)
    done = run(host, project, "--", "true", env={"DLSTRATA_DISK_BUDGET": "0"}).expect(0, "to keep within 0")
    assert "warning" not in done.err
    left = images()
    assert (f"localhost/{TAG}" in left, f"localhost/{own}" in left) == (True, False)
    assert "<none>:<none>" not in left
    assert re.search(r"Would remove volume dlstrata-cache-\S+ \([1-9]", sizes), sizes


def test_clean_takes_all_of_ours_and_nothing_else(host):
    import_own(host, "own:1")
    before = host.run("podman", "images", "--all", "--quiet").out
    host.invoke("clean", "--downloads", "--dry-run").expect(0, f"Would remove image {TAG}")
    assert host.run("podman", "images", "--all", "--quiet").out == before
    host.invoke("clean", "--downloads").expect(0)
    listed = host.run("podman", "images", "--all", "--format={{.Repository}}:{{.Tag}}")
    assert listed.out.split() == ["localhost/own:1"]
    assert host.run("podman", "volume", "ls", "--quiet").out == ""


def test_a_vfs_store_builds_without_a_copy_for_each_step():
    """It is what Debian 12 gives a user with no settings."""
    with podman_machine("vfs") as host:
        host.invoke("build", *SMALLEST).expect(0, "vfs")
        host.invoke("build", *SMALLEST).expect(0, "is up to date")
        project = host.give(write(host.new_folder(), THEANO))
        for count in ("1", "2"):
            assert (
                run(host, project, "--", "sh", "-c", "echo >> /a; wc -l < /a").expect(0).out == f"{count}\n"
            )
        assert int(host.administer("du", "-sm", host.home / ".local/share/containers").out.split()[0]) < 4000
