"""Picks the stack and the Keras backend. Code outweighs declarations, and both outweigh the GPU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from dlstrata.gpus import verdicts
from dlstrata.gpus.cards import Gpus
from dlstrata.project import knowledge, version_distance
from dlstrata.project.facts import Evidence, Facts
from dlstrata.project.needs import NVCC, Demand, Needs
from dlstrata.stacks import catalog, lockfile
from dlstrata.stacks.features import BACKENDS, EXTRA_TABLE
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import Lock

_VERSIONED = ("python", "keras", *BACKENDS)
_KERAS_TURNED_TO_TENSORFLOW = date(2016, 9, 19)  # The release of Keras 1.1.0.


@dataclass
class Choice:
    file: StackFile | None = None
    backend: str | None = None
    backends: list[str] = field(default_factory=list)  # all that the code imports
    extras: list[str] = field(default_factory=list)  # those whose package it imports
    channels_first: bool = False
    evidence: list[Evidence] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    runtime: str | None = None  # For TensorFlow 1: whether it or the bridge computes, and why.

    @property
    def pymc3(self) -> bool:
        return "pymc3" in self.extras


@dataclass(frozen=True)
class _Option:
    file: StackFile
    backend: str
    versions: Mapping[str, str]
    unmet: list[Demand]
    broken: set[str]  # the files that do not load, or fail, there
    on_gpu: bool
    bridged: bool


def choose(
    facts: Facts,
    needs: Needs,
    stacks: Sequence[tuple[StackFile, Lock]],
    gpus: Gpus,
    backend: str | None = None,
    forced: bool = False,
    preferred: StackFile | None = None,
    cpu_only: bool = False,
) -> Choice:
    """Choose among `stacks`. `backend` is the user's own choice, and `forced` means that the stack is too.

    The `preferred` stack wins unless another one runs more of the code, or can use the GPU where it cannot.
    """
    choice = Choice()
    named, why = _named_backend(facts, needs)
    options = [
        _option(needs, file, lock, b, gpus, cpu_only) for file, lock in stacks for b in file.stack.backends
    ]
    options = [option for option in options if backend in (None, option.backend)]
    declared = [one for one in facts.declared if one.name in _VERSIONED and one.specifier]

    # Every stack has the same Theano, so the project's date says nothing about it.
    dated = {"keras", "tensorflow"} & needs.frameworks.keys()

    # Many TensorFlow projects run on Python 3, and keep a few old scripts that do not.
    is_python_2 = 2 * len(needs.broken_on_python_3 & needs.scripts) > len(needs.scripts) or any(
        one.name == "python"
        and SpecifierSet(one.specifier).contains("2.7")
        and not SpecifierSet(one.specifier).contains("3.6")
        for one in declared
    )

    def is_a_detour(option: _Option) -> bool:
        stack = option.file.stack
        return (
            stack.python[0] == "2"
            and stack.has_tensorflow_1
            and not is_python_2
            and option.file is not preferred
        )

    def rank(option: _Option, with_gpu: bool = True) -> tuple[float, ...]:
        distances = [
            version_distance.distance(one, option.versions) for one in declared if one.name != "theano"
        ]
        return (
            is_a_detour(option),
            len(option.broken & needs.learning),
            named is not None and option.backend != named,
            len(option.broken),
            sum(distance >= 1 for distance in distances),
            with_gpu and not option.on_gpu,
            option.file is not preferred,
            option.file.stack.python.startswith("2."),
            sum(distances),
            option.backend != "tensorflow",
            version_distance.years_apart(option.versions, facts.day, option.backend) if dated else 0,
            option.bridged,
            not option.file.stack.default,
        )

    if not needs.learning and not forced:
        choice.warnings.append(
            "No file imports Theano, TensorFlow, CNTK or Keras. Name a stack with --cuda or --stack."
        )
        return choice
    best = min(options, key=rank)
    problems = [_problem(needs, demand, best, options) for demand in best.unmet]
    if 2 * len(best.broken & needs.scripts) > len(needs.scripts) and not forced:
        choice.evidence = [needs.demands[demand][0] for demand in best.unmet]
        choice.warnings = ["No stack serves this code.", *problems]
        return choice

    choice.file, choice.backend = best.file, best.backend
    wanted = {package for package, _ in needs.demands} | {best.backend}
    # Code that sets KERAS_BACKEND itself gets that backend, whatever was asked for.
    wanted |= {sign[0] for path in needs.scope if (sign := facts.sources[path].backend)}
    choice.backends = [name for name in best.file.stack.backends if name in wanted]
    _add_extras(choice, needs, best.file)
    choice.evidence = [places[0] for demand, places in needs.demands.items() if demand not in best.unmet]
    choice.evidence += [why] if why and named == best.backend else []
    choice.evidence += [one.evidence for one in declared if one.evidence.line]
    choice.evidence = list(dict.fromkeys(choice.evidence))
    choice.warnings += [f"Some files cannot run on {best.file.stack.name}. {problem}" for problem in problems]
    if named not in (None, best.backend) and not backend and "keras" in needs.frameworks:
        choice.warnings.append(
            f"{why} points to {named}, but the code runs only with {best.backend} as its backend."
        )
    if "tensorflow" in choice.backends and best.file.stack.has_tensorflow_1:
        choice.runtime = _runtime(best, gpus, forced)
    closest = min(options, key=lambda option: rank(option, with_gpu=False))
    if gpus.cards and not best.on_gpu:
        choice.warnings += [] if cpu_only else [_why_no_gpu(best, needs, gpus)]
    elif closest is not best and not (best.bridged and closest.file.stack.has_tensorflow_1):
        choice.warnings.append(
            f"{closest.file.stack.name} is closer to this code, but cannot use {gpus.cards[0].name}. "
            f"For that stack, on the CPU: {closest.file.option}"
        )
    if "keras" in needs.frameworks and facts.day and facts.day < _KERAS_TURNED_TO_TENSORFLOW:
        if not facts.keras_json:
            choice.channels_first = True
            choice.warnings.append("Images are taken as channels first, Keras's default at that time.")
        if best.backend != "theano":
            choice.warnings.append(
                "Weights that were trained on Theano have flipped convolution kernels here."
            )
    return choice


def _runtime(best: _Option, gpus: Gpus, forced: bool) -> str:
    """Say in one line whether TensorFlow 1 itself computes, or the bridge."""
    versions = lockfile.versions(best.file.lock().packages, "tensorflow")
    name, card = f"TensorFlow {versions['tensorflow']}", gpus.cards[0].name if gpus.cards else None
    if not best.file.stack.bridged:
        return f"{name} itself computes, on {card if card and best.on_gpu else 'the CPU'}."
    line = f"{name} runs through the bridge, on the kernels of TensorFlow {versions['bridge']}"
    if forced:
        return line + "."
    alone = catalog.unbridged(best.file.stack)
    is_unsafe = verdicts.judge(alone, alone.lock(), gpus).problem("tensorflow")
    cause = f"its own cannot safely use {card}" if is_unsafe else "only that stack has nvcc"
    return f"{line}, since {cause}. For {name} alone: {alone.option}"


def _why_no_gpu(best: _Option, needs: Needs, gpus: Gpus) -> str:
    reasons = [verdicts.judge(best.file, best.file.lock(), gpus).problem(best.backend)]
    if needs.eager and best.backend == "tensorflow" and best.file.stack.has_tensorflow_1:
        reasons.append(f"the bridge does not serve the eager execution of {needs.eager}")
    return f"Only the CPU can run this code correctly here: {', and '.join(filter(None, reasons))}."


def _add_extras(choice: Choice, needs: Needs, file: StackFile) -> None:
    """Add the extras whose packages the code imports. A stack that was saved earlier may not offer them."""
    if NVCC in needs.demands and "nvcc" in file.stack.layers and "tensorflow" in choice.backends:
        choice.extras.append("nvcc")
    for extra in EXTRA_TABLE:
        if not (extra.package and needs.imports(extra.package) and extra.backend in (None, *choice.backends)):
            continue
        name = knowledge.PACKAGES.get(extra.package, extra.package)
        if extra.name in file.stack.layers:
            choice.extras.append(extra.name)
        elif name not in lockfile.importable(file.lock().packages):
            choice.warnings.append(
                f"The code imports {extra.package}, but {file.path.name} has no {extra.name} extra. "
                "Choose another stack, or save the project again."
            )


def _option(needs: Needs, file: StackFile, lock: Lock, backend: str, gpus: Gpus, cpu_only: bool) -> _Option:
    versions = {name: lockfile.versions(lock.packages, name)[name] for name in file.stack.backends}
    versions |= lockfile.versions(lock.packages, backend) | {"python": file.stack.python}
    # The extra is made for TensorFlow's ops, and must not draw Theano code to that backend.
    is_theano_code = "theano" in needs.frameworks and "tensorflow" not in needs.frameworks
    if backend == "tensorflow" and "nvcc" in file.stack.layers and not is_theano_code:
        versions["nvcc"] = file.stack.cuda
    unmet = [
        (package, range_)
        for package, range_ in needs.demands
        if package not in versions or not SpecifierSet(range_).contains(versions[package])
    ]
    on_gpu = verdicts.judge(file, lock, gpus).problem(backend) is None
    bridged = file.stack.bridged and backend == "tensorflow"
    if bridged and gpus.cards and (cpu_only or needs.eager):
        on_gpu = False
    return _Option(file, backend, versions, unmet, needs.broken_by(unmet), on_gpu, bridged)


def _named_backend(facts: Facts, needs: Needs) -> tuple[str | None, Evidence | None]:
    """Return the backend that the project points to most strongly, with the evidence."""
    signs = [
        source.backend for path, source in facts.sources.items() if source.backend and path in needs.scope
    ]
    signs += facts.backends if "keras" in needs.frameworks else []
    imported = [(name, needs.demands[name, ""]) for name in BACKENDS if (name, "") in needs.demands]
    signs += [(name, places[0]) for name, places in sorted(imported, key=lambda item: -len(item[1]))]
    signs += [(name, places[0]) for name, places in needs.frameworks.items() if name in BACKENDS]
    signs += [("theano", Evidence(facts.theanorc, 1, "Theano's settings"))] if facts.theanorc else []
    declared = {one.name: one.evidence for one in facts.declared if one.name in BACKENDS}
    signs += declared.items() if len(declared) == 1 else []
    if facts.day and facts.day < _KERAS_TURNED_TO_TENSORFLOW:
        signs.append(("theano", Evidence(".git", 0, f"last changed {facts.day}, when Keras ran on Theano")))
    return signs[0] if signs else (None, None)


def _problem(needs: Needs, demand: Demand, best: _Option, options: Sequence[_Option]) -> str:
    (package, range_), places = demand, needs.demands[demand]
    where = str(places[0]) + (f" and {len(places) - 1} more" if len(places) > 1 else "")
    if package in knowledge.UNSERVED:
        return f"{where}: {knowledge.UNSERVED[package]}."
    meeting = [option for option in options if demand not in option.unmet]
    if not meeting:
        held = ", ".join(sorted({o.versions[package] for o in options if package in o.versions}, key=Version))
        return f"{where} needs {package}{range_}, and the stacks here have {held or 'none'}."
    other = min(meeting, key=lambda option: len(option.broken))
    clashes = [d for d in other.unmet if d not in best.unmet]
    clash = f", but {needs.demands[clashes[0]][0]} needs {''.join(clashes[0])}" if clashes else ""
    return f"{where} needs {package}{range_}, as on {other.file.stack.name}{clash}."
