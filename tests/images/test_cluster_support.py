"""The test cluster is what the other tests take it for."""

import pwd
from pathlib import Path

import pytest
from support.cli import command
from support.cluster import running_cluster
from support.daemons import wait_for
from support.machine import USER

pytestmark = pytest.mark.shard("clusters")


@pytest.fixture(scope="module")
def own_cluster():
    with running_cluster() as made:
        yield made


def test_the_user_has_slurm_and_apptainer_but_no_engine(own_cluster):
    script = "id -un; type -t docker podman; ls /run/docker.sock; sbatch --version; apptainer --version"
    said = own_cluster.login.run("bash", "-c", script).expect(0).out
    assert [line.split()[0] for line in said.splitlines()] == [USER, "slurm-wlm", "apptainer"]
    own_cluster.login.invoke("--list").expect(0, "doctor")
    assert USER not in {user.pw_name for user in pwd.getpwall()}


def test_an_array_waits_and_then_runs_on_the_node(own_cluster):
    login, slurm = own_cluster.login, own_cluster.slurm
    folder, script = login.new_folder(), "echo $(hostname) $CUDA_VISIBLE_DEVICES | tee /tmp/local"
    with slurm.paused():
        submit = ("sbatch", "--parsable", "--array=0-1", "--gres=gpu:2", "--output=%a", "--wrap", script)
        job = login.run(*submit, cwd=folder).expect(0).out.strip()
        assert slurm.states(job) == {f"{job}_0": "PENDING", f"{job}_1": "PENDING"}
    slurm.wait()
    assert set(slurm.states(job).values()) == {"COMPLETED"}
    assert [(folder / task).read_text() for task in "01"] == ["node1 0,1\n"] * 2
    assert (own_cluster.node.tmp / "local").exists() and not (login.tmp / "local").exists()


def test_a_small_disk_fills_on_both_machines(own_cluster):
    with own_cluster.small_disk("64k") as disk:
        own_cluster.login.run("fallocate", "--length=1M", disk / "a").expect(1, "No space left")
    with own_cluster.small_disk("64k", at=own_cluster.node.tmp):
        own_cluster.node.run("fallocate", "--length=1M", "/tmp/a").expect(1, "No space left")
        own_cluster.login.run("fallocate", "--length=1M", "/tmp/a").expect(0)


def test_nv_binds_the_emulated_driver_on_the_node_alone(own_cluster, theano_image, client):
    login, cache = own_cluster.login, Path("/etc/ld.so.cache").read_bytes()
    box = login.new_folder()
    container = client.containers.create(theano_image)
    try:
        unpack = 'docker export "$0" | tar -xC "$1" --exclude=opt --exclude=usr/local --exclude=dev'
        command("sh", "-c", unpack, container.id, box).expect(0)
    finally:
        container.remove(v=True)
    listing = ("apptainer", "exec", "--nv", login.give(box), "ls", "/.singularity.d/libs")
    with own_cluster.emulated_gpu(theano_image):
        own_cluster.node.run(*listing).expect(0, "libcuda.so.1", "libnvidia-ml.so.1")
        assert Path("/etc/ld.so.cache").read_bytes() == cache
        assert "libcuda" not in login.run(*listing).out
    assert "libcuda" not in own_cluster.node.run(*listing).out


def test_nothing_outlives_the_cluster():
    with running_cluster() as made:
        made.login.run("sbatch", "--wrap", "echo $$ >starting; mv starting pid; sleep 600").expect(0)
        wait_for((made.login.home / "pid").exists, "the job")
        pids = [path.read_text() for path in (made.login.home / "pid", *made.slurm.folder.glob("*.pid"))]
    assert len(pids) == 4 and not made.folder.exists()
    assert [pid for pid in pids if Path(f"/proc/{int(pid)}/cwd").exists()] == []
