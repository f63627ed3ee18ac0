"""The work of `invoke submit`. It returns a report, and a text that sums that up."""

import os
import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dlstrata import files, paths
from dlstrata.apptainer import images, program
from dlstrata.apptainer.images import ImageFile
from dlstrata.cli import given_images, project_options
from dlstrata.cluster import batch_script, resources, shared_weights, slurm, submission, sweep, task_files
from dlstrata.cluster.resources import Resources
from dlstrata.errors import BadInput
from dlstrata.gpus import nvidia_smi
from dlstrata.gpus.cards import Gpus
from dlstrata.planning import inputs
from dlstrata.planning.container_settings import OF_THE_MACHINE
from dlstrata.planning.plan import Plan
from dlstrata.planning.request import Request
from dlstrata.progress import Progress
from dlstrata.records import store
from dlstrata.records.schema import Job
from dlstrata.running import data_folder, execute, git_folders, given_image, line_ends, links, recording
from dlstrata.running.given_image import GivenImage

_NEEDS = ("gpus", "cpus", "time", "memory", "partition", "account", "sbatch")
_STARTS_A_SCRIPT = re.compile(r"(?:python[\d.]*|bash|sh)(?: -u)? ([\w./][\w./-]*\.(?:py|sh))(?: |$)")
_KEEPS_TO_ITS_CARDS = "/opt/dlstrata/lib/dlstrata_runtime/journal.py"  # It came with that ability.


def submit(arguments: Mapping[str, Any], dry_run: bool, progress: Progress) -> tuple[dict[str, Any], str]:
    tasks = sweep.tasks(arguments["each"] or [])
    template = project_options.to_run(arguments, project_options.typed_command())
    _check(template, list(tasks[0].values), arguments["at_once"])
    needs = _resources(arguments, template.mode)
    needs.options()  # A mistake in them shows before an image is made.
    array = [resources.array(range(len(tasks)), arguments["at_once"])] if arguments["each"] else []
    top = None if arguments["output"] is None else files.folder_to_write(arguments["output"], "--output")
    if not dry_run:
        slurm.require()
    request = replace(
        template,
        command=[sweep.filled(word, tasks[0].values) for word in template.command],
        environment=[sweep.filled(text, tasks[0].values) for text in template.environment],
        host_environment={n: v for n, v in os.environ.items() if n not in OF_THE_MACHINE},
    )
    file = _image(request, arguments, needs.has_gpus, progress)
    image = given_image.examine(file.name, file.id, file.labels, file.read)
    plan = given_image.plan(request, image, Gpus(), progress)
    links.check(plan)
    _require_script(plan, request)
    # The image may have a mode of its own.
    needs = _resources(arguments, plan.request.mode if plan.request else None)
    options = needs.options()
    if needs.has_gpus:
        _require_cuda(image, plan.project)
    plan = _with_placeholders(line_ends.mended(plan, progress), template)
    start = task_files.choose(request, plan, shared_weights.swept(request, tasks))
    task_files.check_size(start)
    if len(tasks) > 1:
        shared_weights.check(start)
    with git_folders.protected(plan.project, start.shared, progress) as shared:
        start = replace(start, shared=shared)
    recorded = project_options.to_record({**arguments, "image": str(file.path)}, request)
    words = (sweep.filled(word, task.values) for task in tasks for word in template.command)
    runtime = given_images.apptainer_name(program.installed())
    made = recording.draft(template, recorded, plan, image, runtime, Gpus(), list(tasks[0].values), words)
    folder = str(top or "") if dry_run else _job_folder(top, made.record.id)
    made.record.mounts = start.for_a_record()
    at_once = arguments["at_once"]
    made.record.job = Job(folder=folder, resources=options, at_once=at_once, tasks=tasks, is_by_hand=dry_run)
    session = execute.session_of(plan, str(file.path), os.getuid())
    session = replace(session, gpus=needs.has_gpus, cache_volume=data_folder.cache_name(plan.project))
    script = partial(
        batch_script.write,
        made.record,
        [*options, *array],
        session,
        apptainer=program.installed(),
        secrets=made.secrets,
    )
    if dry_run:
        return {"tasks": len(tasks), "script": (text := script(start))}, text
    job = submission.submit(made, start, script, array, progress)
    name = made.record.id
    return {"id": name, "job": job, "tasks": len(tasks), "folder": folder}, (
        f"Submitted the run {name} as Slurm's job {job}, with {_count(len(tasks))}, on {file.name}\n"
        f"Each task works in a copy of the project. What it writes is in {folder}\n"
        f"To follow it: invoke runs --show {name}"
    )


