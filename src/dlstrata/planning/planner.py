"""Makes the plan. The same inputs always give the same plan, and wrong input shows before any build."""

from typing import Any

from dlstrata.ecosystem import system
from dlstrata.errors import BadInput
from dlstrata.frameworks import KERAS_BACKENDS, MODES
from dlstrata.gpus import verdicts
from dlstrata.planning import container_settings, select_packages, select_stack, select_system, setup_inputs
from dlstrata.planning.candidates import Asked
from dlstrata.planning.inputs import Inputs
from dlstrata.planning.needs import Needs
from dlstrata.planning.plan import NoStack, Plan, Refused, Selection, requirement
from dlstrata.planning.request import SAVED
from dlstrata.planning.select_packages import Additions
from dlstrata.planning.select_stack import Choice, Unserved
from dlstrata.project import knowledge
from dlstrata.project.code.import_graph import Graph
from dlstrata.project.readers import theanorc
from dlstrata.stacks import variant
from dlstrata.stacks.features import EXTRA_TABLE
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import importable_versions, without_device
from dlstrata.stacks.variant import Variant


def make(inputs: Inputs) -> Plan:
    """Raise NoStack if no stack serves the code, and Refused if one does but the command must not start."""
    facts = inputs.facts
    whole, own = gather_needs(inputs)
    choice = choose_stack(inputs, whole, own)
    if isinstance(choice, Unserved):
        raise NoStack(facts.day, choice.evidence, [*choice.warnings, *facts.warnings])
    # What is saved serves every script, and so does the image of a script that finds its code at run time.
    needs = own if own and own.is_complete and not inputs.request.save else whole
    selection = _select(inputs, choice, needs)
    try:
        container = container_settings.make(inputs, choice, selection.image)
    except BadInput as error:
        raise Refused(str(error), selection) from None
    sources = [facts.sources[path] for path in sorted(needs.scope)]
    unbuilt = select_system.unbuilt(inputs)
    return Plan(selection, container, sources, inputs.commands, unbuilt, whole.graph.folders())


def detect(inputs: Inputs) -> dict[str, Any]:
    """Return what `detect` prints, also where there is no plan."""
    try:
        return make(inputs).selection.to_json()
    except (NoStack, Refused) as error:
        return error.detection


def gather_needs(inputs: Inputs) -> tuple[Needs, Needs | None]:
    """Return the needs of the whole project, and those of the started scripts if they reach a framework."""
    facts = inputs.facts
    graph = Graph(facts.sources, facts.top_package)
    whole = Needs(facts, graph, None, inputs.commands)
    own = Needs(facts, graph, inputs.scripts, inputs.commands) if inputs.scripts else None
    return whole, own if own and own.files_using_framework else None


def choose_stack(inputs: Inputs, whole: Needs, own: Needs | None) -> Choice | Unserved:
    """Choose for the whole project. A script gets another stack only if that one serves it better."""
    facts, forced = inputs.facts, inputs.request.stack or inputs.saved
    backend = _asked_backend(inputs, own or whole)
    mode = inputs.request.mode or ""
    kept = frozenset(map(knowledge.package_name, inputs.request.without))
    asked, cpu_only = Asked(inputs.packages, kept, "-gpu" in mode), mode.endswith("-cpu")

    def choose(needs: Needs, preferred: StackFile | None) -> Choice | Unserved:
        stacks, gpus = inputs.candidates, inputs.gpus
        return select_stack.choose(
            facts, needs, stacks, gpus, backend, bool(forced), preferred, cpu_only, asked
        )

    usual = choose(whole, None)
    if own is None:
        return usual
    if isinstance(usual, Unserved):
        return choose(own, None)
    choice = choose(own, usual.file)
    if isinstance(choice, Choice) and choice.file is usual.file:
        # To say only that the rest of the project has it would explain nothing.
        choice.decision = usual.decision
    elif isinstance(choice, Choice):
        choice.warnings.append(
            f"{inputs.scripts[0]} gets {choice.file.stack.name}, which serves it better than the "
            f"project's usual {usual.file.stack.name}."
        )
    return choice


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
        _require(inputs, forced, backend)
        variant.choose(forced, backend, None, "any")
    return backend


def _require(inputs: Inputs, file: StackFile, feature: str) -> None:
    if inputs.saved and feature not in file.stack.layers:
        asker = ", which KERAS_BACKEND names" if feature == container_settings.keras_backend(inputs) else ""
        raise BadInput(f"{file.path} leaves out {feature}{asker}. Delete it, and run this again with --save.")


