"""Reads all that a run plan depends on, so that making the plan touches nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dlstrata.downloads import git
from dlstrata.gpus.cards import Gpus
from dlstrata.project import request as requests
from dlstrata.project import scan
from dlstrata.project.facts import Declared, Facts
from dlstrata.project.request import SAVED, Mount, Request
from dlstrata.stacks import catalog, inheritance, loader
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import Lock


@dataclass(frozen=True)
class Inputs:
    request: Request
    gpus: Gpus
    facts: Facts
    candidates: Sequence[tuple[StackFile, Lock]]
    has_saved_file: bool
    saved: StackFile | None  # The project's own stack, unless the request names another.
    left_out: frozenset[str]  # The packages that the saved stack sets to false.
    packages: Sequence[Declared]
    script: str | None
    workdir: str
    mounts: Sequence[Mount]
    variables: Mapping[str, str]  # Those given with --env.


def read(request: Request, gpus: Gpus, use_saved: bool = True) -> Inputs:
    mounts, packages = requests.folders(request), requests.packages(request)
    path = request.project / SAVED
    saved = loader.load(path) if use_saved and path.exists() and not request.stack else None
    forced = request.stack or saved
    candidates = [forced] if forced else [file for file in catalog.shipped() if not file.stack.needs_base]
    # Not every stack offers every extra. If none does, the image's own check says so.
    candidates = [
        file for file in candidates if set(request.extra_names) <= set(file.stack.extras)
    ] or candidates
    facts = scan.scan(request.project)
    facts.day = (forced and forced.stack.as_of) or git.last_change(request.project)
    return Inputs(
        request=request,
        gpus=gpus,
        facts=facts,
        candidates=[(file, file.lock()) for file in candidates],
        has_saved_file=path.exists(),
        saved=saved,
        left_out=_left_out(saved) if saved else frozenset(),
        packages=packages,
        script=requests.script(request),
        workdir=str(requests.inside(request, ".")),
        mounts=mounts,
        variables=_variables(request),
    )


def _left_out(saved: StackFile) -> frozenset[str]:
    layer = inheritance.read(saved.path).get("layers", {}).get("packages") or {}
    return frozenset(name for name, wanted in (layer.get("pypi") or {}).items() if wanted is False)


def _variables(request: Request) -> dict[str, str]:
    pairs = (text.partition("=") for text in request.environment)
    return {
        name: value if equals else request.host_environment[name]
        for name, equals, value in pairs
        if equals or name in request.host_environment
    }
