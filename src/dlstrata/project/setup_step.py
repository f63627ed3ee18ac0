"""Runs a --setup command once, and keeps what it changed in the image as a layer."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dlstrata import confinement
from dlstrata.build import build
from dlstrata.engine import Engine, Session
from dlstrata.progress import Progress
from dlstrata.project.request import WORK
from dlstrata.project.walk import LARGEST_SOURCE
from dlstrata.stacks.variant import Variant

# The command runs as the user, whose project it writes in, and must still be able to install things.
_WRITABLE = (
    "/opt",
    "/opt/conda/bin",
    "/opt/conda/share",
    "/usr/local/bin",
    "/usr/local/lib",
    "/usr/local/share",
)
_RECIPES = ("setup.py", "setup.cfg", "pyproject.toml", "Makefile", "makefile")
_SCRIPT = re.compile(r"[\w./-]{1,200}\.(?:sh|py)\b")


def once(
    engine: Engine, session: Session, command: str, project: Path, image: Variant, progress: Progress
) -> tuple[Session, int, str]:
    """Return the session on the new image, the command's exit status, and the end of its output."""
    tag = build.SET_UP + _key(session, command, project)
    if engine.image(tag) is None:
        progress.note(f"Setting up: {command}")
        site = f"/opt/conda/lib/python{image.file.stack.python}/site-packages"
        step = replace(
            session, command=["sh", "-c", command], terminal=False, port=None, writable=(*_WRITABLE, site)
        )
        status, output = engine.run_and_keep(step, tag, {build.TAG_LABEL: tag})
        if status:
            progress.note(f"The setup command exited with {status}, so it will run again next time.")
            return session, status, output
    kept = engine.image(tag)
    return replace(session, image=kept.id if kept else tag), 0, ""


def _key(session: Session, command: str, project: Path) -> str:
    """Hash all that calls for running the command again. A new clone lacks what it wrote in the project."""
    folder = project / session.workdir.removeprefix(WORK).lstrip("/")
    contents = []
    for name in (*_RECIPES, *_SCRIPT.findall(command)):
        with suppress(OSError, ValueError):
            contents.append(
                hashlib.sha256(confinement.read(project, folder / name, LARGEST_SOURCE)).hexdigest()
            )
    inputs = [session.image, session.user, command, str(folder), project.stat().st_ino, contents]
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:12]
