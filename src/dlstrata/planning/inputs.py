"""Reads all that a plan depends on, so that making the plan touches nothing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from dlstrata.ecosystem import pytorch
from dlstrata.errors import BadInput
from dlstrata.frameworks import BY_IMPORT, FRAMEWORKS, KERAS_BACKENDS
from dlstrata.gpus.cards import Gpus
from dlstrata.planning import pytorch_origin, saved_stack, select_pytorch
from dlstrata.planning import request as requests
from dlstrata.planning.request import Mount, Request
from dlstrata.project import dating, knowledge, traces
from dlstrata.project.code import commands
from dlstrata.project.facts import Declared, Evidence, Facts, ImageSettings
from dlstrata.project.scan import scan as scan_project
from dlstrata.project.traces import Traces
from dlstrata.stacks import catalog, inheritance, lockfile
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
    scripts: Sequence[str]  # Those that the command starts.
    workdir: str
    mounts: Sequence[Mount]
    variables: Mapping[str, str]  # Those given with --env.
    commands: Sequence[Sequence[str]]  # All that the command and the setup run, also through shell scripts.
    system: Sequence[str]
    setup: Sequence[str]
    ports: Mapping[int, int]
    executed: Sequence[str]  # The files that they may run as scripts of a shell, of make or of the kernel.
    assigned: Mapping[str, str]  # The variables that they set.
    traces: Traces


def read(
    request: Request, gpus: Gpus, use_saved: bool = True, scan: Callable[[Path], Facts] = scan_project
) -> Inputs:
    """`scan` lets several plans for one project share what was read."""
    mounts, packages = requests.folders(request), requests.packages(request)
    saved = saved_stack.load(request) if use_saved else None
    forced = request.stack or saved
    if forced and (missing := lockfile.missing_package(forced.lock(), forced.stack)):
        raise BadInput(
            f"The lock {forced.lock_path} has no {missing}. Add it to the stack, or lock that again."
        )
    candidates = [forced] if forced else [file for file in catalog.shipped() if not file.stack.needs_base]
    # Not every stack offers every extra. If none does, the image's own check says so.
    candidates = [
        file for file in candidates if set(request.extra_names) <= set(file.stack.extras)
    ] or candidates
    facts = replace(scan(request.project))  # The request's date and channels go into this copy.
    dating.find(request.project, facts, _given_date(request, forced), saved is not None)
    facts.channels = request.channels or (forced and forced.stack.channels) or None
    facts.supplied = _supplied(packages, forced)
    facts.pytorch, uses_pytorch = _given_pytorch(request, forced), _uses_pytorch(request, facts)
    if request.pytorch is not None and not uses_pytorch:
        raise BadInput("--pytorch has no effect, since no file imports a PyTorch of the stack. Leave it out.")
    if uses_pytorch and not saved:
        candidates = [
            file if "pytorch" in file.stack.layers else select_pytorch.with_layer(file) for file in candidates
        ]
    if "__init__.py" in facts.sources and request.project.name.isidentifier():
        facts.top_package = _imported_as(request.project.name, facts)
    workdir = str(requests.inside(request, "."))
    setup = list(dict.fromkeys([*(forced.stack.setup if forced else ()), *request.setup]))
    if not all(command.strip() for command in setup):
        raise BadInput("--setup needs a shell command, as in: --setup make")
    run = [one for one in (request.command, *(["sh", "-c", text] for text in setup)) if one]
    scripts = list(dict.fromkeys(path for one in run for path in commands.scripts(one, workdir, facts)))
    dockerfile = traces.dockerfile(facts, scripts)
    if request.command and not scripts and request.workdir == "." and not setup:
        workdir, scripts = _from_the_dockerfiles_folder(request, facts, dockerfile) or (workdir, scripts)
    words = [words for one in run for words in commands.words(one, workdir, facts)]
    assigned = {name: text for one in run for name, text in commands.variables(one, workdir, facts).items()}
    if (backend := assigned.get("KERAS_BACKEND")) in KERAS_BACKENDS:
        facts.backends = [(backend, Evidence("the command", 0, f"KERAS_BACKEND={backend}")), *facts.backends]
    return Inputs(
        request=request,
        gpus=gpus,
        facts=facts,
        candidates=[(file, file.lock()) for file in candidates],
        has_saved_file=saved_stack.exists(request),
        saved=saved,
        left_out=_left_out(saved) if saved else frozenset(),
        packages=packages,
        scripts=scripts,
        workdir=workdir,
        mounts=mounts,
        variables=variables(request),
        commands=words,
        system=requests.system_packages(request),
        setup=setup,
        ports=requests.ports(request),
        executed=[path for one in run for path in commands.executed(one, workdir, facts)],
        assigned=assigned,
        traces=traces.read(request.project, facts, dockerfile, workdir, scripts, words),
    )


def _from_the_dockerfiles_folder(
    request: Request, facts: Facts, dockerfile: ImageSettings | None
) -> tuple[str, list[str]] | None:
    """Return the Dockerfile's WORKDIR and the started scripts, if the command finds its script only there."""
    folder = dockerfile and traces.workdir(request.project, dockerfile)
    scripts = commands.scripts(request.command, folder, facts) if folder else []
    return (folder, scripts) if folder and scripts else None


