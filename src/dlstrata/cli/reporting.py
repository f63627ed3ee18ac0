"""What `verify` and `bench` share: which images to run, and how their reports are shown."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rich.table import Table

from dlstrata.cli.console import print_json, print_table, say
from dlstrata.cli.running import Run
from dlstrata.data import catalog, comparison, variant
from dlstrata.data.report import Report
from dlstrata.data.stackfile import StackFile
from dlstrata.errors import BadInput, Failed


@dataclass(frozen=True)
class Target:
    name: str
    image: Callable[[], str]  # put off, so that one stack's lack of a backend does not hide the others
    cure: str


def flags(**options: str | None) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items() if value is not None]


def targets(
    image: str | None,
    cuda: str | None,
    cudnn: str | None,
    stack: str | None,
    everything: bool,
    backends: str | None,
    extras: str | None,
    base: str | None,
) -> list[Target]:
    if image is not None:
        if everything or flags(
            cuda=cuda, cudnn=cudnn, stack=stack, backends=backends, extras=extras, base=base
        ):
            raise BadInput("--image names the image itself. Leave out the options that choose a stack.")
        name = variant.reference(image, "--image")
        return [Target(name, lambda: name, "Pull or build it first.")]

    def target(file: StackFile) -> Target:
        # Any base gives the same tag, so a stack that must have one need not name it again.
        on = base or ("REF" if file.stack.needs_base else None)
        command = " ".join(["invoke build", file.option, *flags(backends=backends, extras=extras, base=on)])
        return Target(
            file.stack.name,
            lambda: variant.choose(file, backends, extras, on and "any").tag,
            f"Run: {command}",
        )

    return [target(file) for file in catalog.select(cuda, cudnn, stack, everything)]


def collect(
    run: Run,
    chosen: list[Target],
    command: list[str],
    data: Path | None,
    table: Callable[[Report], Table],
    as_json: bool,
    several: bool,
) -> list[Report]:
    from dlstrata.adapters.engine import connect
    from dlstrata.operations import reports

    def one(target: Target) -> Report:
        image = target.image()
        with connect() as engine:
            outcome = reports.collect(engine, reports.find(engine, image, target.cure), command, run, data)
        run.statuses.append(outcome.status)
        if not as_json:
            print_table(table(outcome.report))
            print(f"\n{image}: {outcome.report.summary}", flush=True)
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
    show = say if as_json else print
    for report in reports:
        changes = comparison.compare(earlier, report)
        if report.results and not changes:
            run.fail(BadInput(f"--compare has no score for what {report.stack} ran. Choose the same modes."))
        for change in changes:
            show(
                f"{'REGRESSION' if change.regressed else 'ok':10} {change.mode} {change.name}: {change.text}"
            )
        report.regressions = [f"{c.mode} {c.name}: {c.text}" for c in changes if c.regressed]
        if report.regressions:
            report.ok = False
            run.statuses.append(Failed.status)
