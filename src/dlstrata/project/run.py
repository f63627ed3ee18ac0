"""Runs a command on a project, in the image that the project needs."""

import hashlib
import json
import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from dlstrata import files
from dlstrata.build import build
from dlstrata.doctor import failures
from dlstrata.engine import CACHE, Engine, Session
from dlstrata.errors import BadInput
from dlstrata.gpus import verdicts
from dlstrata.gpus.cards import Gpus
from dlstrata.progress import Progress
from dlstrata.project import scan
from dlstrata.project.detect import SAVED, Detection
from dlstrata.project.request import WORK, Request, folders, inside
from dlstrata.stacks.variant import Variant

_PASSED_ON = re.compile(
    r"KERAS_BACKEND|THEANO_FLAGS|CUDA_VISIBLE_DEVICES|DLSTRATA_ALLOW_UNSAFE_GPU|JUPYTER_TOKEN|TF_CPP_MIN_LOG_LEVEL|TERM"
)
_NOTEBOOK_PORT = 8888


def run(
    engine: Engine, request: Request, chosen: Variant, found: Detection, gpus: Gpus, progress: Progress
) -> tuple[int, str]:
    """Returns the command's status, and the end of its output if it failed."""
    if not engine.is_local:
        progress.note(f"The engine is on another machine, so {request.project} must exist there too.")
    lock = chosen.file.lock()
    tag = None
    if chosen.file.path.name == SAVED:  # every project's has this name
        mark = json.dumps(
            [chosen.tag, chosen.file.stack.model_dump(), lock.inputs, lock.dumps()], default=str
        )
        tag = f"dlstrata:project-{hashlib.sha256(mark.encode()).hexdigest()[:12]}"
    elif engine.image((whole := replace(chosen, backends=tuple(chosen.file.stack.backends))).tag):
        chosen = whole  # it is there already, and holds the subset
    image = build.build(engine, chosen, lock, build.Options(tag=tag), progress).id

    refusal = engine.gpu_refusal(image) if gpus.cards or not engine.is_local else "no card"
    if refusal and gpus.cards:
        known = [failure.cure for failure in failures.explain(refusal) if failure.name != "no-toolkit"]
        cure = " ".join(known) or "Install the NVIDIA Container Toolkit."
        progress.note(f"warning: The engine offers no GPU ({refusal}). {cure}")
    # With a rootless engine, the container's root is the caller.
    as_caller = hasattr(os, "getuid") and not engine.is_rootless
    settings = _settings(found)
    environment = {
        "HOME": f"{CACHE}/user-{os.getuid() if as_caller else 0}",
        "PYTHONPATH": f"{WORK}:{WORK}/src",  # a project often imports itself as an installed package
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUNBUFFERED": "1",
        "MPLBACKEND": "agg",  # there is no screen
        **{variable: path for variable, (path, _) in settings.items()},
        **_safe_cards(chosen, found, gpus),
        **{name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)},
        **_variables(request.environment),
    }
    serves = request.command[:1] == ["notebook"]
    if serves:
        del environment["MPLBACKEND"]
    return engine.run_session(
        Session(
            image,
            [*([request.mode] if request.mode else []), *request.command],
            folders(request),
            posixpath.normpath(f"{WORK}/{inside(request, '.')}"),
            f"{os.getuid()}:{os.getgid()}" if as_caller else None,
            os.getgroups() if as_caller else [],
            environment,
            dict(settings.values()),
            gpus=refusal is None,
            terminal=request.terminal,
            network=request.network,
            port=_NOTEBOOK_PORT if serves and request.network not in ("host", "none") else None,
        )
    )


def _settings(found: Detection) -> dict[str, tuple[str, str]]:
    """Variable -> a file for the container, and its text. KERAS_BACKEND would beat keras.json."""
    keras: dict[str, object] = {}
    if found.choice.channels_first:
        keras = {"image_dim_ordering": "th", "image_data_format": "channels_first"}
    if found.facts.keras_json:
        path = found.project / found.facts.keras_json
        try:
            keras = scan.keras_settings(files.read_text(path))
        except ValueError as error:
            raise BadInput(f"{path} is not valid ({error}). Mend it or remove it.") from None
    settings = {
        "DLSTRATA_KERAS_JSON": ("/etc/keras.json", json.dumps(keras | {"backend": found.choice.backend}))
    }
    if found.theanorc.settings:
        settings["THEANORC"] = ("/etc/theanorc", found.theanorc.text())
    return settings


def _safe_cards(chosen: Variant, found: Detection, gpus: Gpus) -> dict[str, str]:
    usable = verdicts.judge(chosen.file, chosen.file.lock(), gpus).usable(str(found.choice.backend))
    if len(usable) in (0, len(gpus.cards)):
        return {}
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ",".join(map(str, usable))}


def _variables(given: Sequence[str]) -> dict[str, str]:
    pairs = (text.partition("=") for text in given)
    return {
        name: value if equals else os.environ[name]
        for name, equals, value in pairs
        if equals or name in os.environ
    }
