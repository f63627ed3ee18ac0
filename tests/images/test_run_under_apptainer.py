"""`invoke run` for an ordinary user who has only Apptainer, with FUSE denied."""

import os
import pty
import signal
import time
from contextlib import contextmanager, suppress

import pytest
import requests
from support.cli import INVOKE, free_port, invoke
from support.daemons import Registry, wait_for
from support.exported import THEANO
from support.projects import write

pytestmark = [pytest.mark.shard("clusters"), pytest.mark.xdist_group("cluster")]


@pytest.fixture
def run(cluster, cpu_sif):
    return lambda project, *words, **options: cluster.login.invoke(
        "run", "--project", project, "--image", cpu_sif, *words, **options
    )


@contextmanager
def started(cluster, cpu_sif, project, script, *options):
    """Yield once the script has printed its first line."""
    words = [*INVOKE, "run", "--project", project, "--image", cpu_sif, *options, "--", "sh", "-c", script]
    with cluster.login.start(*words) as process:
        try:
            assert process.stdout.readline() == "ready\n", process.stderr.read()
            yield process
            process.wait(30)
        finally:
            process.kill()


def last_state(cluster):
    return cluster.login.invoke("runs", "--json").json["runs"][-1]["state"]


def test_it_computes_what_docker_computes_with_the_projects_settings(
    run, run_anywhere, home_project, tmp_path
):
    files = {
        "keras.json": '{"backend": "theano", "image_data_format": "channels_first", "epsilon": 0.001}',
        "src/lib/__init__.py": "SIZE = 3\n",
        "tools/go.sh": "#!/bin/sh\r\npython tools/train.py\r\n",
        "tools/train.py": (
            "import keras.backend as K, lib, numpy as np, theano\n"
            "x = K.variable(np.arange(lib.SIZE))\n"
            "print(K.image_data_format(), K.epsilon(), theano.config.floatX, K.eval(K.exp(x)))\n"
        ),
    }
    docker = run_anywhere(write(tmp_path, THEANO | files), "--", "sh", "tools/go.sh").expect(0, "first 0.001")
    assert run(home_project(files), "--", "sh", "tools/go.sh").expect(0, "uses the image").out == docker.out


def test_words_and_variables_stay_text_and_the_hosts_stay_out(run, home_project, cluster):
    project, odd = home_project(), os.fsdecode(b"$(touch x) `touch x` '\"\\ caf\xe9\n&")
    (folder := project.parent / f'{project.name} a,b:"c').mkdir()
    script = 'printf "%s|" "$1" "$2" "$ODD" "${OF_THE_HOST:-}"; ls /data,1; ls ~/..'
    (folder / "found").touch()
    words = ["--env", f"ODD={odd}", "--mount", f"{folder}:/data,1:ro", "--", "sh", "-c", script, "-", odd, ""]
    hosts = {"OF_THE_HOST": "1", "APPTAINERENV_OF_THE_HOST": "1", "APPTAINER_BIND": "/no/such"}
    done = run(project, *words, env=hosts)
    assert done.expect(0).out == f"{odd}||{odd}||found\nuser\n"
    assert not (project / "x").exists()


def test_only_the_notebook_command_is_given_an_address(run, home_project):
    assert run(home_project(), "--", "echo", "notebook").expect(0).out == "notebook\n"


def test_exit_statuses(run, home_project):
    project = home_project()
    run(project, "--", "sh", "-c", "exit 255").expect(255)
    run(project, "--", "sh", "-c", "kill -SEGV $$").expect(139)
    run(project, "--", "no-such-program").expect(127, "command not found")
    run(project, "--", "theano-gpu", "true").expect(3, "without CUDA")
    run(project, "--", "python", "-c", "import sys; sys.tracebacklimit = 0; import lasagne").expect(
        1, "--packages"
    )
    run(project, "--read-only", "--", "touch", "x").expect(1, "Read-only file system")
    run(project, "--network", "bridge", "--", "true").expect(2, "Apptainer has no network")
    run(project, "--packages", "keras==1.2.2", "--", "true").expect(2, "would have no effect")
    run(project, "--cuda", "9.2", "--packages", "keras>=2", "--", "true").expect(0)


