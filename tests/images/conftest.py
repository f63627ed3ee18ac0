import fcntl
import functools
import hashlib
import platform
from contextlib import closing, suppress

import docker
import pytest
from filelock import FileLock
from support.cli import invoke
from support.cluster import cluster, shared_cluster  # noqa: F401
from support.containers import Containers, as_the_driver
from support.emulated import GpuHost
from support.exported import cpu_sif, home_project  # noqa: F401
from support.model_exports import export, saved, to_torch  # noqa: F401
from support.other_user import OtherUser

from dlstrata.running import data_folder


@pytest.fixture(scope="session", autouse=True)
def client():
    if platform.machine() != "x86_64":
        pytest.skip("NO IMAGE WAS TESTED: the images are x86-64, and this machine is not")
    with closing(docker.from_env(timeout=600)) as found:
        yield found


@pytest.fixture
def containers(client):
    with closing(Containers(client)) as owner:
        yield owner


@pytest.fixture(scope="session")
def build(shared_folder):
    """Build an image once in each process. If another process is building the same one, wait for that."""

    @functools.cache
    def run(*options):
        name = hashlib.sha256(repr(options).encode()).hexdigest()
        with FileLock(shared_folder / f"{name}.lock"):
            return invoke("build", *options, "--json").expect(0).json["images"][0]["tag"]

    return run


@pytest.fixture(scope="session")
def image(build):
    return build("--cuda", "9.2")


@pytest.fixture(scope="session")
def theano_image(build):
    return build("--cuda", "9.2", "--backends", "theano")


@pytest.fixture(scope="session")
def stand_in_from(client, tmp_path_factory):
    """Return a folder with a libcuda.so.1 that reports a card and cannot compute. An image compiles it."""

    @functools.cache
    def make(image):
        folder = tmp_path_factory.mktemp("driver")
        with closing(Containers(client)) as owner:
            owner.run(image, "/samples/driver/build.sh", entrypoint="sh", mounts={"/out": folder}).expect(0)
        return folder

    return make


@pytest.fixture
def with_card(stand_in_from, image):
    return as_the_driver(stand_in_from(image))


@pytest.fixture(scope="session")
def gpu_cache(shared_folder):
    """One compile cache for all runs on the emulated GPU, since Theano's GPU modules take minutes."""
    (shared_folder / "gpu-cache").mkdir(exist_ok=True)
    return shared_folder / "gpu-cache"


@pytest.fixture
def gpu(containers, gpu_cache, tmp_path):
    return GpuHost(containers, gpu_cache, tmp_path)


@pytest.fixture
def own_containers(client, tmp_path_factory):
    """Return a function that lists dlstrata's containers for the projects of this process."""

    def is_own(container):
        return any(
            mount["Source"].startswith(f"{tmp_path_factory.getbasetemp()}/") for mount in container["Mounts"]
        )

    return lambda: list(
        filter(is_own, client.api.containers(all=True, filters={"label": "dlstrata.container"}))
    )


@pytest.fixture
def runs_lock(shared_folder):
    """Each test of `run` holds this. One that changes what all runs see takes it for itself."""
    with (shared_folder / "runs.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield file


@pytest.fixture
def run_anywhere(client, own_containers, runs_lock):
    """Start `invoke run` on a project. The compile caches that it makes are removed afterwards."""
    yield lambda project, *words, **options: invoke(
        "run", "--network=none", "--project", project, *words, **options
    )
    assert own_containers() == []
    for folder in data_folder.every():
        with suppress(docker.errors.NotFound):
            client.api.remove_volume(folder.volume)


@pytest.fixture
def run(run_anywhere, image):
    """The same, for projects that get CUDA 9.2. Its stages are built first, so that they serve every test."""
    return run_anywhere


@pytest.fixture
def other_user(tmp_path):
    return OtherUser(tmp_path)
