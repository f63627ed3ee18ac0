"""Decides which image a command on a project needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dlstrata.errors import BadInput, Unavailable
from dlstrata.gpus.cards import Gpus
from dlstrata.locking import lock
from dlstrata.progress import Progress
from dlstrata.project import detect, knowledge, saved_stack, select_packages
from dlstrata.project.detect import SAVED, Detection
from dlstrata.project.readers import requirements
from dlstrata.stacks import loader, variant
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.variant import Variant

WORK = "/work"
_MODES = [f"{backend}-{device}" for backend in ("theano", "tensorflow", "cntk") for device in ("cpu", "gpu")]
_MODES += ["theano-gpu-dnn", "theano-opencl"]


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
    folders(request)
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
        found.added = select_packages.Additions()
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
        chosen = saved_stack.tailor(chosen, found, request.save, progress)
    locked = {package.pypi_name for package in chosen.file.lock().packages}
    packages = ", ".join(detect.requirement(p) for p in found.added.packages.values() if p.name in locked)
    origin = SAVED if saved else found.choice.file.stack.name
    progress.note(f"Using {origin} with {found.choice.backend}" + (f", and {packages}" if packages else ""))
    return chosen, found


def _saved(request: Request, progress: Progress) -> StackFile | None:
    path = request.project / SAVED
    if path.exists() and request.save and (request.stack or request.packages or request.without):
        raise BadInput(f"{path} exists, and may hold your edits. Change it, or delete it to save anew.")
    if request.stack or not path.exists():
        return None
    file = loader.load(path)
    if request.save:
        lock.update(file, progress)
    return file


def _check_holds(file: StackFile, layer: str, saved: StackFile | None) -> None:
    if saved and layer not in file.stack.layers:
        raise BadInput(f"{file.path} leaves out {layer}. Delete it, and run this again with --save.")
    if not saved:
        variant.choose(file, layer, None, "any")


def _adjust_packages(request: Request, found: Detection) -> None:
    for text in request.packages:
        read = requirements.from_requirements("--packages", text)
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


def inside(request: Request, name: str) -> str | None:
    """The path from the project's top, for a name given in the working folder."""
    path = (request.project / request.workdir / name).resolve()
    return path.relative_to(request.project).as_posix() if path.is_relative_to(request.project) else None


def _script(request: Request) -> str | None:
    words = (word for word in request.command if re.fullmatch(r"[^\0\n]{1,200}\.(py|ipynb)", word))
    return next((inside(request, word) for word in words), None)


def folders(request: Request) -> list[tuple[Path, str, bool]]:
    if inside(request, ".") is None or not (request.project / request.workdir).is_dir():
        raise BadInput(
            f"--workdir {request.workdir} is not a folder in {request.project}. Name one, from its top."
        )
    found = [(request.project, WORK, False)]
    for text in request.mounts:
        parts = re.fullmatch(r"(.+?):(/[^:]*)(:ro)?", text)
        if not parts or not Path(parts[1]).expanduser().exists():
            raise BadInput(f"--mount {text!r} is not SOURCE:/TARGET[:ro] with a source that exists.")
        found.append((Path(parts[1]).expanduser().resolve(), parts[2], bool(parts[3])))
    return found
