"""Draws a benchmark's modes side by side: a panel for each workload."""

from collections.abc import Callable
from itertools import cycle
from pathlib import Path

from dlstrata import files
from dlstrata.errors import BadInput, Unavailable
from dlstrata.frameworks import BACKENDS
from dlstrata.reports.schema import Report, Result

_FORMATS = ("svg", "png", "pdf")
_COLOURS = dict(zip(BACKENDS, cycle(["#0072b2", "#e69f00", "#009e73", "#cc79a7"])))


def plotter(name: str) -> Callable[[list[Report]], None]:
    """Return a function that draws the plot. The file's name is checked now, before the benchmark runs."""
    path = files.to_write(name, "--plot")
    if path.suffix.lower()[1:] not in _FORMATS:
        raise BadInput(f"--plot {name} must end in one of: {', '.join('.' + f for f in _FORMATS)}.")
    return lambda reports: _draw(reports, path)


def _draw(reports: list[Report], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    panels: dict[str, list[tuple[str, Result]]] = {}
    for report in reports:
        for result in report.results:
            if result.samples_per_s:
                label = result.mode if len(reports) == 1 else f"{report.stack} {result.mode}"
                panels.setdefault(result.name, []).append((label, result))
    if not panels:
        raise Unavailable(f"Nothing scored, so {path} was not written. The table says why.")
    labels = list(dict.fromkeys(label for bars in panels.values() for label, _ in bars))
    figure = Figure((2 + 2.8 * len(panels), 1.4 + 0.35 * len(labels)), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (workload, bars) in zip(row, panels.items(), strict=True):
        rates = [result.samples_per_s or 0 for _, result in bars]
        drawn = axes.barh(
            [labels.index(label) for label, _ in bars],
            rates,
            xerr=[rate * (result.spread or 0) for rate, (_, result) in zip(rates, bars, strict=True)],
            color=[_COLOURS.get(result.mode.partition("-")[0], "grey") for _, result in bars],
        )
        axes.bar_label(drawn, [f"{rate:,.0f}" for rate in rates], padding=3)
        axes.set(title=workload, xlabel="samples/s", xlim=(0, 1.35 * max(rates)), xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    row[0].set_yticks(range(len(labels)), labels)
    row[0].invert_yaxis()
    devices = sorted({r.device.name for bars in panels.values() for _, r in bars if r.device})
    figure.suptitle(f"{', '.join(report.stack for report in reports)} on {', '.join(devices)}", wrap=True)
    with files.draft(path) as draft, matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(draft, format=path.suffix.lower()[1:], dpi=150)
