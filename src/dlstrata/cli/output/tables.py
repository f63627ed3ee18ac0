"""Reports and the stack matrix as tables."""

from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from dlstrata.cli.output.console import safe
from dlstrata.gpus import matrix, support
from dlstrata.reports.schema import Report, Result

_COLOURS = {"passed": "green", "failed": "bold red", "skipped": "yellow"}


class _SafeTable(Table):
    def add_row(self, *cells: Any, **options: Any) -> None:
        super().add_row(*(safe(cell) if isinstance(cell, str) else cell for cell in cells), **options)


def new_table(*columns: str) -> Table:
    table = _SafeTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    return table


def _status(result: Result) -> Text:
    return Text(result.status, style=_COLOURS[result.status])


def checks(report: Report) -> Table:
    table = new_table("mode", "check", "status", "device", "evidence")
    for result in report.results:
        peers = [other for other in report.results if other.mode == result.mode]
        name = result.name
        if len(peers) > 1 and all(p.status == "skipped" and p.reason == result.reason for p in peers):
            if result is not peers[0]:
                continue
            name = f"all {len(peers)}"
        device = result.device.kind if result.device else ""
        table.add_row(result.mode, name, _status(result), device, result.reason or result.evidence)
    return table


def benchmarks(report: Report) -> Table:
    table = new_table(
        "mode", "workload", "status", "first step", "samples/s", "accuracy", "speed-up", "device"
    )
    for result in report.results:
        scored = result.samples_per_s is not None
        table.add_row(
            result.mode,
            result.name,
            _status(result),
            f"{result.first_step_s:.1f} s" if scored else "",
            f"{result.samples_per_s:,.0f} +/-{result.spread or 0:.0%}" if scored else "",
            "" if result.accuracy is None else f"{result.accuracy:.1%}",
            "" if result.speedup is None else f"{result.speedup:.2f}x",
            result.reason or (result.device.name if result.device else ""),
        )
    return table


def stacks(rows: list[dict[str, Any]]) -> Table:
    table = new_table("stack", "Python", "driver", "backend", "Keras", "compute capabilities", "verified")
    for row in rows:
        name = row["name"] + ("\n(needs --base)" if row["needs_base"] else "")
        backends = row["backends"]
        table.add_row(
            name,
            row["python"],
            row["driver"],
            "\n".join(matrix.label(backend, row["versions"][backend]) for backend in backends),
            "\n".join(row["versions"][backend].get("keras", "") for backend in backends),
            "\n".join(support.describe(row["gpus"][backend]) for backend in backends),
            ", ".join(row["verified"]) or "no",
        )
    return table
