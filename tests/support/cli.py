"""Runs the real `invoke`, as a user would."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from support import forked

ROOT = Path(__file__).resolve().parents[2]
INVOKE = [str(Path(sys.executable).with_name("invoke")), "--search-root", str(ROOT)]


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def expect(self, status, *phrases):
        assert self.status == status, self.out[-3000:] + self.err[-3000:]
        for phrase in phrases:
            assert phrase in self.out + self.err, self.out[-3000:] + self.err[-3000:]
        return self


def _environment(env):
    return {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}


def command(*words, env=None, cwd=None, timeout=3000):
    done = subprocess.run(
        [str(word) for word in words],
        env=_environment(env),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="surrogateescape",
        timeout=timeout,
    )
    return Done(done.returncode, done.stdout, done.stderr)


def invoke(*words, wrapper=(), env=None, cwd=None, timeout=3000):
    # Python reads its locale and its own variables only as it starts.
    if wrapper or any(name.startswith(("LC_", "LANG", "PYTHON")) for name in env or ()):
        done = command(*wrapper, *INVOKE, *words, env=env, cwd=cwd, timeout=timeout)
    else:
        done = Done(*forked.run([*INVOKE, *map(str, words)], _environment(env), cwd, timeout))
    assert "\nTraceback" not in "\n" + done.err, done.err[-3000:]
    return done


def capped(*words, **options):
    """Runs `invoke` with 1 GB of memory, 20 s of processor time and files of at most 50 MB."""
    limits = 'ulimit -d 1000000 && ulimit -t 20 && ulimit -f 50000 && exec "$@"'
    return invoke(*words, wrapper=["bash", "-c", limits, "-"], timeout=120, **options)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
