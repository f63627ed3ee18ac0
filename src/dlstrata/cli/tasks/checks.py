"""The tasks that run an image's own checks."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from invoke.context import Context

from dlstrata import files
from dlstrata.cli import reporting, tables
from dlstrata.cli.console import print_json, say
from dlstrata.cli.plot import plotter
from dlstrata.cli.running import running
from dlstrata.cli.tasks.options import HELP, task
from dlstrata.data import comparison, failures, report, variant
from dlstrata.errors import BadInput


@task
def verify(
    c: Context,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    all: bool = False,
    backends: str | None = None,
    extras: str | None = None,
    base: str | None = None,
    image: str | None = None,
    require_gpu: bool = False,
    mode: str | None = None,
    timeout: str | None = None,
    junit: str | None = None,
    json: bool = False,
) -> None:
    """Check an image's numbers against NumPy, in every mode, on GPUs where the engine has them."""
    with running(c) as run:
        targets = reporting.targets(image, cuda, cudnn, stack, all, backends, extras, base)
        junit_file = None if junit is None else files.to_write(junit, "--junit")
        command = [
            "verify",
            *reporting.flags(mode=mode, timeout=timeout),
            *(["--require-gpu"] if require_gpu else []),
        ]
        reports = reporting.collect(run, targets, command, None, tables.checks, json, all)
        if json:
            reporting.print_reports(run, reports, all)
        for cure in failures.explain("\n".join(r.reason or "" for found in reports for r in found.failed)):
            say(f"\n{cure}")
        if junit_file:
            files.write_text(junit_file, report.junit(reports))


@task
def bench(
    c: Context,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    all: bool = False,
    backends: str | None = None,
    extras: str | None = None,
    base: str | None = None,
    image: str | None = None,
    mode: str | None = None,
    workload: str | None = None,
    epochs: str | None = None,
    data: str | None = None,
    plot: str | None = None,
    compare: str | None = None,
    json: bool = False,
) -> None:
    """Time exp, a large matmul and the MNIST convnet in every usable mode of an image."""
    with running(c) as run:
        targets = reporting.targets(image, cuda, cudnn, stack, all, backends, extras, base)
        if data is not None and not (data and Path(data).exists()):
            raise BadInput(f"--data {data!r} does not exist. Name {HELP['data']}.")
        command = ["bench", *reporting.flags(mode=mode, workload=workload, epochs=epochs)]
        draw = None if plot is None else plotter(plot)
        earlier = None if compare is None else comparison.read(Path(compare))
        reports = reporting.collect(
            run, targets, command, Path(data) if data else None, tables.benchmarks, json, all
        )
        if earlier is not None:
            reporting.judge(run, reports, earlier, json)
        if json:
            reporting.print_reports(run, reports, all)
        if draw:
            draw(reports)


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
) -> None:
    """Verify an image, and push exactly that image with its SBOM and its report."""
    with running(c, has_dry_run=True) as run:
        from dlstrata.adapters.engine import connect
        from dlstrata.operations import publish as publishing
        from dlstrata.operations import reports

        name, dry_run = variant.repository(repository), dry_run or c.config.run.dry
        targets = reporting.targets(image, cuda, cudnn, stack, all, backends, extras, base)
        junit_file = None if junit is None else files.to_write(junit, "--junit")
        seen: list[report.Report] = []

        def one(target: reporting.Target) -> dict[str, Any]:
            local = target.image()
            with connect() as engine:
                found = reports.find(engine, local, target.cure)
                done = publishing.publish(engine, found, name, require_gpu, dry_run, run, seen.append)
            if not json:
                state = "is up to date" if not done.changes else "would change" if dry_run else "published"
                print(f"{done.tag} {state}\n  {done.immutable_tag}")
                print(f"  {name}@{done.digest}" if done.digest else "  not pushed yet", flush=True)
            return {"ok": True, **asdict(done)}

        images = run.each(
            targets, one, lambda target, error: {"ok": False, "stack": target.name, "error": error}
        )
        if junit_file:
            files.write_text(junit_file, report.junit(seen))
        if json:
            print_json({"schema": 1, "ok": not run.statuses, "dry_run": dry_run, "images": images})
