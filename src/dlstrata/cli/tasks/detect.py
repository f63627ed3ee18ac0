"""`invoke detect`."""

from invoke.context import Context

from dlstrata.cli import selection
from dlstrata.cli.options import task
from dlstrata.cli.output import diagnosis
from dlstrata.cli.output.console import print_json
from dlstrata.cli.running import running
from dlstrata.errors import Unavailable
from dlstrata.gpus import nvidia_smi


@task
def detect(
    c: Context,
    project: str = ".",
    gpu: list[str] | None = None,
    driver: str | None = None,
    json: bool = False,
    mode: str | None = None,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    base: str | None = None,
    extras: str | None = None,
    packages: list[str] | None = None,
    without: str | None = None,
    workdir: str = ".",
    env: list[str] | None = None,
    system: list[str] | None = None,
    setup: list[str] | None = None,
    as_of: str | None = None,
    channels: str | None = None,
    pytorch: str | None = None,
) -> None:
    """Show what `run` would use with the same options and command, with the evidence. Nothing is executed."""
    arguments = dict(locals())
    with running(c) as run:
        from dlstrata.cli import project_options
        from dlstrata.planning import inputs, planner

        request = project_options.request(project, project_options.Options.among(arguments))
        gpus = selection.other_machine(gpu, driver) or nvidia_smi.probe()
        found = planner.detect(inputs.read(request, gpus))
        run.statuses.append(0 if found["stack"] else Unavailable.status)
        if json:
            print_json(found)
        else:
            diagnosis.show_detection(found)
