"""Runs Theano's g++ commands side by side, over precompiled headers.

There are no threads, and no process outlives `close`, so a program may fork afterwards.
"""

from __future__ import absolute_import

import atexit
import collections
import os
import re
import shutil
import subprocess
import tempfile
import time

from .. import MYPY, paths
from ..process import cache, threads

if MYPY:
    from typing import Any, Counter, Deque, Dict, List, Optional, Tuple  # noqa: F401

    Words = Tuple[str, ...]

_OPENING = (
    '#include <Python.h>\n#include <iostream>\n#include "theano_mod_helper.h"\n#include <math.h>\n'
    "#include <numpy/arrayobject.h>\n#include <numpy/arrayscalars.h>\n"
)
_STREAMS = "#include <iostream>"
_HEADERS = _OPENING.replace(_STREAMS, "") + "#include <vector>\n#include <algorithm>\n"
_WORTH_HEADERS = 4  # Precompiling the headers takes as long as it saves on three modules.
_GOLD = paths.PREFIX + "/bin/x86_64-conda-linux-gnu-ld.gold"
# These do not change the code. gold links three times as fast, but by default it lets LD_LIBRARY_PATH
# override the rpath.
_QUICKER = ["-pipe", "--param=ggc-min-heapsize=262144"]
_QUICKER += ["-fuse-ld=gold", "-Wl,--disable-new-dtags"] * os.path.exists(_GOLD)

# The precompiled headers, by compile flags. They last for the process, since a model has several functions.
_compiled = collections.Counter()  # type: Counter[Words]
_precompiled = {}  # type: Dict[Words, str]


class _Job(object):
    def __init__(self, command, folder, flags=None):
        # type: (List[str], str, Optional[Words]) -> None
        self.command, self.folder, self.flags = command, folder, flags
        self.process = None  # type: Any
        self.status = None  # type: Optional[int]

    def start(self):
        # type: () -> None
        headers = _precompiled.get(self.flags or ())
        # g++ takes Python.h.gch in place of Python.h if it comes first on the path.
        command = self.command[:1] + (["-I" + headers] if headers else []) + self.command[1:] + _QUICKER
        with open(os.path.join(self.folder, "log"), "wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, close_fds=True)

    def ended(self):
        # type: () -> bool
        self.status = self.process.poll()
        if self.status is not None and "c++-header" in self.command and self.flags:
            _precompiled[self.flags] = "" if self.status else self.folder
        return self.status is not None


class Compilers(object):
    def __init__(self, compiledir):
        # type: (str) -> None
        self._compiledir = compiledir
        self._scratch = ""
        self._limit = 1
        self._jobs = {}  # type: Dict[Words, _Job]
        self._waiting = collections.deque()  # type: Deque[_Job]
        self._running = []  # type: List[_Job]

    def folder(self):
        # type: () -> str
        if not self._scratch:
            self._scratch = tempfile.mkdtemp(prefix=cache.SCRATCH, dir=self._compiledir)
            self._limit = threads.compilers(os.environ)
        return tempfile.mkdtemp(dir=self._scratch)

    def add(self, command):
        # type: (List[str]) -> bool
        """Queues the command unless it is known. False if it does not compile a module."""
        name = _identity(command)
        if name and name not in self._jobs:
            at, folder = command.index("-o"), self.folder()
            source = folder + "/mod.cpp"
            usual = _copy(command[at + 2], source)
            flags = tuple(w for w in command[:at] if not w.startswith(("-shared", "-L", "-Wl,")))
            own = command[: at + 1] + [folder + "/mod.so", source] + command[at + 3 :]
            self._jobs[name] = _Job(own, folder, flags if usual else None)
            self._waiting.append(self._jobs[name])
            _compiled[flags] += usual
            if _compiled[flags] >= _WORTH_HEADERS and flags not in _precompiled and flags not in self._jobs:
                self._precompile(flags)
            self._advance()
        return bool(name)

    def collect(self, command):
        # type: (List[str]) -> Optional[bytes]
        """Puts the module where the command would have. Returns the warnings, or None if it failed."""
        job = self._jobs.pop(_identity(command))
        while job.status is None:
            time.sleep(0.005)
            self._advance()
        if job.status:
            return None
        shutil.move(job.folder + "/mod.so", command[command.index("-o") + 1])
        with open(job.folder + "/log", "rb") as log:
            return log.read()

    def close(self):
        # type: () -> None
        for job in self._running:
            job.process.wait()  # Usually only the job that precompiles the headers is still running.
            job.ended()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _precompile(self, flags):
        # type: (Words) -> None
        folder, owner = tempfile.mkdtemp(prefix=cache.SCRATCH, dir=self._compiledir), os.getpid()
        atexit.register(lambda: shutil.rmtree(folder, True) if os.getpid() == owner else None)
        with open(folder + "/common.h", "w") as stream:
            stream.write(_HEADERS)
        command = list(flags) + ["-c", "-x", "c++-header", stream.name, "-o", folder + "/Python.h.gch"]
        self._jobs[flags] = _Job(command, folder, flags)
        self._waiting.appendleft(self._jobs[flags])

    def _advance(self):
        # type: () -> None
        self._running = [job for job in self._running if not job.ended()]
        while self._waiting and len(self._running) < self._limit:
            job = self._waiting.popleft()
            try:
                job.start()
                self._running.append(job)
            except EnvironmentError:
                job.status = 1


def _copy(source, target):
    # type: (str, str) -> bool
    """Copy a module's source, and tell whether it begins with the usual headers.

    Every module includes <iostream>, which few use. Even precompiled, it takes a sixth of their time.
    """
    with open(source, "rb") as stream:
        text = stream.read()
    usual = text.startswith(_OPENING.encode())
    if usual and not re.search(r"\bstd\b(?!::(max|min)\b)", text.decode("latin-1")):
        text = text.replace(_STREAMS.encode(), b"", 1)
    with open(target, "wb") as stream:
        stream.write(text)
    return usual


def _identity(command):
    # type: (List[str]) -> Words
    """Return the command without its folder. That identifies a module, whose name is its source's hash."""
    at = command.index("-o") if "-o" in command[:-2] else 0
    if not at or os.path.basename(command[at + 2]) != "mod.cpp":
        return ()
    # Python 2's module names do not start with m.
    if not re.match(r"m?[0-9a-f]{64}\.so$", os.path.basename(command[at + 1])):
        return ()
    if not command[0].startswith(paths.PREFIX + "/bin/"):  # another compiler may not know our flags
        return ()
    return tuple(command[:at] + [os.path.basename(command[at + 1])] + command[at + 3 :])
