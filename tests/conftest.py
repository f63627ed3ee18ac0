import platform
import signal
import subprocess

import pytest
from support.cli import INVOKE

# A run in the background ignores SIGINT, and the commands that the Ctrl-C tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also build and verify every stack and extra")


def pytest_collection_modifyitems(config, items):
    # The quick tests first.
    items.sort(
        key=lambda item: (
            "unit" not in item.path.relative_to(config.rootpath).parts,
            "matrix" in item.keywords,
        )
    )
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("matrix")])
        items[:] = [item for item in items if not item.get_closest_marker("matrix")]


@pytest.fixture
def own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("DLSTRATA_CACHE", str(tmp_path / "store"))


@pytest.fixture(scope="session", autouse=True)
def no_image_registry(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DLSTRATA_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("DLSTRATA_OS_SOURCE", "bootstrap")
        yield


@pytest.fixture(scope="session", autouse=True)
def early_build(request, no_image_registry):
    """Download and build the usual images while the unit tests run, since those leave a core idle.

    A failure is ignored here, since the tests that need an image build it again and report the error.
    """
    wanted = {name for item in request.session.items for name in item.fixturenames}
    stacks = {"image": "cuda9.2-cudnn7", "usual": "cuda11.8-cudnn8-tf1"}
    tasks = [word for name in stacks if name in wanted for word in ("build", "--stack", stacks[name])]
    if not tasks or platform.machine() != "x86_64":
        yield None
        return
    with subprocess.Popen([*INVOKE, *tasks], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        yield process
        process.terminate()
