"""Makes the plan. The same inputs always give the same plan, and wrong input shows before any build."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from dlstrata.ecosystem import system
from dlstrata.errors import BadInput
from dlstrata.frameworks import KERAS_DEFAULT, MODES
from dlstrata.gpus import verdicts
from dlstrata.planning import (
    author_machine,
    container_settings,
    project_stack,
    pytorch_packages,
    same_versions,
    select_packages,
    select_system,
    setup_inputs,
)
from dlstrata.planning.author_machine import AuthorMachine
from dlstrata.planning.inputs import Inputs
from dlstrata.planning.needs import Needs
from dlstrata.planning.plan import NoStack, Plan, Refused, Selection, requirement
from dlstrata.planning.project_stack import Scopes
from dlstrata.planning.request import SAVED
from dlstrata.planning.select_packages import Additions
from dlstrata.planning.select_stack import Choice, Unserved
from dlstrata.project.facts import Source
from dlstrata.project.readers import theanorc
from dlstrata.stacks import variant
from dlstrata.stacks.features import EXTRA_TABLE
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import importable_versions, without_device
from dlstrata.stacks.variant import Variant

_SHELL_SCRIPT = re.compile(r"(?<![\w.-])[\w.-]{1,100}\.sh\b")


def make(inputs: Inputs) -> Plan:
    """Raise NoStack if no stack serves the code, and Refused if one does but the command must not start."""
    facts = inputs.facts
    scopes = project_stack.gather_needs(inputs)
    whole, own, _ = scopes
    choice = project_stack.choose(inputs, scopes)
    if isinstance(choice, Unserved):
        raise NoStack(facts.day, choice.evidence, [*choice.warnings, *facts.warnings])
    # What is saved serves every script, and so does the image of a script that finds its code at run time.
    needs = own if own and own.is_complete and not inputs.request.save else whole
    author = author_machine.imitate(inputs, needs)
    selection = _select(inputs, choice, needs, scopes, author)
    try:
        container = container_settings.make(inputs, choice, selection.image, author)
    except BadInput as error:
        raise Refused(str(error), selection) from None
    sources = needs.sources
    unbuilt = select_system.unbuilt(inputs)
    return Plan(
        selection,
        container,
        sources,
        inputs.commands,
        unbuilt,
        whole.graph.folders(),
        _executed(inputs, sources),
        inputs.request,
        inputs.gpus,
    )


def _executed(inputs: Inputs, sources: Sequence[Source]) -> list[str]:
    """Add the shell scripts that the Python code names to those that the command runs."""
    named = {
        name for source in sources if ".sh" in source.text for name in _SHELL_SCRIPT.findall(source.text)
    }
    return [*inputs.executed, *(path for path in inputs.facts.commands if posixpath.basename(path) in named)]


def detect(inputs: Inputs) -> dict[str, Any]:
    """Return what `detect` prints, also where there is no plan."""
    try:
        return make(inputs).selection.to_json()
    except (NoStack, Refused) as error:
        return error.detection


def _choose_image(inputs: Inputs, choice: Choice) -> tuple[Variant, tuple[str, ...]]:
    """Return the image to lock the project's packages on, and the extras that are added to it afterwards."""
    request, file = inputs.request, choice.file
    # KERAS_BACKEND is passed on even if no file imports Keras, so the image holds that backend if it can.
    wanted = {*choice.backends, container_settings.keras_backend(inputs)}
    backends = [name for name in file.stack.backends if name in wanted or inputs.saved]
    if backends == ["pytorch"] and "keras" in file.stack.layers:  # There, NumPy comes with Keras.
        backends.append(KERAS_DEFAULT if KERAS_DEFAULT in file.stack.layers else file.stack.backends[0])
    extras, late = request.extra_names + choice.extras, []
    for extra in EXTRA_TABLE:
        if request.command and request.command[0] in extra.commands:
            extras.append(extra.name)
        if request.mode and MODES[request.mode].extra == extra.name:
            extras.append(extra.name)
        if extra.name in extras and extra.comes_last and _can_gain(inputs, file, extra.name):
            late.append(extra.name)
        elif extra.name in extras:
            project_stack.require(inputs, file, extra.name)
    early = ",".join(name for name in extras if name not in late)
    return variant.choose(file, ",".join(backends), early or None, request.base), tuple(late)


def _can_gain(inputs: Inputs, file: StackFile, extra: str) -> bool:
    """A stack of the user's own keeps the extras that it has, since its pins are deliberate."""
    if file.shipped:
        return extra in file.stack.layers
    return inputs.saved is not None and extra not in file.stack.layers and file.shipped_parent is not None


