"""Against a real registry on loopback."""

import base64
import json
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from support.cli import INVOKE, command, free_port, invoke
from support.containers import SAMPLES, names
from support.daemons import Registry, has_containerd_store, second_engine, wait_for
from support.mirror import Mirror
from support.projects import write
from support.tls import Certificate, trusted_by_the_engine
from support.tokens import TokenService

from dlstrata.build import plan
from dlstrata.stacks import catalog, variant

LIST_MATERIALS = """import json, sys
from dlstrata.engine import connect
from dlstrata.publish.inventory import bill_of_materials
from dlstrata.runners.docker.runner import DockerRunner
with connect() as engine:
    image = engine.image(sys.argv[1])
    print(json.dumps(bill_of_materials(DockerRunner(engine), image, sys.argv[1], image.id)))
"""
PASSWORD = "s3cret-of-the-test"
TAG = "cuda9.2-cudnn7-theano"


@pytest.fixture
def registry(tmp_path):
    with Registry(tmp_path, PASSWORD) as server:
        yield server


@pytest.fixture
def log_in(registry, tmp_path, monkeypatch):
    def store(password=PASSWORD, address=registry.address, **more):
        login = {"auth": base64.b64encode(f"ci:{password}".encode()).decode(), **more}
        (tmp_path / "config.json").write_text(json.dumps({"auths": {address: login}}))
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))

    return store


@pytest.fixture
def reporters(containers, image):
    tags = {kind: containers.tag() for kind in ("cpu", "gpu")}
    for kind, tag in tags.items():
        options = ["--network=none", f"--build-arg=KIND={kind}", f"--tag={tag}"]
        command("docker", "build", *options, SAMPLES / "reporter").expect(0)
    return tags


def publish(registry, image, *options):
    done = invoke(
        "publish", "--repository", f"{registry.address}/team/dl", "--image", image, "--json", *options
    )
    assert PASSWORD not in done.out + done.err
    return done


@pytest.mark.shard("pytorch-py36")
def test_a_pytorch_project_is_published_with_its_behaviour(tmp_path):
    project = write(tmp_path / "project", {"train.py": "import torch\nprint(loss.data[0])"})
    with Registry(tmp_path) as registry:
        options = ("--project", project, "--repository", f"{registry.address}/team/dl", "--tag", "old")
        invoke("publish", *options).expect(0)
        digest = registry.get("team/dl", "manifests/old").json()["config"]["digest"]
        config = registry.get("team/dl", f"blobs/{digest}").json()["config"]
    assert "DLSTRATA_PYTORCH_AS=0.4" in config["Env"]


def digest(registry, tag):
    return registry.get("team/dl", f"manifests/{tag}").headers.get("Docker-Content-Digest")


def attached(registry, reference):
    manifest = registry.get("team/dl", f"manifests/{reference.rpartition(':')[2]}").json()
    return manifest["subject"]["digest"], registry.get("team/dl", f"blobs/{manifest['layers'][0]['digest']}")


@pytest.mark.shard("engines")
def test_a_killed_push_moves_no_tag_and_a_rerun_completes_it(
    containers, client, theano_image, registry, log_in
):
    log_in()
    earlier = containers.derive("dlstrata-os:bookworm", "true")
    for words in (["tag", earlier], ["push"], ["rmi"]):
        command("docker", *words, f"{registry.address}/team/dl:{TAG}").expect(0)
    before = digest(registry, TAG)

    words = [*INVOKE, "publish", "--cuda", "9.2", "--backends", "theano"]
    words += ["--repository", f"{registry.address}/team/dl"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: any(registry.blobs.glob("**/_uploads/*")) or process.poll(), "the push", 600)
        registry.kill()
        assert "keeps failing" in process.stderr.read()
    assert process.returncode == 1

    with registry:
        assert digest(registry, TAG) == before
        (done,) = publish(registry, theano_image).expect(0).json["images"]
        config = registry.get("team/dl", f"manifests/{TAG}").json().get("config", {}).get("digest")
        assert done["immutable_tag"].endswith(f":{TAG}-{config[7:19]}")
        assert digest(registry, TAG) == digest(registry, f"{TAG}-{config[7:19]}") == done["digest"] != before
        assert not [tag for tag in client.images.get(theano_image).tags if registry.address in tag]

        subject, report = attached(registry, done["report"])
        assert (subject, "train-step" in names(report.json(), status="passed")) == (done["digest"], True)
        check_sbom(attached(registry, done["sbom"])[1].json(), containers, theano_image)

        with second_engine() as env:
            pinned = f"{registry.address}/team/dl@{done['digest']}"
            command("docker", "pull", pinned, env=env).expect(0)
            invoke("verify", "--image", pinned, env=env).expect(0, " 0 failed")


