"""Runs a target on damaged input, and watches for a traceback, a hang, or access outside its folder."""

import os
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from support.cli import ROOT
from support.projects import write

from dlstrata.errors import DlstrataError
from fuzzing import mutations
from fuzzing.targets import SAMPLES, TARGETS

# Times are processor seconds, so that a busy machine gives no false alarm.
HANG = 40
_SIZES = [20_000] * 15 + [200_000]
_WORST_GROWTH = 9  # For four times the size. Quadratic cost gives 16.
_ALSO_THERE = {
    "main.py": "import keras, helper",
    "helper.py": "",
    "reqs.txt": "six",
    "base.toml": "format = 1",
}
_OURS = tuple(os.path.realpath(path) for path in (ROOT, sys.prefix, sys.base_prefix, os.devnull))
_ON_A_PATH = {"open", "os.scandir", "os.listdir", "os.mkdir", "os.rename", "os.chmod", "os.symlink"}


class Fault(BaseException):
    """It is no Exception, so that no parser can swallow it."""


@dataclass
class Outcome:
    runs: Counter = field(default_factory=Counter)  # By sample.
    accepted: int = 0
    faults: dict = field(default_factory=dict)  # What happened -> the sample's name and the input.


_watched = []  # The folders that the running target may use.


def _audit(event, arguments):
    if not _watched:
        return
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise Fault(f"network access: {arguments}")
    # A relative name is one that shutil.rmtree opens from its parent.
    if event in _ON_A_PATH and isinstance(arguments[0], str | Path) and Path(arguments[0]).is_absolute():
        path = os.path.realpath(arguments[0])
        if not path.startswith((*_watched, *_OURS)):
            raise Fault(f"access outside the folder: {path}")


sys.addaudithook(_audit)


def _on_alarm(number, frame):
    raise Fault(f"a hang in {_place(traceback.extract_stack(frame))}")


def _place(frames):
    ours = [frame for frame in frames if "/src/dlstrata/" in frame.filename or "/images/" in frame.filename]
    return f"{Path(ours[-1].filename).name}:{ours[-1].lineno}" if ours else frames[-1].filename


@contextmanager
def _watching(*folders):
    before = signal.signal(signal.SIGVTALRM, _on_alarm)
    signal.setitimer(signal.ITIMER_VIRTUAL, HANG)
    _watched[:] = [os.path.realpath(folder) for folder in folders]
    try:
        yield
    finally:
        _watched.clear()
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


class Runner:
    def __init__(self, parse, top):
        self._parse, self._top, self.outcome = parse, top, Outcome()
        write(top / "outside", {"secret.txt": "secret", "secret.toml": "format = 1"})

    def attempt(self, name, data):
        """Return the seconds that the parser took, or None after a fault."""
        folder, store = self._top / "project", self._top / "store"
        for path in (folder, store):
            shutil.rmtree(path, ignore_errors=True)
        write(folder, _ALSO_THERE | {name: data})
        (folder / "link").symlink_to("../outside")
        (folder / "loop").symlink_to("loop")
        self.outcome.runs[name] += 1
        start = time.process_time()
        try:
            with _watching(folder, store), suppress(DlstrataError):
                self._parse(folder, name, data)
                self.outcome.accepted += 1
        except Fault as fault:
            self.outcome.faults.setdefault(str(fault), (name, data))
        except Exception as error:
            place = _place(traceback.extract_tb(error.__traceback__))
            self.outcome.faults.setdefault(f"{type(error).__name__} at {place}", (name, data))
        else:
            return time.process_time() - start
        return None

    def grow(self, name, of_size, size):
        """If an input is slow, compare it with one of a quarter of its size, and then of four times."""
        seconds = self.attempt(name, of_size(size)) or 0
        if seconds < 0.05 or seconds < 6 * (self.attempt(name, of_size(size // 4)) or 0):
            return
        larger = self.attempt(name, of_size(4 * size)) or 0
        if larger > max(1, _WORST_GROWTH * seconds):
            self.outcome.faults[f"{seconds:.2f} s grew to {larger:.2f} s"] = name, of_size(4 * size)


@contextmanager
def runner_of(parse):
    with tempfile.TemporaryDirectory() as top:
        settings = {"DLSTRATA_CACHE": f"{top}/store", "PIP_CONFIG_FILE": os.devnull}
        with mock.patch.dict(os.environ, settings):
            yield Runner(parse, Path(top))


def fuzz(target, seed, runs=0, seconds=0):
    """Run so many inputs, which the seed alone decides, or for so long. Only the latter measures growth."""
    chance, samples = random.Random(f"{target} {seed}"), SAMPLES[target]
    pools = {name: [data] for name, data in samples.items()}
    others = [
        data for table in (samples, SAMPLES["requirements"], SAMPLES["shell"]) for data in table.values()
    ]
    with runner_of(TARGETS[target]) as runner:
        outcome, start, growing = runner.outcome, time.process_time(), 0
        while outcome.runs.total() < runs or time.process_time() - start < seconds:
            name = chance.choice(list(pools))
            parent = chance.choice([samples[name], chance.choice(pools[name])])
            data, accepted = mutations.mutate(chance, parent, others), outcome.accepted
            runner.attempt(name, data)
            if outcome.accepted > accepted and len(data) < 2 * len(samples[name]) + 100:
                pools[name] = [*pools[name][-200:], data]
            if seconds and growing < (time.process_time() - start) / 2:  # Large inputs get half of the time.
                growing -= time.process_time()
                runner.grow(
                    name, mutations.pump(chance, chance.choice([parent, data])), chance.choice(_SIZES)
                )
                growing += time.process_time()
    return outcome