def _given_date(request: Request, forced: StackFile | None) -> tuple[date, Evidence] | None:
    if not (forced and forced.stack.as_of):
        return (request.as_of, Evidence("--as-of", 0, str(request.as_of))) if request.as_of else None
    if request.as_of not in (None, forced.stack.as_of):
        raise BadInput(f"{forced.path} has as_of = {forced.stack.as_of}. Change it there, or drop --as-of.")
    return forced.stack.as_of, Evidence(forced.path.name, 0, f"as of {forced.stack.as_of}")


def _supplied(packages: Sequence[Declared], forced: StackFile | None) -> frozenset[str]:
    """Return the modules of the frameworks that come as ordinary packages, from --packages or the stack."""
    held = lockfile.importable(forced.lock().packages) if forced else {}
    names = {name.partition("-")[0] for name in (*held, *(one.name for one in packages))}
    is_a_package = forced and "torch" in held and "pytorch" not in forced.stack.layers
    own = FRAMEWORKS["pytorch"].imports if is_a_package or select_pytorch.is_supplied(packages) else ()
    return frozenset([*names.intersection([*knowledge.UNSERVED, *knowledge.CPU_ONLY]), *own])


def _given_pytorch(request: Request, forced: StackFile | None) -> tuple[str, Evidence] | None:
    sources = {
        "--pytorch": request.pytorch,
        pytorch_origin.VARIABLE: variables(request).get(pytorch_origin.VARIABLE) or None,
        **({forced.path.name: forced.stack.pytorch} if forced else {}),
    }
    source, text = next(
        ((name, text.strip()) for name, text in sources.items() if text is not None), ("", "")
    )
    if not source:
        return None
    known = {pytorch.short(version): version for version in pytorch.DAYS}
    if (version := known.get(text) or known.get(".".join(text.split(".")[:2]))) is None:
        raise BadInput(f"{source} names PyTorch {text[:40]!r}. Choose from: {', '.join(known)}.")
    return version, Evidence(source, 0, f"PyTorch {text}")


def _uses_pytorch(request: Request, facts: Facts) -> bool:
    roots = {one.name.partition(".")[0] for source in facts.sources.values() for one in source.imports}
    is_used = "pytorch" in map(BY_IMPORT.get, roots) or (request.mode or "").startswith("pytorch")
    return is_used and "torch" not in facts.supplied


def _imported_as(folder: str, facts: Facts) -> str | None:
    """Return the folder's name if the code imports that, and no module inside has it."""
    inside = {f"{top}{folder}{end}" for top in ("", "src/") for end in (".py", "/__init__.py")}
    names = (one.name.partition(".")[0] for source in facts.sources.values() for one in source.imports)
    return folder if inside.isdisjoint(facts.sources) and folder in names else None


def _left_out(saved: StackFile) -> frozenset[str]:
    layer = inheritance.read(saved.path).get("layers", {}).get("packages") or {}
    return frozenset(name for name, wanted in (layer.get("pypi") or {}).items() if wanted is False)


def variables(request: Request) -> dict[str, str]:
    pairs = (text.partition("=") for text in request.environment)
    return {
        name: value if equals else request.host_environment[name]
        for name, equals, value in pairs
        if equals or name in request.host_environment
    }