def test_the_sbom_is_valid_and_complete(containers, theano_image):
    # In another process: the SDK leaves an attach socket to the collector, which warns.
    sbom = command(sys.executable, "-c", LIST_MATERIALS, theano_image).expect(0).json
    check_sbom(sbom, containers, theano_image)


def check_sbom(sbom, containers, image):
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(json.dumps(sbom)) is None
    components = sbom["components"]
    file = catalog.by_name("cuda9.2-cudnn7")
    locked = plan.make(variant.choose(file, "theano", None, None), file.lock()).packages.values()
    assert {c["hashes"][0]["content"] for c in components if "hashes" in c} == {p.sha256 for p in locked}
    system = containers.run(image, "dpkg-query", "--show", "--showformat=${Package} ").out.split()
    assert sorted(c["name"] for c in components if c.get("purl", "").startswith("pkg:deb/debian/")) == system
    licences = {c["name"]: c["licenses"][0]["license"]["name"] for c in components if "licenses" in c}
    assert ("NVIDIA" in licences["cudatoolkit"], licences["keras"]) == (True, "MIT")


def test_a_sabotaged_image_is_not_pushed(containers, theano_image, registry, log_in, tmp_path):
    log_in()
    broken = containers.derive(theano_image, "rm /usr/local/cuda/lib64/libnvrtc.so*")
    publish(registry, broken, "--junit", tmp_path / "junit.xml").expect(1, "nothing was pushed", "libnvrtc")
    assert registry.get("team/dl", "tags/list").status_code == 404
    assert "<failure" in (tmp_path / "junit.xml").read_text()


