"""The work of `invoke run`: finds the runtime and the image, and runs the command with a record."""

import re
import shutil
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from dlstrata import files
from dlstrata.apptainer import images, program
from dlstrata.cli import given_images, project_options, repeating
from dlstrata.doctor import failures
from dlstrata.engine import connect
from dlstrata.errors import BadInput
from dlstrata.gpus import nvidia_smi
from dlstrata.gpus.cards import Gpus
from dlstrata.planning import inputs, planner
from dlstrata.planning.plan import Plan
from dlstrata.planning.request import Request
from dlstrata.progress import Progress
from dlstrata.runners.apptainer import script
from dlstrata.runners.docker.runner import DockerRunner
from dlstrata.running import (
    execute,
    failure_context,
    given_image,
    line_ends,
    links,
    lock_plan,
    offline,
    recording,
)
from dlstrata.running.build_image import BuiltImage, build_image
from dlstrata.running.given_image import GivenImage
from dlstrata.running.save import relock

_CHANGES_THE_IMAGE = re.compile(r"--(packages|stack|cuda|system|extras|without)\b")
# The plan, its image, the runtime's name, and the function that runs the command.
_Ready = tuple[Plan, BuiltImage | GivenImage, str, Callable[[recording.Recorder, Progress], tuple[int, str]]]


def run(arguments: Mapping[str, Any], progress: Progress) -> int | None:
    """Return the command's status, or None if the project was only to be saved."""
    command, earlier = project_options.typed_command(), None
    copy_to = None if arguments["record"] is None else files.folder_to_write(arguments["record"], "--record")
    if arguments["again"] is not None:
        earlier = repeating.Earlier.named(arguments["again"])
        arguments, command = earlier.arguments(arguments, command)
    arguments = {**arguments, **{name: "." for name in ("project", "workdir") if arguments[name] is None}}
    request = replace(
        project_options.to_run(arguments, command),
        terminal=sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty(),
    )
    if not request.command and (not request.save or arguments["image"] or copy_to):
        raise BadInput("Put the command after --, as in: invoke run --project DIR -- python train.py")
    with ExitStack() as stack:
        gpus = nvidia_smi.probe()
        if not (ready := _prepare(request, arguments["image"], gpus, stack, progress)):
            return None
        plan, image, runtime, start = ready
        made = recording.draft(
            request, project_options.to_record(arguments, request), plan, image, runtime, gpus
        )
        if earlier:
            has_setup = isinstance(image, BuiltImage) and bool(plan.selection.setup)
            earlier.compare_before(made.record, progress, has_setup=has_setup)
        with recording.recorded(made) as recorder:
            if earlier:
                recorder.on_set_up = partial(earlier.compare_image, made.record, progress)
            status, output = start(recorder, progress)
            recorder.state["status"] = status
    if earlier:
        earlier.compare_after(recorder.folder, progress)
    if status:
        versions = (
            failure_context.versions_of(image)
            if isinstance(image, BuiltImage)
            else made.record.image.packages
        )
        context = failure_context.of(plan, versions)
        for known in failures.explain(f"{output}\nexit code {status}", context):
            progress.note(f"\n{known}")
            if isinstance(image, GivenImage) and _CHANGES_THE_IMAGE.search(known.cure):
                progress.note(
                    f"{image.name} cannot be changed, so give that to `invoke export` or `publish`."
                )
    if copy_to:
        shutil.copytree(recorder.folder.path, copy_to / made.record.id, ignore=shutil.ignore_patterns("lock"))
        progress.note(f"A copy of its record is in {copy_to / made.record.id}")
    return status


def _prepare(
    request: Request, name: str | None, gpus: Gpus, stack: ExitStack, progress: Progress
) -> _Ready | None:
    image: BuiltImage | GivenImage
    if request.command and (reference := given_images.for_apptainer(request.project, name)):
        file = images.provide(reference, progress)
        image = given_image.examine(file.name, file.id, file.labels, file.read)
        plan = line_ends.mended(_checked(given_image.plan(request, image, gpus, progress)), progress)
        script.check(execute.session_of(plan, file.name, 0))
        apptainer = program.provide(progress)
        start = partial(execute.under_apptainer, apptainer, plan, file.path, gpus)
        return plan, image, given_images.apptainer_name(apptainer), start
    if name is not None:
        engine = stack.enter_context(connect())
        image = given_images.in_the_engine(engine, name, progress)
        plan = _checked(given_image.plan(request, image, gpus, progress))
    else:
        if request.save:
            relock(request, progress)
        plan = planner.make(inputs.read(request, gpus))
        if request.command:
            links.check(plan)
            given_images.require_a_builder()
        locked = lock_plan.lock(plan, progress)
        if not request.command:
            return None
        offline.warn(locked, progress)
        engine = stack.enter_context(connect())
        image = build_image(engine, locked, progress)
        plan = image.plan
    if engine.is_local:
        plan = line_ends.mended(plan, progress)
    start = partial(execute.on_the_engine, engine, DockerRunner(engine), plan, image, gpus)
    return (
        plan,
        image,
        f"{'Podman' if engine.is_podman else 'Docker'} {engine.info.get('ServerVersion')}",
        start,
    )


def _checked(plan: Plan) -> Plan:
    links.check(plan)
    return plan
