"""Keeps a Python process and its children to the job's cards.

os.environ keeps what the script put there. The driver and the children get the cards that this stands for.
"""

from __future__ import absolute_import

import os
import sys

from .. import MYPY, journal, notices
from ..devices import job

if MYPY:
    from typing import Any, Dict, List, Mapping, Optional  # noqa: F401

# A child gets these even if the script gives it an environment of its own.
_PROMISES = (job.CARDS, job.REQUIRE_GPU, job.ON_GPU, journal.FILE, "DLSTRATA_CACHE", "DLSTRATA_SAID")


def install():
    # type: () -> None
    if "DLSTRATA_PID" not in os.environ and job.CARDS not in os.environ:
        os.environ.update(_promised_to_an_ancestor())
    job.learn_cards(os.environ)
    if job.CARDS in os.environ:
        cards = os.environ[job.CARDS]
        _follow_the_environment(cards)
        _follow_children(cards)
        os.environ[job.VISIBLE] = job.for_the_script(os.environ)
        os.environ[job.ORDER] = job.for_the_driver(os.environ)[job.ORDER]


def announce():
    # type: () -> None
    notices.announce([job.MOVED])
    journal.repair("job-cards")


def fit(numbers, count):
    # type: (List[int], int) -> List[int]
    """In a job, move a framework's own card numbers onto the `count` cards that it sees."""
    if not (job.cards(os.environ) and numbers and 0 < count <= max(numbers)):
        return numbers
    announce()
    return job.fit(numbers, count)


def _text(value):
    # type: (Any) -> str
    return str(value.decode("latin-1") if isinstance(value, bytes) and sys.version_info[0] > 2 else value)


def _variables(entries):
    # type: (List[bytes]) -> Dict[bytes, bytes]
    return {name: value for name, _, value in (entry.partition(b"=") for entry in entries)}


def _promised_to_an_ancestor():
    # type: () -> Dict[str, str]
    """Find the job's variables again after `env -i`."""
    process = os.getppid()
    try:
        while process:
            with open("/proc/%d/environ" % process, "rb") as stream:
                found = {_text(k): _text(v) for k, v in _variables(stream.read().split(b"\0")).items()}
            if job.CARDS in found:
                return {name: found[name] for name in _PROMISES if name in found}
            with open("/proc/%d/stat" % process, "rb") as stream:
                process = int(stream.read().rpartition(b")")[2].split()[1])
    except EnvironmentError:  # That process is outside the container, or has ended.
        pass
    return {}


def _real(cards, value):
    # type: (str, Any) -> Dict[str, str]
    env = {job.CARDS: cards} if value is None else {job.CARDS: cards, job.VISIBLE: _text(value)}
    if job.is_moved(env):
        announce()
    return job.for_the_driver(env)


def _follow_the_environment(cards):
    # type: (str) -> None
    putenv, unsetenv = os.putenv, os.unsetenv

    def put(name, value):
        # type: (Any, Any) -> None
        key = _text(name)
        if key in (job.VISIBLE, job.ORDER):
            value = _real(cards, value if key == job.VISIBLE else None)[key]
        putenv(name, value)

    def unset(name):
        # type: (Any) -> None
        if _text(name) in (job.VISIBLE, job.ORDER):
            put(name, None)
        else:
            unsetenv(name)

    # Up to Python 3.8, os.environ has its own references to these.
    for owner in (os, sys.modules["posix"], os.environ, getattr(os, "environb", os)):
        if hasattr(owner, "putenv"):
            vars(owner).update(putenv=put, unsetenv=unset)


def _completed(cards, env, encode):
    # type: (str, Mapping[Any, Any], Any) -> Dict[Any, Any]
    keys = {_text(name): name for name in env}
    real = _real(cards, env[keys[job.VISIBLE]] if job.VISIBLE in keys else None)
    real.update((name, os.environ[name]) for name in _PROMISES if name in os.environ and name not in keys)
    completed = dict(env)
    completed.update((keys.get(name, encode(name)), encode(value)) for name, value in real.items())
    return completed


def _follow_children(cards):
    # type: (str) -> None
    execve = os.execve
    vars(os)["execve"] = lambda path, argv, env: execve(path, argv, _completed(cards, env, str))
    if sys.version_info[0] > 2:  # Python 2.7's subprocess calls execve.
        module = __import__("_posixsubprocess")
        fork_exec = module.fork_exec

        def start(*arguments):
            # type: (*Any) -> Any
            if arguments[5] is None:
                return fork_exec(*arguments)
            env = _completed(cards, _variables(arguments[5]), os.fsencode)
            return fork_exec(*(arguments[:5] + ([b"=".join(pair) for pair in env.items()],) + arguments[6:]))

        vars(module)["fork_exec"] = start
