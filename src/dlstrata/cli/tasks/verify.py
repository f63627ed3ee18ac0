"""`invoke verify`."""

from invoke.context import Context

from dlstrata import files
from dlstrata.cli import image_reports, selection
from dlstrata.cli.fast import is_wanted as wants_fast
from dlstrata.cli.options import task
from dlstrata.cli.output import tables
from dlstrata.cli.output.console import say
from dlstrata.cli.running import running
from dlstrata.doctor import failures
from dlstrata.reports.growing import GrowingReport
from dlstrata.reports.junit import render as render_junit

_REPORT = "verify-report.json"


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
    thorough: bool = False,
    report: str | None = None,
    fast: bool = False,
    mode: str | None = None,
    timeout: str | None = None,
    junit: str | None = None,
    json: bool = False,
) -> None:
    """Check an image's numbers against NumPy, in every mode, on GPUs where the engine has them."""
    with running(c) as run:
        targets = selection.targets(image, cuda, cudnn, stack, all, backends, extras, base)
        junit_file = None if junit is None else files.to_write(junit, "--junit")
        name = _REPORT if thorough and report is None and not json else report
        file = None if name is None else GrowingReport(files.to_write(name, "--report"), len(targets), all)
        command = [
            "verify",
            *selection.flags(mode=mode, timeout=timeout),
            *(["--require-gpu"] if require_gpu else []),
            *(["--thorough"] if thorough else []),
            *(["--fast"] if wants_fast(fast) else []),
        ]
        reports = image_reports.collect(run, targets, command, None, tables.checks, json, all, file)
        if json:
            image_reports.print_reports(run, reports, all)
        for cure in failures.explain("\n".join(r.reason or "" for found in reports for r in found.failed)):
            say(f"\n{cure}")
        if file and file.documents:
            say(f"The report is in {file.path.absolute()}")
        if junit_file:
            files.write_text(junit_file, render_junit(reports))
