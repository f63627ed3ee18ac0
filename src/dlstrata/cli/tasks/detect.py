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
) -> None:
    """Tell which stack, backend and packages a project needs, with the evidence. Nothing is executed."""
    with running(c) as run:
        from dlstrata.project import detect as detecting

        folder = detecting.folder(project)
        found = detecting.detect(folder, selection.other_machine(gpu, driver) or nvidia_smi.probe()).to_json()
        if (folder / detecting.SAVED).exists():
            found["warnings"].append(f"`run` uses the project's {detecting.SAVED}, and not this choice.")
        run.statuses.append(0 if found["stack"] else Unavailable.status)
        if json:
            print_json(found)
        else:
            diagnosis.show_detection(found)
