"""`invoke bench`."""

from pathlib import Path

from invoke.context import Context

from dlstrata.cli import image_reports, selection
from dlstrata.cli.fast import is_wanted as wants_fast
from dlstrata.cli.options import HELP, task
from dlstrata.cli.output import tables
from dlstrata.cli.output.plot import plotter
from dlstrata.cli.running import running
from dlstrata.errors import BadInput
from dlstrata.reports.compare import read as read_scores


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
    fast: bool = False,
    plot: str | None = None,
    compare: str | None = None,
    json: bool = False,
) -> None:
    """Time exp, a large matmul and the MNIST convnet in every usable mode of an image."""
    with running(c) as run:
        targets = selection.targets(image, cuda, cudnn, stack, all, backends, extras, base)
        if data is not None and not (data and Path(data).exists()):
            raise BadInput(f"--data {data!r} does not exist. Name {HELP['data']}.")
        command = ["bench", *selection.flags(mode=mode, workload=workload, epochs=epochs)]
        command += ["--fast"] if wants_fast(fast) else []
        draw = None if plot is None else plotter(plot)
        earlier = None if compare is None else read_scores(Path(compare))
        reports = image_reports.collect(
            run, targets, command, Path(data) if data else None, tables.benchmarks, json, all
        )
        if earlier is not None:
            image_reports.judge(run, reports, earlier, json)
        if json:
            image_reports.print_reports(run, reports, all)
        if draw:
            draw(reports)