def _choose_image(inputs: Inputs, choice: Choice) -> Variant:
    request, file = inputs.request, choice.file
    # KERAS_BACKEND is passed on even if no file imports Keras, so the image holds that backend if it can.
    wanted = {*choice.backends, container_settings.keras_backend(inputs)}
    backends = [name for name in file.stack.backends if name in wanted or inputs.saved]
    extras = request.extra_names + choice.extras
    for extra in EXTRA_TABLE:
        if request.command and request.command[0] in extra.commands:
            extras.append(extra.name)
        if request.mode and MODES[request.mode].extra == extra.name:
            extras.append(extra.name)
        if extra.name in extras:
            _require(inputs, file, extra.name)
    return variant.choose(file, ",".join(backends), ",".join(extras) or None, request.base)


def _needs_cuda(inputs: Inputs, image: Variant) -> bool:
    """Tell whether anything can use CUDA here. A stack that was named or saved is built as it is locked."""
    request = inputs.request
    verdict = verdicts.judge(image.file, image.file.lock(), inputs.gpus)
    allows_any = "DLSTRATA_ALLOW_UNSAFE_GPU" in (*inputs.variables, *request.host_environment)
    return bool(
        request.stack
        or inputs.saved
        or request.save
        or any("-gpu" in word for word in (request.mode or "", *request.command[:1]))
        or (inputs.gpus.cards and (allows_any or any(map(verdict.usable, image.backends))))
    )


def _choose_packages(inputs: Inputs, needs: Needs, image: Variant, choice: Choice) -> Additions:
    lock = next(lock for file, lock in inputs.candidates if file is image.file)
    in_image = lock.in_layers(image.layers)
    facts, python, held = inputs.facts, image.file.stack.python, importable_versions(in_image)
    moved = {without_device(one.name): one.specifier.removeprefix("==") for one in choice.moves}
    if inputs.saved:
        pinned = [package for package in in_image if package.layers != ["packages"] or package.use == "moved"]
        wanted = select_packages.choose(
            facts, needs.graph, importable_versions(pinned) | moved, python, needs
        )
        added = select_packages.compare_with_saved(
            wanted, importable_versions(lock.packages), inputs.left_out
        )
    else:
        added = select_packages.choose(facts, needs.graph, held | moved, python, needs)
    without = [name for name in inputs.request.without if not select_system.is_named(name, inputs, added)]
    added = select_packages.adjust(added, inputs.packages, without, facts, held)
    return select_packages.with_moves(added, choice.moves, inputs.packages)


def _select(inputs: Inputs, choice: Choice, needs: Needs) -> Selection:
    facts, request = inputs.facts, inputs.request
    image = _choose_image(inputs, choice)
    added = _choose_packages(inputs, needs, image, choice)
    tools = select_system.choose(inputs, needs, image, added)
    places = [*choice.evidence, *(one.evidence for one in (*added.packages.values(), *tools.packages))]
    return Selection(
        project=request.project,
        image=image,
        backend=choice.backend,
        is_saved=inputs.saved is not None,
        is_to_be_saved=request.save and inputs.saved is None,
        cuda=request.cuda or ("needed" if _needs_cuda(inputs, image) else "optional"),
        as_of=facts.day,
        channels=facts.channels,
        packages=tuple(added.packages.values()),
        guessed=frozenset(added.guessed),
        left_out=frozenset(added.left_out | {name for name in request.without if system.is_added(name)}),
        withheld={name: one.evidence for name, one in added.withheld.items()},
        hashed=select_packages.hashed(needs, inputs.packages),
        system=tools.packages,
        compiler=tools.compiler,
        setup=tuple(setup_inputs.describe(command, inputs, needs.graph) for command in inputs.setup),
        evidence=tuple(dict.fromkeys(places)),
        warnings=(*_warnings(inputs, choice, image, added), *facts.warnings, *tools.warnings),
        moves=tuple(f"{requirement(one)} for {one.evidence}" for one in choice.moves),
        runtime=choice.runtime,
        decision=choice.decision,
    )


def _warnings(inputs: Inputs, choice: Choice, image: Variant, added: Additions) -> list[str]:
    facts = inputs.facts
    refusals = [f"{one.evidence} is left out: {one.refusal}" for one in added.withheld.values()]
    warnings = [*choice.warnings, *added.warnings, *refusals, *container_settings.warnings(inputs, image)]
    if inputs.has_saved_file and not inputs.saved:
        warnings.insert(0, f"The project's {SAVED} is not used, because the command line names a stack.")
    if facts.theanorc:
        warnings += [f"{facts.theanorc}, {change}." for change in theanorc.read(facts.theanorc_text).changes]
    return warnings
