import os

import pytest
from support.bundles import NINE, PACKAGE, write
from support.cli import invoke

from dlstrata.build import bundle
from dlstrata.errors import BadInput
from dlstrata.progress import Progress
from dlstrata.stacks import catalog


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("DLSTRATA_CACHE", str(tmp_path / "deep/store"))


def refusal(path):
    with pytest.raises(BadInput) as caught, bundle.opened(path, Progress()):
        pass
    return str(caught.value)


def test_it_opens_and_fills_the_store(tmp_path):
    with bundle.opened(write(tmp_path / "b"), Progress()) as found:
        assert (found.file.stack, found.file.lock()) == (NINE.stack, NINE.lock())
    assert (tmp_path / "deep/store/downloads" / PACKAGE[9:]).read_bytes() == b"package"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"held": {PACKAGE: b"pockage"}}, "does not match its SHA-256"),
        ({"listed": {PACKAGE: b"pockage"}}, "does not match its SHA-256"),
        ({"held": {"os.tar": None}}, "cut off"),
        ({"held": {"os.tar": "../../outside"}}, "not one of a bundle's files"),
        ({"held": {"../../outside": b"x"}}, "not one of a bundle's files"),
        ({"listed": {"../../outside": b"x"}}, "not a path inside a bundle"),
        ({"listed": {"packages/../../../outside": b"x"}}, "not a path inside a bundle"),
        ({"held": {"bundle.json": None}}, "does not begin with bundle.json"),
        ({"held": {"bundle.json": b"[]"}}, "is not valid"),
        (
            {"listed": {"stack.lock": catalog.by_name("cuda10.0-cudnn7").lock_path.read_bytes()}},
            "does not belong to its stack",
        ),
        ({"format": 2}, "Upgrade dlstrata"),
    ],
)
def test_damage_and_paths_outside_are_refused(tmp_path, change, message):
    assert message in refusal(write(tmp_path / "b", **change))
    assert not list(tmp_path.rglob("outside"))


@pytest.mark.parametrize("kept", [0, 100, 700, 5000, 30000])
def test_a_copy_that_was_cut_off_is_refused(tmp_path, kept):
    path = write(tmp_path / "b")
    path.write_bytes(path.read_bytes()[:kept])
    assert "is damaged" in refusal(path)


def test_a_card_that_the_bundle_cannot_serve_is_named(tmp_path):
    smi = tmp_path / "nvidia-smi"
    smi.write_text("#!/bin/sh\necho '580.95.05, 9.0, NVIDIA H100'")
    smi.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    done = invoke("build", "--bundle", write(tmp_path / "b"), env=env)
    done.expect(3, "warning: theano on CUDA 9.2 cannot safely use NVIDIA H100")


def test_a_newer_bundle_is_not_overwritten(tmp_path):
    bundle.refuse_newer(write(tmp_path / "b.tar"))
    before = write(tmp_path / "b.tar", format=2).read_bytes()
    invoke("bundle", "--cuda", "9.2", "--output", tmp_path / "b.tar").expect(2, "format 2", "Upgrade")
    assert (tmp_path / "b.tar").read_bytes() == before