def test_code_for_another_release_of_keras_is_refused(run, home_project):
    project = home_project(
        {"old.py": "import keras, theano\nprint(f'{1}')\n", "requirements.txt": "keras==1.2.2\n"}
    )
    run(project, "--", "python", "old.py").expect(2, "needs keras==1.2.2", "--packages keras==2.2.4")
    run(project, "--packages", "keras==2.2.4", "--", "python", "old.py").expect(0)


def test_code_for_another_python_is_refused(run, home_project):
    project = home_project({"old.py": "import theano\nprint 1 / 2\n"})
    run(project, "--", "python", "old.py").expect(2, "py27", "add: --stack cuda9.2-cudnn7")
    run(project, "--stack", "cuda9.2-cudnn7", "--", "python", "-V").expect(0)


def test_keras_takes_the_backend_that_the_image_has(run, home_project):
    project = home_project({"net.py": "import keras\n", "flow.py": "import tensorflow\n"})
    (project / ".theanorc").unlink()
    run(project, "--", "python", "net.py").expect(0, "so Keras computes on theano")
    run(project, "--", "python", "flow.py").expect(2, "invoke export")


def test_the_option_outweighs_the_shells_cards(run, home_project):
    words = ("--env", "CUDA_VISIBLE_DEVICES=1", "--", "printenv", "CUDA_VISIBLE_DEVICES")
    assert run(home_project(), *words, env={"CUDA_VISIBLE_DEVICES": "0"}).out == "1\n"


def test_what_is_written_anywhere_is_kept_for_the_next_run(run, home_project):
    project, places = home_project(day="2018-01-01"), "../results /tmp/a ~/b /opt/c /var/tmp/d"
    run(project, "--", "sh", "-c", f"for p in {places}; do mkdir $p && echo $p >$p/f; done").expect(0, "Kept")
    done = run(project, "--", "sh", "-c", f"for p in {places}; do cat $p/f; done; touch .git/hooks/x")
    assert done.expect(1, "Read-only").out.split() == places.replace("~", "/home/user").split()


def test_a_setup_that_the_image_lacks_runs_first(run, home_project):
    done = run(home_project(), "--setup", "echo made | tee made", "--", "theano-cpu", "cat", "made")
    assert done.expect(0, "The image lacks this setup").out == "made\n"


def test_the_projects_one_image_needs_no_option(cluster, cpu_sif, home_project):
    project = home_project()
    cluster.login.invoke("run", "--project", project, "--", "true").expect(
        3, "invoke export", "--image NAME.sif"
    )
    os.link(cpu_sif, project / "net.sif")
    cluster.login.invoke("run", "--project", project, "--", "true").expect(0, "net.sif")


def test_an_image_that_publish_pushed(cluster, home_project, tmp_path):
    project = write(tmp_path / "project", THEANO)
    with Registry(tmp_path) as registry:
        name = f"{registry.address}/lab/net"
        options = ("--project", project, "--cuda", "9.2", "--cpu-only", "--tag", "v1")
        invoke("publish", "--repository", name, *options).expect(0)
        script = "import net, theano; print(theano.config.floatX)"
        words = ("run", "--project", home_project(), "--image", f"{name}:v1", "--", "python", "-c", script)
        assert cluster.login.invoke(*words).expect(0, f"uses the image {name}:v1").out == "float32\n"


def test_a_signal_reaches_the_command_once(cluster, cpu_sif, home_project):
    script = "trap 'echo caught' TERM; echo ready; for i in 1 2 3 4 5 6; do sleep 0.3; done; exit 9"
    with started(cluster, cpu_sif, home_project(), script) as process:
        process.terminate()
        assert process.stdout.read() == "caught\n"
    assert (process.returncode, last_state(cluster)) == (9, "interrupted")


