"""Picks the stack and the backend. Code outweighs declarations, and both outweigh the GPU."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from packaging.version import Version

from dlstrata.ecosystem import compatibility
from dlstrata.ecosystem.compatibility import fits
from dlstrata.errors import BadInput
from dlstrata.frameworks import BACKENDS, FRAMEWORKS
from dlstrata.gpus import verdicts
from dlstrata.gpus.cards import Gpus
from dlstrata.planning import (
    candidates,
    channel_order,
    date_doubts,
    named_backend,
    pytorch_origin,
    pytorch_packages,
    ranking,
    same_versions,
    select_pytorch,
    version_distance,
)
from dlstrata.planning.candidates import Asked, Candidate
from dlstrata.planning.needs import NVCC, Demand, Needs
from dlstrata.project import knowledge
from dlstrata.project.facts import Declared, Evidence, Facts
from dlstrata.stacks import catalog, lockfile
from dlstrata.stacks.features import EXTRA_TABLE
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import Lock

_VERSIONED = ("python", "keras", *BACKENDS)
_MOST_PROBLEMS = 5


@dataclass(frozen=True)
class Unserved:
    """Why no stack serves the code."""

    warnings: list[str]
    evidence: list[Evidence]


@dataclass
class Choice:
    candidate: Candidate
    decision: ranking.Decision | None
    backends: list[str] = field(default_factory=list)  # All that the code imports.
    extras: list[str] = field(default_factory=list)  # Those whose package it imports.
    channels: str | None = None
    doubts: list[str] = field(default_factory=list)  # The guesses that could change numbers. They stop a run.
    evidence: list[Evidence] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    moves: list[Declared] = field(default_factory=list)  # The stack's pins that get another version.
    has_later_pillow: bool = True  # Whether PyTorch code counts on the defaults of Pillow 7 and later.
    runtime: str | None = None  # What computes, where that is not plain.

    @property
    def file(self) -> StackFile:
        return self.candidate.file

    @property
    def backend(self) -> str:
        return self.candidate.backend


def choose(
    facts: Facts,
    needs: Needs,
    stacks: Sequence[tuple[StackFile, Lock]],
    gpus: Gpus,
    backend: str | None = None,
    forced: bool = False,
    usual: Choice | None = None,
    cpu_only: bool = False,
    asked: Asked | None = None,
) -> Choice | Unserved:
    """Choose among `stacks`. `backend` is the user's own choice, and `forced` means that the stack is too.

    The project's `usual` stack and versions win unless others run more of the code, or can use the GPU.
    """
    if not needs.files_using_framework and not forced:
        titles = ", ".join(one.title for one in FRAMEWORKS.values())
        advice = f"No file imports {titles} or Keras. Name a stack with --cuda or --stack."
        if place := needs.on_cpu_only:
            module = place.text.removeprefix("import ")
            package = knowledge.package_of(module)
            cure = f"To add it for the CPU: --packages {package}"
            advice = f"{place}: no stack has {knowledge.CPU_ONLY[module]}. {cure}"
        return Unserved([advice], [])
    order = channel_order.decide(facts, needs)
    if is_helper := needs.on_cpu_only and not (needs.trains or "pytorch" in needs.frameworks):
        if asked and asked.gpu_mode:
            raise BadInput(f"No stack gives a GPU to {needs.on_cpu_only}. Use a mode for the CPU, or none.")
        gpus = replace(gpus, cards=())  # A card must not choose the stack for what is only a helper.
    named, why = named_backend.find(facts, needs, order)
    asked, picked = asked or Asked(), usual and usual.candidate.pytorch
    origin = pytorch_origin.find(facts, needs, asked.packages, picked.origin if picked else None)
    options = candidates.of(facts, needs, stacks, gpus, backend, cpu_only, asked, origin)
    declared = [one for one in needs.declared if one.name in _VERSIONED and one.specifier]
    declared = list(version_distance.to_weigh(declared))
    ranked = ranking.Ranking(
        ranking.Project(facts, needs, declared, named, usual.file if usual else None), options
    )
    best = first = ranked.best()
    if usual:
        best = same_versions.if_as_good(usual.candidate, first, needs, declared, facts)
    if best.refused:
        raise BadInput(_why_refused(best.refused[0], best))
    problems = [_problem(needs, demand, best, options) for demand in best.unmet[:_MOST_PROBLEMS]]
    # Code that loads gets its chance, since the name that is missing may never be used.
    if 2 * len(needs.unloadable_without(best.unmet) & needs.scripts) > len(needs.scripts) and not forced:
        evidence = [needs.demands[demand][0] for demand in best.unmet]
        return Unserved(["No stack serves this code.", *problems], evidence)

    choice = Choice(best, ranked.decision(), moves=_moves(best))
    wanted = {package for package, _ in needs.demands} | {best.backend}
    wanted |= needs.frameworks.keys() if needs.started and "keras" not in needs.frameworks else set()
    # Code that sets KERAS_BACKEND itself gets that backend, whatever was asked for.
    wanted |= {sign[0] for path in needs.scope if (sign := facts.sources[path].backend)}
    wanted |= {"pytorch"} if best.pytorch else set()
    choice.backends = [name for name in best.file.stack.backends if name in wanted]
    _add_extras(choice, needs, best.file)
    choice.evidence = _evidence(needs, best, options)
    choice.evidence += [why] if why and named == best.backend else []
    choice.evidence += [one.evidence for one in (*declared, *best.implied) if one.evidence.line]
    choice.evidence = list(dict.fromkeys(choice.evidence))
    doubt = "The command may fail" if needs.started else "Some files cannot run"
    choice.warnings += [f"{doubt} on {best.file.stack.name}. {problem}" for problem in problems]
    if named not in (None, best.backend) and not backend and "keras" in needs.frameworks:
        choice.warnings.append(
            f"{why} points to {named}, but the code runs only with {best.backend} as its backend."
        )
    lines = []
    if needs.on_cpu_only:
        name = knowledge.CPU_ONLY[needs.on_cpu_only.text.removeprefix("import ")]
        lines.append(f"{name} computes on the CPU, since no stack gives it a GPU.")
    if "tensorflow" in choice.backends and best.file.stack.has_tensorflow_1 and not is_helper:
        lines.append(_runtime(best, gpus, forced))
    if best.pytorch:
        lines.append(select_pytorch.describe(best.pytorch, gpus, cpu_only))
        choice.evidence += [origin.evidence] if origin.evidence.line else []
        choice.has_later_pillow = pytorch_packages.has_later_pillow(
            best.pytorch, needs, facts.day, asked.packages
        )
        choice.doubts += pytorch_origin.doubts(facts, needs, origin)
        choice.warnings += select_pytorch.warnings(best.pytorch, needs, best.file.stack.name)
    if best.helper:
        lines.append(f"TensorFlow {best.helper.version} serves it on the CPU.")
        choice.moves.append(best.helper.declared(needs))
    choice.runtime = " ".join(lines) or None
    closest = ranked.best(ignoring=ranking.GPU)
    if gpus.cards and not best.on_gpu:
        choice.warnings += [] if cpu_only else [_why_no_gpu(best, needs, gpus, ranked)]
    elif (
        closest is not first
        and best.backend != "pytorch"
        and not (best.bridged and closest.file.stack.has_tensorflow_1)
    ):
        choice.warnings.append(
            f"{closest.file.stack.name} is closer to this code, but cannot use {gpus.cards[0].name}. "
            f"For that stack, on the CPU: {closest.file.option}"
        )
    choice.channels = order.channels
    choice.doubts += [order.doubt] if order.doubt else []
    if order.channels == "first" and order.why:
        choice.warnings.append(
            f"Images are taken as channels first, for {order.why}. If that is wrong, add --channels last."
        )
    choice.doubts += date_doubts.find(facts, needs, best, [*declared, *asked.packages], forced)
    return choice


def _evidence(needs: Needs, best: Candidate, options: Sequence[Candidate]) -> list[Evidence]:
    """Return the frameworks' imports, and for each package the demand that rules out the most stacks."""
    met = [demand for demand in needs.demands if demand not in best.unmet and demand[0] in best.versions]
    ruled_out = {d: sum(d[0] in o.held and not fits(o.held[d[0]], d[1]) for o in options) for d in met}
    strongest: dict[tuple[str, str], Demand] = {}
    for demand in sorted(met, key=lambda demand: -ruled_out[demand]):
        strongest.setdefault((demand[0], demand[1][:1]), demand)  # It keeps one for each direction.
    return [needs.demands[d][0] for d in met if d in strongest.values() and (ruled_out[d] or not d[1])]


