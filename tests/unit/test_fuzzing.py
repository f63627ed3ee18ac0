"""No damaged input gives a parser a traceback, a hang, or access outside its folder."""

import re
import socket

import pytest
from fuzzing import runner
from fuzzing.targets import SAMPLES, TARGETS

from dlstrata.project import walk
from dlstrata.project.readers import READERS


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input(target):
    outcome = runner.fuzz(target, seed=0, runs=40 * min(len(SAMPLES[target]), 3))
    assert outcome.faults == {}
    assert outcome.accepted and outcome.runs.keys() == SAMPLES[target].keys()


@pytest.mark.parametrize("target", ["dockerfile", "settings", "requirements", "setup-cfg", "listings"])
def test_odd_numbers(target):
    with runner.runner_of(TARGETS[target]) as running:
        for name, data in SAMPLES[target].items():
            for number in re.finditer(rb"\d+", data):
                for odd in (number[0] + "٣".encode(), b"7" * 400):
                    running.attempt(name, data[: number.start()] + odd + data[number.end() :])
    assert running.outcome.accepted and running.outcome.faults == {}


def test_every_reader_has_a_sample():
    kinds = {walk._kind(name.rpartition("/")[2], False) for table in SAMPLES.values() for name in table}
    assert {reader.kind for reader in READERS if reader.needs_text} <= kinds


def spin(*_):
    while True:
        pass


@pytest.mark.parametrize(
    ("parse", "fault"),
    [
        (lambda folder, name, data: int(data), "ValueError at"),
        (lambda folder, name, data: (folder / "link/secret.txt").read_text(), "access outside the folder"),
        (lambda *_: socket.getaddrinfo("127.0.0.1", 1), "network access"),
        (spin, "a hang in"),
    ],
)
def test_the_fuzzer_sees_each_kind_of_fault(monkeypatch, parse, fault):
    monkeypatch.setattr(runner, "HANG", 0.2)
    with runner.runner_of(parse) as running:
        running.attempt("a", b"a")
    (found,) = running.outcome.faults
    assert found.startswith(fault)