def _needs_cuda(inputs: Inputs, image: Variant, choice: Choice) -> bool:
    """Tell whether anything can use CUDA here. A stack that was named or saved is built as it is locked."""
    request = inputs.request
    verdict = verdicts.judge(image.file, image.file.lock(), inputs.gpus)
    allows_any = "DLSTRATA_ALLOW_UNSAFE_GPU" in (*inputs.variables, *request.host_environment)
    return bool(
        request.stack
        or inputs.saved
        or (choice.candidate.pytorch and choice.candidate.pytorch.usable)
        or request.save
        or any("-gpu" in word for word in (request.mode or "", *request.command[:1]))
        or (inputs.gpus.cards and (allows_any or any(map(verdict.usable, image.backends))))
    )


def _wanted(
    inputs: Inputs, running: Needs, scopes: Scopes, held: Mapping[str, str], python: str
) -> Additions:
    """Return the packages of the code that will run, in the ranges that the project's other commands get."""
    reached = None if inputs.request.save else scopes.started

    @cache
    def of(needs: Needs) -> Additions:
        started = (scopes.started or scopes.main) if needs is scopes.whole else None
        return select_packages.choose(inputs.facts, needs.graph, held, python, needs, reached, started)

    try:
        usual = of(scopes.whole)
    except BadInput:  # One script's packages may be within a limit that the project's are past.
        return of(running)
    if scopes.main:
        usual = same_versions.with_ranges_of_main(usual, of(scopes.main))
    return usual if running is scopes.whole else same_versions.with_usual_ranges(of(running), usual)


def _choose_packages(
    inputs: Inputs, needs: Needs, scopes: Scopes, image: Variant, choice: Choice
) -> Additions:
    lock = next(lock for file, lock in inputs.candidates if file is image.file)
    in_image = lock.in_layers(image.layers)
    facts, python, held = inputs.facts, image.file.stack.python, importable_versions(in_image)
    moved = {without_device(one.name): one.specifier.removeprefix("==") for one in choice.moves}
    if chosen := choice.candidate.pytorch:
        moved["torch"] = chosen.version
    if inputs.saved:
        pinned = [package for package in in_image if package.layers != ["packages"] or package.use == "moved"]
        wanted = _wanted(inputs, needs, scopes, importable_versions(pinned) | moved, python)
        added = select_packages.compare_with_saved(
            wanted, importable_versions(lock.packages), inputs.left_out
        )
    else:
        added = _wanted(inputs, needs, scopes, held | moved, python)
    without = [name for name in inputs.request.without if not select_system.is_named(name, inputs, added)]
    added = select_packages.adjust(added, inputs.packages, without, facts, held)
    if inputs.saved and choice.candidate.helper:
        return added
    added = select_packages.with_moves(added, choice.moves, inputs.packages)
    if chosen and not inputs.saved:
        given = {one.name for one in inputs.packages}
        if not (facts.day or choice.has_later_pillow) and image.file.stack.python != "3.9":
            added = pytorch_packages.with_early_pillow(added)
        return pytorch_packages.fit(added, chosen, needs, facts.day, held.get("torch"), given)
    return added


def _select(inputs: Inputs, choice: Choice, needs: Needs, scopes: Scopes, author: AuthorMachine) -> Selection:
    facts, request = inputs.facts, inputs.request
    image, late_extras = _choose_image(inputs, choice)
    added = _choose_packages(inputs, needs, scopes, image, choice)
    tools = select_system.choose(inputs, needs, image, added)
    places = [*choice.evidence, *(one.evidence for one in (*added.packages.values(), *tools.packages))]
    return Selection(
        project=request.project,
        image=image,
        late_extras=late_extras,
        backend=choice.backend,
        is_saved=inputs.saved is not None,
        saves=request.save,
        cuda=request.cuda or ("needed" if _needs_cuda(inputs, image, choice) else "optional"),
        as_of=facts.day,
        channels=facts.channels,
        packages=tuple(added.packages.values()),
        guessed=frozenset(added.guessed),
        left_out=frozenset(added.left_out | {name for name in request.without if system.is_added(name)}),
        withheld={name: one.evidence for name, one in added.withheld.items()},
        hashed=select_packages.hashed(needs, inputs.packages),
        system=tools.packages,
        compiler=tools.compiler or (author.needs_compiler and "compiler" not in image.layers),
        setup=tuple(setup_inputs.describe(command, inputs, needs.graph) for command in inputs.setup),
        evidence=tuple(dict.fromkeys(places)),
        warnings=(
            *_warnings(inputs, choice, image, added),
            *facts.warnings,
            *tools.warnings,
            *author.warnings,
        ),
        moves=tuple(f"{requirement(one)} for {one.evidence}" for one in choice.moves),
        runtime=choice.runtime,
        decision=choice.decision,
        pytorch=choice.candidate.pytorch,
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