def resume(arguments: Mapping[str, Any], progress: Progress) -> tuple[dict[str, Any], str]:
    allowed = ("c", "resume", "json", "at_once", "time", "memory", "partition", "account", "sbatch")
    others = [name for name, value in arguments.items() if name not in allowed and value and value != "."]
    if others or project_options.typed_command():
        raise BadInput(
            "--resume takes a run's id, and submits that as it was. Only --time, --memory, --partition, "
            "--account, --at-once and --sbatch can change."
        )
    folder, task = store.find_own(arguments["resume"])
    changes = _resources({**arguments, "gpus": "0"}, None).options()[2:]  # Without the node and the task.
    job, count = submission.resume(folder, task, arguments["at_once"], changes, progress)
    name = folder.path.name
    report = {"id": name, "job": job, "tasks": count}
    return report, f"Submitted {_count(count)} of the run {name} again, as Slurm's job {job}."


def _count(tasks: int) -> str:
    return "1 task" if tasks == 1 else f"{tasks:,} tasks"


def _check(request: Request, names: list[str], at_once: str | None) -> None:
    if not request.command:
        raise BadInput("Put the command after --, as in: invoke submit --project DIR -- python train.py")
    if request.command[0] == "notebook":
        raise BadInput("A batch job cannot serve a notebook. Use `invoke run` inside an interactive job.")
    if at_once is not None and not names:
        raise BadInput("--at-once limits a sweep. Add --each, or leave it out.")
    sweep.check_use(names, request.command, request.environment)
    if names:
        task_files.check_sharing(request.mounts, [*request.command, *request.environment], names)


def _resources(arguments: Mapping[str, Any], mode: str | None) -> Resources:
    is_for_the_cpu = bool(mode) and "-gpu" not in str(mode)
    gpus = arguments["gpus"] if arguments["gpus"] is not None else "0" if is_for_the_cpu else "1"
    given: dict[str, Any] = {name: arguments[name] for name in _NEEDS}
    given.update(gpus=gpus, sbatch=given["sbatch"] or ())
    needs = Resources(**given)
    if mode and needs.has_gpus == is_for_the_cpu:
        raise BadInput(f"The mode {mode} contradicts --gpus {gpus}. Drop one of them.")
    return needs


def _job_folder(top: Path | None, name: str) -> str:
    return str(top / (paths.JOB_FOLDER + name) if top else paths.data() / "jobs" / name)


def _image(request: Request, arguments: Mapping[str, Any], has_gpus: bool, progress: Progress) -> ImageFile:
    name = (
        arguments["image"] if arguments["image"] is not None else given_images.in_the_project(request.project)
    )
    if name is not None and arguments["gpu"]:
        raise BadInput(
            f"--gpu names the card that an image is made for, and {name} is made. Did you mean --gpus?"
        )
    file = images.provide(name or _new_image(request, arguments["gpu"], has_gpus, progress), progress)
    if file.read(_KEEPS_TO_ITS_CARDS) is None:
        raise BadInput(f"{file.name} is from a release that cannot keep a job to its cards. Export it again.")
    return file


def _new_image(request: Request, gpu: list[str], has_gpus: bool, progress: Progress) -> str:
    from dlstrata.cli import sif_export

    if given_images.engine_problem():
        raise BadInput(f"A job runs under Apptainer, and needs an image. {given_images.EXPORT}")
    if has_gpus and not (gpu or nvidia_smi.probe().cards):
        raise BadInput(
            "The job's image is made for the nodes' card. Name it, as in --gpu A100, or add --gpus 0."
        )
    return str(sif_export.for_a_job(request, gpu, not has_gpus, progress))


def _require_script(plan: Plan, request: Request) -> None:
    """A mistake in its name would otherwise show only after the wait in the queue."""
    found = _STARTS_A_SCRIPT.match(" ".join(request.command[:4]))
    path = found and plan.container.on_host(posixpath.join(plan.container.workdir, found[1]))
    if found and path and not (plan.selection.setup or os.path.lexists(path)):
        raise BadInput(f"There is no {path}. Correct the command, or name its folder with --workdir.")


def _require_cuda(image: GivenImage, project: Path) -> None:
    if not image.has_cuda:
        raise BadInput(
            f"{image.name} has no CUDA. Add --gpus 0, or make one for the nodes' card: "
            f"invoke export --project {shlex.quote(str(project))} --gpu CARD --output NAME.sif"
        )


def _with_placeholders(plan: Plan, template: Request) -> Plan:
    """The plan was made for the first task. The script fills in each task's own values."""
    container = plan.container
    command = (*container.command[: -len(template.command)], *template.command)
    varying = {
        name: text for name, text in inputs.variables(template).items() if sweep.PLACEHOLDER.search(text)
    }
    if "PYTHONPATH" in varying:  # The user's folders come first, before the project's.
        rest = container.environment["PYTHONPATH"].split(":")[varying["PYTHONPATH"].count(":") + 1 :]
        varying["PYTHONPATH"] = ":".join([varying["PYTHONPATH"], *rest])
    return replace(
        plan, container=replace(container, command=command, environment={**container.environment, **varying})
    )
