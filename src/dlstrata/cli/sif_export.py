"""`export --output NAME.sif`, for a project or for a stack."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from dlstrata import sharing
from dlstrata.apptainer import images, program, scratch
from dlstrata.build import build, marks
from dlstrata.cli import portable_image, selection
from dlstrata.cli.exports import Outcome
from dlstrata.engine import Engine, connect
from dlstrata.errors import Failed
from dlstrata.escaping import one_line
from dlstrata.export import cards, project_setup, sif_file
from dlstrata.gpus import nvidia_smi
from dlstrata.planning.request import Request
from dlstrata.progress import Progress
from dlstrata.reports import collect
from dlstrata.runners.docker.runner import DockerRunner
from dlstrata.running.build_image import BuiltImage, build_image
from dlstrata.running.lock_plan import LockedPlan
from dlstrata.stacks import variant
from dlstrata.stacks.variant import Variant


def of_a_project(
    request: Request, output: str, gpu: list[str] | None, cpu_only: bool, progress: Progress
) -> Outcome:
    path = _place(output)
    locked = _lock(request, gpu, cpu_only, progress)
    with connect() as engine:
        built = _build(engine, locked, progress)
        backends = [built.plan.selection.backend]
        report, summary = _write(engine, built.id, built.image, backends, output, path, progress)
    return built.plan.selection.to_json() | report, summary


def for_a_job(request: Request, gpu: list[str] | None, cpu_only: bool, progress: Progress) -> Path:
    """Return the project's image as a file in the store, where later jobs find it again."""
    program.require_linux()
    locked = _lock(request, gpu, cpu_only, progress)
    with connect() as engine:
        built = _build(engine, locked, progress)
        path = scratch.store() / "jobs" / f"{built.id.removeprefix('sha256:')[:16]}.sif"
        with sharing.lock(path.with_suffix(".lock")):
            if not path.exists():
                backends = [built.plan.selection.backend]
                progress.note(_write(engine, built.id, built.image, backends, str(path), path, progress)[1])
                sharing.share(path)
    return path


def _lock(request: Request, gpu: list[str] | None, cpu_only: bool, progress: Progress) -> LockedPlan:
    locked = portable_image.lock(request, gpu, cpu_only, progress)
    _check_cards(locked.image, [locked.plan.selection.backend], gpu, progress)
    return locked


def _build(engine: Engine, locked: LockedPlan, progress: Progress) -> BuiltImage:
    program.provide(progress)
    built = build_image(engine, locked, progress)
    if built.plan.selection.setup:
        built = _set_up(engine, built, progress)
    for name in built.plan.container.secret_names:
        progress.note(f"The image lacks the project's {name}, which may be a secret. `run` passes it.")
    return built


def of_a_stack(
    request: Request,
    backends: str | None,
    output: str,
    gpu: list[str] | None,
    cpu_only: bool,
    progress: Progress,
) -> Outcome:
    assert request.stack
    portable_image.check_options(gpu, cpu_only)
    path = _place(output)
    image = variant.choose(request.stack, backends, request.extras, request.base, cpu_only)
    _check_cards(image, image.backends, gpu, progress)
    with connect() as engine:
        program.provide(progress)
        built = build.build(engine, image, image.file.lock(), build.Options(), progress)
        report, summary = _write(engine, built.id, image, image.backends, output, path, progress)
    return {"stack": built.stack, "backends": list(image.backends), **report}, summary


def _place(output: str) -> Path:
    program.require_linux()
    path = Path(os.path.realpath(os.path.expanduser(output)))  # noqa: PTH111 - It never raises.
    sif_file.check_output(path)
    return path


def _check_cards(image: Variant, backends: Sequence[str], gpu: list[str] | None, progress: Progress) -> None:
    if named := selection.other_machine(gpu, None):
        warnings = cards.require_served(image, backends, named)
    else:
        warnings = [] if image.cpu_only else list(filter(None, [cards.doubt(cards.served(image, backends))]))
    for warning in warnings:
        progress.note(f"warning: {warning}")


def _set_up(engine: Engine, built: BuiltImage, progress: Progress) -> BuiltImage:
    done = project_setup.run(engine, DockerRunner(engine), built, progress)
    if done.status:
        raise Failed(
            f"A setup command exited with {done.status}, so nothing was written. Its output is above."
        )
    if done.made:
        progress.note(one_line(f"The setup made {_some(done.made)} in the project. Copy that with the code."))
    if done.kept:
        progress.note(
            one_line(
                f"warning: The setup wrote {_some(done.kept)}, and the image does not hold the home. "
                "Have it write in the project, or install without --user."
            )
        )
    return done.built


def _some(paths: Sequence[str]) -> str:
    return paths[0].removeprefix("/work/") + (" and more" if paths[1:] else "")


def _write(
    engine: Engine,
    built: str,
    image: Variant,
    backends: Sequence[str],
    output: str,
    path: Path,
    progress: Progress,
) -> Outcome:
    found = collect.find(engine, built, "Run this again.")
    has_gpus = not image.cpu_only and bool(nvidia_smi.probe().cards)
    report = sif_file.write(engine, found, path, has_gpus, progress)
    served, size = cards.served(image, backends), path.stat().st_size
    document: dict[str, Any] = {
        "format": "sif",
        "image": found.labels[marks.TAG_LABEL],
        "size": size,
        "sha256": images.provide(str(path), progress).id,
        "cards": served,
        "verified_on_gpu": any(
            r.status == "passed" and r.device and r.device.kind == "gpu" for r in report.results
        ),
        "verify": report.to_json(),
    }
    lines = [f"Wrote {output} ({decimal(size, precision=2)}), from {document['image']}."]
    lines += [f"verify under Apptainer: {report.summary}", *cards.describe(served)]
    return document, "\n".join(lines)
