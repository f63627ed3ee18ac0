"""`invoke publish`."""

import re
from dataclasses import asdict
from typing import Any

from invoke.context import Context

from dlstrata import files
from dlstrata.cli import selection
from dlstrata.cli.options import task
from dlstrata.cli.output.console import print_json, show
from dlstrata.cli.running import running, stack_failure
from dlstrata.errors import BadInput
from dlstrata.reports import schema
from dlstrata.reports.junit import render as render_junit
from dlstrata.stacks import variant


@task
def publish(
    c: Context,
    repository: str | None = None,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    all: bool = False,
    backends: str | None = None,
    extras: str | None = None,
    base: str | None = None,
    image: str | None = None,
    require_gpu: bool = False,
    junit: str | None = None,
    dry_run: bool = False,
    json: bool = False,
    timeout: str = "60",
    project: str | None = None,
    tag: str | None = None,
    mode: str | None = None,
    packages: list[str] | None = None,
    without: str | None = None,
    system: list[str] | None = None,
    as_of: str | None = None,
    channels: str | None = None,
    pytorch: str | None = None,
    gpu: list[str] | None = None,
    cpu_only: bool = False,
) -> None:
    """Verify an image, and push exactly that image with its SBOM and its report."""
    arguments = dict(locals())
    with running(c, has_dry_run=True) as run:
        from dlstrata.build import usage
        from dlstrata.cli import portable_image, project_options
        from dlstrata.engine import Engine, Image, connect
        from dlstrata.publish import publish as publishing
        from dlstrata.publish import tags
        from dlstrata.reports import collect
        from dlstrata.running.build_image import build_image
        from dlstrata.running.lock_plan import LockedPlan

        name, dry_run = variant.repository(repository), dry_run or c.config.run.dry
        if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]+)?", str(timeout)) or not float(timeout):
            raise BadInput(f"--timeout {timeout} is not a number of seconds. Give one such as 300.")
        tag = None if tag is None else tags.given(tag)
        if project is None and any(
            [mode, packages, without, system, as_of, channels, pytorch, gpu, cpu_only]
        ):
            raise BadInput("These options choose a project's image. Name the project with --project DIR.")
        if project is not None and (all or image or backends):
            raise BadInput("--project chooses the image. Leave out --all, --image and --backends.")
        junit_file = None if junit is None else files.to_write(junit, "--junit")
        seen: list[schema.Report] = []

        def push(engine: Engine, found: Image, moving: tags.MovingTag) -> dict[str, Any]:
            done = publishing.publish(
                engine, found, name, moving, require_gpu, dry_run, run, seen.append, float(timeout)
            )
            if not json:
                state = "is up to date" if not done.changes else "would change" if dry_run else "published"
                show(f"{done.tag} {state}\n  {done.immutable_tag}")
                show(f"  {name}@{done.digest}" if done.digest else "  not pushed yet")
            return {"ok": True, **asdict(done)}

        def push_stack(target: selection.Target) -> dict[str, Any]:
            local = target.image()
            with connect() as engine:
                found = collect.find(engine, local, target.cure)
                usage.hold_named(engine, found)
                return push(engine, found, tags.of_an_image(engine, found, local, target.own_stack, tag))

        def push_project(locked: LockedPlan) -> dict[str, Any]:
            with connect() as engine:
                found = collect.find(engine, build_image(engine, locked, run).id, "Run this again.")
                if locked.plan.selection.setup:
                    run.note("The image lacks what the setup commands do. Run them where it is used.")
                return push(engine, found, tags.of_a_project(locked.plan.project, tag, cpu_only))

        if project is None:
            targets = selection.targets(image, cuda, cudnn, stack, all, backends, extras, base)
            if tag and len(targets) > 1:
                raise BadInput("--tag names one image. Leave it out, or choose one stack.")
            images = run.each(targets, push_stack, lambda target, error: stack_failure(target.name, error))
        else:
            request = project_options.request(project, project_options.Options.among(arguments))
            locked = portable_image.lock(request, gpu, cpu_only, run)
            chosen = locked.plan.selection.stack_name
            images = run.each([locked], push_project, lambda _, error: stack_failure(chosen, error))
        if junit_file:
            files.write_text(junit_file, render_junit(seen))
        if json:
            print_json({"schema": 1, "ok": not run.statuses, "dry_run": dry_run, "images": images})
