"""Describes an exported project to the editors that open dev containers."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from dlstrata.engine import connect
from dlstrata.engine.connection import CDI_GPUS, PLATFORM
from dlstrata.errors import DlstrataError
from dlstrata.paths import WORK
from dlstrata.planning.plan import Container, Selection
from dlstrata.running.settings_layer import fits_env
from dlstrata.stacks.variant import Variant

USER = "dlstrata"
_NAME = "devcontainer.json"


def files(selection: Selection, container: Container, image: Variant) -> dict[str, str]:
    """Return the text of each file. The one at the top suits this machine.

    An editor finds an optional GPU only through the nvidia runtime, and a CDI device cannot be optional. So
    each way has a file, and the editor offers both.
    """
    plain = _settings(selection, container)
    if image.cpu_only:
        return {_NAME: _text(plain, ".")}
    optional = plain | {"hostRequirements": {"gpu": "optional"}}
    through_cdi = plain | {
        "name": f"{plain['name']} (GPU through CDI)",
        "runArgs": [*plain["runArgs"], f"--device={CDI_GPUS}"],
    }
    if _has_cdi_gpus():
        return {_NAME: _text(through_cdi, "."), f"without-cdi/{_NAME}": _text(optional, "..")}
    return {_NAME: _text(optional, "."), f"cdi/{_NAME}": _text(through_cdi, "..")}


def _has_cdi_gpus() -> bool:
    with suppress(DlstrataError), connect(timeout=30) as engine:  # An export needs no engine.
        return engine.has_cdi_gpus
    return False


def _settings(selection: Selection, container: Container) -> dict[str, Any]:
    def mount(source: Path, target: str, read_only: bool = False) -> str:
        part = f"/{source.relative_to(selection.project).as_posix()}".removesuffix("/.")
        return f"source=${{localWorkspaceFolder}}{part},target={target},type=bind" + (
            ",readonly" if read_only else ""
        )

    # A mount is written as a list with commas, in which the editor expands variables.
    others = [
        (source, target, read_only)
        for source, target, read_only in container.mounts
        if target != WORK and not set(',$"') & set(f"{source.relative_to(selection.project)}{target}")
    ]

    settings: dict[str, Any] = {
        "name": selection.project.name,
        "workspaceMount": mount(selection.project, WORK),
        "workspaceFolder": WORK,
        "mounts": [mount(*one) for one in others],
        "containerUser": USER,
        "remoteUser": USER,
        "updateRemoteUserUID": True,
        "runArgs": [f"--platform={PLATFORM}", "--shm-size=2g"],
    }
    # An editor skips the entrypoint, which sets those that the Dockerfile cannot.
    held = container.portable_environment
    if late := {name: text for name, text in held.items() if not fits_env(name, text) and "$" not in text}:
        settings["containerEnv"] = late
    if selection.setup:
        settings["postCreateCommand"] = " && ".join(f"({one.command})" for one in selection.setup)
    return settings


def _text(settings: dict[str, Any], folder: str) -> str:
    """`folder` leads from the file to the Dockerfile."""
    build = {
        "dockerfile": f"{folder}/Dockerfile".removeprefix("./"),
        "context": folder,
        "target": "devcontainer",
        "options": [f"--platform={PLATFORM}"],
    }
    return json.dumps({**settings, "build": build}, indent=2) + "\n"
