"""The images that the tests of clusters run. Each is exported once, and copied to the login node."""

import pytest

from support.cli import invoke
from support.projects import write

THEANO = {"net.py": "import theano\n", ".theanorc": "[global]\nfloatX = float32\n"}


def export(folder, login, *options):
    invoke("export", *options, "--output", folder / "image.sif").expect(0)
    try:
        return login.give(folder / "image.sif")
    finally:
        (folder / "image.sif").unlink()


@pytest.fixture(scope="session")
def cpu_sif(shared_cluster, tmp_path_factory):
    project = write(tmp_path_factory.mktemp("project"), THEANO)
    options = ("--project", project, "--cuda", "9.2", "--cpu-only")
    return export(tmp_path_factory.mktemp("sif"), shared_cluster.login, *options)


@pytest.fixture
def home_project(cluster):
    """Return a function that makes a Theano project in the user's home. Each test has records of its own."""
    cluster.login.environment["DLSTRATA_DATA"] = cluster.login.new_folder()
    yield lambda files=(), day=None: cluster.login.give(
        write(cluster.login.new_folder() / "net", THEANO | dict(files), day)
    )
    del cluster.login.environment["DLSTRATA_DATA"]