def _moves(best: Candidate) -> list[Declared]:
    # From 2.1 on, the plain package has the GPU code too.
    names = (
        {"tensorflow": "tensorflow-gpu"} if best.has_gpu_wheel and best.file.stack.has_tensorflow_1 else {}
    )
    return [Declared(names.get(n, n), f"=={move.version}", move.evidence) for n, move in best.moves.items()]


def _why_refused(one: Declared, best: Candidate) -> str:
    if one.name == "torch" and best.pytorch:
        return (
            f"--packages torch{one.specifier}: {best.file.stack.name} cannot have that release on its Python "
            f"{best.file.stack.python}. Ask for another version, or choose another stack."
        )
    stack, span = best.file.stack, compatibility.movable(one.name, best.file.stack.python)
    held = f"{stack.name} has {one.name} {best.held[one.name]}"
    if span is None or (one.name == "tensorflow" and stack.bridged):
        return f"--packages {one.name}{one.specifier}: {held}, which cannot move there. Choose another stack."
    others = [
        name for name in ("python", best.backend, "keras") if name != one.name and name in best.versions
    ]
    beside = ", ".join(f"{name} {best.versions[name]}" for name in others)
    return (
        f"--packages {one.name}{one.specifier}: {held}. It can move only within {span}, "
        f"and only to a version that works with {beside}. Ask for another version."
    )


