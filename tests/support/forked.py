"""Runs `invoke` in a fork of a process that has already imported most of what it needs.

The tests start it a thousand times, and those imports are over half of each start.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
# dlstrata.cli is left out, since it looks at the terminal as it is imported.
_CONTEXT.set_forkserver_preload(
    [
        "invoke.main",
        "rich.table",
        "rich.progress",
        "dlstrata.export.model",
        "dlstrata.running.execute",
        "dlstrata.doctor.checks",
    ]
)


def run(words, env, cwd, timeout):
    """Return the exit status, the output and the errors."""
    with tempfile.TemporaryDirectory() as folder:
        child = _CONTEXT.Process(target=_main, args=(words, env, cwd or Path.cwd(), folder))
        child.start()
        try:
            child.join(timeout)
            assert child.exitcode is not None, f"{words} did not end within {timeout} s"
        finally:
            child.kill()
        return child.exitcode, *(Path(folder, name).read_text(errors="surrogateescape") for name in "12")


def _main(words, env, cwd, folder):
    from invoke.main import program

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number in (1, 2):
        os.dup2(os.open(f"{folder}/{number}", os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv = words
    program.run()
