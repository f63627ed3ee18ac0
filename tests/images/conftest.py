import platform
import shutil
from contextlib import closing
from pathlib import Path

import docker
import pytest
from support.cli import invoke
from support.containers import Containers
from support.emulated import GpuHost
from support.other_user import OtherUser

from dlstrata.build import build_cache
from dlstrata.engine import Engine

ROOM_FOR_A_TEST = 20 * 10**9


@pytest.fixture(scope="session", autouse=True)
def client(early_build):
    if platform.machine() != "x86_64":
        pytest.skip("NO IMAGE WAS TESTED: the images are x86-64, and this machine is not")
    if early_build:
        early_build.wait()
    with closing(docker.from_env(timeout=600)) as found:
        yield found


@pytest.fixture(autouse=True)
def room_on_disk(request, client):
    """The build cache of every stack outgrows a disk of 80 GB, so ours is dropped when space runs short."""
    if not request.node.get_closest_marker("matrix"):
        return
    root = Path(client.info()["DockerRootDir"])
    # A remote engine's disk cannot be measured from here.
    if root.is_dir() and shutil.disk_usage(root).free < ROOM_FOR_A_TEST:
        engine = Engine(client.api)
        if records := build_cache.steps(engine.build_cache()):
            engine.prune_build_cache(records)
            build_cache.prune_contexts(engine)


@pytest.fixture
def containers(client):
    with closing(Containers(client)) as owner:
        yield owner


@pytest.fixture(scope="session")
def build():
    def run(*options):
        return invoke("build", *options, "--json").expect(0).json["images"][0]["tag"]

    return run


@pytest.fixture(scope="session")
def image(build):
    return build("--cuda", "9.2")


@pytest.fixture(scope="session")
def theano_image(build):
    return build("--cuda", "9.2", "--backends", "theano")


@pytest.fixture(scope="session")
def stand_in(client, image, tmp_path_factory):
    """A folder with a libcuda.so.1 that reports a card, and cannot compute."""
    folder = tmp_path_factory.mktemp("driver")
    with closing(Containers(client)) as owner:
        owner.run(image, "/samples/driver/build.sh", entrypoint="sh", mounts={"/out": folder}).expect(0)
    return folder


@pytest.fixture
def with_card(stand_in):
    """Mounts the stand-in where the NVIDIA Container Toolkit mounts the real one."""
    return {f"/usr/lib/x86_64-linux-gnu/{file.name}:ro": file for file in stand_in.iterdir()}


@pytest.fixture(scope="session")
def gpu_cache(tmp_path_factory):
    """One compile cache for all runs on the emulated GPU, since Theano's GPU modules take minutes."""
    return tmp_path_factory.mktemp("gpu-cache")


@pytest.fixture
def gpu(containers, gpu_cache, tmp_path):
    return GpuHost(containers, gpu_cache, tmp_path)


@pytest.fixture
def run(client, image):
    """Start `invoke run` on a project. The images and caches that it makes are removed afterwards."""
    before = {found.id for found in client.images.list("dlstrata")}
    caches = set(client.volumes.list(filters={"label": "dlstrata.cache"}))
    yield lambda project, *words, **options: invoke(
        "run", "--network=none", "--project", project, *words, **options
    )
    assert client.containers.list(all=True, filters={"label": "dlstrata.container"}) == []
    for found in client.images.list("dlstrata"):
        if found.id not in before:
            client.images.remove(found.id)
    for volume in set(client.volumes.list(filters={"label": "dlstrata.cache"})) - caches:
        volume.remove()


@pytest.fixture
def other_user(tmp_path):
    return OtherUser(tmp_path)
