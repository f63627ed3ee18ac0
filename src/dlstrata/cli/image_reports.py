"""Runs `verify` or `bench` in each chosen image, and shows the reports."""

from collections.abc import Callable
from pathlib import Path

from rich.table import Table

from dlstrata.cli.output.console import print_json, print_table, say, show
from dlstrata.cli.running import Run
from dlstrata.cli.selection import Target
from dlstrata.errors import BadInput, Failed
from dlstrata.reports import compare
from dlstrata.reports.growing import GrowingReport
from dlstrata.reports.schema import Report


def collect(
    run: Run,
    chosen: list[Target],
    command: list[str],
    data: Path | None,
    table: Callable[[Report], Table],
    as_json: bool,
    several: bool,
    file: GrowingReport | None = None,
) -> list[Report]:
    from dlstrata.build import usage
    from dlstrata.engine import connect
    from dlstrata.reports import collect
    from dlstrata.runners.docker.runner import DockerRunner

    def one(target: Target) -> Report:
        image = target.image()
        with connect() as engine:
            found = collect.find(engine, image, target.cure)
            usage.hold_named(engine, found)
            outcome = collect.collect(DockerRunner(engine), found, command, run, data, file)
        run.statuses.append(outcome.status)
        if not as_json:
            print_table(table(outcome.report))
            show(f"\n{image}: {outcome.report.summary}")
        return outcome.report

    def unreported(target: Target, error: str) -> Report:
        return Report(schema=1, ok=False, stack=target.name, results=[], summary=error)

    found = run.each(chosen, one, unreported)
    if several:
        for report in found:
            say(f"{report.stack}: {report.summary}")
    return found


def print_reports(run: Run, reports: list[Report], several: bool) -> None:
    documents = [report.to_json() for report in reports]
    print_json({"schema": 1, "ok": not any(run.statuses), "reports": documents} if several else documents[0])


def judge(run: Run, reports: list[Report], earlier: list[Report], as_json: bool) -> None:
    """Marks the reports that have regressed."""
    tell = say if as_json else show
    for report in reports:
        changes = compare.compare(earlier, report)
        if report.results and not changes:
            run.fail(BadInput(f"--compare has no score for what {report.stack} ran. Choose the same modes."))
        for change in changes:
            tell(
                f"{'REGRESSION' if change.regressed else 'ok':10} {change.mode} {change.name}: {change.text}"
            )
        report.regressions = [f"{c.mode} {c.name}: {c.text}" for c in changes if c.regressed]
        if report.regressions:
            report.ok = False
            run.statuses.append(Failed.status)
