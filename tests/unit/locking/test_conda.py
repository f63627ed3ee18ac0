"""The conda solver, against a channel on loopback."""

import asyncio
import json
import threading
import time

import pytest
from support.mirror import Mirror

from dlstrata.errors import BadInput
from dlstrata.locking import conda
from dlstrata.stacks import catalog


@pytest.fixture(autouse=True)
def channel(monkeypatch):
    record = {"name": "one", "version": "1", "build": "0", "build_number": 0, "sha256": "0" * 64, "size": 1}
    with Mirror() as mirror:
        for subdir in ("linux-64", "linux-aarch64", "osx-64", "osx-arm64", "noarch"):
            packages = {} if subdir == "noarch" else {"one-1-0.tar.bz2": record | {"subdir": subdir}}
            mirror.files[f"/conda-forge/{subdir}/repodata.json"] = json.dumps({"packages": packages}).encode()
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", mirror.url)
        yield


@pytest.fixture
def left(monkeypatch):
    """Hold each answering thread back, as a busy machine does. Return an event for each, set as it leaves."""
    events, wake = [], asyncio.BaseEventLoop.call_soon_threadsafe

    def wake_and_linger(*args, **kwargs):
        events.append(event := threading.Event())
        handle = wake(*args, **kwargs)
        time.sleep(0.5)
        event.set()
        return handle

    monkeypatch.setattr(asyncio.BaseEventLoop, "call_soon_threadsafe", wake_and_linger)
    return events


class TestNoThreadIsLeftToAbortTheExit:
    def test_after_a_query(self, left, tmp_path):
        assert conda.newest("one", tmp_path).version == "1"
        assert {event.is_set() for event in left} == {True}

    def test_after_a_solution(self, left, tmp_path):
        packages, _ = conda.solve(catalog.shipped()[0].stack, ["one"], [], tmp_path)
        assert [package.name for package in packages] == ["one"]
        assert {event.is_set() for event in left} == {True}

    def test_after_a_conflict(self, left, tmp_path):
        with pytest.raises(BadInput, match="do not resolve"):
            conda.solve(catalog.shipped()[0].stack, ["one >1"], [], tmp_path)
        assert {event.is_set() for event in left} == {True}
