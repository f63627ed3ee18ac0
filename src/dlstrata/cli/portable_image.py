"""Plans a project's image for `export` and `publish`, whose images run on other machines."""

from dataclasses import replace

from dlstrata.cli import selection
from dlstrata.errors import BadInput
from dlstrata.gpus import nvidia_smi
from dlstrata.gpus.cards import Gpus
from dlstrata.planning import inputs, planner
from dlstrata.planning.plan import RunPlan
from dlstrata.planning.request import Request
from dlstrata.progress import Progress
from dlstrata.running import execute as runner
from dlstrata.stacks import variant
from dlstrata.stacks.variant import Variant


def lock(
    request: Request, gpu: list[str] | None, cpu_only: bool, progress: Progress
) -> tuple[RunPlan, Variant]:
    """Return the plan and its locked image, which has CUDA even if this machine has no card."""
    if gpu and cpu_only:
        raise BadInput("--cpu-only makes an image for no card, so --gpu has no effect. Drop one of them.")
    gpus = Gpus() if cpu_only else selection.other_machine(gpu, None) or nvidia_smi.probe()
    plan = replace(planner.make(inputs.read(request, gpus)), needs_cuda=True)
    image = runner.lock_image(plan, False, progress)
    if cpu_only:
        image = variant.choose(
            image.file, ",".join(image.backends), ",".join(image.extras) or None, image.base, True
        )
    return plan, image
