"""Runs a command on a project, in the image that the project needs."""

import hashlib
import json
import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dlstrata import files
from dlstrata.adapters.engine import CACHE, Engine, Session
from dlstrata.data import stackfile, variant, verdicts
from dlstrata.data.host import Gpus
from dlstrata.data.stackfile import StackFile
from dlstrata.data.variant import Variant
from dlstrata.errors import BadInput, Unavailable
from dlstrata.operations import build, detect, locking, tailor
from dlstrata.operations.detect import SAVED, Detection
from dlstrata.progress import Progress
from dlstrata.project import additions, declarations, knowledge, survey

_WORK = "/work"
_MODES = [f"{backend}-{device}" for backend in ("theano", "tensorflow", "cntk") for device in ("cpu", "gpu")]
_MODES += ["theano-gpu-dnn", "theano-opencl"]
_PASSED_ON = re.compile(
    r"KERAS_BACKEND|THEANO_FLAGS|CUDA_VISIBLE_DEVICES|DLSTRATA_ALLOW_UNSAFE_GPU|JUPYTER_TOKEN|TF_CPP_MIN_LOG_LEVEL|TERM"
)
_NOTEBOOK_PORT = 8888


@dataclass(frozen=True)
class Request:
    project: Path
    command: Sequence[str]
    mode: str | None = None
    stack: StackFile | None = None
    base: str | None = None
    extras: str | None = None
    packages: Sequence[str] = ()
    without: Sequence[str] = ()
    save: bool = False
    workdir: str = "."
    environment: Sequence[str] = ()
    mounts: Sequence[str] = ()
    network: str | None = None
    terminal: bool = False


def prepare(request: Request, gpus: Gpus, progress: Progress) -> tuple[Variant, Detection]:
    """Decides on the image. Wrong input shows here, before anything is built."""
    _folders(request)
    if request.mode not in (None, *_MODES):
        raise BadInput(f"There is no mode {request.mode!r}. Choose from: {', '.join(sorted(_MODES))}.")
    saved = _saved(request, progress)
    forced = request.stack or saved
    backend = request.mode.partition("-")[0] if request.mode else None
    if forced and backend:
        _check_holds(forced, backend, saved)
    found = detect.detect(
        request.project, gpus, forced, backend or (forced.stack.backend if forced else None), _script(request)
    )
    if saved:
        found.added = additions.Additions()
    _adjust_packages(request, found)
    if found.choice.file is None:
        raise Unavailable(
            "\n".join([*found.choice.warnings, "To try one anyway, add --cuda X or --stack NAME."])
        )
    for warning in found.warnings:
        progress.note(f"warning: {warning}")

    extras = (request.extras or "").lower().replace(",", " ").split()
    extras += ["pymc3"] * found.choice.pymc3 + ["opencl"] * (request.mode == "theano-opencl")
    extras += ["notebook"] * (request.command[:1] in (["notebook"], ["jupyter"]))
    for extra in extras if saved else []:
        _check_holds(found.choice.file, extra, saved)
    backends = found.choice.file.stack.backends if saved else found.choice.backends
    chosen = variant.choose(found.choice.file, ",".join(backends), ",".join(extras) or None, request.base)
    if found.added.packages or (request.save and not saved):
        chosen = tailor.tailor(chosen, found, request.save, progress)
    packages = ", ".join(map(detect.requirement, found.added.packages.values()))
    origin = SAVED if saved else found.choice.file.stack.name
    progress.note(f"Using {origin} with {found.choice.backend}" + (f", and {packages}" if packages else ""))
    return chosen, found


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
        progress.note(f"warning: The engine offers no GPU ({refusal}). Install the NVIDIA Container Toolkit.")
    # With a rootless engine, the container's root is the caller.
    as_caller = hasattr(os, "getuid") and not engine.is_rootless
    settings = _settings(found)
    environment = {
        "HOME": f"{CACHE}/user-{os.getuid() if as_caller else 0}",
        "PYTHONPATH": f"{_WORK}:{_WORK}/src",  # a project often imports itself as an installed package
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
    return engine.attend(
        Session(
            image,
            [*([request.mode] if request.mode else []), *request.command],
            _folders(request),
            posixpath.normpath(f"{_WORK}/{_inside(request, '.')}"),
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


def _saved(request: Request, progress: Progress) -> StackFile | None:
    path = request.project / SAVED
    if path.exists() and request.save and (request.stack or request.packages or request.without):
        raise BadInput(f"{path} exists, and may hold your edits. Change it, or delete it to save anew.")
    if request.stack or not path.exists():
        return None
    file = stackfile.load(path)
    if request.save:
        locking.lock_if_stale(file, progress)
    return file


def _check_holds(file: StackFile, layer: str, saved: StackFile | None) -> None:
    if saved and layer not in file.stack.layers:
        raise BadInput(f"{file.path} leaves out {layer}. Delete it, and run this again with --save.")
    if not saved:
        variant.choose(file, layer, None, "any")


def _adjust_packages(request: Request, found: Detection) -> None:
    for text in request.packages:
        read = declarations.from_requirements("--packages", text)
        if len(read) != 1:
            raise BadInput(f"--packages {text!r} is not a requirement, a wheel or a git+ address.")
        (one,) = read
        is_file = one.origin and "://" not in one.origin
        found.added.packages[one.name] = (
            replace(one, origin=str(Path(one.origin).resolve())) if is_file else one
        )
        found.added.guessed.discard(one.name)
    for name in request.without:
        found.added.packages.pop(knowledge.package_name(name), None)


def _inside(request: Request, name: str) -> str | None:
    """The path from the project's top, for a name given in the working folder."""
    path = (request.project / request.workdir / name).resolve()
    return path.relative_to(request.project).as_posix() if path.is_relative_to(request.project) else None


def _script(request: Request) -> str | None:
    words = (word for word in request.command if re.fullmatch(r"[^\0\n]{1,200}\.(py|ipynb)", word))
    return next((_inside(request, word) for word in words), None)


def _folders(request: Request) -> list[tuple[Path, str, bool]]:
    if _inside(request, ".") is None or not (request.project / request.workdir).is_dir():
        raise BadInput(
            f"--workdir {request.workdir} is not a folder in {request.project}. Name one, from its top."
        )
    found = [(request.project, _WORK, False)]
    for text in request.mounts:
        parts = re.fullmatch(r"(.+?):(/[^:]*)(:ro)?", text)
        if not parts or not Path(parts[1]).expanduser().exists():
            raise BadInput(f"--mount {text!r} is not SOURCE:/TARGET[:ro] with a source that exists.")
        found.append((Path(parts[1]).expanduser().resolve(), parts[2], bool(parts[3])))
    return found


def _settings(found: Detection) -> dict[str, tuple[str, str]]:
    """Variable -> a file for the container, and its text. KERAS_BACKEND would beat keras.json."""
    keras: dict[str, object] = {}
    if found.choice.channels_first:
        keras = {"image_dim_ordering": "th", "image_data_format": "channels_first"}
    if found.facts.keras_json:
        path = found.project / found.facts.keras_json
        try:
            keras = survey.keras_settings(files.read_text(path))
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
