import os
import signal

import pytest
from support.shards import SHARDS

# A run in the background ignores SIGINT, and the commands that the Ctrl-C tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# These files go first, so that their images are built while the unit tests run.
_BUILDING = ("test_bridge", "test_export_model")
# These come next after the unit tests, so that no process is left with a long file at the end.
_LONG = ("test_bench", "test_build", "test_gpu_numbers", "test_publish", "test_tutorial", "test_verify")


def pytest_addoption(parser):
    parser.addoption("--shard", choices=list(SHARDS), help="run this shard in place of the usual tests")


def _shard(item):
    mark = item.get_closest_marker("shard")
    if mark and mark.args[0] not in SHARDS:
        raise pytest.UsageError(f"{item.nodeid} names the shard {mark.args[0]}. Add it to tests/shards.toml.")
    return mark and mark.args[0]


def _turn(item):
    if item.path.stem in _BUILDING:
        return 0
    return 1 if item.path.parent.name != "images" else 2 if item.path.stem in _LONG else 3


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in the same hook.
def pytest_collection_modifyitems(config, items):
    wanted = config.getoption("--shard")
    config.hook.pytest_deselected(items=[item for item in items if _shard(item) != wanted])
    items[:] = [item for item in items if _shard(item) == wanted]
    items.sort(key=_turn)
    for item in items:
        # A file's tests share their fixtures, so one process runs them all.
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture
def own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("DLSTRATA_CACHE", str(tmp_path / "store"))


@pytest.fixture(scope="session", autouse=True)
def no_image_registry(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", os.devnull)  # Slurm's clients would otherwise look for a real cluster.
        patch.setenv("DLSTRATA_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("DLSTRATA_OS_SOURCE", "bootstrap")
        patch.setenv("DLSTRATA_DISK_BUDGET", "off")  # The engine is shared by the tests, and is the user's.
        yield


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, worker_id):
    """A folder that all the processes of this run have."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent
