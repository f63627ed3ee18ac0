"""Plans a project's image for `export` and `publish`, whose images run on other machines."""

from dataclasses import replace

from dlstrata.cli import selection
from dlstrata.errors import BadInput
from dlstrata.gpus import nvidia_smi
from dlstrata.gpus.cards import Gpus
from dlstrata.planning import inputs, planner
from dlstrata.planning.request import Request
from dlstrata.progress import Progress
from dlstrata.running import lock_plan
from dlstrata.running.lock_plan import LockedPlan


def lock(request: Request, gpu: list[str] | None, cpu_only: bool, progress: Progress) -> LockedPlan:
    """Return the locked plan, whose image has CUDA even if this machine has no card."""
    check_options(gpu, cpu_only)
    gpus = Gpus() if cpu_only else selection.other_machine(gpu, None) or nvidia_smi.probe()
    request = replace(request, cuda="excluded" if cpu_only else "needed")
    return lock_plan.lock(planner.make(inputs.read(request, gpus)), progress)


def check_options(gpu: list[str] | None, cpu_only: bool) -> None:
    if gpu and cpu_only:
        raise BadInput("--cpu-only makes an image for no card, so --gpu has no effect. Drop one of them.")
