"""The first stage of an exported project: on a busy mirror, and on a machine of another platform."""

import io
import json
import re
import tarfile
import time
from email.utils import formatdate

import pytest
import requests
from support.cli import command, invoke
from support.daemons import Registry
from support.mirror import Mirror
from support.projects import write

from dlstrata import paths
from dlstrata.build import base_image

FILE = "micromamba-1-0.tar.bz2"


@pytest.fixture
def mirror(image):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
        archive.addfile(tarfile.TarInfo("bin/micromamba"))
    with Mirror() as server:
        server.line = f"{server.conda('a', packed.getvalue()).sha256} tools/{FILE} conda linux-64\n"
        server.files[f"/conda-forge/linux-64/{FILE}"] = packed.getvalue()
        yield server


@pytest.fixture
def fetch(mirror, containers, tmp_path):
    """Run the script with a `sleep` that only says how long."""
    write(tmp_path, {"files.txt": mirror.line, "sleep": '#!/bin/sh\necho "slept $1"'})
    (tmp_path / "sleep").chmod(0o755)
    mounts = {"/files.txt:ro": tmp_path / "files.txt", "/usr/local/bin/sleep:ro": tmp_path / "sleep"}
    mounts["/fetch.sh:ro"] = paths.IMAGES / "standalone/fetch.sh"
    variables = dict.fromkeys(["PIP_INDEX_URL", "APT_MIRROR", "APT_SECURITY_MIRROR"], "")
    variables["CONDA_CHANNEL"] = mirror.url.replace("//", "//me:hunter2@") + "/conda-forge"
    options = {"mounts": mounts, "environment": variables, "network_mode": "host", "read_only": False}
    return lambda: containers.run(base_image.OS_TAG, "sh", "/fetch.sh", **options)


def test_a_busy_mirror_is_waited_for(mirror, fetch):
    mirror.faults = [(429, "30"), (503, "soon"), (429, formatdate(time.time() + 115, usegmt=True))]
    first, second, third = map(int, fetch().expect(0).out.split()[2::2])
    assert (first, second) == (30, 2)
    assert 4 < third <= 115


@pytest.mark.parametrize(
    ("faults", "said", "sleeps"),
    [([(429, "900")], "a wait of 900 s", 0), ([(503, "0")] * 99, "503", 4), ([404], "404", 0)],
)
def test_a_mirror_that_does_not_recover_ends_the_build(mirror, fetch, faults, said, sleeps):
    mirror.faults = list(faults)
    done = fetch().expect(1, said)
    assert done.out.count("slept") == sleeps
    assert not any(secret in done.out + done.err for secret in ("hunter2", "Authorization"))


def test_the_x86_image_is_taken_whatever_the_machine_prefers(mirror, tmp_path):
    """A build for arm64 stands for one on Apple silicon. The registry's Debian has none for that platform."""
    project, folder = write(tmp_path / "p", {"a.py": "import theano"}), tmp_path / "out"
    invoke("export", "--project", project, "--output", folder, "--cpu-only").expect(0)
    (folder / "files.txt").write_text(mirror.line)
    with Registry(tmp_path) as registry:
        name = f"{registry.address}/debian"
        for words in (["tag", base_image.OS_TAG], ["push"], ["rmi"]):
            command("docker", *words, f"{name}:amd64").expect(0)
        held = registry.get("debian", "manifests/amd64")
        member = {"mediaType": held.headers["Content-Type"], "digest": held.headers["Docker-Content-Digest"]}
        member |= {"size": len(held.content), "platform": {"os": "linux", "architecture": "amd64"}}
        kind = "application/vnd.docker.distribution.manifest.list.v2+json"
        with requests.Session() as session:
            session.trust_env = False
            index = json.dumps({"schemaVersion": 2, "mediaType": kind, "manifests": [member]})
            url = f"http://{registry.address}/v2/debian/manifests/slim"
            session.put(url, index, headers={"Content-Type": kind}).raise_for_status()
        words = ["docker", "build", "--network=host", "--platform=linux/arm64", "--target=files", folder]
        words += [f"--build-arg=OS_IMAGE={name}:slim", f"--build-arg=CONDA_CHANNEL={mirror.url}/conda-forge"]
        words += [f"--build-arg=PIP_INDEX_URL={mirror.url}/simple", "--output=type=cacheonly"]
        command(*words, "--build-arg=PLATFORM=linux/arm64").expect(1, "no match for platform")
        command(*words).expect(0)
    # STACK_IMAGE names a stage of the same file.
    starts = re.findall(r"FROM .*(?<!STACK)_IMAGE} AS", (folder / "Dockerfile").read_text())
    assert {line.split()[1] for line in starts} == {"--platform=${PLATFORM}"}
