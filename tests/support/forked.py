"""Runs `invoke` in a fork of a process that has already imported the libraries.

The tests start it a thousand times, and those imports are half of each start. dlstrata's own modules are
still imported anew.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

_LIBRARIES = [
    "invoke.main",
    "pydantic.main",
    "pydantic.type_adapter",
    "rich.console",
    "rich.table",
    "rich.progress",
]
_LIBRARIES += [
    "requests",
    "yaml",
    "jinja2",
    "filelock",
    "pypi_simple",
    "packaging.requirements",
    "platformdirs",
]
_LIBRARIES += ["elftools.elf.elffile", "resolvelib", "tomli_w"]
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(_LIBRARIES)


def run(words, env, cwd, timeout):
    """Return the exit status, the output and the errors."""
    umask = os.umask(0)
    os.umask(umask)
    with tempfile.TemporaryDirectory() as folder:
        child = _CONTEXT.Process(target=_main, args=(words, env, cwd or Path.cwd(), umask, folder))
        child.start()
        try:
            child.join(timeout)
            assert child.exitcode is not None, f"{words} did not end within {timeout} s"
        finally:
            child.kill()
        return child.exitcode, *(Path(folder, name).read_text(errors="surrogateescape") for name in "12")


def _main(words, env, cwd, umask, folder):
    from invoke.main import program

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number in (1, 2):
        os.dup2(os.open(f"{folder}/{number}", os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    os.umask(umask)
    sys.argv = words
    program.run()
