"""What needs an engine of its own: one that starts empty, has a GPU hook, fills up or is cleaned."""

import json
import subprocess
import sys
from contextlib import closing

import docker
import pytest
from support.cli import command, free_port, invoke
from support.containers import Containers, rows
from support.daemons import Registry, second_engine, small_disk

from dlstrata.build import base_image
from dlstrata.engine import connect
from dlstrata.progress import Progress

# As the real hook does: it reads which GPUs are wanted, and puts the driver in the container.
HOOK = """#!{python}
import json, shutil, sys
config = json.load(open(json.load(sys.stdin)["bundle"] + "/config.json"))
json.dump(config["process"]["env"], open("{folder}/asked", "w"))
shutil.copy("{driver}/libcuda.so.1", config["root"]["path"] + "/usr/lib/x86_64-linux-gnu")
"""


@pytest.mark.shard("engines")
def test_a_saved_and_loaded_image_on_an_engine_with_gpus(theano_image, stand_in_from, tmp_path):
    hook = tmp_path / "nvidia-container-runtime-hook"
    hook.write_text(HOOK.format(python=sys.executable, folder=tmp_path, driver=stand_in_from(theano_image)))
    hook.chmod(0o755)
    with second_engine(programs=tmp_path) as env:
        with subprocess.Popen(["docker", "save", theano_image], stdout=subprocess.PIPE) as saving:
            subprocess.run(
                ["docker", "-H", env["DOCKER_HOST"], "load", "-q"], stdin=saving.stdout, check=True
            )
        with closing(docker.DockerClient(env["DOCKER_HOST"])) as client, closing(Containers(client)) as owner:
            found = owner.run(theano_image, "theano-cpu", "python", "/samples/compiled.py").expect(0).json
            assert found["compiled"] == []
            # Without the image's own variable, only the request can ask for them.
            silent = owner.tag()
            container = owner.start(theano_image, "info")
            container.commit(*silent.split(":"), changes="ENV NVIDIA_VISIBLE_DEVICES=void")
            report = (
                invoke("verify", "--image", silent, "--mode", "theano-gpu", "--json", env=env).expect(1).json
            )
    asked = [item for item in json.loads((tmp_path / "asked").read_text()) if "VISIBLE_DEVICES" in item]
    assert asked[-1] == "NVIDIA_VISIBLE_DEVICES=all"
    assert "cannot use it" in rows(report, status="failed")[0]["reason"]


@pytest.mark.parametrize("how", ["pulled", pytest.param("bootstrapped", marks=pytest.mark.shard("engines"))])
def test_a_missing_os_is_pulled_or_else_bootstrapped(image, tmp_path, monkeypatch, how):
    with Registry(tmp_path) as registry, second_engine() as env:
        upstream = f"{registry.address}/debian:bookworm-slim"
        if how == "pulled":
            for words in (["tag", base_image.OS_TAG, upstream], ["push", upstream], ["rmi", upstream]):
                command("docker", *words).expect(0)
        else:
            upstream = f"127.0.0.1:{free_port()}/debian:bookworm-slim"
        monkeypatch.setenv("DOCKER_HOST", env["DOCKER_HOST"])
        monkeypatch.setenv("DLSTRATA_OS_SOURCE", upstream)
        with connect() as engine:
            system = base_image.default_os(engine, False, Progress())
        assert (system.tags, system.labels["dlstrata.os"]) == ([base_image.OS_TAG], how)
        command("docker", "run", "--rm", "--network=none", system.id, "cat", "/etc/os-release").expect(
            0, "bookworm"
        )


@pytest.mark.shard("engines")
def test_an_engine_whose_disk_fills_up(image):
    with small_disk("500m") as folder, second_engine(parent=folder) as env:
        invoke("build", "--cuda", "9.2", env=env).expect(3, "The engine's disk is full")


def test_clean_removes_ours_and_nothing_else(tmp_path):
    def build(tag, text, *options):
        (tmp_path / "Dockerfile").write_text(text)
        command("docker", "build", "--network=none", "-t", tag, *options, tmp_path, env=env).expect(0)

    def tags():
        return set(command("docker", "images", "--format={{.Repository}}:{{.Tag}}", env=env).out.split())

    cache = tmp_path / "cache"
    for name in ("downloads/file", "mine/file"):
        (cache / name).parent.mkdir(parents=True)
        (cache / name).touch()
    with second_engine() as env:
        env["DLSTRATA_CACHE"] = cache
        # Images that end as ours do; the first loses its tag to the second.
        for mark, tag in (("0", "dlstrata:a"), ("1", "dlstrata:a"), ("2", "dlstrata:b")):
            build(
                tag,
                f"FROM scratch\nCOPY Dockerfile /\nLABEL dlstrata.inputs={mark}",
                f"--label=dlstrata.tag={tag}",
            )
        command("docker", "tag", "dlstrata:b", "theirs:renamed", env=env).expect(0)
        build("theirs:derived", "FROM dlstrata:a\nCOPY Dockerfile /more")
        build("dlstrata:theirs", "FROM scratch\nCOPY Dockerfile /")

        before = tags()
        invoke("clean", "--dry", "--downloads", env=env).expect(0, "Would remove image dlstrata:a")
        assert tags() == before
        invoke("clean", env=env).expect(0)
        assert tags() == {"theirs:renamed", "theirs:derived", "dlstrata:theirs"}
        assert (cache / "downloads/file").exists()
        invoke("clean", "--downloads", env=env).expect(0)
    assert [path.name for path in cache.iterdir()] == ["mine"]


def test_the_current_context_is_followed(image, tmp_path, monkeypatch):
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with second_engine() as env:
        command("docker", "context", "create", "other", f"--docker=host={env['DOCKER_HOST']}").expect(0)
        command("docker", "context", "use", "other").expect(0)
        invoke("verify", "--image", image).expect(3, "The engine has no image")
        invoke("build", "--cuda", "9.2", "--offline").expect(3, "The engine has no dlstrata-os")


def test_doctor_passes_this_engine(image):
    found = {finding["name"]: finding["status"] for finding in invoke("doctor", "--json").json["findings"]}
    assert (found["engine"], found["buildx"], found["architecture"]) == ("ok", "ok", "ok")
