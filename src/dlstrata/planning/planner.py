"""Makes the run plan. The same inputs always give the same plan, and wrong input shows before any build."""

from dataclasses import replace

from dlstrata.ecosystem import system
from dlstrata.errors import BadInput
from dlstrata.gpus import verdicts
from dlstrata.planning import container_settings, select_packages, select_stack, select_system, setup_inputs
from dlstrata.planning.candidates import Asked
from dlstrata.planning.inputs import Inputs
from dlstrata.planning.needs import Needs
from dlstrata.planning.plan import RunPlan, requirement
from dlstrata.planning.request import SAVED
from dlstrata.planning.select_packages import Additions
from dlstrata.planning.select_stack import Choice
from dlstrata.project import knowledge
from dlstrata.project.code.import_graph import Graph
from dlstrata.project.readers import theanorc
from dlstrata.stacks import variant
from dlstrata.stacks.features import BACKENDS, EXTRA_TABLE, MODES
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import Package, importable, without_device
from dlstrata.stacks.variant import Variant


def make(inputs: Inputs) -> RunPlan:
    whole, own = gather_needs(inputs)
    choice = choose_stack(inputs, whole, own)
    if choice.file is None:
        warnings = (*choice.warnings, *inputs.facts.warnings)
        return RunPlan(inputs.request.project, tuple(choice.evidence), warnings, inputs.facts.day)
    image = choose_image(inputs, choice, choice.file)
    # What is saved serves every script, and so does the image of a script that finds its code at run time.
    needs = own if own and own.is_complete and not inputs.request.save else whole
    added = choose_packages(inputs, needs, image, choice)
    plan = assemble(inputs, choice, image, added)
    tools = select_system.choose(inputs, needs, image, added)
    return replace(
        plan,
        system=tools.packages,
        compiler=tools.compiler,
        evidence=tuple(dict.fromkeys([*plan.evidence, *(one.evidence for one in tools.packages)])),
        warnings=(*plan.warnings, *tools.warnings),
        setup=tuple(setup_inputs.describe(command, inputs, whole.graph) for command in inputs.setup),
        unbuilt=select_system.unbuilt(inputs),
        own_modules=whole.graph.folders(),
        needs_cuda=_needs_cuda(inputs, image),
        sources=[inputs.facts.sources[path] for path in sorted(needs.scope)],
        commands=inputs.commands,
        hashed=select_packages.hashed(needs, inputs.packages),
    )


def gather_needs(inputs: Inputs) -> tuple[Needs, Needs | None]:
    """Return the needs of the whole project, and those of the started scripts if they reach a framework."""
    facts = inputs.facts
    graph = Graph(facts.sources, facts.top_package)
    whole = Needs(facts, graph, None, inputs.commands)
    own = Needs(facts, graph, inputs.scripts, inputs.commands) if inputs.scripts else None
    return whole, own if own and own.files_using_framework else None


def choose_stack(inputs: Inputs, whole: Needs, own: Needs | None) -> Choice:
    """Choose for the whole project. A script gets another stack only if that one serves it better."""
    facts, forced = inputs.facts, inputs.request.stack or inputs.saved
    backend = _asked_backend(inputs, own or whole)
    mode = inputs.request.mode or ""
    kept = frozenset(map(knowledge.package_name, inputs.request.without))
    asked, cpu_only = Asked(inputs.packages, kept, "-gpu" in mode), mode.endswith("-cpu")

    def choose(needs: Needs, preferred: StackFile | None) -> Choice:
        stacks, gpus = inputs.candidates, inputs.gpus
        return select_stack.choose(
            facts, needs, stacks, gpus, backend, bool(forced), preferred, cpu_only, asked
        )

    choice = choose(whole, None)
    if own:
        usual = choice.file
        choice = choose(own, usual)
        if usual and choice.file and choice.file is not usual:
            choice.warnings.append(
                f"{inputs.scripts[0]} gets {choice.file.stack.name}, which serves it better than the "
                f"project's usual {usual.stack.name}."
            )
    return choice


