import signal

import pytest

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


@pytest.fixture(scope="session", autouse=True)
def no_image_registry():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DLSTRATA_OS_SOURCE", "bootstrap")
        yield