def test_a_second_signal_kills(cluster, cpu_sif, home_project):
    script = "trap 'echo caught' INT; echo ready; while :; do sleep 0.2; done"
    with started(cluster, cpu_sif, home_project(), script) as process:
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "caught\n"
        time.sleep(0.2)  # Two signals at the same moment count as one.
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130


def test_a_killed_run_ends_its_command_and_keeps_its_files(cluster, cpu_sif, home_project, run):
    project = home_project()
    with started(cluster, cpu_sif, project, "echo 1 >/out; echo ready; exec sleep 54321") as process:
        process.kill()
    wait_for(lambda: cluster.login.run("pgrep", "-fx", "sleep 54321").status == 1, "the command to end")
    assert last_state(cluster) == "cut off"
    assert run(project, "--", "cat", "/out").out == "1\n"


def test_a_closed_pipe_ends_the_command(cluster, cpu_sif, home_project):
    words = [*INVOKE, "run", "--project", home_project(), "--image", cpu_sif, "--", "yes"]
    done = cluster.login.run("bash", "-o", "pipefail", "-c", '"$@" | head -1', "-", *words)
    assert (done.status, done.out) == (141, "y\n")


def test_a_port_is_served_with_no_network(cluster, cpu_sif, home_project):
    port, script = free_port(), "echo ready; exec python -m http.server --bind 127.0.0.1 8000"
    with started(
        cluster, cpu_sif, home_project(), script, "--network=none", f"--port={port}:8000"
    ) as process:

        def page():
            with requests.Session() as session, suppress(requests.ConnectionError):
                session.trust_env = False
                return session.get(f"http://127.0.0.1:{port}/net.py", timeout=10).text

        wait_for(lambda: page() == THEANO["net.py"], "the server")
        process.terminate()


def test_a_shell_on_a_terminal_has_job_control_and_is_recorded(cluster, cpu_sif, home_project):
    near, far = pty.openpty()
    words = [*INVOKE, "run", "--project", home_project(), "--image", cpu_sif, "--", "bash"]
    seen = b""

    def wait_to_see(text):
        nonlocal seen
        while text not in seen:
            seen += os.read(near, 4096)

    with cluster.login.start(*words, stdin=far, stdout=far, stderr=far) as process:
        os.close(far)
        wait_to_see(b"/work$ ")
        os.write(near, b"sh -c 'echo $((6 * 7)); exec sleep 600'\n")
        wait_to_see(b"42")
        os.write(near, b"\x03")
        wait_to_see(b"^C")
        os.write(near, b"exit 5\n")
        assert process.wait(30) == 5
    os.close(near)
    assert b"job control" not in seen
    cluster.login.invoke("runs", "--show", "last").expect(0, "\n42\n", "failed (5)")


def test_an_unpacked_image_that_lost_files_is_unpacked_again_beside_a_run(
    cluster, cpu_sif, run, home_project
):
    project, disk = home_project(), cluster.login.new_folder()
    cluster.login.environment["DLSTRATA_LOCAL_DISK"] = disk
    script = "echo ready; until [ -e go ]; do sleep 0.1; done; python -c 'import h5py'"
    try:
        with started(cluster, cpu_sif, project, script) as process:
            assert "Unpacking" not in run(project, "--", "true").expect(0).err
            next(disk.glob("*/*/root/opt/conda/lib/python3.6/this.py")).unlink()
            run(project, "--", "python", "-m", "this").expect(0, "Unpacking")
            (project / "go").touch()
        assert process.returncode == 0
    finally:
        del cluster.login.environment["DLSTRATA_LOCAL_DISK"]
        cluster.login.run("rm", "-rf", disk)


def test_no_room_for_the_image_is_an_error(cluster, run, home_project):
    with cluster.small_disk("1m") as disk:
        run(home_project(), "--", "true", env={"DLSTRATA_LOCAL_DISK": disk}).expect(3, "no local disk with")
