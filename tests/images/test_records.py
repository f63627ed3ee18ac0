"""The record of a run on the engine, `runs`, and `run --again`."""

import json
import os
import pty
import subprocess

import pytest
from support.cli import INVOKE, command, invoke
from support.daemons import small_disk, wait_for
from support.projects import write

from dlstrata.running import data_folder

TRAIN = (
    "import sys, theano.tensor as T\nx = T.fscalar()\nprint('result', (x * 2).eval({x: int(sys.argv[1])}))\n"
)


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("DLSTRATA_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def project(tmp_path):
    return write(tmp_path / "project", {"train.py": TRAIN}, "2018-06-01")


def last():
    return invoke("runs", "--show", "last", "--json").expect(0).json


def test_a_run_leaves_a_record_outside_the_project_with_no_secret(run, project, data, client):
    write(project, {"train.py": TRAIN + "import os; print(os.environ['HF_TOKEN'])\n"})
    done = run(project, "--env", "HF_TOKEN=zebra", "--", "python", "train.py", "4").expect(0, "zebra")
    found = last()
    record, (task,) = found["record"], found["tasks"]
    assert f"Run {found['id']} uses the image {record['image']['name']}\n" in done.err
    assert client.images.get(record["image"]["name"]).id == record["image"]["id"]
    assert (task["state"], task["status"], task["kinds"]) == ("completed", 0, ["cpu"])
    assert record["created"] <= task["started"] < task["ended"]
    commit = command("git", "-C", project, "rev-parse", "HEAD").out.strip()
    parts = (
        commit,
        "+import os; print",
        "theano on the CPU",
        "result 8.0\n***\n",
        "theano 1.0.5",
        "| /work |",
    )
    invoke("runs", "--show", found["id"]).expect(0, *parts)
    lock = command("sha256sum", f"{found['folder']}/dlstrata.lock").out.split()[0]
    assert lock == record["image"]["lock"]
    command("grep", "-r", "zebra", data).expect(1)
    assert command("git", "-C", project, "status", "--short").out == " M train.py\n"


def test_a_repair_is_recorded_only_where_it_was_made(run, project):
    write(project, {"train.py": "import theano, theano.sandbox.cuda as cuda\nprint(cuda.cuda_available)\n"})
    run(project, "--", "true").expect(0)
    assert last()["tasks"][0]["repairs"] == []
    run(project, "--", "python", "train.py").expect(0)
    assert last()["tasks"][0]["repairs"]


def test_a_repeat_names_what_differs(run, project, tmp_path):
    (tmp_path / "digits").mkdir()
    words = ("--mount", "digits:/data:ro", "--env", "A=1", "--env", "MY_KEY", "--", "python", "train.py", "4")
    run(project, *words, cwd=tmp_path, env={"MY_KEY": "zebra", "THEANO_FLAGS": "floatX=float64"}).expect(0)
    first, secret = last()["id"], {"MY_KEY": "other"}
    invoke("run", "--again", first).expect(2, "Give this again: --env MY_KEY")
    done = invoke("run", "--again", first, env=secret).expect(0, "result 8.0", "are those of the run")
    assert "differ" not in done.err and last()["record"]["repeats"] == first
    write(project, {"train.py": TRAIN.replace("2", "3") + "sys.exit(1)"})
    named = ("train.py has changed", "The variable A was 1, and is 2 now", "status was 0, and is 1 now")
    invoke("run", "--again", first, "--env", "A=2", env=secret).expect(1, "result 12.0", *named)


def test_a_repeat_compares_the_image_that_the_setup_made(run, project):
    run(project, "--setup", "touch /usr/local/bin/a", "--", "true").expect(0)
    first = last()["id"]
    assert "differ" not in invoke("run", "--again", first).expect(0, "are those of the run").err
    other = invoke("run", "--again", first, "--setup", "touch /usr/local/bin/b")
    assert other.expect(0, "Once it is set up, this differs").err.count("The image was") == 1


def test_a_repeat_takes_the_project_and_the_variable_that_are_given_now(run, project, tmp_path):
    run(project, "--env", "SEED", "--", "sh", "-c", "echo $SEED; cat a.json", env={"SEED": "1"}).expect(1)
    first, clone = last()["id"], write(tmp_path / "clone", {"train.py": TRAIN, "a.json": "{}"})
    assert invoke("run", "--again", first, env={"SEED": "2"}).out == "1\n"
    done = invoke("run", "--again", first, "--project", ".", "--env", "SEED", env={"SEED": "2"}, cwd=clone)
    assert done.expect(0, "a.json is new").out == "2\n{}"


def test_ctrl_c_on_a_terminal_is_recorded_even_if_the_command_then_exits_0(run, project):
    near, far = pty.openpty()
    script = "trap 'exit 0' INT; (echo ready; exec sleep 600)"
    words = [*INVOKE, "run", "--network=none", "--project", project, "--", "sh", "-c", script]
    with (
        subprocess.Popen(words, stdin=far, stdout=far, stderr=far) as process,
        os.fdopen(near, "r+b", 0) as screen,
    ):
        os.close(far)
        while b"ready" not in screen.readline():
            assert process.poll() is None
        screen.write(b"\x03")
        assert process.wait(30) == 0
    assert last()["state"] == "interrupted"


def test_the_named_image_can_be_given_again_and_a_copy_of_the_record_can_be_kept(run, project):
    run(project, "--", "python", "train.py", "1").expect(0)
    name = (image := last()["record"]["image"])["name"]
    run(project, "--image", name, "--record", project / "runs", "--", "python", "train.py", "1").expect(
        0, name
    )
    assert last()["record"]["image"] == image
    (copy,) = (project / "runs").iterdir()
    assert any(one["name"] == "theano" for one in json.loads((copy / "packages.json").read_text()))
    invoke("runs", "--show", copy.parent).expect(0, "result 2.0")


@pytest.mark.parametrize(("how", "state"), [("terminate", "interrupted"), ("kill", "cut off")])
def test_a_run_that_is_stopped_is_not_called_complete(run, project, own_containers, how, state):
    script = "trap 'exit 0' TERM; (echo ready; exec sleep 600)"
    words = [*INVOKE, "run", "--network=none", "--project", project, "--", "sh", "-c", script]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL) as process:
        assert process.stdout.readline() == b"ready\n"
        assert last()["state"] == "running"
        getattr(process, how)()
    invoke("runs").expect(0, state)
    invoke("runs", "--show", "last").expect(0, "\nready\n")
    wait_for(lambda: not own_containers(), "the container to go")


def test_a_disk_that_fills_leaves_the_output_and_a_true_record(run, project, monkeypatch, client):
    with small_disk("2m") as disk:
        monkeypatch.setenv("DLSTRATA_DATA", str(disk))
        done = run(project, "--", "sh", "-c", "cat /dev/zero >/tmp/filler; seq 100000; exit 4")
        assert done.expect(4).out.endswith("\n100000\n")
        invoke("runs").expect(0, "failed (4), disk full")
        for folder in data_folder.every():
            client.api.remove_volume(folder.volume)
