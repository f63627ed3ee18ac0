"""The real Apptainer makes these images, which hold a few files and cannot run. The registry is real too."""

import base64
import gzip
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from support.cli import command
from support.daemons import Registry, small_disk, wait_for

from dlstrata import paths
from dlstrata.apptainer import convert, images, program, scratch
from dlstrata.errors import BadInput, Failed, Unavailable
from dlstrata.progress import Progress
from dlstrata.registry import oci_layout

pytestmark = pytest.mark.shard("clusters")
LABELS = {"dlstrata.stack": "cuda9.2-cudnn7", "odd": '{"a": "$(b) `c` \\"d\\" é"}'}
PASSWORD = "s3cret-of-the-test"
PROVIDE = """import sys
from dlstrata.apptainer import images, program
from dlstrata.progress import Progress
print(images.provide(sys.argv[1], Progress()).path if sys.argv[1:] else program.provide(Progress()))
"""


class Notes(Progress):
    def __init__(self):
        self.said = []

    def note(self, message):
        self.said.append(message)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty store, with Apptainer on PATH."""
    monkeypatch.setenv("PATH", program.environment(program.provide(Progress()))["PATH"])
    monkeypatch.setenv("DLSTRATA_CACHE", str(tmp_path / "store"))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    monkeypatch.setenv("APPTAINER_CONFIGDIR", str(tmp_path / "apptainer"))
    monkeypatch.delenv("APPTAINER_TMPDIR", raising=False)
    return tmp_path / "store/apptainer"


def layout(folder, content, labels=LABELS):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        entry = tarfile.TarInfo("etc/[a].json")
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    config = {"architecture": "amd64", "os": "linux", "config": {"Labels": labels}}
    config["rootfs"] = {
        "type": "layers",
        "diff_ids": [f"sha256:{hashlib.sha256(packed.getvalue()).hexdigest()}"],
    }
    (folder / "blobs/sha256").mkdir(parents=True, exist_ok=True)
    blobs = []
    for blob in (json.dumps(config).encode(), gzip.compress(packed.getvalue(), 1)):
        blobs.append(folder / "blobs/sha256" / hashlib.sha256(blob).hexdigest())
        blobs[-1].write_bytes(blob)
    return oci_layout.describe(folder, blobs[0], blobs[1:]), blobs


def sif(path, content, labels=LABELS):
    with scratch.folder(path.parent) as folder:
        layout(folder / "layout", content, labels)
        convert.to_sif(folder / "layout", path, folder, Progress())
    return str(path)


def push(registry, folder, content, labels=LABELS):
    digest, blobs = layout(folder, content, labels)
    with requests.Session() as session:
        session.trust_env, session.auth = False, ("ci", PASSWORD)
        top = f"http://{registry.address}/v2/team/dl"
        for blob in blobs:
            upload = session.post(f"{top}/blobs/uploads/").headers["Location"]
            session.put(
                upload, blob.read_bytes(), params={"digest": f"sha256:{blob.name}"}
            ).raise_for_status()
        kind = {"Content-Type": "application/vnd.oci.image.manifest.v1+json"}
        session.put(
            f"{top}/manifests/net", blobs[0].with_name(digest[7:]).read_bytes(), headers=kind
        ).raise_for_status()
    return digest


def litter(store):
    return list(store.rglob(".dlstrata-*"))


def test_four_processes_install_one_apptainer(tmp_path):
    (tmp_path / "downloads").symlink_to(paths.cache() / "downloads")
    (paths.cache() / "downloads").mkdir(parents=True, exist_ok=True)
    env = {"DLSTRATA_CACHE": tmp_path, "PATH": tmp_path}
    with ThreadPoolExecutor(4) as pool:
        (found,) = set(
            pool.map(lambda _: command(sys.executable, "-c", PROVIDE, env=env).expect(0).out, range(4))
        )
    assert found.startswith(str(tmp_path))
    assert command(found.strip(), "--version").out.startswith("apptainer version 1.4")
    assert litter(tmp_path / "apptainer") == []


def test_a_file_gives_its_labels_its_files_and_its_hash(store, tmp_path):
    path = tmp_path / "a b:c.sif"
    image = images.provide(sif(path, b"first"), Progress())
    assert LABELS.items() <= image.labels.items()
    assert image.id == hashlib.sha256(path.read_bytes()).hexdigest()
    for _ in range(2):
        assert [image.read(name) for name in ("/etc/[a].json", "/etc/b", "/etc")] == [b"first", None, None]

    before = path.stat()
    path.write_bytes(images.provide(sif(tmp_path / "other.sif", b"later"), Progress()).path.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert images.provide(str(path), Progress()).read("/etc/[a].json") == b"later"


def test_a_wrong_file_is_refused_with_the_cause(store, tmp_path):
    whole = images.provide(sif(tmp_path / "whole.sif", b"a"), Progress())
    content = whole.path.read_bytes()
    for size, cause in (
        (0, "not an Apptainer image"),
        (100, "cut short"),
        (5000, "cut short"),
        (-1, "cut short"),
    ):
        (tmp_path / "cut.sif").write_bytes(content[:size])
        with pytest.raises(BadInput, match=cause):
            images.provide(str(tmp_path / "cut.sif"), Progress())
    (tmp_path / "holed.sif").write_bytes(content[: whole.offset].ljust(len(content), b"\0"))
    with pytest.raises(BadInput, match="is damaged"):
        images.provide(str(tmp_path / "holed.sif"), Progress()).read("/etc/[a].json")
    wrong = {
        sif(tmp_path / "foreign.sif", b"a", {}): "not built by dlstrata",
        "absent.sif": "does not exist",
        str(tmp_path): "is not a file",
        "dlstrata:cuda9.2-cudnn7": "neither a file nor an image in a registry",
    }
    for reference, cause in wrong.items():
        with pytest.raises(BadInput, match=cause):
            images.provide(reference, Progress())


def test_a_tag_is_pulled_once_follows_a_move_and_serves_offline(store, tmp_path):
    notes = Notes()
    with Registry(tmp_path) as registry:
        name = f"{registry.address}/team/dl"
        digest = push(registry, tmp_path / "layout", b"first")
        first = images.provide(f"{name}:net", notes)
        assert images.provide(f"docker://{name}:net", notes) == first
        assert (first.read("/etc/[a].json"), notes.said) == (b"first", [f"Pulling {name}:net"])
        push(registry, tmp_path / "layout", b"moved")
        assert images.provide(f"{name}:net", notes).read("/etc/[a].json") == b"moved"
        with pytest.raises(BadInput, match="has no image"):
            images.provide(f"{name}:other", notes)
        push(registry, tmp_path / "layout", b"foreign", {})
        with pytest.raises(BadInput, match="not built by dlstrata"):
            images.provide(f"{name}:net", notes)
    assert images.provide(f"{name}:net", notes).read("/etc/[a].json") == b"moved"
    assert "does not answer" in notes.said[-1]
    assert images.provide(f"{name}@{digest}", notes).id == first.id
    assert litter(store) == []


@pytest.mark.parametrize("settings", ["docker/config.json", "apptainer/docker-config.json"])
def test_a_stored_login_is_used(store, tmp_path, settings):
    with Registry(tmp_path, PASSWORD) as registry:
        push(registry, tmp_path / "layout", b"private")
        with pytest.raises(Failed, match="no login"):
            images.provide(f"{registry.address}/team/dl:net", Progress())
        login = {"auth": base64.b64encode(f"ci:{PASSWORD}".encode()).decode()}
        (tmp_path / settings).parent.mkdir(exist_ok=True)
        (tmp_path / settings).write_text(json.dumps({"auths": {registry.address: login}}))
        assert (
            images.provide(f"{registry.address}/team/dl:net", Progress()).read("/etc/[a].json") == b"private"
        )


def test_a_pull_that_is_killed_or_fills_the_disk_leaves_nothing(store, tmp_path, monkeypatch):
    with Registry(tmp_path) as registry:
        push(registry, tmp_path / "layout", os.urandom(40_000_000))
        reference = f"{registry.address}/team/dl:net"
        with subprocess.Popen([sys.executable, "-c", PROVIDE, reference]) as process:
            wait_for(lambda: list(store.glob(".dlstrata-*/build-temp-*")), "Apptainer to unpack it")
            process.kill()
        wait_for(lambda: not list(store.glob(".dlstrata-*")) + list(store.glob("images/.*")), "the clean-up")
        for size in ("60m", "100m"):
            with small_disk(size) as disk:
                monkeypatch.setenv("APPTAINER_TMPDIR", str(disk))
                with pytest.raises(Unavailable, match=f"{disk} is full"):
                    images.provide(reference, Progress())
                assert list(disk.iterdir()) == []
    assert list(store.rglob("*.sif")) == []
