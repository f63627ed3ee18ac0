"""A job's cards, its need for a GPU, and the journal."""

import json
import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from runtime import journal
from runtime.devices import job
from runtime.repairs import REPAIRS

from dlstrata import paths


def seen(cards, value):
    env = {job.CARDS: cards} if value is None else {job.CARDS: cards, job.VISIBLE: value}
    return job.for_the_driver(env)[job.VISIBLE], job.is_moved(env)


@pytest.mark.parametrize(
    ("cards", "value", "real", "is_moved"),
    [
        ("2,3", None, "2,3", False),
        ("2,3", "2,3", "2,3", False),
        ("2,3", "1", "3", False),
        ("2,3", " 1, 0", "3,2", False),
        ("2,3", "3", "3", False),
        ("2,3", "6,4", "2,3", True),
        ("2,3", "0,1,4,5", "2,3", True),
        ("0", "2", "0", True),
        ("1,2", "0", "1,-1", False),
        ("1,2", "1,-1", "1,-1", False),
        ("2,3", "1,-1,0", "3", False),
        ("0", "0,0,-1", "0", False),
        ("GPU-aa,GPU-bb", "1", "GPU-bb", False),
        ("GPU-aa,GPU-bb", "GPU-b", "GPU-bb", False),
        ("GPU-aa,GPU-bb", "GPU-cc", "GPU-aa", True),
        ("MIG-GPU-aa/1/0", "3", "MIG-GPU-aa/1/0", True),
        ("2,3", "", "", False),
        ("2,3", "-1", "-1", False),
        ("2,3", "None", "-1", False),
        ("", None, "", False),
        ("", "0", "-1", False),
    ],
)
def test_a_scripts_numbers_are_places_among_the_jobs_cards(cards, value, real, is_moved):
    assert seen(cards, value) == (real, is_moved)


@given(st.sets(st.integers(0, 7), min_size=1), st.lists(st.integers(-1, 9)))
def test_a_child_stays_on_its_parents_cards(own, asked):
    cards = ",".join(map(str, sorted(own)))
    real, _ = seen(cards, ",".join(map(str, asked)))
    numbers = [int(entry) for entry in real.split(",") if entry not in ("", "-1")]
    assert set(numbers) <= own
    assert len(set(numbers)) == len(numbers)
    assert bool(numbers) == bool(asked and asked[0] >= 0)
    assert seen(cards, real) == (real, False)
    shown = job.for_the_script({job.CARDS: cards, job.VISIBLE: real})
    assert seen(cards, shown) == (real, False)
    assert not numbers or len(shown.split(",")) == len(numbers)


def test_many_processes_write_a_fact_once(tmp_path):
    script = """if True:
        import os
        from runtime import journal
        for _ in range(5):
            os.fork()
        journal.repair("bridge")
        journal.repair("bridge-fallback", "Zero")
    """
    env = {"PYTHONPATH": str(paths.IMAGES), journal.FILE: str(tmp_path / "journal")}
    assert not subprocess.run(
        [sys.executable, "-Bc", script], env=env, capture_output=True, check=True
    ).stderr
    assert [json.loads(line)["name"] for line in (tmp_path / "journal").read_text().splitlines()] == [
        "bridge",
        "bridge-fallback",
    ]


@pytest.fixture
def kept(tmp_path, monkeypatch):
    monkeypatch.setenv(journal.FILE, str(tmp_path / "journal"))
    monkeypatch.setattr(journal, "_written", set())
    return tmp_path / "journal"


def test_a_line_that_was_cut_short_does_not_spoil_the_next(kept):
    kept.write_text('{"kind": "dev')
    journal.device("theano", "cpu", "Xeon")
    line = {"kind": "device", "framework": "theano", "device": "cpu", "name": "Xeon"}
    assert json.loads(kept.read_text().splitlines()[1]) == line


def test_a_fact_that_met_a_full_disk_is_no_error(kept, monkeypatch):
    def full(descriptor, data):
        raise OSError(28, os.strerror(28))

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", full)
        journal.repair("bridge")
    assert kept.read_text() == ""


def test_the_code_and_the_table_have_the_same_repairs():
    texts = [path.read_text() for path in (paths.IMAGES / "runtime").rglob("*.py")]
    pattern = r'(?:journal\.repair|no_gpu\.announce|repairs\.append)\(\s*"([\w-]+)"'
    assert {name for text in texts for name in re.findall(pattern, text)} == set(REPAIRS)