def test_a_wrong_or_missing_login_is_named(reporters, registry, log_in, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    publish(registry, reporters["cpu"]).expect(
        1, "a visitor with no login", f"docker login {registry.address}"
    )
    log_in("mistyped-word")
    assert (
        "mistyped-word" not in publish(registry, reporters["cpu"]).expect(1, "refuses the stored login").err
    )
    assert registry.get("team/dl", "tags/list").status_code == 404


def test_what_is_there_is_skipped_and_a_dry_run_writes_nothing(reporters, registry, log_in):
    def changes(image, *options):
        found = publish(registry, image, *options).expect(0).json["images"][0]["changes"]
        return [change.split()[0] for change in found]

    log_in()
    for flag in ("--dry-run", "--dry", "-R"):
        assert changes(reporters["cpu"], flag) == ["push", "attach", "attach", "move"]
    assert registry.get("team/dl", "tags/list").status_code == 404
    assert changes(reporters["cpu"]) == ["push", "attach", "attach", "move"]
    first = digest(registry, "pair")
    assert changes(reporters["cpu"]) == []
    assert changes(reporters["gpu"]) == ["push", "attach", "attach", "move"]
    assert changes(reporters["cpu"]) == ["move"]  # a roll-back
    assert digest(registry, "pair") == first


def test_an_immutable_tag_is_never_overwritten(reporters, registry, log_in):
    log_in()
    taken = publish(registry, reporters["cpu"], "--dry-run").json["images"][0]["immutable_tag"]
    for words in (["tag", reporters["gpu"]], ["push"], ["rmi"]):
        command("docker", *words, taken).expect(0)
    publish(registry, reporters["cpu"]).expect(1, "holds another image")
    assert digest(registry, "pair") is None


def test_a_registry_that_is_late_is_waited_for(reporters, tmp_path):
    late = Registry(tmp_path)
    words = [*INVOKE, "publish", "--image", reporters["cpu"], "--repository", f"{late.address}/team/dl"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert "Trying again" in process.stderr.readline()
        with late:
            process.communicate()
            assert (process.returncode, digest(late, "pair") is None) == (0, False)


@pytest.mark.shard("engines")
def test_tls_with_a_private_ca_and_a_token_service(reporters, log_in, tmp_path, monkeypatch):
    def changes():
        return len(publish(registry, reporters["cpu"]).expect(0).json["images"][0]["changes"])

    # As at Docker Hub, the token service is on another address, and its certificate is of the usual kind.
    own, usual = Certificate(tmp_path / "own"), Certificate(tmp_path / "usual")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(usual.ca))
    with (
        TokenService(usual, PASSWORD) as tokens,
        Registry(tmp_path / "own", tls=own, tokens=tokens.settings) as registry,
        ExitStack() as later,
    ):
        log_in(address=registry.address)
        publish(registry, reporters["cpu"]).expect(3, f"/etc/docker/certs.d/{registry.address}/ca.crt")
        assert tokens.issued == []
        with trusted_by_the_engine(registry.address, own):
            log_in("mistyped-word", registry.address)
            publish(registry, reporters["cpu"]).expect(1, "refuses the stored login")
            log_in(address=registry.address)
            if (
                has_containerd_store()
            ):  # Such an engine checks a token service against the system's CAs alone.
                publish(registry, reporters["cpu"]).expect(3, "the system's trust store")
                command("docker", "save", "--output", tmp_path / "image.tar", reporters["cpu"]).expect(0)
                env = later.enter_context(second_engine(wrapper=["env", f"SSL_CERT_FILE={usual.ca}"]))
                monkeypatch.setenv("DOCKER_HOST", env["DOCKER_HOST"])
                command("docker", "load", "--input", tmp_path / "image.tar").expect(0)
            assert changes() == 4
            assert (registry.blobs / "docker/registry/v2/repositories/team/dl/_manifests/tags/pair").is_dir()
            log_in("", registry.address, identitytoken=PASSWORD)
            assert (changes(), tokens.issued[-1]) == (0, "refresh token")


@pytest.mark.shard("engines")
def test_a_registry_that_hangs_in_a_push_is_named_and_tried_again(reporters, registry, log_in):
    log_in()
    words = [*INVOKE, "publish", "--image", reporters["cpu"], "--repository", f"{registry.address}/team/dl"]
    said = ""
    with subprocess.Popen([*words, "--timeout=3"], stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: any(registry.blobs.glob("**/_uploads/*")) or process.poll(), "the push")
        registry.send_signal(signal.SIGSTOP)
        for line in process.stderr:
            said += line
            if "Trying again" in line:
                registry.send_signal(signal.SIGCONT)
    assert f"Waiting for the registry {registry.address}: no progress for 1.5 s" in said
    assert f"{registry.address} failed (no progress for 3 s" in said
    assert (process.returncode, digest(registry, "pair") is None) == (0, False)


@pytest.mark.shard("engines")
def test_no_gpu_and_no_registry_exit_3(theano_image, registry, log_in):
    log_in()
    publish(registry, theano_image, "--require-gpu").expect(3, "nothing was pushed", "A GPU is required")
    invoke("publish", "--image", theano_image, "--repository", f"127.0.0.1:{free_port()}/x").expect(
        3, "keeps"
    )


def test_a_project_is_published_under_its_own_tag_with_its_settings(
    registry, log_in, run, client, containers, tmp_path
):
    log_in()
    (tmp_path / "cli-plugins").symlink_to(Path.home() / ".docker/cli-plugins")  # A build needs buildx.
    settings = {"a.py": "import theano, keras", "keras.json": '{"image_data_format": "channels_first"}'}
    words = ["publish", "--repository", f"{registry.address}/team/dl", "--cpu-only", "--json", "--project"]
    (one,) = invoke(*words, write(tmp_path / "net", settings)).expect(0).json["images"]
    assert re.fullmatch(r"net-\w{8}-cpu", one["tag"].rpartition(":")[2])
    config = registry.get("team/dl", f"blobs/{one['config_digest']}").json()["config"]
    assert "DLSTRATA_KERAS_JSON=/etc/keras.json" in config["Env"]
    held = config["Labels"]["dlstrata.tag"]
    try:
        script = "import keras; print(keras.backend.image_data_format())"
        assert containers.run(held, "python", "-c", script).expect(0).out == "channels_first\n"
        publish(registry, held).expect(2, "--project DIR")
    finally:
        containers.close()
        client.images.remove(held)


def test_an_image_from_another_source_does_not_displace_a_tag(registry, log_in, reporters, client):
    log_in()
    held = publish(registry, reporters["cpu"]).expect(0).json["images"][0]
    client.images.get(reporters["gpu"]).tag("dlstrata-test-other")
    try:
        publish(registry, "dlstrata-test-other").expect(2, "would displace", "--tag NAME")
        own = publish(registry, "dlstrata-test-other", "--tag", "other").expect(0).json["images"][0]
    finally:
        client.images.remove("dlstrata-test-other")
    assert digest(registry, held["tag"].rpartition(":")[2]) == held["digest"] != own["digest"]
    assert digest(registry, "other") == own["digest"]


def test_a_busy_registry_is_waited_for_as_long_as_it_asks(reporters):
    with Mirror() as busy:
        busy.faults = [(429, "2"), None, (503, "900")]
        invoke("publish", "--image", reporters["cpu"], "--repository", f"{busy.url[7:]}/team/dl").expect(
            3, "failed (HTTP 429). Trying again in 2 s.", "HTTP 503, and asks for a wait of 900 s"
        )


@pytest.fixture
def like_quay(tmp_path, log_in):
    """Yield a registry and its token service, which lets nobody read a repository before its first push."""

    def grant(actions):
        tokens.is_made |= "push" in actions
        return actions if tokens.is_made else []

    with (
        TokenService(Certificate(tmp_path / "quay"), PASSWORD, has_tls=False) as tokens,
        Registry(tmp_path / "quay", tokens=tokens.settings) as registry,
    ):
        tokens.grant, tokens.is_made = grant, False
        log_in(address=registry.address)
        yield registry, tokens


def moving_tag(registry):
    link = registry.blobs / "docker/registry/v2/repositories/team/dl/_manifests/tags/pair/current/link"
    return link.read_text() if link.exists() else None


def test_a_repository_that_is_refused_until_it_exists_gets_its_first_image(like_quay, reporters, log_in):
    registry, tokens = like_quay
    log_in("mistyped-word", registry.address)
    publish(registry, reporters["cpu"], "--dry-run").expect(1, "refuses the stored login")
    log_in(address=registry.address)
    publish(registry, reporters["cpu"], "--dry-run").expect(0, "does not exist yet", "Would push")
    assert not tokens.is_made
    assert publish(registry, reporters["cpu"]).expect(0).json["images"][0]["digest"] == moving_tag(registry)


def test_a_tag_that_could_not_be_read_is_not_displaced(like_quay, reporters, client):
    registry, tokens = like_quay
    held = publish(registry, reporters["cpu"]).expect(0).json["images"][0]["digest"]
    client.images.get(reporters["gpu"]).tag("dlstrata-test-unread")
    try:
        tokens.is_made = False
        publish(registry, "dlstrata-test-unread").expect(2, "would displace")
        tokens.grant = lambda actions: actions if "push" in actions else []
        publish(registry, "dlstrata-test-unread").expect(1, "refuses the stored login")
        tokens.grant = lambda actions: []
        publish(registry, "dlstrata-test-unread").expect(1, "refuses the stored login")
    finally:
        client.images.remove("dlstrata-test-unread")
    assert moving_tag(registry) == held