def _asked_backend(inputs: Inputs, needs: Needs) -> str | None:
    """Return the backend that the mode, KERAS_BACKEND or the stack file names, in that order."""
    mode, forced = inputs.request.mode, inputs.request.stack or inputs.saved
    variable = container_settings.keras_backend(inputs)
    if mode is not None:
        if mode not in MODES:
            raise BadInput(f"There is no mode {mode!r}. Choose from: {', '.join(sorted(MODES))}.")
        if variable not in ("", MODES[mode].backend):
            raise BadInput(f"KERAS_BACKEND={variable} contradicts the mode {mode}. Drop one of them.")
        backend: str | None = MODES[mode].backend
    elif variable in BACKENDS and ("keras" in needs.frameworks or not needs.files_using_framework):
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


def choose_image(inputs: Inputs, choice: Choice, file: StackFile) -> Variant:
    request = inputs.request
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


def choose_packages(inputs: Inputs, needs: Needs, image: Variant, choice: Choice) -> Additions:
    lock = next(lock for file, lock in inputs.candidates if file is image.file)
    in_image = [package for package in lock.packages if set(image.layers).intersection(package.layers)]
    facts, python = inputs.facts, image.file.stack.python
    moved = {without_device(one.name): one.specifier.removeprefix("==") for one in choice.moves}
    if inputs.saved:
        pinned = [package for package in in_image if package.layers != ["packages"] or package.use == "moved"]
        wanted = select_packages.choose(facts, needs.graph, _versions(pinned) | moved, python, needs)
        added = select_packages.compare_with_saved(wanted, _versions(lock.packages), inputs.left_out)
    else:
        added = select_packages.choose(facts, needs.graph, _versions(in_image) | moved, python, needs)
    without = [name for name in inputs.request.without if not select_system.is_named(name, inputs, added)]
    added = select_packages.adjust(added, inputs.packages, without, facts, _versions(in_image))
    return select_packages.with_moves(added, choice.moves, inputs.packages)


def _versions(packages: list[Package]) -> dict[str, str]:
    return {without_device(name): package.version for name, package in importable(packages).items()}


def assemble(inputs: Inputs, choice: Choice, image: Variant, added: Additions) -> RunPlan:
    facts, request = inputs.facts, inputs.request
    refusals = [f"{one.evidence} is left out: {one.refusal}" for one in added.withheld.values()]
    warnings = [*choice.warnings, *added.warnings, *refusals, *container_settings.warnings(inputs, image)]
    if inputs.has_saved_file and not inputs.saved:
        warnings.insert(0, f"The project's {SAVED} is not used, because the command line names a stack.")
    moves = [f"{requirement(one)} for {one.evidence}" for one in choice.moves]
    if facts.theanorc:
        warnings += [f"{facts.theanorc}, {change}." for change in theanorc.read(facts.theanorc_text).changes]
    container, refusal = None, None
    try:
        container = container_settings.make(inputs, choice, image)
    except BadInput as error:  # `detect` can still tell the rest.
        refusal = str(error)
    return RunPlan(
        project=request.project,
        evidence=tuple(dict.fromkeys(choice.evidence + [one.evidence for one in added.packages.values()])),
        warnings=(*warnings, *facts.warnings),
        as_of=facts.day,
        image=image,
        is_saved=inputs.saved is not None,
        backend=choice.backend,
        runtime=choice.runtime,
        moves=tuple(moves),
        packages=tuple(added.packages.values()),
        guessed=frozenset(added.guessed),
        left_out=frozenset(added.left_out | {name for name in request.without if system.is_added(name)}),
        withheld={name: one.evidence for name, one in added.withheld.items()},
        container=container,
        refusal=refusal,
        channels=facts.channels,
    )
