"""Passes paths, arguments and variables that are not UTF-8, which the engine's JSON cannot carry."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dlstrata import paths, scratch
from dlstrata.engine import Engine, snap
from dlstrata.errors import BadInput
from dlstrata.files import is_utf_8
from dlstrata.runners.interface import ENTRYPOINT

# Its arguments are in hex: the working folder, the variables with NUL between them, and the command.
_LAUNCHER = """import os, sys
folder, variables, *command = map(bytes.fromhex, sys.argv[1:])
os.chdir(folder)
os.environb.update(pair.split(b"=", 1) for pair in variables.split(b"\\0") if pair)
os.execv(command[0], command)"""


def start(command: Sequence[str], workdir: str, environment: Mapping[str, str]) -> dict[str, Any]:
    """Return the container's settings that start a command with exactly these bytes."""
    plain = {name: value for name, value in environment.items() if is_utf_8(name + value)}
    if plain == environment and all(map(is_utf_8, (*command, workdir))):
        return {"command": list(command), "working_dir": workdir, "environment": plain}
    variables = "\0".join(f"{name}={value}" for name, value in environment.items() if name not in plain)
    return {
        "entrypoint": ["/opt/dlstrata/bin/python3", "-I", "-S", "-c", _LAUNCHER],
        "command": [os.fsencode(text).hex() for text in (workdir, variables, ENTRYPOINT, *command)],
        "environment": plain,
    }


@contextmanager
def mountable(engine: Engine, source: Path, target: str) -> Iterator[str]:
    """Yield a name for a folder that the engine can mount: its own, or else that of a link to it."""
    if not is_utf_8(target):
        raise BadInput(f"The engine cannot mount at {target}, which is not UTF-8. Choose another target.")
    source = snap.for_the_engine(engine.info, source)
    if is_utf_8(source):
        yield str(source)
        return
    # Neither a snap nor Docker Desktop for Linux has this machine's /tmp.
    with scratch.folder(None if is_utf_8(paths.cache()) else Path(tempfile.gettempdir())) as folder:
        link = folder / "folder"
        link.symlink_to(source)
        yield str(snap.for_the_engine(engine.info, link.parent) / link.name)
