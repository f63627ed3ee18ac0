"""Finds the image that --image names, or the one that a machine with no engine is to use."""

import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from dlstrata.apptainer import images, program
from dlstrata.build import usage
from dlstrata.engine import Engine, connect
from dlstrata.errors import BadInput, Unavailable
from dlstrata.progress import Progress
from dlstrata.reports import collect
from dlstrata.runners.docker.runner import DockerRunner
from dlstrata.runners.interface import Job
from dlstrata.running import given_image
from dlstrata.running.given_image import GivenImage
from dlstrata.stacks import variant

_PATIENCE = 30  # In seconds.
EXPORT = (
    "On a machine with Docker, run: invoke export --project DIR --gpu CARD --output NAME.sif\n"
    "Copy that file here, and add: --image NAME.sif"
)


def for_apptainer(project: Path, name: str | None) -> str | None:
    """Return the image to run under Apptainer, or None if the engine is to run the command."""
    if name is not None and (name.startswith("docker://") or images.names_a_file(name)):
        return name
    if not program.installed():
        return None
    if name is not None:
        return name if engine_problem() else None
    # Many clusters have Podman too, but the user who brought an image there does not want a build.
    return None if _engine() == "Docker" else in_the_project(project)


def require_a_builder() -> None:
    """Tell a cluster's user what to do, before anything is locked or downloaded."""
    if program.installed() and (problem := engine_problem()):
        raise Unavailable(f"{problem}\nApptainer can run an image here, but cannot build one. {EXPORT}")


def engine_problem() -> str | None:
    found = _engine()
    return str(found).partition("\n")[0] if isinstance(found, Unavailable) else None


@cache
def _engine() -> str | Unavailable:
    try:
        with connect() as engine:
            return "Podman" if engine.is_podman else "Docker"
    except Unavailable as error:
        return error


def apptainer_name(apptainer: Path | None) -> str:
    """Return it with its version, for a record."""
    with suppress(OSError, subprocess.SubprocessError, IndexError):
        if apptainer:
            words = subprocess.check_output([apptainer, "--version"], text=True, timeout=_PATIENCE).split()
            return f"{words[0].capitalize()} {words[-1]}"
    return "Apptainer"


def in_the_project(project: Path) -> str | None:
    found = sorted(
        path for path in project.iterdir() if path.suffix.lower() == ".sif" and not path.is_symlink()
    )
    if len(found) > 1:
        raise BadInput(f"The project has {', '.join(path.name for path in found)}. Name one with --image.")
    return str(found[0]) if found else None


def in_the_engine(engine: Engine, name: str, progress: Progress) -> GivenImage:
    name = name if name.startswith("sha256:") else variant.reference(name, "--image")
    usage.hold(engine, name)
    # A name with no registry is a local one, which a stranger could hold on Docker Hub.
    if "/" in name and not engine.image(name):
        progress.note(f"Pulling {name}")
        engine.pull(name, progress.output)
    image = collect.find(engine, name, "Build it first, or leave out --image.")
    usage.hold_named(engine, image)

    def read(path: str) -> bytes:
        return DockerRunner(engine).run(Job(image.id, [path], ["/bin/cat"]), lambda line: None)[1].encode()

    return given_image.examine(name, image.id, image.labels, read)
