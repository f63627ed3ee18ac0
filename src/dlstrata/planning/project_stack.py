"""Chooses the stack for a whole project, and then for the scripts that a command starts."""

from contextlib import suppress
from typing import NamedTuple

from dlstrata.errors import BadInput
from dlstrata.frameworks import BACKENDS, KERAS_BACKENDS, MODES
from dlstrata.planning import container_settings, pytorch_origin, same_versions, select_stack
from dlstrata.planning.candidates import Asked
from dlstrata.planning.inputs import Inputs
from dlstrata.planning.needs import Needs
from dlstrata.planning.select_stack import Choice, Unserved
from dlstrata.project import knowledge
from dlstrata.project.code.import_graph import Graph
from dlstrata.stacks import variant
from dlstrata.stacks.loader import StackFile


class Scopes(NamedTuple):
    whole: Needs
    started: Needs | None  # Set if the command starts scripts that reach a framework.
    main: Needs | None  # Set if the project has a main script among others.


def gather_needs(inputs: Inputs) -> Scopes:
    facts = inputs.facts
    graph = Graph(facts.sources, facts.top_package)
    whole = Needs(facts, graph, None, inputs.commands)
    started = Needs(facts, graph, inputs.scripts, inputs.commands) if inputs.scripts else None
    main = same_versions.main_script(facts, whole) if len(facts.sources) > 1 else None
    return Scopes(
        whole,
        started if started and started.files_using_framework else None,
        Needs(facts, graph, main) if main else None,
    )


def choose(inputs: Inputs, scopes: Scopes) -> Choice | Unserved:
    """A script gets another stack or version than the project's only if that serves it better."""
    whole, own, main = scopes
    facts, forced = inputs.facts, inputs.request.stack or inputs.saved
    backend = _asked_backend(inputs, own or whole)
    mode = inputs.request.mode or ""
    kept = frozenset(map(knowledge.package_name, inputs.request.without))
    asked, cpu_only = (
        Asked(inputs.packages, kept, "-gpu" in mode, inputs.request.held_pytorch),
        mode.endswith("-cpu"),
    )

    def choose_for(needs: Needs, usual: Choice | None) -> Choice | Unserved:
        stacks, gpus = inputs.candidates, inputs.gpus
        # A port to PyTorch and its original share a repository, and nothing else.
        if (
            usual
            and (usual.backend == "pytorch") != ("pytorch" in needs.frameworks)
            and len(needs.frameworks) == 1
        ):
            usual = None
        return select_stack.choose(facts, needs, stacks, gpus, backend, bool(forced), usual, cpu_only, asked)

    usual = choose_for(whole, None)
    if main:
        with suppress(BadInput):  # The user's options need suit only the code that will run.
            lead = usual if isinstance(usual, Choice) else None
            picked = lead and lead.candidate.pytorch
            if picked and pytorch_origin.is_a_leftover(picked.origin, facts, main):
                lead = None
            usual = _led_by(choose_for(main, lead), usual, main.started[0])
    if own is None:
        return usual
    if isinstance(usual, Unserved):
        return choose_for(own, None)
    choice = choose_for(own, usual)
    if isinstance(choice, Choice) and choice.file is usual.file:
        # To say only that the rest of the project has it would explain nothing.
        choice.decision = usual.decision
        if others := _differences(choice, usual):
            choice.warnings.append(f"{inputs.scripts[0]} gets {others}, which the rest of the project has.")
    elif isinstance(choice, Choice):
        choice.warnings.append(
            f"{inputs.scripts[0]} gets {choice.file.stack.name}, which serves it better than the "
            f"project's usual {usual.file.stack.name}."
        )
    return choice


def _differences(choice: Choice, other: Choice) -> str:
    ours, theirs = choice.candidate.versions, other.candidate.versions
    used = [name for name in ours if name in choice.backends or name not in BACKENDS]
    return ", ".join(f"{n} {ours[n]} and not {theirs[n]}" for n in used if theirs.get(n, ours[n]) != ours[n])


def _led_by(main: Choice | Unserved, whole: Choice | Unserved, script: str) -> Choice | Unserved:
    """Return the project's choice. A shell is for debugging the main script, so the others yield to that."""
    if isinstance(main, Unserved) or isinstance(whole, Unserved):
        return whole
    if (main.file, main.backend) == (whole.file, whole.backend) and not _differences(main, whole):
        return whole
    main.backends = [name for name in main.file.stack.backends if name in {*main.backends, *whole.backends}]
    main.warnings.append(f"The versions are those of {script}. Some other files need others.")
    return main


def _asked_backend(inputs: Inputs, needs: Needs) -> str | None:
    """Return the backend that the mode, KERAS_BACKEND or the stack file names, in that order."""
    mode, forced = inputs.request.mode, inputs.request.stack or inputs.saved
    variable = container_settings.keras_backend(inputs)
    if mode is not None:
        if mode not in MODES:
            raise BadInput(f"There is no mode {mode!r}. Choose from: {', '.join(sorted(MODES))}.")
        if MODES[mode].backend in KERAS_BACKENDS and variable not in ("", MODES[mode].backend):
            raise BadInput(f"KERAS_BACKEND={variable} contradicts the mode {mode}. Drop one of them.")
        backend: str | None = MODES[mode].backend
    elif variable in KERAS_BACKENDS and ("keras" in needs.frameworks or not needs.files_using_framework):
        backend = variable
    else:
        backend = forced.stack.backend if forced else None
    if forced and backend:
        require(inputs, forced, backend)
        variant.choose(forced, backend, None, "any")
    return backend


def require(inputs: Inputs, file: StackFile, feature: str) -> None:
    if inputs.saved and feature not in file.stack.layers:
        asker = ", which KERAS_BACKEND names" if feature == container_settings.keras_backend(inputs) else ""
        raise BadInput(f"{file.path} leaves out {feature}{asker}. Delete it, and run this again with --save.")