def _runtime(best: Candidate, gpus: Gpus, forced: bool) -> str:
    """Say in one line whether TensorFlow 1 itself computes, or the bridge."""
    versions = lockfile.versions(best.file.lock().packages, "tensorflow") | dict(best.versions)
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


def _why_no_gpu(best: Candidate, needs: Needs, gpus: Gpus, ranked: ranking.Ranking) -> str:
    reasons = [verdicts.judge(best.file, best.file.lock(), gpus).problem(best.backend)]
    if best.backend == "pytorch":
        reasons = [_why_no_gpu_for_pytorch(best, ranked.best_on_gpu(), needs, gpus)]
    elif move := best.moves.get("tensorflow"):
        reasons = [f"{move.evidence} calls for TensorFlow {move.version}, whose CUDA cannot use this card"]
    elif best.backend == "theano" and not compatibility.suits_pygpu(
        best.versions["numpy"], best.held["numpy"]
    ):
        move = best.moves["numpy"]
        reasons = [f"{move.evidence} calls for NumPy {move.version}, too old for Theano's GPU back end"]
    elif needs.eager and best.backend == "tensorflow" and best.file.stack.has_tensorflow_1:
        reasons.append(f"the bridge does not serve the eager execution of {needs.eager}")
    return f"Only the CPU can run this code correctly here: {', and '.join(filter(None, reasons))}."


def _why_no_gpu_for_pytorch(best: Candidate, other: Candidate | None, needs: Needs, gpus: Gpus) -> str:
    """`other` is the best of the candidates that can use the card."""
    card = gpus.cards[0].name + (f" with driver {gpus.driver}" if gpus.driver else "")
    cause = f"no PyTorch that it can have on Python {best.file.stack.python} serves {card}"
    if other is None:
        return cause
    if lacked := [demand for demand in other.unmet if demand not in best.unmet]:
        return f"{cause}, and {needs.demands[lacked[0]][0]} needs {''.join(lacked[0])}"
    declared = [one.evidence for one in needs.declared if one.name == "python" and one.specifier]
    sign = f", going by {declared[0]}" if declared else ""
    return (
        f"{cause}, which it was written for{sign}. "
        f"If it computes the same on Python {other.file.stack.python}, add {other.file.option}"
    )


def _add_extras(choice: Choice, needs: Needs, file: StackFile) -> None:
    """Add the extras whose packages the code imports. A stack that was saved earlier may not offer them."""
    if NVCC in needs.demands and "nvcc" in file.stack.layers and "tensorflow" in choice.backends:
        choice.extras.append("nvcc")
    for extra in EXTRA_TABLE:
        if not (extra.package and needs.imports(extra.package) and extra.backend in (None, *choice.backends)):
            continue
        name = knowledge.package_of(extra.package)
        if extra.name in file.stack.layers:
            choice.extras.append(extra.name)
        elif name not in lockfile.importable(file.lock().packages):
            choice.warnings.append(
                f"The code imports {extra.package}, but {file.path.name} has no {extra.name} extra. "
                "Choose another stack, or save the project again."
            )


def _problem(needs: Needs, demand: Demand, best: Candidate, options: Sequence[Candidate]) -> str:
    (package, range_), places = demand, needs.demands[demand]
    where = str(places[0]) + (f" and {len(places) - 1} more" if len(places) > 1 else "")
    if package in knowledge.UNSERVED:
        return f"{where}: {knowledge.UNSERVED[package]}."
    if package == "torch" and best.pytorch:
        return f"{where} needs torch{range_}, and the code gets the behaviour of {best.pytorch.behaves_as}."
    meeting = [option for option in options if demand not in option.unmet]
    if not meeting:
        held = ", ".join(sorted({o.versions[package] for o in options if package in o.versions}, key=Version))
        return f"{where} needs {package}{range_}, and the stacks here have {held or 'none'}."
    other = min(meeting, key=lambda option: len(option.broken))
    clashes = [d for d in other.unmet if d not in best.unmet]
    clash = f", but {needs.demands[clashes[0]][0]} needs {''.join(clashes[0])}" if clashes else ""
    return f"{where} needs {package}{range_}, as on {other.file.stack.name}{clash}."
